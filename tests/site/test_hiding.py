"""Ordinary use of a guarded site shows no patient."""

import itertools

import numpy as np
import pytest

import fedextend as fx
from benchmarks.attempts import federated, patients
from benchmarks.disclosure import PRESETS
from fedextend.protocol import queries
from fedextend.protocol.schema import Column, Roles, Schema
from fedextend.site.compute.model_rows import complete_rows
from fedextend.site.table.extremes import pulled_in
from fedextend.site.table.raw_table import RawTable
from fedextend.site.table.sample import Sample
from tests.helpers import command

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")

GUARDED = PRESETS["guarded"]
ROWS = patients(600, 4)


def sample_of(table, fewest_apart=3):
    columns = tuple(Column(name, "categorical", (0, 1), True) for name in table if name != "id")
    roles = Roles(cluster=Column("id", "unusable")) if "id" in table else Roles()
    return Sample(RawTable(table), Schema(columns, roles), fewest_apart=fewest_apart)


def kept_by(sample, columns, subgroup=None):
    query = queries.ModelMargins(queries.padded([columns]), queries.Rows(subgroup=subgroup), 0)
    return complete_rows(sample, query, 10).kept


@pytest.mark.parametrize("visits", [1, 3])
@pytest.mark.parametrize("seed", range(4))
def test_no_two_models_differ_by_a_patient_or_two(seed, visits):
    rng, table = np.random.default_rng(seed), patients(240, 5, seed)
    together = rng.random((240, 1)) < [0, 0, 0.1, 0.1, 0.1]
    table = table.mask(together | (rng.random(table.shape) < 0.006))
    table = table.loc[table.index.repeat(visits)].rename_axis("id").reset_index()

    def differences(sample):
        models = [[0, *rest] for k in (1, 2, 3) for rest in itertools.permutations(range(1, 5), k)]
        sets = [kept_by(sample, columns) for columns in models]
        sets += [kept_by(sample, columns, (1, 1)) for columns in models if 1 in columns]
        distinct = np.unique(sets, axis=0)
        return [sample.size(a != b) for a, b in itertools.combinations(distinct, 2)]

    assert min(differences(sample_of(table, 0))) < 3 <= min(differences(sample_of(table)))


def test_subgroups_do_not_together_leave_out_one_patient():
    sample = sample_of(ROWS.assign(x02=ROWS.x02.mask(ROWS.index == 0)))
    assert sum(kept_by(sample, [0, 1, 2], (2, level)).sum() for level in (0, 1)) <= 597


def test_gaps_that_many_share_cost_no_row():
    table = ROWS.assign(x02=ROWS.x02.mask(ROWS.index < 40))
    assert kept_by(sample_of(table), [0, 1, 2]).tolist() == table.x02.notna().tolist()


def test_a_lone_gap_is_imputed_with_others_and_no_row_is_lost():
    table = ROWS.assign(x02=ROWS.x02.mask(ROWS.index == 0))
    fits = [fx.regress(federated(table, GUARDED), "x00", ["x01", "x02"]) for _ in range(2)]
    assert (fits[0].n, fits[0].n_imputed) == (600, 7)
    assert fits[0].params.equals(fits[1].params)


def test_the_day_of_a_death_does_not_follow_from_two_effects():
    days = np.random.default_rng(0).integers(1, 900, 600)
    table = ROWS.assign(days=days, x00=ROWS.x00 | (ROWS.index == 0), x02=ROWS.x02[1:])
    book = {name: {"levels": [0, 1]} for name in ROWS} | {"days": {"range": [0, 900]}}
    book["death"] = {"survival": ["days", "x00"]}
    federation = federated(table, GUARDED, book)
    for complete in (False, True):
        crude, adjusted = (
            fx.estimate_effect(federation, "x01", "death", adjust_for=names, complete_rows=complete)
            for names in ([], ["x02"])
        )
        assert crude.n - adjusted.n == (7 if complete else 0)


def test_a_rare_level_is_counted_with_the_commonest_whatever_the_reference():
    table = ROWS.assign(group=["Z"] + ["A"] * 149 + ["B"] * 300 + ["C"] * 150)
    federation, merged = federated(table, GUARDED), table.group.replace("Z", "B")
    for level in "ABC":
        effect = fx.estimate_effect(federation, "group", "x00", adjust_for=[], reference=level)
        arms = effect.estimates[0].arms
        assert {arm.level: arm.n for arm in arms} == merged.value_counts().to_dict()
        expected = table.x00.groupby(merged).mean().to_dict()
        assert {arm.level: arm.observed for arm in arms} == pytest.approx(expected)
    shown = fx.describe(federation, "x00").query("variable == 'group' and n >= 0")
    assert set(shown.level) == {"A", "C"}


@pytest.mark.parametrize("far", [[900], [-900], [900, 800]])
def test_extreme_values_become_the_next_most_extreme(far):
    usual = np.linspace(-2, 2, 201)
    pulled = pulled_in(np.r_[usual, np.nan, far], None, 3)
    assert pulled[:201].tolist() == usual.tolist()
    assert np.isnan(pulled[201])
    assert pulled[202:] == pytest.approx(2 * np.sign(far), abs=0.05)


def test_a_person_with_many_extreme_visits_is_still_alone():
    numbers, clusters = np.r_[np.linspace(-2, 2, 200), [900] * 4], np.arange(204) // 4
    assert pulled_in(numbers, clusters, 3).max() < 3
    assert pulled_in(numbers, None, 3).max() == 900


def test_skewed_values_and_rare_counts_are_left_as_they_are():
    columns = [*np.random.default_rng(0).lognormal(size=(20, 600)), np.r_[np.zeros(99), 2]]
    assert all((pulled_in(column, None, 3) == column).all() for column in columns)


@pytest.mark.parametrize("role", [{}, {"role": "weights"}])
def test_the_summary_has_no_extreme_either_and_a_caveat_says_so(role):
    table = ROWS.assign(far=np.r_[5000, np.linspace(1, 2, 599)])
    book = {name: {"levels": [0, 1]} for name in ROWS}
    book["far"] = {"range": [1, 5000], "checked": True, **role}
    federation = federated(table, GUARDED, book)

    made_up = fx.surrogate_rows(federation)
    assert (np.abs(made_up.mean(axis=0) - 0.5) < (0.1 if role else 1.1)).all()
    fit = fx.regress(federation, "x00", ["x01"] if role else ["far"])
    assert any("extreme value of 'far'" in caveat.message for caveat in fit.caveats)


@pytest.mark.parametrize(("events", "shown"), [(1, 0), (2, 0), (3, 2), (11, 0)])
def test_arms_with_a_small_count_are_not_shown(events, shown):
    in_arm = ROWS.index < 12
    table = ROWS.assign(arm=in_arm * 1, ill=np.where(in_arm, ROWS.index < events, ROWS.x00))
    effect = fx.estimate_effect(federated(table, GUARDED), "arm", "ill", adjust_for=["x01"])
    assert len(effect.arms) == shown
    assert ("is not shown" in " ".join(c.message for c in effect.caveats)) == (not shown)


def test_the_dry_run_is_read_in_five_minutes(tmp_path):
    table = patients(200, 12)
    table.to_csv(file := tmp_path / "north.csv", index=False)
    (book := tmp_path / "book.toml").write_text(
        "".join(f"[columns.{name}]\nlevels = [0, 1]\n" for name in table)
    )
    said = command("serve", file, "--policy", "guarded", "--codebook", book, "--dry-run").output
    assert "Products: the summary" in said
    assert len(said.split()) < 900
