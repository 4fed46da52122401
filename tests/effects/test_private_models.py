import math

import msgspec
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import CensoredData, ecdf
from statsmodels.duration.survfunc import CumIncidenceRight

import fedextend as fx
from benchmarks.private_models import COVARIATES, PLAIN, on_model_scale, study
from fedextend.protocol import queries, sensitivity
from fedextend.protocol.schema import Roles, Schema
from fedextend.site.answers.registry import record_of
from fedextend.site.answers.validation import checked_size
from fedextend.site.gate import noise
from fedextend.site.gate.seat import Seat
from fedextend.site.table.raw_table import RawTable
from fedextend.site.table.sample import Sample
from fedextend.summary.private.margins import histograms_of
from tests.helpers import command

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")

# Noise takes no seed, so the tests of figures have so large a budget that it is slight.
AMPLE = 16_000


def private(sites, book, epsilon=AMPLE, **options):
    return fx.federate(sites, policy=fx.Policy.private(book, epsilon), **options)


def exact(sites, book):
    return fx.federate(sites, codebook=book, checked=list(book))


def effect_of(federation, **options):
    return fx.estimate_effect(federation, "drug", "y", adjust_for=COVARIATES, **options)


@pytest.mark.parametrize(
    ("family", "visits"),
    [("linear", 1), ("logistic", 1), ("poisson", 1), ("hazard", 1), ("linear", 4), ("logistic", 4)],
)
def test_with_little_noise_an_effect_is_the_exact_one(family, visits):
    sites, book = study(0, family, 4000, visits)
    timed = {"person_time": "years"} if family == "poisson" else {}
    found = effect_of(private(sites, book), **timed)
    wanted = effect_of(exact(sites, book), **timed, **PLAIN)
    ours, theirs = on_model_scale(found), on_model_scale(wanted)
    assert found.measure == wanted.measure
    assert abs(ours[0] - theirs[0]) < 0.15 * np.ptp(theirs)
    assert np.ptp(ours) == pytest.approx(np.ptp(theirs), rel=0.15)
    assert found.n == pytest.approx(4000 / visits, abs=10)
    np.testing.assert_allclose(found.arms.observed, wanted.arms.observed, 0.03, 0.005)
    if family == "logistic":
        np.testing.assert_allclose(found.arms.adjusted, wanted.arms.adjusted, atol=0.01)
        np.testing.assert_allclose(found.ci, wanted.ci, atol=0.012)
        np.testing.assert_allclose(found.risk_ratio_ci, wanted.risk_ratio_ci, 0.04)


def test_survival_curves_agree_with_kaplan_meier():
    sites, book = study(1, "hazard", 4000)
    curves, pooled = effect_of(private(sites, book)).curves, pd.concat(sites)
    for level, rows in pooled.groupby("drug"):
        survival = ecdf(CensoredData.right_censored(rows.days, rows.died == 0)).sf
        points = curves[curves.level == level]
        assert len(points) >= 4
        np.testing.assert_allclose(points.survival, survival.evaluate(points.time), atol=0.025)


def test_a_competing_event_lowers_the_cumulative_incidence():
    sites, book = study(1, "hazard", 4000)
    sites = [rows.assign(died=rows.died * (1 + rows.sex)) for rows in sites]
    book |= {"died": {"levels": [0, 1, 2]}, "y": book["y"] | {"event": 1, "competing": [2]}}
    curves = fx.estimate_effect(private(sites, book), "drug", "y", adjust_for=[]).curves
    for level, rows in pd.concat(sites).groupby("drug"):
        points, wanted = curves[curves.level == level], CumIncidenceRight(rows.days, rows.died)
        places = np.searchsorted(wanted.times, points.time) - 1
        np.testing.assert_allclose(points.risk, wanted.cinc[0][places], atol=0.02)
        errors = ((points.high - points.low) / 3.92).to_numpy()
        np.testing.assert_allclose(errors[:4], wanted.cinc_se[0][places][:4], 0.2)


def test_regress_agrees_with_statsmodels_under_a_reference_and_one_intercept():
    sites, book = study(2, "logistic", 5000)
    found = fx.regress(
        private(sites, book), "y", ["age", "stage"], reference={"stage": 2}, site_intercepts=False
    )
    wanted = smf.logit("y ~ C(stage, Treatment(2)) + age", pd.concat(sites)).fit(disp=0)
    order = ["Intercept", "stage[T.0]", "stage[T.1]", "age"]
    assert (abs(found.params[order].to_numpy() - wanted.params) < 0.5 * wanted.bse).all()
    np.testing.assert_allclose(found.bse[order], wanted.bse, 0.12)


def test_a_curve_takes_away_the_bias_of_a_straight_line():
    sites, book = study(3, "linear", 5000)
    rng = np.random.default_rng(0)
    for rows in sites:
        is_extreme = abs(rows.crp - 5)
        rows["drug"] = 1 * (rng.normal(size=len(rows)) + is_extreme > 0.8)
        rows["y"] = is_extreme + rng.normal(size=len(rows))
    federation = private(sites, book)
    assert effect_of(federation).estimate > 0.3
    assert abs(effect_of(federation, curved=["crp"]).estimate) < 0.1


def test_weights_need_a_range_and_then_give_the_weighted_effect():
    sites, book = study(4, "linear", 5000)
    sites = [rows.assign(w=1 + 3 * rows.sex, y=rows.y + rows.sex * rows.drug) for rows in sites]
    with pytest.raises(fx.OptionError, match="'w' needs a range"):
        fx.Policy.private(book | {"w": {"role": "weights"}})
    book["w"] = {"role": "weights", "range": [1, 4]}
    wanted = effect_of(exact(sites, book), **PLAIN).estimate
    assert effect_of(private(sites, book)).estimate == pytest.approx(wanted, abs=0.04)
    sites[0].iloc[0, -1] = np.nan
    with pytest.raises(fx.SchemaError, match="'w' is the study's weights, and some rows have none"):
        private(sites, book)


def test_the_table_of_patients_agrees_with_pandas():
    sites, book = study(5, "hazard", 5000)
    table = fx.describe(private(sites, book), by="drug").set_index(["variable", "group"])
    for group, rows in pd.concat(sites).groupby("drug"):
        age = table.loc[[("age", group)]].iloc[0]
        wanted = [rows.age.mean(), rows.age.std(), *rows.age.quantile([0.25, 0.5, 0.75])]
        np.testing.assert_allclose(
            age[["mean", "sd", "q1", "median", "q3"]].astype(float), wanted, atol=0.9
        )
        shares = table.loc[[("stage", group)]].share
        np.testing.assert_allclose(shares, rows.stage.value_counts(True).sort_index(), atol=0.005)
        assert table.loc[[("y", group)]].share.iloc[-1] == pytest.approx(
            rows.died.mean(), abs=0.005
        )


def test_the_graph_takes_half_and_twelve_models_the_rest(tmp_path, capsys):
    sites, book = study(6, "logistic", 3000)
    federation = private(sites, book, 10, audit_dir=tmp_path)
    first = effect_of(federation)
    assert "takes 4.2% of the privacy budget" in capsys.readouterr().err
    assert "46% of the privacy budget is left, which pays for 11 more" in repr(first)
    assert first.per_site.empty
    assert "each site's own effect" in repr(first)
    pairs = [("drug", name) for name in COVARIATES] + [("sex", name) for name in COVARIATES[:3]]
    for pair in [*pairs, ("sex", "y"), ("sex", "drug")]:
        assert "The model is differentially" in repr(
            fx.estimate_effect(federation, *pair, adjust_for=[])
        )

    again = private(sites, book, 10, audit_dir=tmp_path)
    repeated = fx.estimate_effect(again, "drug", "y", adjust_for=COVARIATES[::-1])
    assert (repeated.estimate, repeated.ci) == (first.estimate, first.ci)
    spent = again.budget.spent.tolist()
    late = fx.estimate_effect(again, "smoker", "y", adjust_for=[])
    assert "too little left for this model. The effect is a straight-line fit" in repr(late)
    with pytest.raises(fx.PolicyError, match="too little"):
        fx.regress(again, "y", ["age"])
    assert again.budget.spent.tolist() == spent


def test_a_summary_of_other_columns_does_not_take_the_half_of_the_models(tmp_path):
    sites, book = study(7, "linear", 3000)
    fx.estimate_effect(private(sites, book, 10, audit_dir=tmp_path), "drug", "y", adjust_for=[])
    narrower = private(sites, book, 10, audit_dir=tmp_path, exclude="crp")
    with pytest.raises(fx.PolicyError, match="Give the same exclude="):
        fx.estimate_effect(narrower, "drug", "y", adjust_for=[])


def test_a_study_that_is_too_small_learns_its_choices_before_it_spends():
    federation = private(*study(8, "linear", 100), 1)
    with pytest.raises(fx.OptionError, match=r'not bought.*larger epsilon.*preset = "guarded"'):
        effect_of(federation)
    assert not federation.budget.spent.any()


def test_an_exposure_that_is_set_by_site_is_refused():
    sites, book = study(12, "linear", 3000)
    sites = [rows.assign(drug=place % 2) for place, rows in enumerate(sites)]
    with pytest.raises(fx.SchemaError, match="'drug' hardly varies within sites"):
        effect_of(private(sites, book))


def test_a_plan_without_effects_gives_no_model():
    sites, book = study(9, "hazard", 3000)
    federation = fx.federate(sites, policy=fx.Policy.guarded(book, epsilon=10))
    with pytest.raises(fx.OptionError, match=r'"effects".*cannot take a time to an event'):
        effect_of(federation)
    assert not federation.budget.spent.any()


def test_the_analyst_cannot_say_who_a_person_is():
    sites, book = study(10, "linear", 3000)
    with pytest.raises(fx.PolicyError, match='no column role = "cluster"'):
        fx.describe(private(sites, book, cluster="age"))


def test_a_saved_summary_keeps_its_time_to_an_event(tmp_path):
    federation = private(*study(11, "hazard", 3000))
    edges = fx.FedBOSS(show_progress=False).fit(federation).edges_
    assert {"age", "crp", "drug"} <= set(edges.source[edges.target == "y"])
    fx.save_summary(federation, tmp_path / "summary.json")
    loaded = fx.load_summary(tmp_path / "summary.json")
    assert loaded.types["y"] == "survival"
    assert fx.FedBOSS(show_progress=False).fit(loaded).edges_.iloc[:, :3].equals(edges.iloc[:, :3])


def test_a_new_plan_is_private_and_a_policy_file_keeps_its_meaning(tmp_path):
    (tmp_path / "book.toml").write_text("version = 1\n[columns]\nage = { range = [0, 120] }\n")
    (tmp_path / "plan.toml").write_text('version = 1\ncodebook = "book.toml"\n')
    command("keys", "north", "--dir", tmp_path, "--key-bits", 2048)
    command("keys", "alice", "--analyst", "--address", "127.0.0.1:7000", "--dir", tmp_path)
    study_file = tmp_path / "study.toml"
    said = command(
        "study", *tmp_path.glob("*.card"), "--plan", tmp_path / "plan.toml", "--out", study_file
    )
    assert "about 81 times in 100" in " ".join(said.output.split())
    plan = fx.Policy.from_rules(msgspec.toml.decode(study_file.read_bytes())["plan"])
    assert plan == fx.Policy.private({"age": {"range": [0, 120]}})
    assert (plan.epsilon, plan.delta, plan.allows_models) == (10, 1e-6, True)
    assert fx.Policy.load(tmp_path / "plan.toml").epsilon is None


# Crafted queries on neighbouring tables.

WIDE = {"range": [-1e6, 1e6]}
BOOK = {
    "arm": {"levels": [0, 1, 2]},
    "flag": {"levels": [0, 1]},
    "x": WIDE,
    "y": WIDE,
    "from": WIDE,
    "until": WIDE,
    "died": {"levels": [0, 1, 2]},
    "z": {"survival": ["from", "until", "died"], "event": 1, "competing": [2]},
    "who": {"role": "cluster"},
    "w": {"role": "weights", "range": [0, 5]},
}
ARM, FLAG, X, Y, DEATH = range(5)
COST = queries.Noise(1.0)


def rows_of(rng, people):
    size = len(people)

    def numbers():
        return (
            rng.normal(size=size)
            * 10.0 ** rng.integers(-1, 5, size)
            * np.where(rng.random(size) < 0.1, np.nan, 1)
        )

    entry = rng.uniform(0, 3, size)
    columns = {"x": numbers(), "y": numbers(), "from": entry, "until": entry + abs(numbers())}
    codes = {
        name: rng.integers(len(BOOK[name]["levels"]), size=size) for name in ("arm", "flag", "died")
    }
    return pd.DataFrame(columns | codes | {"who": people, "w": rng.choice([0.1, 5, 5, 50], size)})


def crafted(rng):
    """One of each private query, with bounds that are anything but honest."""

    def wild(*shape):
        return rng.normal(size=shape) * 10.0 ** rng.choice([-8, -1, 0, 0, 1, 8])

    def positive():
        return float(abs(wild(1)[0]))

    term = lambda column, code=-1: queries.Term(column, code, float(wild(1)[0]), positive())  # noqa: E731
    windows, everything = np.sort(wild(5, 2)) + np.arange(2), np.arange(5)
    edges = tuple(np.cumsum(rng.uniform(0.01, 3, 4)).tolist())
    yield histograms_of(everything, windows, COST)
    yield queries.Groups(queries.one_each(everything), ARM, (2, 0), COST, windows)
    terms = (term(ARM, 1), term(X), term(X, queries.GAP), term(DEATH))
    baseline = queries.Baseline(DEATH, edges, tuple(wild(3).tolist()))
    yield queries.Products(
        queries.one_each([ARM, X, DEATH]), queries.Rows(terms, baselines=(baseline,)), COST
    )
    for family, outcome in {"linear": Y, "poisson": Y, "logistic": FLAG, "cox": DEATH}.items():
        cuts = edges if outcome == DEATH else ()
        intervals = max(len(cuts) - 1, 1)
        for directions, arms in ((None, False), (wild(5, 2), False), (None, True)):
            shapes = wild(intervals, 1), wild(3, 1), wild(4 + intervals, 2)
            bounds = queries.Bounds(
                COST, cuts, *shapes, *(positive() for _ in range(4)), directions
            )
            yield queries.Scores(
                queries.padded([[outcome, ARM, X]]),
                queries.Rows((term(ARM, 1), term(ARM, 2), term(X), term(X, -2))),
                1,
                family=family,
                site_intercepts=True,
                outcome_centre=0.0,
                outcome_scale=positive(),
                coefficients=wild(4, 1),
                exposed=2,
                arms=arms,
                bounds=bounds,
            )


def before_noise(table, schema, query, patch):
    """Each vector that a site adds noise to, with the bound and the cost that it states for it."""
    seen = []

    def of_part(vector, moved, rho, seat):
        seen.append((vector, moved, rho))
        return vector

    def of_mean(sums, weight, moved, is_value, gap_of, rho):
        seen.append((sums, moved, rho))
        return 0.3 * is_value, 1.0

    patch.setattr(noise, "with_site_part", of_part)
    patch.setattr(noise, "noisy_mean", of_mean)
    sample = Sample(RawTable(table), schema, pinned=True)
    answer = record_of(query).answer(sample, query, Seat(1, 3, fx.Policy.private(BOOK), 1, False))
    assert len(answer) == checked_size(query, schema, 3)
    return seen


@pytest.fixture(scope="module")
def schema():
    return private([rows_of(np.random.default_rng(0), np.arange(9))] * 3, BOOK).schema


@settings(max_examples=25)
@given(seed=st.integers(0, 2**32), visits=st.sampled_from([1, 2, 30]), has_people=st.booleans())
def test_no_person_moves_any_answer_by_more_than_its_stated_bound(schema, seed, visits, has_people):
    rng = np.random.default_rng(seed)
    if not has_people:
        schema, visits = Schema(schema.columns, Roles(survival=schema.roles.survival)), 1
    table = rows_of(rng, rng.permutation(np.append(rng.integers(1, 6, 12), [0] * visits)))
    with pytest.MonkeyPatch.context() as patch:
        for query in crafted(rng):
            whole, without = (
                before_noise(t, schema, query, patch) for t in (table, table[table.who > 0])
            )
            assert math.fsum(rho for *_, rho in whole) <= COST.rho * (1 + 1e-12)
            for (first, moved, _), (second, *_) in zip(whole, without, strict=True):
                assert math.sqrt(sum(int(step) ** 2 for step in first - second)) <= moved


def test_the_usual_residual_of_a_time_is_never_released(schema):
    query = queries.Products(
        queries.one_each([DEATH]), queries.Rows((queries.Term(DEATH, -1, 0, 1),)), COST
    )
    with pytest.raises(fx.SiteError, match="malformed"):
        checked_size(query, schema, 3)


def test_the_weights_of_a_row_give_it_a_length_of_at_most_one():
    cells = len(sensitivity.LIFE_CUTS) - 1
    assert sensitivity.EVENT_WEIGHT**2 + cells * sensitivity.TIME_WEIGHT**2 <= 1
    assert np.sum(np.square(sensitivity.POWER_WEIGHTS)) <= 1
    assert 2 * sensitivity.TWO_PARTS**2 <= 1
