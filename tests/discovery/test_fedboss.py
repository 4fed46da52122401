import io

import numpy as np
import pandas as pd
import pytest

import fedextend as fx
from tests.helpers import caveats, command, cut, fedpc, marks, normal_sites

STRICT = {"aggregation": "masked", "policy": fx.Policy.strict()}


def fedboss(**settings):
    return fx.FedBOSS(show_progress=False, **settings)


def discover(source, **settings):
    return fx.discover(source, show_progress=False, **settings)


@pytest.mark.parametrize("kind", ["shifted", "mixed", "curved"])
def test_simulated_studies_at_strict_sites(kind):
    study = fx.datasets.simulated_study(kind, 12, mean_degree=3, rng=1)
    model = fedboss().fit(fx.federate(study.sites, **STRICT))
    found = fx.compare(model, study.truth)
    assert (found.missing, found.extra) == (0, 0)
    assert found.reversed <= (kind == "curved")
    assert list(model.site_effects_.query("differs").variable) == study.site_effects
    assert model.caveats_.empty
    assert marks(model.causal_graph_) == marks(model.general_graph_)


@pytest.mark.filterwarnings("ignore::fedextend.errors.FedExtendWarning")
def test_a_study_with_no_complete_row():
    study = fx.datasets.simulated_study("shifted", 20, 6, gaps=True, rng=6)
    federation = fx.federate(study.sites, all_columns=True, **STRICT)
    before = federation.traffic.rounds
    found = fx.compare(fedboss(n_restarts=8).fit(federation), study.truth)
    assert found.missing + found.extra <= 3
    fedboss(penalty=2, n_restarts=0).fit(federation)
    assert federation.traffic.rounds - before <= 20


def test_signs_follow_the_order_of_the_levels(study):
    edges = fedboss().fit(study.sites).edges_.set_index(["source", "target"])
    assert edges.sign["exercise", "hypertension"] == -1
    assert edges.sign["smoking", "lung_disease"] == 1
    assert pd.isna(edges.sign["age", "hypertension"])
    flipped = [rows.assign(smoking=rows.smoking == "no") for rows in study.sites.values()]
    edges = fedboss().fit(flipped).edges_.set_index(["source", "target"])
    assert edges.sign["smoking", "lung_disease"] == -1
    assert (edges.gain > 0).all()
    assert (edges.n == 6000).all()


def test_knowledge_resamples_and_saving(tmp_path):
    sites = [site.assign(y=site.x + site.y, z=site.x + site.y + site.z) for site in normal_sites()]
    assert set(fedboss().fit(sites).edges_.kind) == {"undirected"}
    known = {"tiers": [["x"], ["y"]], "required": [["w", "z"]]}
    model = fedboss(expert_knowledge=known, n_resamples=3).fit(sites)
    assert marks(model) == marks(["xy", "yz", "wz"])
    assert model.edges_.by_knowledge.tolist() == [True, True, False]
    assert (model.edges_.stability == 1).all()
    assert marks(fedboss(expert_knowledge={"search_space": [["y", "x"]]}).fit(sites)) == marks(
        ["yx"]
    )
    fx.save(model, tmp_path / "result.json")
    loaded = fx.load(tmp_path / "result.json")
    assert loaded.edges_.equals(model.edges_)
    assert loaded.site_effects_.equals(model.site_effects_)


def test_a_pair_never_seen_together_is_named_and_directs_nothing():
    sites = [site.assign(y=site.x + site.y, z=site.x + site.z) for site in normal_sites()]
    sites = [sites[0].drop(columns="y"), sites[1].drop(columns="z"), sites[2].drop(columns="z")]
    model = fedboss()
    assert caveats(model, fx.federate(sites, all_columns=True))["untested_pairs"].variables == (
        "y",
        "z",
    )
    assert marks(model) == marks([("x", end, "undirected") for end in "yz"])


@pytest.mark.filterwarnings("ignore::fedextend.errors.FedExtendWarning")
def test_sites_of_two_rows_and_columns_that_say_nothing():
    table = pd.concat(normal_sites(sizes=[400])).assign(
        y=lambda t: t.x + t.y, flat=1, twin=lambda t: t.w
    )
    assert set(map(frozenset, fedboss().fit(cut(table, 200)).skeleton_.edges)) == {
        frozenset("xy"),
        frozenset(["w", "twin"]),
    }
    assert fedboss().fit(cut(table[["flat"]], 2)).edges_.empty


def test_discover_chooses_by_columns_sites_and_policy(study):
    def chosen(sites=study.sites, **options):
        return discover(fx.federate(sites, **options)).settings_["choice"]

    assert "FedCSL on counts" in chosen()
    assert "FedCSL on votes" in chosen(policy=fx.Policy.strict())
    book = {"age": {"type": "ordinal", "levels": ["young", "middle", "old"]}}
    assert "FedBOSS (--method boss), since some columns are ordinal" in chosen(codebook=book)
    north = study.sites["north"]
    uneven = study.sites | {"north": north[(north.smoking == "yes") | (north.index % 4 == 0)]}
    assert "FedBOSS (--method boss), since the sites clearly differ in" in chosen(uneven)
    assert "FedBOSS" in chosen(normal_sites(), **STRICT)
    assert "FedPC" in chosen(normal_sites(), policy=fx.Policy.strict())
    assert "does not offer the summary" in chosen(
        normal_sites(), policy=fx.Policy(statistics=["statistics"])
    )
    words = np.random.default_rng(0).choice(list("abcdefgh"), (600, 3))
    assert "too few rows for tables" in chosen(cut(pd.DataFrame(words), 3))


def test_released_flags_select_what_they_did_and_no_column_is_lost(study, tmp_path):
    for kind, sites in {"mixed": normal_sites(), "levels": study.sites.values()}.items():
        for number, rows in enumerate(sites):
            rows.to_csv(tmp_path / f"{kind}{number}.csv", index=False)
    mixed, levels = sorted(tmp_path.glob("mixed*")), sorted(tmp_path.glob("levels*"))
    for flag in ("--alpha=0.01", "--max-cond-vars=2"):
        assert "--method pc" in command("discover", *mixed, flag).stderr
        assert "FedCSL (--method fedcsl)" in command("discover", *levels, flag).stderr

    def columns(*arguments):
        return set(pd.read_csv(io.StringIO(command("discover", *arguments).stdout)))

    assert columns(*levels) >= columns(*levels, "--evidence=votes")
    assert columns(*mixed) >= columns(*mixed, "--method=pc")
    assert (
        "takes no --alpha"
        in command("discover", *mixed, "--method=boss", "--alpha=0.1", status=2).stderr
    )


def test_rating_scales_as_plain_categories_get_a_remedy():
    latent = np.random.default_rng(0).normal(size=(600, 2)) @ [[1, 0.4], [0, 1]]
    sites = cut(pd.DataFrame(np.digitize(latent, np.linspace(-1.3, 1.3, 6)), columns=["a", "b"]), 3)
    assert "ordinal" in caveats(fedpc(), sites)["many_levels"].message
    assert discover(fx.federate(sites, "ordinal")).edges_.sign.tolist() == [1]


@pytest.mark.filterwarnings("ignore::fedextend.errors.FedExtendWarning")
def test_the_stroke_trial_at_strict_sites(shared):
    entry = ["RSBP", "RATRIAL", "RASP3", "RCONSC", "STYPE", "RVISINF", "RDELAY"]
    early = ["H14", "ISC14", "NCB14"]
    tiers = [["AGE", "SEX"], entry, ["RXASP", "RXHEP"], early, ["ID14"], ["DEADDEP"]]
    federation = fx.federate(sorted(shared.glob("data/stroke/*.csv")), **STRICT)
    model = discover(federation, expert_knowledge={"tiers": tiers})
    assert not {"RXASP", "RXHEP"} & set(model.edges_.target)
    wanted = [("RXHEP", "H14"), ("RXHEP", "NCB14")] + [
        (c, "DEADDEP") for c in ("AGE", "STYPE", "RCONSC")
    ]
    assert marks(wanted) <= marks(model)


def test_the_heart_study_at_strict_sites(shared):
    signs = ["cp", "restecg", "thalach", "exang", "oldpeak", "slope", "ca", "thal"]
    tiers = [["age", "sex"], ["trestbps", "chol", "fbs"], ["num"], signs]
    files = sorted(shared.glob("data/heart/*.csv"))
    model = fedboss(expert_knowledge={"tiers": tiers})
    caveats(model, fx.federate(files, codebook={"chol": {"missing": [0]}}, **STRICT))
    assert marks([("age", "num"), ("sex", "num")]) <= marks(model)
    assert {"ca", "thal"} <= set(model.caveats_.query("kind == 'mostly_missing'").variables.sum())


@pytest.mark.parametrize("decimals", [0, 1, 2])
def test_a_rounded_copy_does_not_seem_to_differ_by_site(decimals):
    sites = normal_sites(sizes=[1000] * 3)
    sites = [site.assign(copy=(30 * site.x + 150).round(decimals)) for site in sites]
    model = fedboss()
    assert "derived_column" in caveats(model, sites)
    assert not model.site_effects_.differs.any()
