import warnings

import numpy as np
import pandas as pd
import pytest
from causallearn.search.ConstraintBased.FCI import fci
from causallearn.search.ConstraintBased.PC import pc
from pgmpy.causal_discovery import PC, HillClimbSearch

import fedextend as fx
from fedextend.protocol.messages import Sum
from tests.helpers import (
    caveats,
    command,
    cut,
    discrete_table,
    fedcsl,
    fedpc,
    marks,
    record_messages,
)
from tests.served_study import ServedStudy

STRICT = {"aggregation": "masked", "policy": fx.Policy.strict()}


def skeleton_f1(graph, truth):
    found, edges = fx.compare(graph, truth), truth.number_of_edges()
    return 2 * (edges - found.missing) / (2 * edges - found.missing + found.extra)


@pytest.fixture
def with_tiny(study):
    tiny = fx.datasets.example_study(120, rng=5).sites["north"]
    return fx.federate({"aside": tiny} | study.sites, **STRICT)


@pytest.mark.parametrize("model", [fedcsl(evidence="counts"), fedpc()], ids=repr)
def test_a_tiny_site_is_left_out_of_every_table(with_tiny, study, model, monkeypatch):
    log = record_messages(monkeypatch)
    assert caveats(model, with_tiny)["site_left_out"].sites == ("aside",)
    assert {r.roster for _, r, *_ in log if isinstance(r, Sum)} == {("north", "south", "west")}
    assert model.settings_["sites"] == list(study.sites)
    assert skeleton_f1(model, study.truth) == 1


@pytest.mark.filterwarnings("ignore::fedextend.errors.FedExtendWarning")
@pytest.mark.parametrize("model", [fedcsl(), fedcsl(evidence="counts"), fedpc()], ids=repr)
def test_child_survives_a_site_of_25_rows(shared, model):
    network = fx.datasets.read_bif(shared / "networks/child.bif.gz")
    rows = fx.datasets.sample(network, 5025)
    sites = [*fx.datasets.split_uneven(rows[25:], 3), rows[:25]]
    assert skeleton_f1(model.fit(fx.federate(sites, **STRICT)), network.graph) >= 0.9


HOSTS = {
    "pc": lambda fed, **own: pc(fx.placeholder(fed), 0.01, "fed_gsq", **own),
    "fci": lambda fed, **own: fci(fx.placeholder(fed), "fed_gsq", 0.01, depth=3, **own),
    "pgmpy": lambda fed, **_: PC(ci_test=fx.pgmpy_test(fx.FedGSq(fed)), show_progress=False).fit(
        fx.placeholder_frame(fed)
    ),
    "hill climbing": lambda fed, **_: HillClimbSearch(fx.FedBDeu(fed, 2), show_progress=False).fit(
        fx.placeholder_frame(fed)
    ),
}


def run_host(host, fed):
    return HOSTS[host](fed, federation=fed, node_names=fed.variables, show_progress=False)


@pytest.mark.parametrize("host", HOSTS)
def test_the_hosts_searches_are_planned_too(with_tiny, study, host):
    with pytest.warns(fx.FedExtendWarning) as raised:
        assert skeleton_f1(run_host(host, with_tiny), study.truth) >= (
            0.7 if "climb" in host else 0.9
        )
    assert sum("'aside' took no part" in str(warning.message) for warning in raised) == 1


@pytest.mark.parametrize("host", HOSTS)
def test_the_hosts_searches_go_on_where_no_site_can_be_spared(host):
    *large, small = cut(discrete_table(0, 6000), 3)
    federation = fx.federate([*large, small[:40]], **STRICT)
    with pytest.warns(fx.FedExtendWarning, match="too fine for the policy of site 'site3'"):
        assert fx.compare(run_host(host, federation), ["ab", "de"]).missing == 0


def test_parameters_come_from_the_sites_that_can_give_them_all(with_tiny, study):
    with pytest.warns(fx.FedExtendWarning, match="'aside' is left out"):
        found = fx.fit_parameters(study.truth, with_tiny)
    assert found.get_cpds() == fx.fit_parameters(study.truth, study.sites).get_cpds()


@pytest.mark.parametrize("aggregation", ["plain", "masked", "paillier"])
@pytest.mark.parametrize(("rows", "rule"), [(4, "min_rows"), (11, "max_cells_per_row")])
def test_a_site_too_small_to_open_is_left_out(aggregation, rows, rule):
    sites = cut(discrete_table(0, 900), 3)
    small = sites[0][:rows].assign(c=np.arange(rows) % 4)
    with pytest.warns(fx.FedExtendWarning, match=f"'site1' is left out, under the rule {rule}"):
        federation = fx.federate([small, *sites], None, aggregation, fx.Policy.strict())
    expected = fx.FedGSq(fx.federate(sites)).test("a", "b")
    assert fx.FedGSq(federation).test("a", "b") == expected
    assert [caveat.sites for caveat in federation.caveats] == [("site1",)]
    with pytest.raises(fx.PolicyError, match=f"'site1'.*{rule}.*min_sites needs 3") as refusal:
        fx.federate([small, *sites[1:]], None, aggregation, fx.Policy.strict())
    assert (refusal.value.site, refusal.value.rule) == ("site1", rule)


def test_a_part_of_the_roster_must_still_meet_min_sites(with_tiny):
    with pytest.raises(fx.PolicyError, match="min_sites"):
        with_tiny.among(["north", "south"]).completeness()


def test_a_site_is_left_out_by_name(study):
    expected = fedpc().fit([study.sites["south"], study.sites["west"]])
    assert marks(fedpc().fit(fx.federate(study.sites, without=["north"]))) == marks(expected)
    with pytest.raises(fx.OptionError, match="Did you mean 'north'"):
        fx.federate(study.sites, without=["nort"])


@pytest.mark.filterwarnings("ignore::fedextend.errors.FedExtendWarning")
def test_the_stroke_trial_at_strict_sites(shared):
    federation = fx.federate(sorted(shared.glob("data/stroke/*.csv")), bins=3, **STRICT)
    model = fedcsl(evidence="counts").fit(federation)
    left_out = model.caveats_.query("kind == 'site_left_out'").sites.sum()
    assert (
        {"fran", "japa"}
        < set(left_out)
        == {p.stem for p in shared.glob("data/stroke/*")} - set(model.settings_["sites"])
    )
    assert {"H14", "NCB14"} <= set(model.skeleton_["RXHEP"])


@pytest.mark.slow
def test_a_served_site_is_left_out_even_if_it_holds_the_paillier_key(tmp_path):
    tables = dict(zip("abcd", cut(discrete_table(0, 1200), 4), strict=True))
    expected = fx.FedGSq(fx.federate(tables, without=["a"])).test("a", "b")
    with ServedStudy(tmp_path, tables) as served:
        served.kill("a")
        for aggregation in (None, "paillier"):
            with fx.connect(served.path, aggregation=aggregation, without=["a"]) as federation:
                assert fx.FedGSq(federation).test("a", "b") == expected
        said = command("discover", "--study", served.path, "--without", "a").stderr
        assert "FedCSL on votes" in said
        assert (
            "min_sites"
            in command("discover", "--study", served.path, "--without", "a,b", status=2).stderr
        )


def test_the_rows_of_the_sites_left_out_are_counted():
    rng = np.random.default_rng(0)
    sizes = (128, 128, 128, 32, 32, 32, 32)
    sites = [pd.DataFrame({"x": np.arange(n) % 16, "y": rng.normal(size=n)}) for n in sizes]
    with pytest.warns(fx.FedExtendWarning, match="are left out"):
        fed = fx.federate(sites, {"x": "categorical"}, "masked", fx.Policy.strict())
    with pytest.raises(fx.SchemaError, match="4 of the 7 sites, with about 25%"):
        fx.discover(fed)


def test_parameters_that_are_refused_for_missing_values_name_the_column():
    sites = [discrete_table(seed, 600) for seed in range(3)]
    a, b = sites[0].columns[:2]
    sites[0].loc[3:, a] = None
    with warnings.catch_warnings(action="ignore"):
        fed = fx.federate(sites, aggregation="masked", policy=fx.Policy.strict())
    with pytest.raises(fx.PolicyError, match=f"check for missing values in {a!r}:"):
        fx.fit_parameters([(a, b)], fed)
