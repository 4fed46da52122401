import itertools

import numpy as np
import pytest
from scipy.stats import chi2, chi2_contingency

from fedextend.site.compute.counting import coded_from
from fedextend.site.compute.hiton import learn_neighbourhoods


def g_test(codes, levels, columns):
    """G² and its p-value by scipy, or None with under five complete rows a cell."""
    rows = codes[columns][:, (codes[columns] >= 0).all(axis=0)]
    if rows.shape[1] < 5 * levels[columns].prod():
        return None
    counts = np.zeros(levels[columns])
    np.add.at(counts, tuple(rows), 1)
    statistic = dof = 0
    for table in np.moveaxis(counts.reshape(*counts.shape[:2], -1), 2, 0):
        used = table[table.any(axis=1)][:, table.any(axis=0)]
        if min(used.shape) > 1:
            found = chi2_contingency(used, correction=False, lambda_="log-likelihood")
            statistic, dof = statistic + found.statistic, dof + found.dof
    return statistic, chi2.sf(statistic, dof) if dof else 1.0


def plain_hiton(codes, levels, target, marginals, alpha):
    def separable(column, members):
        rest = [member for member in members if member != column]
        sets = (given for size in (1, 2) for given in itertools.combinations(rest, size))
        tests = (g_test(codes, levels, [target, column, *given]) for given in sets)
        return any(test and test[1] > alpha for test in tests)

    tested = {sum(pair) - target: test for pair, test in marginals.items() if target in pair}
    members = []
    for newest in sorted(tested, key=lambda column: (-round(tested[column][0], 8), column)):
        if tested[newest][1] <= alpha and not separable(newest, members):
            members.append(newest)
            for column in members[-2::-1]:
                if separable(column, members):
                    members.remove(column)
    return sorted(members)


@pytest.mark.parametrize("seed", range(8))
def test_neighbours_and_weight_equal_the_plain_algorithm(seed, monkeypatch):
    monkeypatch.setattr("fedextend.site.compute.hiton._TARGETS_PER_TASK", 3)
    monkeypatch.setattr("fedextend.site.compute.marginal._COLUMNS_PER_TASK", 3)
    rng = np.random.default_rng(seed)
    rows, alpha = (90, 700, 3000, 9000)[seed % 4], (0.01, 0.2)[seed // 4]
    levels = rng.permutation([1, 2, 2, 3, 3, 4, 5, 9])
    codes = np.zeros((len(levels), rows), np.int16)
    for column, size in enumerate(levels):
        # The last level of the widest column is never used.
        inherited = codes[rng.integers(max(column, 1), size=2)].max(axis=0)
        noise = rng.integers(size, size=rows)
        codes[column] = np.where(rng.random(rows) < 0.6, inherited, noise) % min(size, 8)
    codes[::3][rng.random(codes[::3].shape) < 0.1] = -1

    pairs = itertools.combinations(range(len(levels)), 2)
    marginals = {pair: test for pair in pairs if (test := g_test(codes, levels, list(pair)))}
    credits = [max(1 - p / alpha, (p - alpha) / (1 - alpha)) for _, p in marginals.values()]
    expected = [plain_hiton(codes, levels, t, marginals, alpha) for t in range(len(levels))]

    found = learn_neighbourhoods(coded_from(codes, levels), alpha, 2)
    assert any(expected)
    assert [each.tolist() for each in found.neighbours] == expected
    assert found.weight == pytest.approx(np.mean(credits), abs=1e-8)
