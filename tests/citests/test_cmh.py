import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fedextend as fx
from fedextend.protocol import queries
from tests.helpers import cut, discrete_table, fedpc

# Arrays as R lays them out, with the outcome of mantelhaen.test(correct=FALSE).
ADMISSIONS = (
    "512 313 89 19 353 207 17 8 120 205 202 391 138 279 131 244 53 138 94 299 22 351 24 317"
)
DRAWN = (
    "4 5 6 9 4 9 10 7 7 2 4 4 7 5 8 6 7 13 5 8 10 4 7 3 "
    "4 5 1 5 9 5 6 6 6 4 8 7 8 3 7 5 8 7 8 6 6 8 2 6"
)


@pytest.mark.parametrize(
    ("counts", "shape", "expected"),
    [
        (ADMISSIONS, (2, 2, 3, 2), (1.52460666044344, 1, 0.216923697055518)),
        (DRAWN, (3, 4, 2, 2), (1.34524977140623, 6, 0.969104053960566)),
    ],
    ids=["2x2x6", "3x4x4"],
)
def test_equals_r(counts, shape, expected):
    cells = np.repeat(np.arange(np.prod(shape)), np.array(counts.split(), int))
    rows = pd.DataFrame(dict(zip("xyzs", np.unravel_index(cells, shape, order="F"), strict=True)))
    sites = [site.drop(columns="s") for _, site in rows.groupby("s")]
    found = fx.FedCMH(fx.federate(sites)).test("x", "y", "z")
    assert (found.statistic, found.dof, found.pvalue) == pytest.approx(expected, rel=1e-7)
    assert found.n == len(rows)


def plain_cmh(sites, x, y, given, trend):
    rows = pd.concat([site.assign(site=i) for i, site in enumerate(sites)], ignore_index=True)
    measures = [rows[[c]] if c in trend else pd.get_dummies(rows[c]) for c in (x, y)]
    deviation, covariance = 0, 0
    for _, stratum in rows.dropna(subset=[x, y]).groupby([*given, "site"]):
        index = stratum.index
        a, b = (m.loc[index].astype(float) - m.loc[index].mean() for m in measures)
        deviation += (a.T @ b).to_numpy().ravel()
        covariance += np.kron(a.T @ a, b.T @ b) / max(len(index) - 1, 1)
    inverse = np.linalg.pinv(covariance, 1e-10)
    return deviation @ inverse @ deviation, np.linalg.matrix_rank(covariance, 1e-9)


@pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")
@given(
    seed=st.integers(0, 10**6),
    order=st.permutations("abcd"),
    depth=st.integers(0, 2),
    trend=st.sets(st.sampled_from("abcd")),
)
def test_equals_the_plain_formula_with_trends_gaps_and_singular_covariances(
    seed, order, depth, trend
):
    table = discrete_table(seed, 150, (2, 3, 4, 3)).astype(float)
    table.loc[::11, "b"] = np.nan
    # The last level of c is alone at its site, and so never varies within a stratum.
    sites = [*cut(table[table.c < 3], 2), table[table.c == 3]]
    x, y, *rest = order
    found = fx.FedCMH(fx.federate(sites), trend).test(x, y, rest[:depth])
    expected = plain_cmh(sites, x, y, rest[:depth], trend)
    assert (found.statistic, found.dof) == pytest.approx(expected, rel=1e-5, abs=1e-6)


def test_ordinal_columns_get_the_trend_by_default():
    federation = fx.federate(cut(discrete_table(0), 2), types={"c": "ordinal"})
    trends = "auto", False, True, ["b"]
    assert [fx.FedCMH(federation, trend).test("b", "c").dof for trend in trends] == [2, 6, 1, 3]


def test_a_batch_of_any_shapes_is_one_round_and_can_be_split(fed, monkeypatch):
    hypotheses, before = [(0, y, [9]) for y in range(1, 9)], fed.traffic.rounds
    together = fx.FedCMH(fed).test_many(hypotheses)
    assert fed.traffic.rounds - before == 1
    monkeypatch.setattr("fedextend.federation.sums.OpenSums.capacity", 20)
    assert fx.FedCMH(fed).test_many(hypotheses) == together


def test_strict_sites_answer_in_secure_sums_and_keep_small_cells_out_of_the_clear():
    sites, strict = cut(discrete_table(0), 3), fx.Policy.strict()
    masked = fx.FedCMH(fx.federate(sites, aggregation="masked", policy=strict))
    assert masked.test("a", "b", "c") == fx.FedCMH(fx.federate(sites)).test("a", "b", "c")
    with pytest.raises(fx.PolicyError, match="max_cells_per_row"):
        masked.test("a", "b", ["c", "e"])
    in_clear = fx.FedCMH(fx.federate(sites, policy=strict))
    assert in_clear.test("a", "b") == masked.test("a", "b")
    with pytest.raises(fx.PolicyError, match=r"min_cell.*'a', 'b', 'c'.*masked"):
        in_clear.test("a", "b", "c")


def test_pc_runs_on_it_at_strict_sites(study):
    federation = fx.federate(study.sites, aggregation="masked", policy=fx.Policy.strict())
    model = fedpc("fed_cmh").fit(federation)
    assert model.separating_sets_[frozenset(["smoking", "cough"])] == ("lung_disease",)


def test_two_rare_levels_are_warned_of():
    rows = np.arange(400)
    federation = fx.federate(cut(pd.DataFrame({"x": rows < 8, "y": rows % 45 == 0}), 2))
    with pytest.warns(fx.FedExtendWarning, match="too sparse.*Merge.*'x' with 'y'"):
        fx.FedCMH(federation).test("x", "y")


def test_bad_trends_are_refused():
    table = discrete_table(0).astype("Int64")
    table.loc[::5, "c"] = pd.NA
    federation = fx.federate(cut(table, 2), missing="category")
    with pytest.raises(fx.OptionError, match="list of variables"):
        fx.FedCMH(federation, "c")
    with pytest.raises(fx.SchemaError, match="no variable 'q'"):
        fx.FedCMH(federation, ["q"])
    with pytest.raises(fx.OptionError, match="'c' has a level for missing"):
        fx.FedCMH(federation, True).test("a", "c")
    with pytest.raises(fx.SiteError, match="malformed"):
        federation.sender.sum(queries.Deviations(queries.padded([[0, 1]]), queries.padded([[1]])))
