import json
import re

import msgspec
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import fedextend as fx
from fedextend.catalogue import KINDS
from fedextend.caveats import Caveat
from fedextend.discovery.result import EdgeRecord, Learned
from fedextend.effects.parts import Contrast, Estimate, Interval, SiteContrast
from fedextend.reporting import picture, wording
from fedextend.reporting.advice import advice_on
from fedextend.reporting.folder import save_folder
from fedextend.reporting.forest import Forest
from tests.contracts.subjects import ESTIMATORS
from tests.helpers import command, cut, fedcsl, fedpc, record_messages
from tests.released.studies import STORED
from tests.reporting.pages import ODD, effect, estimate, page_of, part, rows, text


@pytest.fixture(scope="module")
def model(study):
    sites = {f"<i>{name}</i>": table.rename(columns=ODD) for name, table in study.sites.items()}
    return fedcsl().fit(fx.federate(sites, aggregation="masked", policy=fx.Policy.strict()))


def changed(model, **fields):
    return fx.Result(msgspec.structs.replace(model.learned, **fields))


def drawn_names(page):
    return {node.text for node in part(page, "whole").iterfind("g/title")}


def test_the_parts_come_in_order_and_each_says_how_to_read_it(model, tmp_path):
    sections = page_of(model, tmp_path, effect("a", "b", estimate(1))).findall(".//section")
    order = "effects certainty graph caveats edges differences data disclosure methods"
    assert [section.get("id") for section in sections] == order.split()
    assert all(section.find(".//p").get("class") == "how" for section in sections)


def test_a_saved_result_gives_the_same_report_and_no_site_is_asked(model, tmp_path, monkeypatch):
    sent = record_messages(monkeypatch)
    fx.save(model, tmp_path / "result.json")
    fx.report(model, tmp_path / "fitted.html")
    fx.report(fx.load(tmp_path / "result.json"), tmp_path / "loaded.html")
    assert (tmp_path / "fitted.html").read_bytes() == (tmp_path / "loaded.html").read_bytes()
    assert not sent


def test_names_stay_text_and_nothing_is_loaded(model, tmp_path):
    page = page_of(model, tmp_path, [effect(*list(ODD.values())[:2], estimate(1))])
    found = rows(part(page, "edge-table"))
    assert {(row[0], row[2]) for row in found} == set(model.causal_graph_.edges)
    assert set(ODD.values()) <= drawn_names(page)
    assert {row[0] for row in rows(part(page, "sites"))} == set(model.settings_["sites"])
    assert len(page.findall(".//script")) == 1
    assert "x" not in [bold.text for bold in page.iter("b")]
    links = [node.get(name) for node in page.iter() for name in ("src", "href") if node.get(name)]
    assert all(link.startswith(("#", "data:")) for link in links)


def test_the_report_says_what_was_sent_and_under_which_rules(model, tmp_path):
    page = page_of(model, tmp_path)
    queries = [row[-1] for row in rows(part(page, "asked-table"))]
    assert queries == ["Describe", "ListLevels", "NeighbourVotes", "OrientationVotes"]
    for words in (
        "under masks",
        "at least 10 rows",
        "simulation on one computer",
        "not differentially",
    ):
        assert words in text(part(page, "disclosure"))
    assert "from 6,000 records at 3 sites" in text(page.find(".//blockquote"))
    private = changed(model, settings=model.settings_ | {"epsilon": 2.0, "delta": 1e-6})
    said = text(part(page_of(private, tmp_path), "disclosure"))
    assert "ε = 2 and δ = 1.0×10⁻⁶" in said
    assert "not differentially" not in said


def test_an_arrow_that_the_data_left_open_is_not_shown_as_settled(tmp_path):
    edges = (
        EdgeRecord("a", "b"),
        EdgeRecord("b", "c", by_knowledge=True),
        EdgeRecord("c", "d", compelled=True),
    )
    learned = Learned(method="FedCSL", graph_type="dag", variables=tuple("abcd"), edges=edges)
    learned.settings["expert_knowledge"] = {"required": [["b", "c"]]}
    assert rows(part(page_of(fx.Result(learned), tmp_path), "edge-table")) == [
        ["b", "→", "c", "known or sure", "knowledge"],
        ["a", "→?", "b", "doubtful link", "not settled"],
        ["c", "→?", "d", "doubtful link", "data"],
    ]


@pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")
def test_gaps_are_shown_by_site_and_column(study, tmp_path):
    first, second, third = (table.copy() for table in study.sites.values())
    first.loc[first.index[: len(first) * 2 // 5], "age"] = None
    sites = {"a": first, "b": second.drop(columns="cough"), "c": third}
    table = part(page_of(fedpc().fit(fx.federate(sites, all_columns=True)), tmp_path), "sites")
    names = [text(heading) for heading in table.find("thead/tr")[2:]]
    shown = {
        (text(row[0]), name): cell.get("title")
        for row in table.find("tbody")
        for name, cell in zip(names, row[2:], strict=True)
        if cell.get("title") != "none"
    }
    assert shown == {("a", "age"): "up to 50%", ("b", "cough"): "no such column"}


@pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")
def test_a_column_of_missing_codes_is_shown_as_missing(tmp_path):
    rng = np.random.default_rng(0)
    sites = {n: pd.DataFrame(rng.normal(200, 30, (300, 2)), columns=["a", "chol"]) for n in "xyz"}
    sites["z"]["chol"] = 0
    federation = fx.federate(sites, codebook={"chol": {"missing": [0], "label": "Cholesterol"}})
    page = page_of(fx.discover(federation, show_progress=False), tmp_path)
    assert text(part(page, "gap-advice")).startswith("zIt hardly recorded Cholesterol")
    assert "'Cholesterol' is read as missing" in text(part(page, "caveats"))


@pytest.mark.parametrize(
    ("message", "for_readers"),
    [
        ('It is skewed. To choose, give it scale = "log".', "It is skewed."),
        ("It is rare. Merge it in a codebook.", "It is rare."),
        ("Site 'a_b' is left out, under the rule min_rows: few.", "Site 'a_b' is left out: few."),
        ("It differs (p = 0.01). Pass --force.", "It differs (p = 0.01)."),
        (
            "In doubt. Use expert_knowledge. The pairs: 'a' with 'b'.",
            "In doubt. The pairs: 'a' with 'b'.",
        ),
    ],
)
def test_readers_get_what_is_so_and_nothing_to_type(message, for_readers):
    assert advice_on([Caveat("reading", (), (), message)], {})[0].messages == [for_readers]


def test_a_guarded_site_is_not_said_to_have_no_gaps(model, tmp_path):
    record, replace = model.learned.study, msgspec.structs.replace
    record = replace(record, sites=tuple(replace(site, guarded=True) for site in record.sites))
    page = page_of(changed(model, study=record), tmp_path)
    assert "do not say where values are missing" in text(part(page, "data"))
    assert "reported" not in text(part(page, "data"))
    assert "Guarded: only the columns" in text(part(page, "disclosure"))


def test_variables_that_differ_by_site_are_listed(tmp_path):
    study = fx.datasets.simulated_study("shifted", n_variables=8, mean_degree=2)
    page = page_of(fx.FedBOSS(show_progress=False).fit(study.sites), tmp_path)
    assert {row[0] for row in rows(part(page, "differing-table"))} == set(study.site_effects)
    assert f"from {sum(map(len, study.sites.values())):,} rows" in text(page.find(".//header"))


def test_an_effect_has_a_row_for_its_reference_and_one_for_each_comparison(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"dose": rng.choice(["L", "M", "N"], 6000), "age": rng.normal(size=6000)})
    table["bleed"] = rng.random(6000) < table.dose.map({"N": 0.05, "L": 0.1, "M": 0.2})
    labels = {"N": "None", "L": "Low dose", "M": "Medium dose"}
    book = {"dose": {"label": "Heparin", "labels": labels}, "age": {"label": "Age", "unit": "y"}}
    federation = fx.federate(cut(table, 3), codebook=book)
    model = fx.discover(federation, {"randomised": ["dose"]}, show_progress=False)
    found = fx.estimate_effect(federation, "dose", "bleed", model, reference="N")
    page = page_of(model, tmp_path, [found, found])
    forest, arms, patients = part(page, "effect1").findall(".//table")[:3]
    none, low, medium, axis = rows(forest)
    assert none[:3] == ["None", "", "reference"]
    assert (low[0], medium[0]) == ("Low dose", "Medium dose")
    assert low[2].startswith(f"{100 * found.estimate:.2f} (")
    assert " to " in medium[2]
    assert "percentage points" in text(forest.find("thead"))
    assert axis[1].endswith("higher →")
    untreated = table[table.dose == "N"]
    assert rows(arms)[0][:3] == ["None", f"{len(untreated):,}", f"{untreated.bleed.mean():.1%}"]
    assert [text(cell) for cell in patients.find("thead/tr")][1:] == list(labels.values())
    assert rows(patients)[0] == ["Rows", *(f"{sum(table.dose == dose):,}" for dose in labels)]
    of_age = next(row for row in rows(patients) if row[0] == "Age (y): mean (SD)")
    assert of_age[1] == f"{wording.number(untreated.age.mean())} ({untreated.age.std():#.3g})"
    assert "The exposure was randomised" in text(part(page, "effect1"))
    assert not found.caveats
    assert {"Heparin", "Age (y)"} <= drawn_names(page)
    assert "chance of B" not in text(part(page, "edge-table"))
    assert "levels have no order" in text(part(page, "edge-table"))
    steward = text(part(page, "disclosure"))
    for words in ("own estimates", "share of missing values", "every record can be", "Scores"):
        assert words in steward
    assert text(part(page, "methods")).count("Only complete records were used.") == 1


def test_a_forest_places_its_marks_and_ends_a_long_interval_in_an_arrow(model, tmp_path):
    wide = SiteContrast("north", 40, Contrast("per unit", Interval(0.3, -9, 0.45, 0.5)))
    effects = [
        effect("a", "weight", estimate(0.4, by_site=(wide,))),
        effect("a", "height", estimate(1, assuming="p"), estimate(0, by_graph=True), status="open"),
        effect("b", "height", status="not identified", reason="They may share a hidden cause."),
    ]
    section = part(page_of(model, tmp_path, effects), "effects")
    weight, height = section.findall("article/div/table[@class='forest']")
    # The axis runs from 0 to 0.5 over the middle 82%.
    assert weight.find(".//circle").get("cx") == "74.6%"
    bar = section.find(".//details//line[@class='bar']")
    assert (bar.get("marker-start"), bar.get("marker-end")) == ("url(#arrow-sure)", None)
    assert [row[0] for row in rows(height)[:2]] == ["per unit, if p", "any change"]
    assert "not identified" in text(part(section, "effect3"))
    assert "They may share a hidden cause." in text(section)


@pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")
def test_the_graph_says_what_is_sure_and_its_legend_only_what_is_drawn(tmp_path):
    rng = np.random.default_rng(0)
    a, b, c, d = rng.normal(size=(4, 3000))
    table = pd.DataFrame({"a": np.where(a > 0, "yes", "no"), "b": b, "c": (a > 0) - b + c})
    table["d"], table["flat"] = table.c + d, rng.normal(size=3000) * (table.index % 3 > 0)
    # So few pairs cannot show that the model fits, and by default no arrow would be sure.
    federation = fx.federate(cut(table, 3), checked=["flat"])
    model = fx.FedBOSS(trust=1, show_progress=False).fit(federation)
    page = page_of(model, tmp_path)
    assert "No background knowledge was given" in text(part(page, "certainty"))
    groups = [sorted(map(text, own.iter("li"))) for own in part(page, "certainty").find("div")]
    assert groups == [["a → c", "b → c", "c → d"], [], []]
    assert "B rises with A = yes" in text(part(page, "edge-table"))
    assert not any(
        word in text(part(page, "legend")) for word in ("knowledge", "tier", "unmeasured")
    )
    assert {own.get("class") for own in part(page, "whole").iter("path")} == {"edge sure"}
    # A category that is constant at a site stops no fit, and the report marks it.
    table["flat"] = table.flat > 0
    known = fx.discover(cut(table, 3), {"tiers": [["a", "b"], ["c"], ["d"]]}, show_progress=False)
    page = page_of(known, tmp_path)
    assert part(page, "sites").find(".//td[@class='gap constant']") is not None
    assert known.edges_.by_knowledge.all()
    assert "knowledge alone" not in text(part(page, "legend"))
    assert [own.text for own in part(page, "whole").iterfind("text")] == [
        "Tier 1",
        "Tier 2",
        "Tier 3",
    ]


@pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")
@pytest.mark.parametrize("subject", ESTIMATORS, ids=str)
def test_the_paragraph_is_true_of_each_method(subject, tmp_path):
    def paragraph(tables):
        return text(page_of(subject.estimator().fit(tables), tmp_path).find(".//blockquote"))

    whole = {name: own.dropna()[:450] for name, own in subject.tables().items()}
    assert "from 1,350 records" in paragraph(whole)
    assert "issing value" not in paragraph(whole)
    said, on_counts = paragraph(subject.tables()), subject.settings.get("evidence") == "counts"
    stated = int(re.search(r"from (at least )?([\d,]+) records", said)[2].replace(",", ""))
    assert stated == 1800 or "at least" in said
    assert ("expectation–max" in said) == (subject.name == "boss")
    assert ("level of its own" in said) == (subject.name == "fedcsl")
    assert ("at level 0.01" in said) == (subject.name != "boss" and not on_counts)


def test_the_commands_put_effects_in_the_report(study, tmp_path):
    for name, table in study.sites.items():
        table.rename(columns={"cough": "has:cough"}).to_csv(tmp_path / f"{name}.csv", index=False)
    files, out = sorted(tmp_path.glob("*.csv")), tmp_path / "out"
    asked = "--effect", "smoking:has:cough", "--effect", "smoking:admitted"
    said = command("discover", *files, *asked, "--out", out)
    assert "Effect of" not in said.stdout
    assert (out / "report.html").read_text().count("<h3>Effect of") == 2
    assert fx.load_effect(out / "effect2/effect.json").outcome == "admitted"
    pair = "--exposure", "smoking", "--outcome", "admitted"
    command("effect", *files, *pair, "--graph", out / "result.json", "--out", tmp_path / "one")
    assert (tmp_path / "one/report.html").read_text().count("<h3>Effect of") == 1
    assert "EXPOSURE:OUTCOME" in command("discover", *files, "--effect", "smoking", status=2).stderr


def test_every_kind_of_caveat_has_advice():
    in_check_only = {"note", "hint", "disagreement", "unusable_column"}
    titles = {
        kind: advice_on([Caveat(kind, (), (), "")], {})[0].title
        for kind in KINDS.keys() - in_check_only
    }
    assert len(titles) > 30
    assert [kind for kind, title in titles.items() if title == "Other points"] == []


@pytest.mark.parametrize("method", ["fedcsl", "pc", "fci"])
def test_a_released_result_says_what_was_not_recorded(method, tmp_path):
    result = fx.load(STORED / f"0.1/{method}.json")
    page = page_of(result, tmp_path)
    assert len(rows(part(page, "edge-table"))) == len(result.edges_)
    for name in ("caveats", "data", "disclosure", "methods"):
        assert "not recorded" in text(part(page, name))


def test_a_large_graph_is_drawn_in_part_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(picture, "MOST_DRAWN", 3)
    edges = (EdgeRecord("a", "b"), EdgeRecord("c", "e"), EdgeRecord("d", "e"))
    learned = Learned(method="FedPC", graph_type="pdag", variables=tuple("abcdef"), edges=edges)
    page = page_of(fx.Result(learned), tmp_path)
    assert drawn_names(page) == set("cde")
    assert "3 of its 6 variables" in text(part(page, "graph"))
    assert len(rows(part(page, "edge-table"))) == 3


def test_a_graph_without_edges_has_a_report(model, tmp_path):
    assert "No edge was found." in text(page_of(changed(model, edges=()), tmp_path))


def test_wrong_arguments_are_refused(model, tmp_path):
    with pytest.raises(fx.OptionError, match="Call fit"):
        fx.report(fedpc(), tmp_path / "report.html")
    with pytest.raises(fx.OptionError, match="got a DiGraph"):
        fx.report(nx.DiGraph(), tmp_path / "report.html")
    with pytest.raises(fx.OptionError, match=r"estimate_effect.*got a float"):
        fx.report(model, tmp_path / "report.html", effects=[0.5])
    with pytest.raises(fx.OptionError, match="Cannot write"):
        fx.report(model, tmp_path / "absent/report.html")


def test_the_folder_has_a_report_and_the_class(tmp_path):
    edges = (EdgeRecord("b", "a"), EdgeRecord("b", "c"))
    learned = Learned(method="FedCSL", graph_type="dag", variables=tuple("abc"), edges=edges)
    save_folder(fx.Result(learned), tmp_path)
    assert "->" not in (tmp_path / "graph.dagitty.txt").read_text()
    assert (tmp_path / "graph.dot").read_text().count("arrowhead=none") == 2
    kinds = nx.get_edge_attributes(nx.read_graphml(tmp_path / "graph.graphml"), "kind")
    assert set(kinds.values()) == {"undirected"}
    assert json.loads((tmp_path / "result.json").read_text())["graph_type"] == "dag"
    assert "not settled" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("value", "written"),
    [(0, "0"), (-0.012345, "−0.0123"), (1758.2, "1,758"), (2.5e-7, "2.5×10⁻⁷"), (1e999, "∞")],
)
def test_numbers_are_written_plainly(value, written):
    assert wording.number(value) == written


@pytest.mark.parametrize(
    ("measure", "interval", "ticks"),
    [
        ("mean difference", (1540, 900, 2100), ["0", "1,000", "2,000"]),
        ("rate ratio", (0.7, 0.6, 0.8), ["0.6", "0.7", "0.8", "0.9", "1"]),
        ("rate ratio", (3, 0.45, 12), ["0.5", "1", "2", "5", "10"]),
        ("rate ratio", (300, 20, 5000), ["1", "10", "100", "1,000"]),
    ],
)
def test_an_axis_has_round_ticks_and_no_figure_has_an_exponent(measure, interval, ticks):
    field = "ratio" if measure == "rate ratio" else "difference"
    contrast = Contrast("per unit", **{field: Interval(*interval, 0.01)})
    found = effect("a", "b", Estimate((), 9, (), (contrast,)), measure=measure)
    assert [label for _, label in Forest(found).ticks()] == ticks
    assert "e+" not in str(found)


def test_the_ends_of_a_narrow_interval_can_be_told_apart():
    ratio = Interval(1.00231, 1.00118, 1.00344, 0.01)
    found = Estimate((), 9, (), (Contrast("per unit", ratio=ratio),))
    forest = Forest(effect("a", "b", found, measure="rate ratio"))
    assert forest.figures(forest.rows[0]).split() == ["1.0023", "(1.0012", "to", "1.0034)"]


@pytest.mark.parametrize(
    ("missing", "words"), [("category", "a level of its own"), ("drop", "that were complete")]
)
def test_the_methods_say_what_became_of_missing_values(study, tmp_path, missing, words):
    sites = [table.astype(object) for table in study.sites.values()]
    sites[0].iloc[::5, 1] = None
    model = fedcsl().fit(fx.federate(sites, missing=missing))
    assert words in text(part(page_of(model, tmp_path), "methods"))


def test_arrows_that_the_knowledge_leaves_to_the_data_are_named(tmp_path):
    a, b, c, d = np.random.default_rng(0).normal(size=(4, 900))
    table = pd.DataFrame({"a": a, "b": b, "c": a + b + c, "d": a + b + c + d})
    tiers = {"tiers": [["a", "b"], ["c", "d"]]}
    model = fx.discover(cut(table, 3), expert_knowledge=tiers, show_progress=False)
    said = text(part(page_of(model, tmp_path), "certainty"))
    assert "does not settle the direction of c → d. Check" in said
