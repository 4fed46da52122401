"""Exports and pictures claim no more than the fit did."""

import networkx as nx
import pydot
import pytest
from pgmpy.base import DAG

import fedextend as fx
from tests.helpers import cut, discrete_table, fedcsl, marks

EXPORTS = (fx.to_dagitty, fx.to_dot, fx.to_graphml, fx.to_networkx)


@pytest.fixture(scope="module")
def chain():
    return fx.federate(cut(discrete_table(0, 6000, (2, 2, 2)), 2))


@pytest.fixture(scope="module")
def shifted():
    study = fx.datasets.simulated_study("shifted", n_variables=8, mean_degree=2)
    return fx.FedBOSS(show_progress=False).fit(study.sites), set(study.site_effects)


def comparable(exported):
    return exported if isinstance(exported, str) else set(exported.edges)


@pytest.mark.parametrize("export", EXPORTS)
def test_arrows_in_doubt_are_named_and_kept(chain, export):
    model = fedcsl().fit(chain)
    with pytest.warns(fx.FedExtendWarning, match="of 'b' --> 'a', 'b' --> 'c': an equivalent"):
        exported = comparable(export(model))
    assert exported == comparable(export(model, equivalence_class=False))
    assert exported == comparable(export(model.causal_graph_))
    with pytest.raises(fx.OptionError, match="equivalence_class"):
        export(model, equivalence_class="yes")


def test_the_class_leaves_them_without_a_direction(chain):
    model = fedcsl().fit(chain)
    lines = marks([("a", "b", "undirected"), ("b", "c", "undirected")])
    assert marks(fx.to_networkx(model, equivalence_class=True)) == lines
    assert fx.to_dagitty(model, equivalence_class=True).endswith('"b" -- "a"\n"b" -- "c"\n}\n')
    collider = [("a", "c"), ("b", "c"), ("c", "d"), ("a", "e")]
    assert marks(fx.to_networkx(collider, equivalence_class=True)) == marks(
        [*collider[:3], ("a", "e", "undirected")]
    )


def test_an_arrow_that_knowledge_settles_is_not_in_doubt(chain):
    model = fedcsl(expert_knowledge={"tiers": [["a"], ["b"]]}).fit(chain)
    assert set(fx.to_networkx(model).edges) == {("a", "b"), ("b", "c")}
    known = {("a", "b"): True, ("b", "c"): True}
    graphml = nx.parse_graphml(fx.to_graphml(model, equivalence_class=True))
    assert nx.get_edge_attributes(graphml, "by_knowledge") == known
    assert fx.to_dot(model, equivalence_class=True).count("background knowledge") == 2
    legend = [text.get_text() for text in fx.plot(model).axes[0].get_legend().get_texts()]
    assert legend[0] == "from knowledge"


def test_variables_that_differ_by_site_are_marked(shifted):
    model, differing = shifted
    graphml = nx.parse_graphml(fx.to_graphml(model))
    for graph in (graphml, fx.to_networkx(model, equivalence_class=True)):
        assert set(nx.get_node_attributes(graph, "differs_by_site")) == differing
    (dot,) = pydot.graph_from_dot_data(fx.to_dot(model))
    assert {n.get_name().strip('"') for n in dot.get_nodes() if n.get("peripheries")} == differing
    lines = fx.to_dagitty(model).splitlines()
    assert {line.split('"')[1] for line in lines if "[differs_by_site" in line} == differing
    nodes_only = "\n".join(["dag {", *(line for line in lines[1:] if "-" not in line)])
    assert set(DAG.from_dagitty(nodes_only)) == set(model.variables_)
    axes = fx.plot(model).axes[0]
    fills = dict(zip(axes.texts, axes.collections[0].get_facecolor(), strict=True))
    assert {name.get_text() for name, fill in fills.items() if fill[0] > fill[2]} == differing
