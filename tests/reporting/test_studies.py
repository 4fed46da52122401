"""Whole studies as a clinician and a steward read them, each figure against the results."""

import re

import numpy as np
import pandas as pd
import pytest

import fedextend as fx
from fedextend.protocol.codebook import Entry
from fedextend.reporting.wording import number, size
from tests.helpers import cut
from tests.reporting.chromium import MARKS, printed, probe, written
from tests.served_study import ServedStudy

pytestmark = MARKS

BOOK = {
    "drug": {"label": "Anticoagulant", "labels": {"0": "Placebo", "1": "Treated"}},
    "age": {"label": "Age", "unit": "years"},
    "bleed": {"label": "Gastrointestinal bleeding"},
    "days": {"unit": "days"},
}
# A flag, an argument, a call, the name of a rule, or a class.
CODE = re.compile(r"--[a-z]|\w=|\w\(\)|[a-z]_[a-z]|\[T\.|\b(?!Fed)[A-Z][a-z]+[A-Z][a-z]+s\b")
READ = """return {
  words: page.body.innerText, paragraph: texts("blockquote")[0], balance: cells(".balance"),
  references: texts("#references li"),
  answers: texts("#answers li"), answersEnd: box(all("#answers")[0]).bottom,
  effects: texts("#effects article"), arms: cells("#effect1 .arms"), life: cells(".life"),
  lifeTitles: texts(".life thead th"), curves: texts(".curves .keys li"),
  steward: texts("#disclosure")[0], rules: texts("#rules")[0], clear: texts("#in-the-clear")[0],
  sizes: cells("#sites").map((row) => row[1]), gaps: texts("#gap-advice > *"),
  width: page.documentElement.scrollWidth, faults: [...beyond(), ...brokenWords(), ...axisFaults()],
};"""


def cohort(rows):
    rng = np.random.default_rng(0)
    age, sex = rng.normal(65, 8, rows).round(), rng.choice(["F", "M"], rows)
    older = (age - 65) / 8
    drug = rng.random(rows) < 1 / (1 + np.exp(-older - (sex == "M")))
    bleed = rng.random(rows) < 1 / (1 + np.exp(1.5 - 0.6 * older - drug * (0.5 + (sex == "M"))))
    lived, followed = (
        rng.exponential(700 * np.exp(drug / 2 - older / 2)),
        rng.uniform(200, 1100, rows),
    )
    days, died = np.ceil(np.minimum(lived, followed)), lived < followed
    columns = {"age": age, "sex": sex, "drug": drug * 1, "bleed": bleed * 1}
    return pd.DataFrame(columns | {"days": days, "died": died * 1})


def replied(federation):
    return sum(asked.bytes for asked in federation.traffic.so_far())


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The smallest site is large enough for the graph, but not for a model."""
    folder, table = tmp_path_factory.mktemp("served"), cohort(6014)
    tables = dict(zip(("north", "south", "west"), cut(table[:6000], 3), strict=True))
    tables["west"] = tables["west"].assign(age=lambda west: west.age.mask(west.index % 5 < 2))
    tables["clinic"] = table[6000:].assign(bleed=lambda few: few.bleed.mask(few.index < 6006))
    roles = {"codebook": BOOK, "survival": {"death": ["days", "died"]}}
    with ServedStudy(folder, tables) as study, fx.connect(study.path, **roles) as federation:
        tiers = {"tiers": [["age", "sex"], ["drug"], ["bleed"], ["death"]]}
        model = fx.discover(federation, tiers, show_progress=False)
        before = replied(federation)
        effects = [
            fx.estimate_effect(federation, "drug", "bleed", model, by="sex"),
            fx.estimate_effect(federation, "drug", "death", model),
        ]
        sent = replied(federation) - before
    report = written(model, folder, effects)
    return report, effects, sent, probe(report, READ, 390)


def test_a_phone_opens_with_the_answers_and_nothing_is_cut_off(served):
    report, (risk, hazard), _, seen = served
    assert seen["answersEnd"] < 800
    assert seen["answers"][0].startswith(
        f"Treated against Placebo: risk difference {number(100 * risk.estimate)} percentage points"
    )
    assert f"hazard ratio {number(hazard.estimate)} (95% interval" in seen["answers"][1]
    assert number(risk.estimate) not in seen["words"]
    assert (seen["width"] <= 390, seen["faults"]) == (True, [])
    for width in (700, 1200):
        wider = probe(report, READ, width)
        assert (wider["width"] <= width, wider["faults"]) == (True, [])
    assert CODE.findall(seen["words"]) == []


def test_an_effect_has_its_risks_balance_curves_and_own_caveats(served):
    _, (risk, hazard), _, seen = served
    assert seen["arms"] == [
        [name, f"{arm.n:,}", f"{arm.observed:.1%}", f"{arm.adjusted:.1%}"]
        for name, arm in zip(("Placebo", "Treated"), risk.estimates[0].arms, strict=True)
    ]
    assert {"Age (years)", "sex: M"} <= {row[0] for row in seen["balance"]}
    assert seen["curves"] == ["Anticoagulant: Placebo", "Anticoagulant: Treated"]
    assert seen["lifeTitles"][:3] == ["Time (days)", "Anticoagulant", "At risk"]
    at_one_year = hazard.curves[hazard.curves.time == 365].itertuples()
    assert (
        [row[2:4] for row in seen["life"] if row[0] == "365"]
        == [
            [f"{at.at_risk:,}", f"{at.risk:.1%} ({at.low:.1%} to {at.high:.1%})"]
            for at in at_one_year
        ]
        != []
    )
    for words in ("The target is", "where sex is M", "The patients", "Over the sites"):
        assert words in seen["effects"][0]
    assert re.search(
        "Caveats on the effect of Anticoagulant.*'clinic' is left out", seen["effects"][0], re.S
    )
    assert "Before weighting" in seen["effects"][0]
    assert "Before weighting" not in seen["effects"][1]
    assert seen["gaps"][0] == "west"
    assert "Age (years) for over a quarter" in seen["gaps"][1]


def test_the_paragraph_agrees_with_the_results_and_cites_what_it_lists(served):
    _, effects, _, seen = served
    said = seen["paragraph"]
    assert "of 5 variables" in said
    assert "from 6,014 records at 4 sites" in said
    stated = re.findall(
        r"used ([\d,]+) records(?:, ([\d,]+) of them with imputed values,)? at (\d+) sites", said
    )
    fits = [effect.estimates[0] for effect in effects]
    assert stated == [
        (f"{fit.n:,}", f"{fit.imputed:,}" if fit.imputed else "", str(len(fit.sites)))
        for fit in fits
    ]
    assert len(fits[0].sites) == 3
    for words in (
        "effect of Anticoagulant (reference: Placebo) on 'Gastrointestinal bleeding'",
        "adjusted for Age (years), sex and the site",
        "logistic regression",
        "Cox regression",
        "Wald intervals",
        "within each level of sex",
        "Missing values were imputed",
        "summed under masks",
    ):
        assert words in said
    assert "simulat" not in said
    cited = set(re.findall(r"\((\w+)[^()]*, (\d{4})\)", said))
    listed = {
        (entry.split()[0], re.search(r"(\d{4})[;:.]", entry)[1]) for entry in seen["references"]
    }
    assert cited == listed != set()


def test_a_steward_gets_plain_answers_and_the_effects_traffic(served):
    *_, sent, seen = served
    assert "Was any row sent? No: each site kept its table" in seen["steward"]
    assert "Could a patient be identified? Yes, by an analyst who tries." in seen["steward"]
    assert re.search(f"and {size(sent)} in \\d+ rounds for the effects", seen["steward"])
    assert "its rough size" in seen["clear"]


def test_on_paper_each_heading_stays_with_its_plot(served):
    pages = printed(served[0])
    for heading, plot in (
        (r"^ *Effect of Anticoagulant on death *\n+ *The outcome", "Hazard ratio"),
        (r"^ *Over time", "unadjusted"),
        (r"^ *The graph *$", "Tier 4"),
    ):
        (page,) = [page for page in pages if re.search(heading, page, re.MULTILINE)]
        assert plot in page


def test_a_private_report_gives_its_budget_and_no_noisy_count_as_exact(tmp_path):
    book = {"age": Entry(range=(30, 100)), "sex": Entry(levels=("F", "M"))}
    book |= dict.fromkeys(["drug", "bleed"], Entry(levels=(0, 1)))
    federation = fx.federate(
        cut(cohort(30_000)[list(book)], 3), None, "masked", fx.Policy.private(book)
    )
    model = fx.discover(
        federation, {"tiers": [["age", "sex"], ["drug"], ["bleed"]]}, show_progress=False
    )
    found = fx.estimate_effect(federation, "drug", "bleed", model)
    seen = probe(written(model, tmp_path, found), READ, 390)
    assert (CODE.findall(seen["words"]), seen["faults"]) == ([], [])
    assert "privacy budget of ε = 10 " in seen["rules"]
    assert "What does ε mean?" in seen["steward"]
    assert "Could a patient be identified? Not by reading off a record" in seen["steward"]
    assert ("size" in seen["clear"]) == (set(seen["sizes"]) != {"not said"})
    assert f"about {found.n:,}" in seen["paragraph"]
    assert not re.search(f"(?<!about ){found.n:,}", seen["words"])
    assert "simulated on one computer" in seen["paragraph"]
    assert "saw only" not in seen["paragraph"]
