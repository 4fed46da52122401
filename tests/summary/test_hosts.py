import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from causallearn.search.ConstraintBased.PC import pc
from causallearn.search.ScoreBased.GES import ges
from pgmpy.causal_discovery import GES, PC
from pgmpy.structure_score import BICGauss

import fedextend as fx
from tests.helpers import cut, marks


@pytest.fixture(scope="module")
def same():
    study = fx.datasets.simulated_study(n_variables=6, mean_degree=2, rng=1)
    return study, pd.concat(study.sites.values()), fx.federate(study.sites)


@pytest.mark.filterwarnings("ignore::fedextend.errors.HeterogeneityWarning")
@pytest.mark.parametrize(
    ("sites", "terms", "tolerance"), [("pooled", "", 1e-6), ("stratified", "+ site", 0.01)]
)
def test_lrt_is_the_f_test_of_statsmodels(sites, terms, tolerance):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "g": rng.choice(list("abc"), 600),
            "z": rng.normal(size=600),
            "site": np.resize(list("nsw"), 600),
        }
    )
    table["y"] = table.z + 0.2 * (table.g == "a") + (table.site == "n") + rng.normal(size=600)
    full, reduced = (smf.ols(f"y ~ z {terms} {g}", table).fit() for g in ("+ g", ""))
    found = fx.FedLRT(fx.federate(cut(table.drop(columns="site"), 3)), sites).test("y", "g", "z")
    assert found.pvalue == pytest.approx(full.compare_f_test(reduced)[1], rel=tolerance)
    assert (found.dof, found.n) == (2, 600)


def test_lrt_is_not_misled_by_sites_that_differ():
    rng = np.random.default_rng(0)
    federation = fx.federate(
        [pd.DataFrame(rng.normal(k, size=(300, 2)), columns=["x", "y"]) for k in range(3)]
    )
    assert fx.FedLRT(federation).test("x", "y").pvalue > 0.05
    with pytest.warns(fx.HeterogeneityWarning):
        assert fx.FedLRT(federation, "pooled").test("x", "y").pvalue < 1e-9


def test_lrt_allows_for_slopes_that_differ_by_site():
    rng = np.random.default_rng(0)
    sites = []
    for k in range(3):
        z, x, y, w = rng.normal(size=(4, 300))
        sites.append(pd.DataFrame({"z": z + 3 * k, "x": x + k * z, "y": y + k * z, "w": w}))
    test = fx.FedLRT(fx.federate(sites))
    assert test.test("x", "z", "w").pvalue < 0.01
    with pytest.warns(fx.FedExtendWarning, match="was dropped.*differ by site.*'z' with 'x', 'y'"):
        assert test.test("x", "y", "z").pvalue > 0.01
    assert fx.FedCopula(test.federation).test("x", "y", "z").pvalue > 0.01
    assert test.test("x", "w", "z").pvalue > 0.01


def test_lrt_in_both_hosts_and_to_any_depth_at_strict_sites(same):
    study, pooled, _ = same
    policy = fx.Policy.strict(max_conditioning=0)
    fed = fx.federate(study.sites, aggregation="masked", policy=policy)
    expected = pc(pooled.to_numpy(), 0.01, show_progress=False).G.graph
    found = pc(fx.placeholder(fed), 0.01, "fed_lrt", federation=fed, show_progress=False)
    assert np.array_equal(found.G.graph, expected)
    in_pgmpy = PC(ci_test=fx.pgmpy_test(fx.FedLRT(fed)), show_progress=False)
    for model in (
        in_pgmpy.fit(fx.placeholder_frame(fed)),
        fx.FedPC("fed_lrt", show_progress=False).fit(fed),
    ):
        assert marks(model.skeleton_) == marks(study.truth.to_undirected())


def test_bic_has_the_differences_of_pgmpys_and_drives_its_search(same):
    study, pooled, fed = same
    ours, theirs = fx.FedBIC(fed, sites="pooled"), BICGauss(pooled)
    expected = theirs.local_score("x1", ("x2", "x3")) - theirs.local_score("x1", ())
    assert ours.local_score("x1", ("x3", "x2")) == pytest.approx(expected, abs=0.01)
    model = GES(scoring_method=fx.FedBIC(fed)).fit(fx.placeholder_frame(fed))
    assert marks(model.causal_graph_.to_undirected()) == marks(study.truth.to_undirected())


def test_surrogate_rows_have_the_moments_and_give_the_pooled_graph(same):
    _, pooled, fed = same
    rows = fx.surrogate_rows(fed)
    assert np.cov(rows.T) == pytest.approx(pooled.cov().to_numpy(), abs=1e-6)
    assert np.array_equal(ges(rows)["G"].graph, ges(pooled.to_numpy())["G"].graph)


def test_surrogate_rows_code_two_levels_and_refuse_more(pooled):
    table = pooled[["smoking", "cough"]].eq("no")
    rows = fx.surrogate_rows(fx.federate(cut(table, 3)))
    assert rows.mean(axis=0) == pytest.approx(table.mean().to_numpy())
    assert np.cov(rows.T) == pytest.approx(table.cov().to_numpy())
    with pytest.raises(fx.SchemaError, match="'age' has unordered levels"):
        fx.surrogate_rows(fx.federate(cut(pooled, 3)))
