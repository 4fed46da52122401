"""Clusters, weights and times to an event, from their declaration to a graph."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st

import fedextend as fx
from benchmarks import designs
from fedextend.federation.schema.roles import parsed
from fedextend.protocol import queries
from fedextend.summary.fetching import summary_of
from tests.helpers import command, cut, normal_sites, record_messages

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")

STRICT = {"aggregation": "masked", "policy": fx.Policy.strict()}
SURVIVAL = {"survival": {"y": ("time", "event")}}


def follow_up():
    return designs.follow_up(np.random.default_rng(0)).sites


def designs_noticed(sites, **options):
    found = fx.federate(sites, tolerant=True, **options).agreement.caveats
    return {(own.kind, *own.variables) for own in found if own.kind.startswith("undeclared")}


def covariance_of(federation):
    summary = summary_of(federation)
    straight, scales = ~summary.layout.curved, summary.layout.scales
    covariance = summary.scatter.total / summary.scatter.rows * scales * scales.T
    return covariance[np.ix_(straight, straight)], summary.scatter.rows


@given(st.integers(0, 99), st.sampled_from([1e-6, 1, 1e9]))
def test_the_weighted_summary_is_numpy_s_with_kish_s_size(seed, unit):
    rng = np.random.default_rng(seed)
    sites = [own.assign(wt=unit * rng.uniform(0.2, 5, len(own))) for own in normal_sites(seed)]
    rows = pd.concat(sites)
    covariance, size = covariance_of(fx.federate(sites, weights="wt"))
    expected = np.cov(rows[list("wxyz")].T, aweights=rows.wt, ddof=0)
    np.testing.assert_allclose(covariance, expected, atol=1e-6)
    assert size == pytest.approx(rows.wt.sum() ** 2 / (rows.wt**2).sum())


def test_whole_number_weights_fill_missing_values_as_repeated_rows_do():
    rng = np.random.default_rng(0)
    sites = [own.assign(y=own.y + own.x) for own in normal_sites()]
    sites = [own.mask(rng.random(own.shape) < 0.1)[["x", "y"]] for own in sites]
    sites = [own.assign(wt=rng.integers(1, 4, len(own))) for own in sites]
    repeated = [own.loc[own.index.repeat(own.wt), ["x", "y"]] for own in sites]
    weighted, plain = fx.federate(sites, weights="wt"), fx.federate(repeated)
    np.testing.assert_allclose(covariance_of(weighted)[0], covariance_of(plain)[0], atol=0.01)


def test_copies_of_a_row_are_worth_one_row():
    sites = [own.assign(y=own.y + 0.2 * own.x) for own in normal_sites()]
    copied = [own.reset_index(names="id").loc[own.index.repeat(4)] for own in sites]
    once = fx.FedLRT(fx.federate(sites)).test("x", "y")
    clustered = fx.FedLRT(fx.federate(copied, cluster="id")).test("x", "y")
    assert (clustered.n, clustered.pvalue) == (once.n, pytest.approx(once.pvalue, rel=1e-3))


def test_visits_and_censoring_give_few_wrong_edges():
    assert sum(designs.wrong_adjacencies(seed, cluster="id") for seed in range(6)) <= 6
    assert sum(designs.wrong_adjacencies(seed, exclude="id", checked="id") for seed in range(6)) > 9
    assert sum(designs.wrong_parents(seed) for seed in range(6)) <= 1


def test_a_survival_outcome_is_one_node_without_children_whose_covariance_is_the_log_rank_score():
    sites = follow_up()
    model = fx.discover(fx.federate(sites, **SURVIVAL, **STRICT))
    assert model.variables_ == ["x", "z", "y"]
    assert model.arrow_probabilities_.loc["y"].sum() == 0
    assert set(model.edges_.query("target == 'y'").source) == {"x", "z"}
    rows = sites[-1]
    covariance, size = covariance_of(fx.federate([rows], **SURVIVAL))
    score = sm.PHReg(rows.time, rows[["z"]], rows.event).score(np.zeros(1))
    assert covariance[1, 2] * size == pytest.approx(score[0], rel=1e-5)
    with pytest.raises(fx.OptionError, match="no required edge"):
        fx.discover(fx.federate(sites, **SURVIVAL), {"required": [("y", "x")]})


def test_rules_count_people(monkeypatch):
    people = np.repeat(np.arange(40), 5)
    rows = pd.DataFrame({"id": people, "kind": np.where(people < 2, "rare", people % 2)})
    rows["x"] = np.random.default_rng(0).normal(size=200)
    sites, log = {"a": rows, "b": rows, "c": rows, "few": rows[-45:]}, record_messages(monkeypatch)
    federation = fx.federate(sites, cluster="id", **STRICT)
    assert federation.sites == ["a", "b", "c"]
    assert not any(b"rare" in reply for *_, reply in log)


def test_a_site_refuses_a_query_that_cannot_honour_a_role():
    federation = fx.federate(follow_up(), **SURVIVAL)
    counts = queries.Counts(queries.padded([[0]]))
    with pytest.raises(fx.OptionError, match=r"survival=. Use discover"):
        federation.sender.sum(counts)
    federation.suitability.require_roles = lambda *_: None
    with pytest.raises(fx.SiteError, match="cannot honour survival"):
        federation.sender.sum(counts)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"w": 0.0}, {"weights": "w"}, r"'site1'.*'w'.*not positive"),
        ({"id": None}, {"cluster": "id"}, r"'site1'.*'id'.*which cluster"),
        ({"time": -1.0}, SURVIVAL, r"'site1'.*'time'.*negative"),
        ({"event": 7}, SURVIVAL, "'event' does not say plainly who had the event"),
        ({}, {"cluster": "idd"}, "idd"),
        ({}, {"cluster": "id", "weights": "id"}, "two roles"),
        ({}, {"survival": {"x": ("time", "event")}}, "a name that no column has"),
        ({}, {"survival": ("time", "event")}, "survival names each outcome"),
    ],
)
def test_mistakes_are_named(change, options, message):
    sites = [own.assign(w=1.5, id=own.index * 1.0) for own in follow_up()]
    for name, value in change.items():
        sites[0].loc[3, name] = value
    with pytest.raises(fx.FedExtendError, match=message):
        fx.FedLRT(fx.federate(sites, **options)).test("x", "y")


BOOK = {
    "id": {"role": "cluster"},
    "x": {"levels": [0, 1]},
    "z": {"range": [-9, 9]},
    "time": {"range": [0, 600]},
    "event": {"levels": [0, 1]},
    "y": {"survival": ["time", "event"], "label": "Death"},
}


def test_guarded_sites_pin_their_roles():
    sites = [own.assign(id=[f"P{n // 2}" for n in own.index]) for own in follow_up()]
    guarded = fx.federate(sites, None, "masked", fx.Policy.guarded(BOOK, methods=["effects"]))
    fits = [fx.regress(f, "y", ["x", "z"]) for f in (guarded, fx.federate(sites, codebook=BOOK))]
    np.testing.assert_allclose(*([fit.params, fit.bse] for fit in fits), rtol=1e-5)
    assert (fits[0].n_clusters, guarded.agreement.captions["y"].label) == (485, "Death")
    assert fx.discover(guarded).settings_["roles"]["cluster"] == "id"
    with pytest.raises(fx.PolicyError, match="'id' the cluster of every analysis"):
        fx.federate(sites, None, "masked", fx.Policy.guarded(BOOK), cluster="z")
    with pytest.raises(fx.OptionError, match="cannot have the role 'count'"):
        fx.Policy.private(BOOK | {"n": {"role": "count"}})
    without_id = fx.Policy.guarded({name: BOOK[name] for name in "xz"})
    assert designs_noticed(sites, aggregation="masked", policy=without_id) == {
        ("undeclared_cluster",)
    }


def test_the_commands_take_roles_and_a_draft_names_a_repeating_id(tmp_path):
    for number, own in enumerate(follow_up()):
        own.assign(patient=own.index // 2).to_csv(tmp_path / f"s{number}.csv", index=False)
    files = sorted(tmp_path.glob("*.csv"))
    said = " ".join(command("check", *files, status=2).output.split())
    assert "cluster='patient'" in said
    assert "survival={'outcome': ('time', 'event')}" in said
    assert (
        "Ready" in command("check", *files, "--cluster=patient", "--survival=y=time,event").output
    )
    command("check", files[0], "--write-codebook", tmp_path / "draft.toml")
    assert '[columns.patient]\nrole = "cluster"' in (tmp_path / "draft.toml").read_text()
    assert parsed(["y=a,b,c", "z:a,b", "a,b"]) == {"y": [*"abc"], "z": [*"ab"], "b": [*"ab"]}


@pytest.mark.parametrize("policy", ["open", "strict"])
def test_an_id_in_text_with_too_many_labels_is_to_be_declared(tmp_path, policy):
    rng = np.random.default_rng(0)
    for site in "abc":
        rows = pd.DataFrame({"patient": [f"{site}-{row // 3}" for row in range(1200)]})
        rows["start"], rows["died"] = rng.random(1200), rng.integers(2, size=1200)
        rows.assign(stop=1 + rng.random(1200)).to_csv(tmp_path / f"{site}.csv", index=False)
    arguments = *sorted(tmp_path.glob("*.csv")), "--policy", policy, "--aggregation", "masked"
    said = " ".join(command("check", *arguments, status=2).output.split())
    assert "cluster='patient'" in said
    assert "survival={'outcome': ('start', 'stop', 'died')}" in said
    assert "a-1" not in said


@pytest.mark.parametrize(
    ("name", "site", "expected"),
    [
        ("lung", "inst", {("undeclared_survival", "time", "status")}),
        ("respiratory", "center", {("undeclared_cluster", "id")}),
        ("star", "sch", {("undeclared_cluster", "tch")}),
        ("election", "province", {("undeclared_weights", "weight")}),
        ("schools", "school", set()),
        ("melanoma", "nation", set()),
        ("contraception", "district", set()),
        ("indomethacin", "site", set()),
    ],
)
def test_real_designs_are_noticed(shared, name, site, expected):
    file = shared / f"data/designs/{name}.csv"
    assert designs_noticed(file, site_column=site) == expected


def test_ordinary_tables_get_no_hint(shared):
    for study in ("stroke", "heart", "sachs"):
        assert not designs_noticed(sorted((shared / "data" / study).glob("*.csv")))
    assert not designs_noticed(shared / "cases/typo.csv", site_column="site")


def test_an_excluded_id_still_stops_the_graph_and_the_effect():
    sites, _ = designs.visits_graph(0)
    federation = fx.federate(sites, exclude=["id"])
    with pytest.raises(fx.SchemaError, match="cluster='id'"):
        fx.discover(federation)
    with pytest.raises(fx.SchemaError, match="cluster='id'"):
        fx.estimate_effect(federation, "x00", "x01")


def test_a_column_may_hold_its_own_name_if_the_others_show_a_header():
    rows = pd.concat(normal_sites()).assign(urban=["urban", "rural"] * 235)
    assert fx.federate(cut(rows, 3), **STRICT).levels == {"urban": ["rural", "urban"]}
