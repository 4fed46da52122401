import json

import numpy as np
import pytest
from msgspec.structs import replace

import fedextend as fx
from benchmarks.attempts import federated, listening, patients, weightings_in_a_week
from benchmarks.disclosure import PRESETS
from fedextend.opening.served_site import policy_in_force
from fedextend.protocol import queries
from fedextend.site.answers.registry import all_records
from fedextend.site.gate.weightings import cap_of
from tests.helpers import command, fedcsl, fedpc

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")

ROWS = patients(600, 5)
BOOK = {name: {"levels": [0, 1]} for name in ROWS}


def guarded(folder=None, rows=ROWS, methods=(), **rules):
    policy = fx.Policy.guarded(BOOK, methods=["effects", *methods], **rules)
    return federated(rows, lambda _: policy, BOOK, audit_dir=folder)


def used(folder):
    last = (folder / "site1.jsonl").read_text().splitlines()[-1]
    return json.loads(last)["caps"]["max_weightings"][0]


def audited(folder):
    return " ".join(command("audit", folder / "site1.jsonl").stdout.split())


def test_the_cap_outlasts_a_restart_and_the_same_question_is_free(tmp_path):
    with listening() as totals:
        first = fx.regress(guarded(tmp_path), "x00", ["x01"], complete_rows=True)
    cost = sum(query.weightings for query, _ in totals)
    assert used(tmp_path) == cost > 1
    full = guarded(tmp_path, max_weightings=cost)
    assert fx.regress(full, "x00", ["x01"], complete_rows=True).params.equals(first.params)
    for new in (lambda: fx.regress(full, "x00", ["x02"]), lambda: fx.surrogate_rows(full)):
        with pytest.raises(fx.PolicyError, match="rule max_weightings"):
            new()
    assert f"all analysts together have used {cost} of {cost}." in audited(tmp_path)
    fx.regress(guarded(tmp_path, max_weightings=100), "x00", ["x02"])


def test_a_repeated_question_is_not_worked_out_again(monkeypatch):
    federation = guarded()
    with listening() as totals:
        fx.surrogate_rows(federation)
    query, total = totals[-1]
    record = all_records()[queries.Products, "summary"]
    monkeypatch.setitem(all_records(), (queries.Products, "summary"), record._replace(answer=None))
    assert (federation.sender.sum(query)[0] == total).all()


def test_each_step_of_em_counts(tmp_path):
    rows = ROWS.mask(np.random.default_rng(0).random(ROWS.shape) < 0.2)
    with listening() as totals:
        fx.surrogate_rows(guarded(tmp_path, rows))
    assert used(tmp_path) == sum(query.weightings for query, _ in totals) > 1
    assert f"'local' has used {len(totals)} of 10,000" in audited(tmp_path)


def test_the_analyst_is_told_what_is_left_once_it_runs_low(tmp_path, recwarn):
    fx.regress(guarded(tmp_path), "x00", ["x01"])
    assert not any("weightings left" in str(warning.message) for warning in recwarn)
    with pytest.warns(fx.FedExtendWarning, match="has 1 weightings left"):
        fx.regress(guarded(tmp_path, max_weightings=used(tmp_path) + 1), "x00", ["x01"])


def test_even_open_effects_cost_so_little_that_twenty_fit_the_cap_of_640():
    graph, effects = weightings_in_a_week(PRESETS["guarded"], exposures="c")
    assert min(effects) > 0
    assert graph + 20 * np.mean(effects) < 640


def test_steps_of_least_squares_are_one_weighting_until_their_weights_or_curves_differ(tmp_path):
    rows = ROWS.assign(x04=np.random.default_rng(0).normal(size=600))
    book = BOOK | {"x04": {"range": [-5, 5]}}
    federation = federated(rows, PRESETS["guarded"], book, audit_dir=tmp_path)
    with listening() as totals:
        fx.regress(
            federation,
            "x00",
            ["x01", "x04"],
            "linear",
            errors="model",
            curved=["x04"],
            complete_rows=True,
        )
    step = totals[-1][0]
    federation.sender.sum(replace(step, coefficients=step.coefficients + 0.1))
    assert used(tmp_path) == 1
    moved = tuple(term._replace(centre=0.5) for term in step.rows.terms)
    federation.sender.sum(replace(step, rows=replace(step.rows, terms=moved)))
    assert used(tmp_path) == 2
    for slope in (0.1, 0.2):
        weights = queries.Propensity((0, 1), np.full((1, step.n_slopes), slope), "all", 0)
        federation.sender.sum(replace(step, rows=replace(step.rows, propensity=weights)))
    assert used(tmp_path) == 4


def test_the_default_cap_follows_the_study():
    policy = fx.Policy.guarded(BOOK)
    assert [cap_of(policy, rows) for rows in (600, 4000)] == [200, 1000]
    assert cap_of(fx.Policy.strict(), 600) is cap_of(fx.Policy.guarded(BOOK, 1), 600) is None


def test_only_the_plan_raises_the_cap(tmp_path):
    (local := tmp_path / "own.toml").write_text("max_weightings = 5000")
    plan = fx.Policy.guarded(BOOK, max_weightings=900).rules()
    assert policy_in_force(local, plan).max_weightings == 900
    with pytest.raises(fx.OptionError, match="max_weightings"):
        policy_in_force(local, fx.Policy.guarded(BOOK).rules())


@pytest.mark.parametrize(
    "query",
    [
        queries.Counts,
        queries.Margins,
        queries.Spreads,
        lambda item: queries.ModelMargins(item, queries.Rows(), 0),
    ],
)
def test_no_totals_come_from_a_resample_unless_the_plan_names_them(query, tmp_path):
    asked = query(queries.padded([[0]]))
    with pytest.raises(fx.PolicyError, match='add "resamples" to the methods'):
        guarded().resampled(1).sender.sum(asked)
    named = guarded(tmp_path, methods=["resamples"], max_weightings=2)
    for seed in (1, 2, 1):
        named.resampled(seed).sender.sum(asked)
    with pytest.raises(fx.PolicyError, match="rule max_weightings"):
        named.resampled(3).sender.sum(asked)
    assert "Resamples: 3 answers" in audited(tmp_path)


def test_votes_and_tests_on_the_summary_still_resample(tmp_path):
    rows = ROWS.assign(x01=ROWS.x00 ^ (ROWS.x01 & ROWS.x02 & ROWS.x03))
    federation = guarded(tmp_path, rows)
    for model in (fedcsl(n_resamples=2), fedpc("fed_lrt", n_resamples=2)):
        assert model.fit(federation).edges_.stability.max() == 1
    assert used(tmp_path) == 1
