"""FedBOSS's PAG, against causal-learn's with an oracle."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from causallearn.graph.Dag import Dag
from causallearn.graph.GraphNode import GraphNode
from causallearn.utils.DAG2PAG import dag2pag
from scipy.optimize import minimize

import fedextend as fx
from benchmarks.generators import weak_linear_study
from fedextend.discovery.boss.hidden import Ancestral
from fedextend.discovery.boss.learning import learn
from fedextend.graphs.ancestral import by_ancestry, member_of, oriented
from fedextend.graphs.knowledge import resolve_knowledge
from fedextend.graphs.marked import ARROW, CIRCLE, TAIL, MarkedGraph, as_marked
from fedextend.stats.blocks import Scatter
from fedextend.stats.correlated_errors import least_log_det
from tests.helpers import command, cut, marks
from tests.reporting.pages import page_of, text

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")


def with_two_hidden(seed):
    """Weights over nodes 0 to 8, of which 0 and 1 are hidden."""
    rng, weights = np.random.default_rng(seed), np.zeros((9, 9))
    arcs = [(h, c) for h in (0, 1) for c in rng.choice(range(2, 9), 2, replace=False)]
    arcs += list(2 + rng.permutation(np.column_stack(np.triu_indices(7, 1)))[:6])
    for a, b in arcs:
        weights[a, b] = rng.choice([-1, 1]) * rng.uniform(0.5, 1)
    return weights


def ours_and_the_oracle_s(seed):
    weights, names = with_two_hidden(seed), [str(k) for k in range(7)]
    mixing = np.linalg.inv(np.eye(9) - weights)
    total = 1e8 * (mixing.T @ mixing)[2:, 2:]
    found = learn(Scatter(total, total, np.arange(8), np.zeros(7, bool), 1e8, 1))
    (ancestral := Ancestral(found, resolve_knowledge(None, names), [])).thin()
    ours = [(names[a], names[b], kind) for a, b, kind in ancestral.edges().values()]
    nodes = list(map(GraphNode, ["u", "v", *names]))
    dag = Dag(nodes)
    for a, b in np.argwhere(weights):
        dag.add_directed_edge(nodes[a], nodes[b])
    return as_marked(ours), as_marked(dag2pag(dag, nodes[:2]))


def test_the_true_covariance_gives_the_true_pag():
    """On a few of these `dag2pag` gives a false mark, or leaves one open. So each of ours is also
    held to the true graph."""
    agreed = 0
    for seed in range(30):
        ours, theirs = ours_and_the_oracle_s(seed)
        assert {edge.pair for edge in ours.edges} == {edge.pair for edge in theirs.edges}
        agreed += marks(ours) == marks(theirs)
        truth = nx.DiGraph(with_two_hidden(seed))
        for a, beside in ours.marks.items():
            for b, mark in beside.items():
                assert mark in (
                    CIRCLE,
                    TAIL if nx.has_path(truth, int(b) + 2, int(a) + 2) else ARROW,
                )
    assert agreed >= 24


@pytest.mark.parametrize("seed", range(5))
def test_the_pag_is_legal_and_is_what_if_hidden_says(seed):
    federation = fx.federate(weak_linear_study(1500, seed, n_hidden=4)[0])
    plain, model = (
        fx.FedBOSS(hidden_causes=flag, show_progress=False).fit(federation)
        for flag in (False, True)
    )
    pag = as_marked(model)
    blank = MarkedGraph.skeleton([edge[:2] for edge in pag.edges], is_pag=True)
    assert marks(oriented(blank, by_ancestry(member_of(pag)), {})) == marks(pag)
    kinds = {edge.pair: edge.kind for edge in pag.edges}
    for edge in plain.edges_.itertuples():
        expected = kinds.get(frozenset((edge.source, edge.target)), "absent")
        assert edge.if_hidden in (expected, "nondirected")


def confounded():
    rng = np.random.default_rng(0)
    x, w, hidden, *noise = rng.normal(size=(5, 6000))
    rows = pd.DataFrame({"x": x, "w": w > 0, "a": x + hidden + noise[0]})
    return rows.assign(b=2 * rows.w + hidden + noise[1])


@pytest.mark.parametrize("kind", ["complete", "missing", "private"])
def test_a_hidden_cause_gives_a_two_headed_edge(kind):
    rows, policy = confounded(), None
    if kind == "missing":
        rows["a"] = rows.a.mask(rows.index % 7 == 0)
    if kind == "private":
        book = {name: {"range": [-8, 8]} for name in "xab"} | {"w": {"levels": [False, True]}}
        policy = fx.Policy.guarded(book, epsilon=200)
    federation = fx.federate(cut(rows, 3), None, "masked", policy)
    model = fx.FedBOSS(hidden_causes=True, show_progress=False).fit(federation)
    expected = [(*"xa", "partially_directed"), (*"wb", "partially_directed"), (*"ab", "bidirected")]
    assert marks(model) == marks(expected)
    assert "absent" in set(fx.FedBOSS(show_progress=False).fit(federation).edges_.if_hidden)


def test_a_pag_names_the_arrows_that_are_in_doubt_without_hidden_causes(tmp_path):
    rng = np.random.default_rng(0)
    a, b, c, d = rng.normal(size=(4, 300))
    c = c + 0.25 * (a + b)
    sites = cut(pd.DataFrame({"a": a, "b": b, "c": c, "d": d + 0.3 * c}), 2)
    plain, pag = (fx.FedBOSS(hidden_causes=flag).fit(sites) for flag in (False, True))
    arrow = plain.edges_.set_index(["source", "target"]).loc["c", "d"]
    assert (arrow.if_hidden, arrow.direction_probability < 0.9) == ("nondirected", True)
    (named,) = pag.caveats_.query("kind == 'shaky_arrows'").variables
    assert set(named) == {"c", "d"}
    assert "direction open" in text(page_of(plain, tmp_path))
    assert "shaky_arrows" not in set(plain.caveats_.kind)


def test_the_command_takes_knowledge_and_hidden_causes(tmp_path):
    confounded().assign(site=[1, 2] * 3000).to_csv(file := tmp_path / "rows.csv", index=False)
    (tmp_path / "known.toml").write_text('randomised = ["w"]')
    options = "--site-column", "site", "--knowledge", tmp_path / "known.toml", "--out", tmp_path
    command("discover", file, "--hidden-causes", *options)
    result = fx.load(tmp_path / "result.json")
    assert nx.DiGraph(as_marked(result).arcs()).has_edge("w", "b")
    assert result.learned.graph_type == "pag"


def test_correlated_errors_reach_the_maximum_of_the_likelihood():
    covariance = confounded().astype(float).cov().to_numpy()

    def misfit(free):
        errors = np.array([[-free[0], 0, 1, 0], [0, -free[1], 0, 1]])
        return np.linalg.slogdet(errors @ covariance @ errors.T)[1]

    own = [np.array([k]) for k in range(4)]
    found = least_log_det(covariance, own[2:], own[:2], ~np.eye(2, dtype=bool))
    assert found == pytest.approx(minimize(misfit, [0, 0]).fun, abs=1e-7)
