"""The disclosure benchmark claims only what is proved."""

import itertools
from collections import Counter

import numpy as np
import pytest
from scipy.optimize import milp

import fedextend as fx
from benchmarks import attempts
from benchmarks.deduction import proven_records
from benchmarks.disclosure import PRESETS, disclosed, received, study
from tests.helpers import discrete_table

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.errors.FedExtendWarning")


def test_the_deduction_claims_no_more_than_every_whole_solution_has():
    levels, claimed, provable = (2, 3, 2, 2), 0, 0
    records = list(np.ndindex(levels))
    for seed in range(12):
        rng = np.random.default_rng(seed)
        joint = rng.multinomial(30, rng.dirichlet(np.full(len(records), 0.4))).reshape(levels)
        tables = {
            columns: joint.sum(axis=tuple(set(range(4)) - set(columns)))
            for columns in itertools.combinations(range(4), 3 if seed % 3 == 0 else 2)
        }
        cells = [(own, cell) for own, counts in tables.items() for cell in np.ndindex(counts.shape)]
        matrix = [[tuple(r[c] for c in own) == cell for r in records] for own, cell in cells]
        totals = [tables[own][cell] for own, cell in cells]
        least = Counter()
        for record, cost in zip(records, np.eye(len(records)), strict=True):
            if joint[record]:
                found = milp(cost, constraints=(matrix, totals, totals), integrality=1)
                least[record] = round(found.fun)
        proven = proven_records(tables, levels)
        assert not proven - least
        claimed, provable = claimed + proven.total(), provable + least.total()
    assert claimed > 0.9 * provable > 0


def test_counts_at_strict_sites_give_most_records_away():
    rows = study(1)
    assert disclosed(rows, received(rows, "FedCSL, counts", "strict"))[0] > 800


def test_the_summary_is_read_as_all_two_way_tables():
    rows = discrete_table(0, levels=(2, 3, 4, 3))
    got = received(rows, "FedBOSS", "strict")
    for a, b in itertools.combinations(range(4), 2):
        expected = rows.groupby([rows.columns[a], rows.columns[b]], observed=False).size()
        assert got.tables[a, b].ravel().tolist() == expected.tolist()


def test_nothing_follows_under_guarded():
    rows = study(1)
    with pytest.raises(fx.PolicyError):
        received(rows, "FedCSL, counts", "guarded")
    for method in ("FedCSL, votes", "FedPC, stratified G²", "FedPC, votes", "FedBOSS"):
        got = received(rows, method, "guarded")
        assert max(map(len, got.tables), default=0) <= 2
        assert disclosed(rows, got) == (0, 0)


def test_resamples_confirm_every_record_at_strict_sites_and_none_at_guarded_ones():
    rows = attempts.patients(60, 20)
    assert attempts.confirmed_by_resamples(rows, PRESETS["strict"], 70) == 60
    assert attempts.confirmed_by_resamples(rows, PRESETS["guarded"], 70) == 0


def test_regressions_stop_far_below_the_rows():
    assert 150 < attempts.weightings_by_regressions(attempts.patients(), PRESETS["guarded"]) <= 200


@pytest.mark.parametrize(
    ("attempt", "strict", "guarded"),
    [
        (attempts.by_withdrawal, "the record", "refused"),
        (attempts.by_drafted_codebook, "nothing", "nothing"),
        (attempts.by_lone_missing_value, "the record", "refused"),
        (attempts.by_lone_level, "the record", "refused"),
        # The stewards' page owns to these.
        (attempts.by_accepted_withdrawal, "the record", "the record"),
        (attempts.by_lone_number, "the record", "the record"),
        (attempts.by_near_copies, "the record", "the record"),
    ],
)
def test_what_an_analyst_gets_of_one_patient(attempt, strict, guarded):
    rows = attempts.patients(300)
    found = [attempts.outcome_of(attempt, rows, PRESETS[name]) for name in ("strict", "guarded")]
    assert found == [strict, guarded]


@pytest.mark.parametrize(
    ("attempt", "strict"),
    [
        (attempts.by_two_models, "the record"),
        (attempts.by_columns_missing_together, "the record"),
        (attempts.by_described_gaps, "the record"),
        (attempts.by_another_reference, "nothing"),
        (attempts.by_heavy_weight, "the record"),
        (attempts.by_extreme_value, "the record"),
    ],
)
def test_ordinary_use_of_a_guarded_site_shows_no_patient(attempt, strict):
    rows = attempts.patients(600, 5)
    found = [attempts.outcome_of(attempt, rows, PRESETS[name]) for name in ("strict", "guarded")]
    assert found == [strict, "nothing"]


def test_no_printed_share_is_a_count_of_one():
    found = [attempts.by_printed_share(attempts.patients(300), each) for each in PRESETS.values()]
    assert found == ["a count of one", "nothing", "nothing", "refused"]
