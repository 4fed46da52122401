import copy

import numpy as np
import pandas as pd
import pytest
from causallearn.graph.GraphNode import GraphNode
from causallearn.utils.PCUtils.BackgroundKnowledge import BackgroundKnowledge
from pgmpy.causal_discovery import ExpertKnowledge

import fedextend as fx
from tests.helpers import cut, discrete_table, fedcsl, fedpc, marks

ESTIMATORS = {
    "votes": lambda k: fedcsl(expert_knowledge=k),
    "unmodified": lambda k: fedcsl(expert_knowledge=k, search="pgmpy"),
    "counts": lambda k: fedcsl(expert_knowledge=k, evidence="counts"),
    "pc": lambda k: fedpc(expert_knowledge=k),
    "pc votes": lambda k: fedpc(expert_knowledge=k, evidence="votes"),
}


@pytest.fixture
def chain():
    """a → b → c."""
    return fx.federate(cut(discrete_table(0, 9000, (3, 3, 3)), 3))


@pytest.fixture(params=ESTIMATORS)
def estimator(request):
    return ESTIMATORS[request.param]


def test_three_tiers_gain_no_edge(chain, estimator):
    knowledge = ExpertKnowledge(temporal_order=[["c"], ["b"], ["a"]], forbidden_edges=[("a", "b")])
    before = copy.deepcopy(vars(knowledge))
    model = estimator(knowledge).fit(chain)
    assert marks(model) == marks(["cb", "ba"])
    assert model.edges_.by_knowledge.all()
    assert not model.edges_.compelled.any()
    assert vars(knowledge) == before


def test_forbidding_the_ends_invents_no_collider(chain, estimator):
    model = estimator(ExpertKnowledge(forbidden_edges=[("a", "c"), ("c", "a")])).fit(chain)
    assert fx.compare(model, ["ab", "bc"]).cpdag_shd == 0


def test_required_and_forbidden_edges_are_obeyed_against_the_data(fed, estimator):
    required, forbidden = (
        ("admitted", "age"),
        [("smoking", "lung_disease"), ("lung_disease", "smoking"), ("exercise", "hypertension")],
    )
    arcs = set(estimator(ExpertKnowledge(forbidden, [required])).fit(fed).causal_graph_.edges)
    assert required in arcs
    assert not arcs & {required[::-1], *forbidden}


def test_a_forbidden_edge_that_the_data_wants_implies_no_direction(chain):
    model = fedpc(
        alpha=0.01, max_cond_vars=0, expert_knowledge={"forbidden": [["a", "c"], ["c", "a"]]}
    ).fit(chain)
    assert list(model.edges_.kind) == ["undirected", "undirected"]
    assert model.separating_sets_ == {}


def test_every_form_says_the_same(chain, tmp_path):
    (tmp_path / "knowledge.toml").write_text('tiers = [["a"], ["b"]]')
    forms = [
        tmp_path / "knowledge.toml",
        ExpertKnowledge(temporal_order=[["a"], ["b"]]),
        ExpertKnowledge(search_space=[("a", "b"), ("b", "c"), ("c", "b")]),
        BackgroundKnowledge()
        .add_node_to_tier(GraphNode("a"), 0)
        .add_node_to_tier(GraphNode("b"), 2),
        BackgroundKnowledge().add_forbidden_by_pattern("b", "a"),
        BackgroundKnowledge().add_required_by_node(GraphNode("a"), GraphNode("b")),
    ]
    for form in forms:
        assert marks(fedpc(expert_knowledge=form).fit(chain)) == marks(["ab", "bc"])


def test_fci_takes_knowledge_as_arrowheads(chain):
    def run(knowledge):
        return marks(fx.FedFCI(expert_knowledge=knowledge, show_progress=False).fit(chain))

    assert run({"forbidden": [["b", "a"]]}) == marks(
        [("a", "b", "partially_directed"), ("b", "c", "directed")]
    )
    assert marks(["ac"]) < run({"required": [["a", "c"]]})


@pytest.mark.parametrize(
    "make",
    [
        *ESTIMATORS.values(),
        lambda k: fx.FedBOSS(expert_knowledge=k, show_progress=False),
        lambda k: fx.FedFCI(expert_knowledge=k, show_progress=False),
    ],
)
def test_nothing_causes_a_randomised_variable(chain, make):
    assert marks(make({"randomised": ["b"]}).fit(chain)) == marks(["ba", "bc"])
    # However unbalanced the arms are in an earlier variable.
    found = make({"randomised": ["b"], "tiers": [["a"], ["b"]]}).fit(chain)
    assert ("b", "c") in set(zip(found.edges_.source, found.edges_.target, strict=True))
    assert not found.skeleton_.has_edge("a", "b")


def test_randomised_is_read_from_a_file_in_either_spelling_and_saved(chain, tmp_path):
    (tmp_path / "knowledge.toml").write_text('randomized = ["c"]')
    model = fedpc(expert_knowledge=tmp_path / "knowledge.toml").fit(chain)
    assert marks(model) == marks(["cb", "ba"])
    assert model.settings_["expert_knowledge"]["randomised"] == ["c"]


def test_sites_may_randomise_in_different_ratios():
    generator, sites = np.random.default_rng(0), []
    for share, mean_age in ((0.2, 50), (0.5, 60), (0.8, 70)):
        arm, age = generator.random(800) < share, generator.normal(mean_age, 8, 800)
        sites.append(pd.DataFrame({"arm": arm, "age": age, "y": arm + generator.normal(size=800)}))
    model = fx.FedBOSS(expert_knowledge={"randomised": ["arm"]}, show_progress=False).fit(sites)
    assert marks(model) == marks([("arm", "y")])
    assert model.site_effects_.differs["arm"]


@pytest.mark.parametrize(
    ("knowledge", "message"),
    [
        ({"randomised": ["B"]}, "names 'B'.*Did you mean 'b'"),
        ({"randomised": "b"}, "Expected `array`.*randomised"),
        ({"randomised": ["b"], "required": [["a", "b"]]}, "'b' is randomised"),
        ({"required": [["a", "B"]]}, "names 'B'.*Did you mean 'b'"),
        ({"required": [["a", "b"]], "forbidden": [["a", "b"]]}, "required, but is also"),
        ({"required": [["a", "b"]], "tiers": [["b"], ["a"]]}, "against the tiers"),
        ({"required": [["a", "b"], ["b", "c"]], "tiers": [["c"], ["a"]]}, "earlier tier"),
        ({"required": [["a", "b"], ["b", "a"]]}, "cycle"),
        ({"tiers": [["a"], ["a"]]}, "two tiers"),
        ({"forbiden": []}, "unknown field `forbiden`"),
        ({"version": 2}, "Upgrade"),
        (BackgroundKnowledge().add_forbidden_by_pattern("z.*", "a"), "matches no variable"),
    ],
)
def test_bad_knowledge_is_refused(chain, knowledge, message):
    with pytest.raises(fx.OptionError, match=message):
        fedcsl(expert_knowledge=knowledge).fit(chain)
