"""Faults that would give a wrong result stop a fit, and the line that is given mends them."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import fedextend as fx
from fedextend.cli import main
from fedextend.errors import OptionError, PolicyError, SchemaError
from fedextend.federation.quality.stops import stops_for
from fedextend.opening.served_site import open_site

BOOK = {"age": {"type": "continuous"}, "x": {"levels": [0, 1]}, "y": {"type": "continuous"}}


def sites(rows=400):
    """x adds 0.5 to y, and age confounds it."""
    rng, tables = np.random.default_rng(1), {}
    for name in "abc":
        age = rng.normal(60, 10, rows).round(1)
        x = (age + rng.normal(0, 10, rows) > 60).astype(int)
        y = 0.5 * x + 0.08 * age + rng.normal(size=rows)
        tables[name] = pd.DataFrame({"age": age, "x": x, "y": y})
    return tables


def changed(at="b", **columns):
    return {name: t.assign(**columns) if name in at else t for name, t in sites().items()}


def age_of(value, rows):
    return lambda table: table.age.mask(table.index < rows, value)


def effect(tables, **options):
    return fx.estimate_effect(fx.federate(tables, **options), "x", "y", adjust_for=["age"])


def timed(flag="died", event=1, censored=0):
    """x halves the hazard."""
    rng, tables = np.random.default_rng(2), {}
    for name in "abc":
        x = rng.integers(2, size=500)
        death, end = rng.exponential(300 * (1 + x)), rng.uniform(1, 900, 500)
        codes = np.where(death < end, event, censored)
        tables[name] = pd.DataFrame({"x": x, "days": np.minimum(death, end), flag: codes})
    return tables


def hazard_ratio(tables, **options):
    with pytest.warns(fx.errors.FedExtendWarning, match="adjusted"):
        return fx.estimate_effect(fx.federate(tables, **options), "x", "death").estimate


FAULTS = {
    "typo": (changed(age=age_of(6100, 1)), "typos", "age"),
    "999": (changed("abc", age=age_of(999, 20)), r"missing = \[999\]", "age"),
    "-9": (changed(age=age_of(-9, 6)), r"missing = \[-9\]", "age"),
    "zeros": (changed(age=0.0), r"missing = \[0\]", "age"),
    "unit": (changed(age=lambda t: 12 * t.age), "another unit", "age"),
    "codes": (changed(x=lambda t: t.x + 1), "recode", "x"),
    "weights": (changed("abc", sampling_weight=lambda t: 1 + t.x), "weights", "sampling_weight"),
    "visits": (changed("abc", patient_id=lambda t: t.index // 4), "cluster", "patient_id"),
    "twins": ({**sites(), "d": sites()["a"]}, "same table", "d"),
}


@pytest.mark.parametrize("policy", [None, fx.Policy.strict()])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_stops_an_effect_and_a_search(fault, policy):
    tables, words, name = FAULTS[fault]
    fed = fx.federate(tables, policy=policy, aggregation="masked")
    assert fed.completeness()
    with pytest.raises(SchemaError, match=words) as stop:
        fx.estimate_effect(fed, "x", "y", adjust_for=["age"])
    assert f"checked=[{name!r}]" in str(stop.value)
    assert "6100" not in str(stop.value)
    with pytest.raises(SchemaError, match=words):
        fx.discover(fed, show_progress=False)


def test_a_typo_stops_only_the_fits_that_it_harms():
    fed = fx.federate(FAULTS["typo"][0])
    assert fx.FedCopula(fed).test("age", "y").pvalue < 1e-6
    assert fx.FedFisherZ(fed).test("x", "y").pvalue < 1e-6
    with pytest.raises(SchemaError, match="'age'"):
        fx.FedFisherZ(fed).test("age", "y")
    with pytest.raises(SchemaError, match="'age'"):
        fx.FedBIC(fed).local_score("y", ["age"])


@pytest.mark.filterwarnings("ignore:A straight line")
def test_a_checked_column_runs_and_is_recorded():
    tables = FAULTS["typo"][0]
    for options in ({"checked": ["age"]}, {"codebook": {"age": {"checked": True}}}):
        assert [c.variables for c in effect(tables, **options).caveats if c.kind == "checked"] == [
            ("age",)
        ]
    with pytest.raises(SchemaError, match="Did you mean 'age'"):
        fx.federate(tables, checked=["agee"])


def test_one_command_writes_the_lines_that_settle_a_study(tmp_path):
    files = []
    for name, table in changed("abc", age=age_of(999, 10), region=lambda t: t.index % 25).items():
        files.append(str(tmp_path / f"{name}.csv"))
        table.to_csv(files[-1], index=False)
    book, run = str(tmp_path / "book.toml"), CliRunner().invoke
    assert run(main, ["check", *files]).exit_code == 2
    assert run(main, ["check", *files, "--write-codebook", book, "--checked", "y"]).exit_code == 0
    assert tomllib.loads((tmp_path / "book.toml").read_text())["columns"] == {
        "age": {"missing": [999]},
        "region": {"type": "categorical"},
        "y": {"checked": True},
    }
    assert run(main, ["check", *files, "--codebook", book]).exit_code == 0
    assert effect(files, codebook=book).estimate == pytest.approx(0.5, abs=0.15)


def test_tiny_sites_with_many_rows_must_be_named():
    tiny = {f"t{k}": sites()["c"][9 * k : 9 * k + 9] for k in range(10)}
    tables = {name: table[-100:] for name, table in sites().items()} | tiny
    options = {"policy": fx.Policy(min_rows=10)}
    with pytest.warns(fx.errors.FedExtendWarning), pytest.raises(SchemaError, match="without="):
        effect(tables, **options)
    assert effect(tables, without=list(tiny), **options).estimate == pytest.approx(0.5, abs=0.35)


@pytest.mark.parametrize(
    ("flag", "event", "censored"), [("CNSR", 0, 1), ("alive", 0, 1), ("died", 1, 2)]
)
def test_the_event_is_never_a_guess(flag, event, censored):
    tables = timed(flag, event, censored)
    with pytest.raises(SchemaError, match="censored time"):
        fx.regress(fx.federate(tables), "days", ["x"])
    fed = fx.federate(tables, survival={"death": ("days", flag)}, checked=[flag])
    with pytest.raises(SchemaError, match="who had the event"):
        fx.estimate_effect(fed, "x", "death")
    right = hazard_ratio(timed(), survival={"death": ("days", "died")})
    assert right == pytest.approx(0.5, abs=0.1)
    book = {"death": {"survival": ["days", flag], "event": event}}
    assert hazard_ratio(tables, codebook=book) == right
    assert hazard_ratio(tables, survival={"death": ("days", f"{flag}={event}")}) == right


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"days": lambda t: t.days.where(t.died == 1)}, "Give everyone a time"),
        ({"days": lambda t: t.days.mask(t.index == 0, 99999)}, "99999"),
        ({"died": lambda t: t.died * (1 + t.index % 2)}, "overstate the risk"),
    ],
)
def test_faults_of_a_time_to_an_event(change, words):
    tables = {name: table.assign(**change) for name, table in timed().items()}
    with pytest.raises(SchemaError, match=words):
        fx.regress(fx.federate(tables, survival={"death": ("days", "died=1")}), "death", ["x"])


def test_weights_on_another_scale_and_a_range_that_clips_a_site():
    tables = changed("abc", w=lambda t: 1.5 + t.x)
    tables["b"]["w"] *= 100
    with pytest.raises(SchemaError, match="one scale"):
        effect(tables, weights="w")
    with pytest.raises(SchemaError, match="outside the codebook"):
        effect(FAULTS["unit"][0], codebook={"age": {"range": [0, 110]}})


def test_a_table_of_counts_gives_what_its_people_give():
    people = {n: t.assign(age=t.age > 60, y=t.y > 5) for n, t in sites().items()}
    cells = {name: table.value_counts().reset_index() for name, table in people.items()}
    with pytest.raises(SchemaError, match="count='count'"):
        effect(cells)
    assert effect(cells, count="count").ci == pytest.approx(effect(people).ci)
    tests = [
        fx.FedGSq(fx.federate(t, count=c), sites="stratified")
        for t, c in ((cells, "count"), (people, None))
    ]
    assert tests[0].test("x", "y") == tests[1].test("x", "y")


def test_an_analyst_cannot_multiply_the_people_of_a_site_with_rules():
    tables = changed("abc", y=lambda t: t.y.abs().round() + 30)
    with pytest.raises(PolicyError, match="only its steward"):
        fx.federate(tables, count="y", policy=fx.Policy.strict())
    with pytest.raises(PolicyError, match='role = "count"'):
        fx.federate(tables, count="y", policy=fx.Policy.guarded(BOOK), aggregation="masked")


def test_a_model_is_of_being_a_case():
    tables = changed("abc", y=lambda t: np.where(t.y > 5, "case", "control"))
    assert fx.federate(tables).levels["y"] == ["control", "case"]
    assert fx.federate(tables, codebook={"x": {"event": 0}}).levels["x"] == [1, 0]


def test_checkboxes_of_unopened_forms():
    tables = changed(
        "abc", box___1=lambda t: t.x * (t.index % 2), form_complete=lambda t: t.index % 2 * 2
    )
    with pytest.raises(SchemaError, match="nobody opened"):
        fx.regress(fx.federate(tables), "y", ["box___1"])


def test_a_guarded_study_is_settled_by_its_stewards(tmp_path):
    tables = FAULTS["typo"][0]
    with pytest.warns(fx.FedExtendWarning, match="is read as the next most extreme"):
        pulled_in = effect(tables, policy=fx.Policy.guarded(BOOK, methods=["effects"]))
    assert pulled_in.ci[0] < effect(changed()).estimate < pulled_in.ci[1]
    rest = None, tmp_path / "log", False, 1, tmp_path / "state"
    with pytest.raises(OptionError, match="typos"):
        open_site("b", tables["b"], fx.Policy.guarded(BOOK), *rest)
    coded = changed(age=age_of(999, 2))["b"]
    with pytest.raises(OptionError, match="under 'missing'"):
        open_site("b", coded, fx.Policy.guarded(BOOK | {"age": {"range": [0, 110]}}), *rest)
    policy = fx.Policy.guarded(BOOK | {"age": {"type": "continuous", "checked": True}})
    assert open_site("b", tables["b"], policy, *rest).rows == 400
    with pytest.warns(fx.FedExtendWarning, match="is read as the next most extreme"):
        assert fx.federate(tables, policy=policy).settings["checked"] == ["age"]


def test_ordinary_tables_do_not_stop():
    rng = np.random.default_rng(3)
    for _ in range(10):
        tables = [
            pd.DataFrame(
                {
                    "cost": rng.lognormal(5 + site / 2, 1.5, 300) * (rng.random(300) < 0.7),
                    "rare": rng.random(300) < 0.01,
                    "score": rng.poisson(1, 300),
                    "heavy": rng.standard_t(3, 300) + site,
                }
            )
            for site in range(4)
        ]
        assert not [s for s in stops_for(fx.federate(tables), "values") if s.severity == "stop"]


def test_a_name_of_one_letter_is_no_evidence_of_a_role():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.lognormal(0, 0.8, (900, 4)), columns=list("xyzw"))
    rows["p"] = rng.poisson(60, 900)
    assert fx.regress([rows[:400], rows[400:]], "x", [*"yzwp"]).n == 900
