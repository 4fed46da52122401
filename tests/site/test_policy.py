import json

import numpy as np
import pytest
from causallearn.search.ConstraintBased.FCI import fci

import fedextend as fx
from fedextend.protocol import queries
from tests.helpers import cut, discrete_table, fedcsl, fedpc, marks, normal_sites, record_messages

SITES = cut(discrete_table(0, 600), 3)
GAPPY = [site.assign(e=site.e.where(np.arange(len(site)) < 8)) for site in SITES]


def g_test(*hypothesis, sites="pooled"):
    return lambda federation: fx.FedGSq(federation, sites).test(*hypothesis)


@pytest.mark.parametrize(
    ("rules", "sites", "aggregation", "ask"),
    [
        ({"min_rows": 10}, GAPPY, "plain", g_test("a", "e")),
        ({"min_rows": 10}, GAPPY, "masked", lambda fed: fx.FedCopula(fed).test("a", "e")),
        ({"min_rows": 50}, SITES, "plain", lambda fed: fx.FedITCS(fed).test("a", "b")),
        ({"max_conditioning": 1}, SITES, "masked", g_test("a", "b", ["c", "d"])),
        ({"max_levels": 3}, SITES, "plain", g_test("a", "c")),
        ({"max_cells_per_row": 0.1}, SITES, "masked", g_test("a", "b", "c", sites="stratified")),
        ({"min_cell": 3}, SITES, "plain", g_test("a", "b", ["c", "d"])),
        ({"min_cell": 3}, SITES, "plain", lambda fed: fx.FedFisherZ(fed).test("a", "d")),
        ({"statistics": ["votes"]}, SITES, "plain", g_test("a", "b")),
        ({"statistics": ["votes"]}, SITES, "plain", fedcsl(n_resamples=2).fit),
        ({"require_secure": True}, SITES, "plain", fedcsl().fit),
        ({"require_secure": True}, SITES, "masked", lambda f: fx.FedITCS(f, "M").test("a", "b")),
        ({"min_sites": 4}, SITES, "masked", g_test("a", "b")),
    ],
)
@pytest.mark.filterwarnings("ignore:.*a p-value of 1 says nothing")
@pytest.mark.filterwarnings("ignore:.*too sparse")
def test_a_refusal_names_the_site_and_the_rule(rules, sites, aggregation, ask):
    (rule,) = rules
    ask(fx.federate(sites, aggregation=aggregation))
    with pytest.raises(fx.PolicyError, match=f"Site 'site2'.*rule {rule}") as refusal:
        ask(fx.federate(sites, aggregation=aggregation, policy={"site2": fx.Policy(**rules)}))
    assert (refusal.value.site, refusal.value.rule) == ("site2", rule)


def test_a_withheld_column_is_never_mentioned(monkeypatch):
    log = record_messages(monkeypatch)
    sites = [site.rename(columns={"e": "hiv_status"}) for site in SITES]
    federation = fx.federate(sites, policy=fx.Policy(columns=list("abcd")))
    assert federation.variables == list("abcd")
    with pytest.raises(fx.PolicyError, match="columns"):
        fx.FedGSq(federation).test("a", "hiv_status")
    assert not any(b"hiv" in reply for *_, reply in log)


def test_small_cells_are_allowed_in_a_secure_sum():
    ask = g_test("a", "b", ["c", "d"])
    guarded = fx.federate(SITES, aggregation="masked", policy=fx.Policy.strict())
    assert ask(guarded) == ask(fx.federate(SITES))


def test_a_secure_sum_of_one_site_counts_as_clear():
    alone = fx.federate(SITES[:1], aggregation="masked", policy=fx.Policy(min_cell=3))
    with pytest.raises(fx.PolicyError, match="min_cell"):
        g_test("a", "b", ["c", "d"])(alone)


def test_strict_sites_give_votes_in_the_clear(study):
    model = fedcsl().fit(fx.federate(study.sites, policy=fx.Policy.strict()))
    assert marks(model) == marks(study.truth)


def stratum_query(columns):
    strata = np.zeros((1, len(columns) - 1), np.int32)
    return queries.Counts(queries.padded([range(len(columns))]), strata=strata, width=1)


ROUTES = {
    "G²": lambda fed, x, y, *z: fx.FedGSq(fed).test(x, y, z),
    "chi-square": lambda fed, x, y, *z: fx.FedChiSq(fed).test(x, y, z),
    "stratified": lambda fed, x, y, *z: fx.FedGSq(fed, "stratified").test(x, y, z),
    "score": lambda fed, x, *rest: fx.FedBDeu(fed).local_score(x, rest),
    "parameters": lambda fed, x, *rest: fx.fit_parameters([(p, x) for p in rest], fed),
    "one stratum": lambda fed, *columns: fed.sender.sum(stratum_query(columns)),
    "a subsample": lambda fed, x, y, *z: fx.FedGSq(fed.resampled(1)).test(x, y, z),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("aggregation", ["plain", "masked"])
@pytest.mark.parametrize("levels", [[2] * 9, [6] * 4], ids=["many columns", "many levels"])
def test_a_table_that_singles_out_rows_is_refused_by_every_route(route, aggregation, levels):
    sites = cut(discrete_table(0, 900, levels), 3)
    federation = fx.federate(sites, aggregation=aggregation, policy=fx.Policy.strict())
    with pytest.raises(fx.PolicyError, match=r"max_conditioning|max_cells_per_row"):
        ROUTES[route](federation, *federation.variables)


@pytest.mark.parametrize("settings", [{"types": "categorical"}, {"bins": 200}])
def test_strict_sites_do_not_give_out_measurements(settings):
    guarded = {"aggregation": "masked", "policy": fx.Policy.strict()}
    with pytest.raises(fx.PolicyError, match="max_levels"):
        g_test("x", "y")(fx.federate(normal_sites(), **guarded, **settings))


@pytest.mark.parametrize("model", [fedpc(), fedcsl(), fedcsl(evidence="counts")], ids=repr)
def test_estimators_keep_within_the_policy_unasked(study, model):
    policy = fx.Policy.strict(max_conditioning=2)
    model.fit(fx.federate(study.sites, aggregation="masked", policy=policy))
    assert model.settings_["max_cond_vars"] == 2
    assert fx.compare(model, study.truth).shd == 0


def test_fci_runs_within_a_limit_once_its_depth_is_bounded(study):
    federation = fx.federate(study.sites, aggregation="masked", policy=fx.Policy.strict())
    arguments = (fx.placeholder(federation), "fed_gsq", 0.01)
    settings = {"federation": federation, "node_names": federation.variables}
    with pytest.raises(fx.PolicyError, match="depth="):
        fci(*arguments, show_progress=False, **settings)
    with pytest.warns(fx.FedExtendWarning, match="count as dependent"):
        graph, _ = fci(*arguments, depth=3, show_progress=False, **settings)
    found = fx.compare(graph, study.truth)
    assert (found.extra, found.missing) == (0, 0)


def test_a_policy_file_changes_the_strict_preset(tmp_path):
    path = tmp_path / "policy.toml"
    path.write_text('version = 1\nmin_rows = 50\ncolumns = ["a"]')
    assert fx.Policy.load(path) == fx.Policy.strict(min_rows=50, columns=["a"])
    for text, named in [("min_row = 5", "min_row"), ('min_cell = "3"', "min_cell")]:
        path.write_text(text)
        with pytest.raises(fx.OptionError, match=named):
            fx.Policy.load(path)


@pytest.mark.parametrize(
    ("rule", "value"),
    [
        *[("min_rows", value) for value in (-1, 2.5, True, "3", None)],
        *[("max_cells_per_row", value) for value in (0, np.inf, np.nan)],
        *[("epsilon", value) for value in (0, 40_000, 1e9, np.nan, "1")],
        ("delta", 1),
        ("public_rows", 0),
        ("require_secure", "no"),
        ("columns", "age"),
        ("statistics", ["cuonts"]),
        ("aggregations", "masked"),
        ("methods", 3),
        ("subsets", ["north", "south"]),
    ],
)
def test_a_rule_that_is_not_valid_is_named(rule, value):
    with pytest.raises(fx.OptionError, match=rule):
        fx.Policy.guarded({"age": {"range": [18, 100]}}, **{"epsilon": 1, rule: value})


def test_rules_are_kept_as_plain_data():
    policy = fx.Policy(
        min_rows=np.int64(5),
        max_cells_per_row=1,
        require_secure=np.True_,
        columns=np.arange(2),
        statistics={"votes", "counts"},
        subsets=[np.array(["south", "north"])],
    )
    assert json.dumps(policy.rules()) == (
        '{"min_rows": 5, "max_cells_per_row": 1, "min_cell": 0, "columns": ["0", "1"], '
        '"statistics": ["counts", "votes"], "require_secure": true, "min_sites": 1, '
        '"methods": [], "subsets": [["north", "south"]]}'
    )
