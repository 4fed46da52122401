import warnings

import numpy as np
import pandas as pd
import pytest
from causallearn.search.ConstraintBased.PC import pc

import fedextend as fx
from tests.helpers import caveats, command, cut, fedcsl, fedpc, marks

MODELS = {
    "votes": fedcsl,
    "counts": lambda: fedcsl(evidence="counts"),
    "pc": fedpc,
    "pc votes": lambda: fedpc(evidence="votes"),
    "copula": lambda: fedpc("fed_copula"),
}


def noisy(rng, values, levels=2, chance=0.15):
    return np.where(
        rng.random(len(values)) < chance, rng.integers(levels, size=len(values)), values
    )


@pytest.mark.parametrize("name", ["child", "insurance", "alarm", "hepar2"])
def test_a_benchmark_network_has_no_caveat(shared, name):
    rows = fx.datasets.sample(shared / f"networks/{name}.bif.gz", 5000, rng=3)
    for n_sites, models in ((2, ["votes"]), (12, ["votes", "pc", "pc votes"])):
        federation = fx.federate(fx.datasets.split_uneven(rows, n_sites))
        assert all(MODELS[model]().fit(federation).caveats_.empty for model in models)


@pytest.mark.parametrize("model", MODELS)
def test_the_example_has_no_caveat_at_strict_sites(study, model):
    federation = fx.federate(study.sites, aggregation="masked", policy=fx.Policy.strict())
    table = MODELS[model]().fit(federation).caveats_
    assert (list(table.columns), len(table)) == (["kind", "variables", "sites", "message"], 0)


@pytest.mark.parametrize("gaps", [False, True])
def test_a_pair_that_votes_cannot_test_is_named_and_counts_find_it(gaps):
    rng = np.random.default_rng(0)
    code, words = rng.integers(18, size=3000), np.array(list("abcdefghijklmnopqr"))
    table = pd.DataFrame(
        {
            "code": words[code],
            "drug": words[noisy(rng, code, 18)],
            "sex": rng.integers(2, size=3000),
        }
    )
    sites = cut(table.assign(sex=table.sex.where(rng.random(3000) > 0.05 * gaps)), 3)
    found = caveats(fedcsl(), sites)["untested_pairs"]
    assert found.variables == ("code", "drug")
    assert 'evidence="counts"' in found.message
    assert fedcsl(evidence="counts").fit(sites).skeleton_.has_edge("code", "drug")


@pytest.mark.parametrize("sizes", [(4000, 300, 300), (60,) * 20])
@pytest.mark.parametrize("model", ["votes", "pc votes"])
def test_votes_of_small_or_outvoting_sites_are_doubted(pooled, sizes, model):
    ends = np.cumsum(sizes)
    sites = [pooled.iloc[end - size : end] for size, end in zip(sizes, ends, strict=True)]
    found = caveats(MODELS[model](), sites)["weak_votes"]
    assert "site2" in found.sites
    assert 'evidence="counts"' in found.message


def apart(shared_rows):
    """Two effects of one cause, recorded together in only so many rows."""
    rng = np.random.default_rng(0)
    cause = rng.integers(2, size=6000)
    table = pd.DataFrame({"cause": cause, "x": noisy(rng, cause), "y": noisy(rng, cause)})
    table.loc[3000 + shared_rows :, "x"] = np.nan
    table.loc[:2999, "y"] = np.nan
    return cut(table, 3)


@pytest.mark.parametrize("model", MODELS)
def test_columns_never_seen_together_cost_no_other_edge(model):
    model = MODELS[model]()
    assert caveats(model, apart(0))["untested_pairs"].variables == ("x", "y")
    assert marks(model.skeleton_) == marks([("cause", e, "undirected") for e in "xy"])
    assert frozenset("xy") not in model.separating_sets_
    assert not model.edges_.compelled.any()


@pytest.mark.parametrize("shared_rows", [0, 6])
def test_a_test_on_next_to_no_rows_removes_no_edge_in_causal_learn(shared_rows):
    fed = fx.federate(apart(shared_rows))
    with pytest.warns(fx.FedExtendWarning, match="too few rows"):
        found = pc(fx.placeholder(fed), 0.01, "fed_gsq", federation=fed, show_progress=False)
    assert found.G.graph[0, 1:].all()
    assert "skipped_tests" in set(found.test.caveats_.kind)


def test_a_single_test_without_rows_says_so():
    with pytest.warns(fx.FedExtendWarning, match="says nothing.*'x' with 'y'"):
        assert fx.FedGSq(fx.federate(apart(0))).test("x", "y").n == 0


@pytest.mark.parametrize("aggregation", ["plain", "masked"])
def test_one_table_at_two_sites(study, aggregation):
    sites = study.sites | {"again": study.sites["west"].sample(frac=1, random_state=0)}
    with pytest.raises(fx.SchemaError, match="'again', 'west' hold the same table"):
        fedcsl().fit(fx.federate(sites, aggregation=aggregation))


def test_sites_that_differ_are_a_caveat_of_every_fit_with_the_same_test(study):
    north = study.sites["north"]
    sites = study.sites | {"north": north[(north.smoking == "yes") | (north.index % 4 == 0)]}
    test = fx.FedGSq(federation := fx.federate(sites), "pooled")
    for _ in range(2):
        assert "smoking" in caveats(fedpc(test), federation)["sites_differ"].variables


def test_caveats_are_printed_saved_and_given_their_names_back(study, tmp_path):
    sites = {name: rows.assign(twin=rows.cough) for name, rows in study.sites.items()}
    for name, rows in sites.items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    said = command("discover", *tmp_path.glob("*.csv"), "--out", tmp_path / "out").stderr
    (saved,) = fx.load(tmp_path / "out/result.json").caveats_.itertuples()
    assert (saved.kind, set(saved.variables)) == ("derived_column", {"cough", "twin"})
    assert said.count(saved.message) == 1
    hidden = fedcsl()
    caveats(hidden, fx.federate(sites, hide_names=True))
    assert list(fx.reveal_names(hidden, sites["west"]).caveats_.message) == [saved.message]


@pytest.mark.parametrize(("rows", "too_few"), [(30, True), (1000, False)])
def test_too_few_rows_for_the_columns_are_a_caveat(rows, too_few):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 60))).add_prefix("v")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fx.FedExtendWarning)
        model = fx.FedBOSS(show_progress=False).fit([noise])
    assert ("few_rows" in set(model.caveats_.kind)) == too_few
