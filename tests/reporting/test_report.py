import base64
import json
from xml.etree import ElementTree

import msgspec
import networkx as nx
import pytest

import fedextend as fx
from fedextend.discovery.result import EdgeRecord, Learned
from fedextend.effects.parts import Interval, SiteContrast
from fedextend.reporting import graph, wording
from fedextend.reporting.folder import save_folder
from fedextend.reporting.forest import ForestRow
from tests.helpers import fedcsl, fedpc, record_messages
from tests.released.studies import STORED
from tests.reporting.pages import ODD, effect, estimate, page_of, part, rows, text


@pytest.fixture(scope="module")
def model(study):
    sites = {f"<i>{name}</i>": table.rename(columns=ODD) for name, table in study.sites.items()}
    return fedcsl().fit(fx.federate(sites, aggregation="masked", policy=fx.Policy.strict()))


def changed(model, **fields):
    return fx.Result(msgspec.structs.replace(model.learned, **fields))


def drawn_names(page):
    picture = base64.b64decode(page.find(".//img").get("src").partition(",")[2])
    return {node.text for node in ElementTree.fromstring(picture).iterfind(".//{*}text")}


def test_the_parts_come_in_order_and_each_says_how_to_read_it(model, tmp_path):
    sections = page_of(model, tmp_path, effect("a", "b", estimate(1))).findall(".//section")
    order = "graph caveats edges differences effects data disclosure methods"
    assert [section.get("id") for section in sections] == order.split()
    assert all(section[1].get("class") == "how" for section in sections)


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
    for words in ("pairwise masks", "at least 10 rows", "own process", "not differentially"):
        assert words in text(part(page, "disclosure"))
    assert "from 6,000 records at 3 sites" in text(page.find(".//blockquote"))
    private = changed(model, settings=model.settings_ | {"epsilon": 2.0, "delta": 1e-6})
    said = text(part(page_of(private, tmp_path), "disclosure"))
    assert "ε = 2 and δ = 1e-06" in said
    assert "not differentially" not in said


def test_an_arrow_that_the_data_left_open_is_not_shown_as_settled(tmp_path):
    edges = (
        EdgeRecord("a", "b"),
        EdgeRecord("b", "c", by_knowledge=True),
        EdgeRecord("c", "d", compelled=True),
    )
    learned = Learned(method="FedCSL", graph_type="dag", variables=tuple("abcd"), edges=edges)
    assert rows(part(page_of(fx.Result(learned), tmp_path), "edge-table")) == [
        ["a", "→?", "b", "not settled"],
        ["b", "→", "c", "knowledge"],
        ["c", "→", "d", "data"],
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


def test_only_figures_on_one_scale_share_an_axis(model, tmp_path):
    own = SiteContrast("north", 40, estimate(0.3).contrasts[0])
    effects = [
        effect("a", "weight", estimate(0.4, by_site=(own,))),
        effect("b", "weight", estimate(-0.4)),
        effect("a", "height", estimate(1, assuming="p"), estimate(0, by_graph=True), status="open"),
        effect("b", "height", status="not identified", reason="They may share a hidden cause."),
        effect("a", "death", estimate(0.2, ratio=2), measure="risk difference", event="'yes'"),
    ]
    section = part(page_of(model, tmp_path, effects), "effects")
    weight, height, _, odds, _ = section.findall("table")
    assert [text(title) for title in section.findall("h3")[:5]] == [
        "Mean difference for weight",
        "Mean difference for height",
        "Risk difference for death being 'yes'",
        "Odds ratio for death being 'yes'",
        "Risk ratio for death being 'yes'",
    ]

    def places(table, path, attribute):
        return [float(node.get(attribute).rstrip("%")) for node in table.iterfind(path)]

    # The axis runs from -0.5 to 0.5 over the middle 84%, and for the ratio from 1 to 4.
    assert places(weight, ".//circle", "cx") == pytest.approx([83.6, 75.2, 16.4])
    assert set(places(weight, ".//line[@class='zero']", "x1")) == {50}
    assert places(odds, ".//circle", "cx") == [50]
    assert [row[0] for row in rows(height)[:3]] == [
        "a per unit; possible if p",
        "a possible; no effect, by the graph",
        "b not identified",
    ]
    assert len(height.findall(".//circle")) == 1
    assert "They may share a hidden cause." in text(section)


@pytest.mark.parametrize("method", ["fedcsl", "pc", "fci"])
def test_a_released_result_says_what_was_not_recorded(method, tmp_path):
    result = fx.load(STORED / f"0.1/{method}.json")
    page = page_of(result, tmp_path)
    assert len(rows(part(page, "edge-table"))) == len(result.edges_)
    for name in ("caveats", "data", "disclosure", "methods"):
        assert "not recorded" in text(part(page, name))


def test_a_large_graph_is_drawn_in_part_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(graph, "MOST_DRAWN", 3)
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


def test_the_ends_of_a_narrow_interval_can_be_told_apart():
    ratio = Interval(1.00231, 1.00118, 1.00344, 0.01)
    assert ForestRow("a", "", "estimated", ratio).figures == "1.0023 (1.0012 to 1.0034)"


@pytest.mark.parametrize(
    ("missing", "words"), [("category", "a level of its own"), ("drop", "that were complete")]
)
def test_the_methods_say_what_became_of_missing_values(study, tmp_path, missing, words):
    sites = [table.astype(object) for table in study.sites.values()]
    sites[0].iloc[::5, 1] = None
    model = fedcsl().fit(fx.federate(sites, missing=missing))
    assert words in text(part(page_of(model, tmp_path), "methods"))
