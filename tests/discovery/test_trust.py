import tomllib

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

import fedextend as fx
from fedextend.discovery.trust import judged
from fedextend.graphs.drafting import write_knowledge_draft
from fedextend.graphs.knowledge import resolve_knowledge

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.errors.FedExtendWarning")


def boss(sites, **settings):
    return fx.FedBOSS(show_progress=False, **settings).fit(sites)


@pytest.fixture(scope="module")
def collider():
    a, b, c, d = np.random.default_rng(0).normal(size=(4, 2000))
    table = pd.DataFrame({"a": a, "b": b, "c": a + b + c, "d": a + b + c + d})
    return fx.federate([table[::2], table[1::2]])


def test_trust_is_bayes_rule():
    squares = np.array([0.2, 1.5, 3.0, 6.0])
    fails = np.mean([chi2.pdf(squares, 1, scale=c).prod() for c in np.geomspace(1.5, 6, 5)])
    holds = chi2.pdf(squares, 1).prod() * 0.9**3 * 0.1
    expected = holds / (holds + fails * 0.65**3 * 0.35)
    assert judged(chi2.sf(squares, 1), 3, 1).holds == pytest.approx(expected, abs=1e-4)


def test_a_model_that_holds_is_trusted_and_one_with_many_faint_links_is_not():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(2000, 16))
    assert boss([noise]).trust_ > 0.9
    assert boss([noise @ (np.eye(16) + rng.normal(0, 0.03, (16, 16)))]).trust_ < 0.1


def test_only_the_directions_that_knowledge_leaves_free_fall(collider, tmp_path):
    knowledge = {"tiers": [["a", "b", "c"], ["d"]]}
    plain, wary = (boss(collider, expert_knowledge=knowledge, trust=t) for t in (1, 0))
    assert wary.edges_.probability.tolist() == plain.edges_.probability.tolist()
    before, after = plain.arrow_probabilities_, wary.arrow_probabilities_
    assert after.loc["c", "d"] == before.loc["c", "d"] == 1
    assert after.loc["a", "c"] == pytest.approx(0.3 * before.loc["a", "c"] + 0.35, abs=1e-3)
    assert wary.edges_.if_hidden.tolist() == ["nondirected", "nondirected", "directed"]
    fx.save(wary, tmp_path / "result.json")
    assert fx.load(tmp_path / "result.json").trust_ == 0


def test_tiers_that_the_data_defy_lower_the_trust(collider):
    backwards = boss(collider, expert_knowledge={"tiers": [["d"], ["c"], ["a", "b"]]})
    forwards = boss(collider, expert_knowledge={"tiers": [["a", "b"], ["c"], ["d"]]})
    assert backwards.trust_ < 0.1 < boss(collider).trust_ < forwards.trust_


def test_a_loaded_result_searches_again_from_the_summary_in_hand(collider, tmp_path):
    fx.save(boss(collider, penalty=2), tmp_path / "result.json")
    before = collider.traffic.rounds
    again = fx.load(tmp_path / "result.json")._searched_again(collider, {"tiers": [["d"], ["c"]]})
    assert again.arrow_probabilities_.loc["c", "d"] == 0
    assert (again.settings_["penalty"], collider.traffic.rounds) == (2, before)


@pytest.mark.parametrize("trust", [-0.1, 2, "high"])
def test_trust_is_a_probability(collider, trust):
    with pytest.raises(fx.OptionError, match="trust"):
        boss(collider, trust=trust)


def test_a_draft_loads_as_it_is_and_replaces_nothing(tmp_path):
    names, path = ["âge", 'a "b" \\', "x\n]\nrequired = 1", "#7", "\x7f"], tmp_path / "k.toml"
    write_knowledge_draft(names, path)
    assert tomllib.loads(path.read_text(encoding="utf-8"))["tiers"][-1] == names
    assert resolve_knowledge(path, names).allowed.sum() == 20
    with pytest.raises(fx.OptionError, match="exists and is kept"):
        write_knowledge_draft(["other"], path)


def unequal_slopes(slopes, direct=0.0):
    rng, sites = np.random.default_rng(0), []
    for slope in slopes:
        z, x, y = rng.normal(size=(3, 800))
        x = x + slope * z
        sites.append(pd.DataFrame({"z": z, "x": x, "y": y + slope * z + direct * x}))
    return sites


BOOK = {name: {"range": [-12, 12]} for name in "xyz"}


@pytest.mark.parametrize("policy", [None, fx.Policy.strict(), fx.Policy.guarded(BOOK)])
def test_an_edge_that_vanishes_within_sites_goes_in_one_more_round(policy):
    study = {"policy": policy, "aggregation": "masked"} if policy else {}
    rounds = []
    for slopes in ([0.8] * 3, [0.2, 0.8, 1.6]):
        federation = fx.federate(unequal_slopes(slopes), **study)
        model = boss(federation)
        assert set(map(frozenset, model.skeleton_.edges)) == {frozenset("xz"), frozenset("yz")}
        rounds.append(federation.traffic.rounds)
    assert rounds[1] == rounds[0] + 1
    assert model.arrow_probabilities_.loc["x", "y"] == 0
    assert model.edges_.differs_by_site.all()
    assert model.caveats_.kind.tolist() == ["slopes_differ"]


def test_a_true_edge_stays_among_slopes_that_differ():
    assert boss(unequal_slopes([0.2, 0.8, 1.6], direct=0.15)).skeleton_.has_edge("x", "y")


def test_a_mediator_that_is_missing_at_one_end_gives_no_false_edge():
    x, z, y = np.random.default_rng(0).normal(size=(3, 3000))
    z = 0.8 * x + 0.6 * z
    y = 0.8 * z + 0.6 * y
    table = pd.DataFrame({"x": x, "z": np.where(y > 0.36, np.nan, z), "y": y})
    federation = fx.federate([table[start::3] for start in range(3)])
    assert not boss(federation).skeleton_.has_edge("x", "y")
    assert fx.FedLRT(federation).test("x", "y", "z").pvalue > 0.01
    assert federation.memory.recall("summary").settled


def test_paths_that_cancel_are_no_hidden_cause_where_the_model_fails():
    rng = np.random.default_rng(0)
    sex, age, start, years = rng.normal(size=(4, 2000))
    age = age + 0.6 * sex
    years = years + age + start - 0.6 * sex
    faint = rng.normal(size=(2000, 12)) @ (np.eye(12) + rng.normal(0, 0.03, (12, 12)))
    table = pd.DataFrame(faint).add_prefix("other")
    table = table.assign(sex=sex, age=age, start=start, years=years)
    knowledge = {"tiers": [["sex", "start"], ["age"], ["years"]]}
    for trust, kind in ((None, "partially_directed"), (1, "bidirected")):
        edges = boss([table], expert_knowledge=knowledge, trust=trust).edges_
        assert edges.set_index(["source", "target"]).if_hidden["age", "years"] == kind


def test_the_search_does_not_keep_a_stand_in_that_the_draws_shun():
    cause, other, blur, noise = np.random.default_rng(7).normal(size=(4, 1000))
    table = pd.DataFrame({"cause": cause, "other": other})
    table["stand_in"] = cause + 0.1 * other + 0.08 * blur
    table["y"] = cause + 0.7 * other + noise
    knowledge = {"tiers": [["cause", "other", "stand_in"], ["y"]]}
    model = boss(fx.federate([table], checked=list(table)), expert_knowledge=knowledge, basis=1)
    parents = model.edges_.query("target == 'y'")
    assert parents.source.tolist() == ["cause", "other"]
    assert parents.probability.min() > 0.9


def test_sure_arrows_into_age_cost_the_fit_its_trust():
    table = pd.DataFrame(np.random.default_rng(2).normal(size=(2000, 12))).add_prefix("x")
    table["x2"] += table.x0 + table.x1
    plain, named = boss([table]), boss([table.rename(columns={"x2": "Age (years)"})])
    assert plain.edges_.direction_probability.min() > 0.9
    assert named.edges_.direction_probability.max() < 0.9
    assert named.trust_ < 0.2 < 0.9 < plain.trust_
