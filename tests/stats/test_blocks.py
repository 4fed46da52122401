import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from causallearn.score.LocalScoreFunction import local_score_BIC
from statsmodels.multivariate.manova import MANOVA

import fedextend as fx
from fedextend.scores.gaussian import block_score, family_score
from fedextend.stats.blocks import Scatter, likelihood_ratio, narrowed, whitened
from tests.scatters import block_of, scatter_of


def local_score(scatter, child, parents, by_site=False, penalty=1.0, edge_prior=0.0):
    score = block_score(whitened(scatter), (by_site,), penalty, edge_prior)
    return family_score(score, child, parents)


def small(kind, n_sites=3, n_rows=40):
    return list(fx.datasets.simulated_study(kind, 6, n_sites, n_rows, 2, rng=3).sites.values())


def design(tables, variables, by_site):
    rows = pd.concat(tables)
    site = np.repeat(np.arange(len(tables)), [len(table) for table in tables]) * by_site
    blocks = [block_of(rows.iloc[:, variable], 3)[0] for variable in variables]
    return np.hstack([pd.get_dummies(site).to_numpy(float), *blocks])


def test_the_shared_form_is_the_bic_of_causal_learn():
    tables = small("same")
    rows, scatter = pd.concat(tables).to_numpy(), scatter_of(tables, basis=1)

    def theirs(parents):
        return local_score_BIC(rows, 0, parents, {"lambda_value": 0.5})

    for parents in ([1], [2, 5], [1, 2, 3, 4]):
        expected = float(theirs(parents) - theirs([]))
        assert local_score(scatter, 0, parents) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("by_site", [False, True])
@pytest.mark.parametrize("child", range(4))
def test_the_score_is_that_of_a_regression_on_the_rows(child, by_site):
    tables = small("mixed")
    y, x = design(tables, [child], False)[:, 1:], design(tables, [4, 5], by_site)
    left, alone = y - x @ np.linalg.lstsq(x, y, rcond=None)[0], y - y.mean(axis=0)
    fit = -60 * math.log(np.linalg.det(left.T @ left) / np.linalg.det(alone.T @ alone))
    expected = fit - 2 * math.log(120) / 2 * y.shape[1] * (x.shape[1] - 1) - 0.5 * (2 + by_site)
    found = local_score(
        scatter_of(tables), child, [4, 5], by_site=by_site, penalty=2, edge_prior=0.5
    )
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("by_site", [False, True])
@pytest.mark.parametrize("x", range(4))
def test_the_test_is_that_of_statsmodels(x, by_site):
    tables = small("mixed")
    scatter = scatter_of(tables)
    y = next(v for v in range(6) if v != x and len(scatter.columns([v])) == 3)
    given = sorted(set(range(6)) - {x, y})[:2]
    predictors = design(tables, [*given, x], by_site)
    contrast = np.eye(predictors.shape[1])[-len(scatter.columns([x])) :]
    manova = MANOVA(design(tables, [y], False)[:, 1:], predictors).mv_test([("x", contrast)])
    wilks = manova.results["x"]["stat"].loc["Wilks' lambda"]
    test = likelihood_ratio(scatter, x, y, given, by_site=by_site)
    assert (test.dof, test.pvalue) == (wilks["Num DF"], pytest.approx(wilks["Pr > F"], rel=1e-6))


def test_only_the_real_rank_counts():
    tables = [
        rows.assign(copy=rows.x1, constant=1.0, of_site=float(k), two=1.0 * (rows.x2 > 0))
        for k, rows in enumerate(small("same", n_sites=40, n_rows=2))
    ]
    scatter, (copy, constant, of_site, two) = scatter_of(tables), range(6, 10)
    plain = likelihood_ratio(scatter, 2, 3, [0], by_site=True)
    padded = likelihood_ratio(scatter, 2, 3, [0, copy, constant, of_site], by_site=True)
    assert padded == pytest.approx(plain)
    assert likelihood_ratio(scatter, two, 3).dof == 3
    assert likelihood_ratio(scatter, 0, copy).pvalue < 1e-100
    for x, given in ((constant, []), (copy, [0]), (of_site, [])):
        untested = likelihood_ratio(scatter, x, 3, given, by_site=True)
        assert untested.dof == 0
        assert math.isnan(untested.pvalue)
    assert math.isfinite(local_score(scatter, of_site, [0], by_site=True))


def test_gaps_raise_only_the_cost_of_their_pairs_and_keep_equivalent_dags_level():
    whole = scatter_of(small("same"), basis=1)
    pair_rows = np.full((6, 6), 120.0)
    pair_rows[0], pair_rows[:, 0] = 30, 30
    gappy = replace(whole, pair_rows=pair_rows)
    assert local_score(gappy, 1, [2, 3]) == local_score(whole, 1, [2, 3])
    assert local_score(gappy, 0, [1]) == pytest.approx(local_score(gappy, 1, [0]))
    extra = local_score(whole, 0, [1]) - local_score(gappy, 0, [1])
    assert extra == pytest.approx(3 * math.log(120) / 2)
    assert likelihood_ratio(gappy, 0, 1).rows == 30


@pytest.mark.parametrize("width", [1, 2, 7, 230])
def test_whitening_equals_qr_and_skips_a_collinear_column(width):
    values = np.random.default_rng(width).normal(size=(400, width + 3))
    values[:, -1] = values[:, -2]
    total = values.T @ values
    starts = np.array([0, width, width, width + 3])
    white = whitened(Scatter(total, total / 2, starts, np.zeros(width + 3, bool), 400, 1))
    factors = (np.linalg.qr(block) for block in np.split(values[:, :-1], [width], axis=1))
    basis = np.hstack([q * np.sign(r.diagonal()) for q, r in factors])
    assert white.starts.tolist() == [0, width, width, width + 2]
    assert np.allclose(white.total, basis.T @ basis)
    assert np.allclose(white.within, basis.T @ basis / 2)


def test_a_narrowed_block_leaves_every_log_determinant_but_for_a_constant():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 33)) @ rng.normal(size=(33, 33))
    wide, starts = values.T @ values, np.array([0, 1, 31, 33])
    narrow, narrow_starts = narrowed(wide, starts)
    assert narrow_starts.tolist() == [0, 1, 4, 6]

    def log_dets(matrix, starts):
        scatter = Scatter(matrix, matrix, starts, np.zeros(len(matrix), bool), 200, 1)
        parts = (scatter.of(chosen).total for chosen in ([1], [0, 1], [1, 2], [0, 1, 2]))
        return np.array([np.linalg.slogdet(part)[1] for part in parts])

    assert np.ptp(log_dets(wide, starts) - log_dets(narrow, narrow_starts)) < 1e-6
