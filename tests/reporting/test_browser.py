"""The report in headless Chromium: its controls, a phone's width, and paper."""

import re
from itertools import chain

import numpy as np
import pandas as pd
import pytest
from pgmpy.base import PDAG

import fedextend as fx
from benchmarks.generators import weak_linear_study
from fedextend.discovery.result import EdgeRecord, Learned
from fedextend.protocol.codebook import Entry
from tests.helpers import cut, fedpc
from tests.reporting.chromium import MARKS, printed, probe, written
from tests.reporting.pages import ODD, effect, estimate

pytestmark = MARKS


def boss(sites, **settings):
    return fx.FedBOSS(show_progress=False, n_restarts=0, **settings).fit(sites)


def edges_at(model, name):
    pairs = model.edges_[["source", "target"]].values.tolist()
    return sorted(pair for pair in pairs if name in pair)


def test_the_report_sorts_and_runs_no_other_script(study, tmp_path):
    names = ODD | {"admitted": "long" * 30}
    model = fedpc().fit([table.rename(columns=names) for table in study.sites.values()])
    script = """
    const sortedBy = (title) => {
      const heading = all("#edge-table th").find((cell) => cell.textContent === title);
      press(heading.firstChild, "Enter");
      return all("#edge-table tbody tr").map((row) => row.cells[heading.cellIndex].dataset.value);
    };
    page.body.append(Object.assign(page.createElement("script"), { text: "document.title = 1" }));
    type("find", "<b>x");
    return {
      loaded: page.defaultView.performance.getEntriesByType("resource").length,
      title: page.title, up: sortedBy("p"), down: sortedBy("p"), names: texts("#focus h3"),
      beyond: beyond(), width: page.documentElement.scrollWidth,
    };"""
    effects = [effect(names["admitted"], "b", estimate(1234.5))]
    seen = probe(written(model, tmp_path, effects), script, 390)
    assert (seen["loaded"], seen["beyond"]) == (0, [])
    assert seen["width"] <= 390
    assert seen["title"].startswith("Causal discovery report")
    assert list(map(float, seen["up"])) == sorted(model.edges_.pvalue)
    assert seen["down"] == seen["up"][::-1]
    assert "<b>x</b>" in seen["names"]


def test_a_variable_is_chosen_by_pointer_keyboard_or_search(tmp_path):
    model = boss(weak_linear_study(300, 0)[0])
    script = """
    const sides = () => ["causes", "effects", "open"].map((side) => texts(`#side-${side} button`));
    const ways = [
      () => send(node("x03"), new MouseEvent("click")),
      () => press(node("x03"), "Enter"),
      () => type("find", "X03"),
    ];
    const chosen = ways.map((choose) => {
      choose();
      const seen = { rows: listed(), sides: sides(), whole: named() };
      press(page.getElementById("find"), "Escape");
      return { ...seen, after: listed().length };
    });
    type("least", 90);
    const likely = [listed().length, shown("#whole .edge").length];
    // A browser that comes back restores the slider without an event of its own.
    page.getElementById("least").value = 35;
    send(page.defaultView, new Event("pageshow"));
    await new Promise((done) => setTimeout(done, 50));
    const restored = [...texts("#least-shown"), listed().length];
    type("find", "x0");
    return { chosen, likely, restored, said: texts("#showing"), matches: texts("#matches *") };"""
    seen, own = probe(written(model, tmp_path), script), edges_at(model, "x03")
    for way in seen["chosen"]:
        assert sorted(way["rows"]) == own != []
        assert sorted(chain(*way["sides"])) == sorted(set(chain(*own)) - {"x03"})
        assert way["whole"] == []
        assert way["after"] == len(model.edges_)
    likely = (model.edges_.probability >= 0.9).sum()
    assert seen["likely"] == [likely, likely] != [len(model.edges_)] * 2
    assert seen["restored"] == ["35%", (model.edges_.probability >= 0.35).sum()]
    assert seen["matches"] == [name for name in model.variables_ if "x0" in name]
    assert seen["said"] == [f"{len(seen['matches'])} variables match. Choose one, or type more."]


def test_the_three_groups_are_the_same_in_every_part(tmp_path):
    edges = (
        EdgeRecord("smoking", "pressure", probability=1.0, by_knowledge=True),
        EdgeRecord("pressure", "pulse", "undirected", probability=0.99),
        EdgeRecord("pressure", "age", probability=1.0, compelled=True),
        EdgeRecord("pressure", "stroke", probability=0.5, by_knowledge=True),
    )
    names = "smoking", "pressure", "pulse", "age", "stroke"
    learned = Learned(method="FedPC", graph_type="pdag", variables=names, edges=edges)
    learned.settings["expert_knowledge"] = {"tiers": [["smoking"], ["pressure"], ["stroke"]]}
    script = """
    const keys = ["sure", "suggested", "doubtful"], boxes = all("#filter input");
    const tick = (own, checked) => send(Object.assign(own, { checked }), new Event("input"));
    const alone = boxes.map((wanted) => {
      for (const own of boxes) tick(own, own === wanted);
      return [listed(), shown("#whole .edge").map((own) => own.dataset.group)];
    });
    for (const own of boxes) tick(own, true);
    const inside = (a, b) => box(a).left >= box(b).left && box(a).right <= box(b).right;
    const banded = named().filter((name) => all("#whole .band").some((b) => inside(node(name), b)));
    const width = (key) => parseFloat(getComputedStyle(all(`#whole .${key}`)[0]).strokeWidth);
    const seen = {
      alone, banded, widths: keys.map(width), summary: texts("#certainty h3"),
      legend: texts("#legend li").slice(0, 3), filter: texts("#filter label"),
    };
    type("find", "pressure");
    return { ...seen, sides: shown("#focus h4").map((side) => side.parentNode.innerText) };"""
    seen = probe(written(fx.Result(learned), tmp_path), script)
    assert seen["alone"] == [
        [[["smoking", "pressure"]], ["sure"]],
        [[["pressure", "age"], ["pressure", "pulse"]], ["suggested"] * 2],
        [[["pressure", "stroke"]], ["doubtful"]],
    ]
    assert seen["legend"] == seen["filter"] == [title.split(":")[0] for title in seen["summary"]]
    assert seen["widths"][0] > seen["widths"][1] > seen["widths"][2]
    assert set(seen["banded"]) == {"smoking", "pressure", "stroke"}
    causes, effects, either_way = (set(side.split()) for side in seen["sides"])
    assert {"causes", "smoking"} <= causes
    assert {"effects", "stroke"} <= effects
    assert {"open", "pulse", "age"} <= either_way


def test_zoom_keeps_its_place_and_fit_shows_the_whole_graph(tmp_path):
    model = boss(fx.datasets.simulated_study("same", 40, 3, 300, mean_degree=3).sites)
    script = """
    const [out, closer, fit] = all("[data-zoom]"), [frame, whole] = all("#frame, #whole");
    const middle = () => (frame.scrollLeft + frame.clientWidth / 2) / box(whole).width;
    const letters = Math.min(...all("#whole .node text").map((own) => box(own).height));
    closer.click();
    frame.scrollLeft = 0.3 * box(whole).width;
    const places = [middle(), (closer.click(), middle())];
    const fitted = [closer, out].map((button) => {
      for (let k = 0; k < 6; k++) button.click();
      fit.click();
      return Math.max(box(whole).width / box(frame).width, box(whole).height / (0.7 * 800));
    });
    return { letters, places, fitted };"""
    seen = probe(written(model, tmp_path), script, 600)
    assert seen["letters"] >= 13
    assert seen["places"][0] == pytest.approx(seen["places"][1], abs=0.005)
    assert seen["fitted"] == pytest.approx([1, 1], abs=0.02)


def test_any_of_200_variables_can_be_found_and_paper_repeats_the_headings(tmp_path):
    model = boss(fx.datasets.simulated_study("same", 200, 3, 300, mean_degree=2).sites)
    script = """
    const drawn = new Set(named()), [name] = listed().find(([a]) => !drawn.has(a));
    type("find", name);
    return { name, rows: listed(), beyond: beyond() };"""
    seen = probe(report := written(model, tmp_path), script, 390)
    assert (sorted(seen["rows"]), seen["beyond"]) == (edges_at(model, seen["name"]), [])
    pages = printed(report)
    with_edges = [page for page in pages if len(re.findall(r"x\d+ +→ +x\d+ +known", page)) > 3]
    assert len(with_edges) > 2
    assert all(re.search(r"A +Edge +B +Group +Link", page) for page in with_edges)
    assert "too large to be read on paper" in "".join(pages)


def test_a_pag_an_open_effect_and_a_private_study_read_well_without_scripts(tmp_path):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 6000))
    sites = cut(pd.DataFrame({"dose": x, "pain": x + noise}), 3)
    policy = fx.Policy.guarded(dict.fromkeys(sites[0], Entry(range=(-8, 8))), epsilon=50)
    federation = fx.federate(sites, None, "masked", policy)
    found = fx.estimate_effect(federation, "dose", "pain", PDAG([], [("dose", "pain")]))
    report = written(boss(federation, hidden_causes=True), tmp_path, found)
    script = """return {
      controls: shown("button, input").length, names: named(), beyond: beyond(),
      legend: page.getElementById("legend").innerText, words: page.body.innerText,
      hollow: shown(".forest .open circle").length,
    };"""
    seen = probe(report, script, 390, scripts=False)
    assert [seen[key] for key in ("controls", "beyond", "hollow")] == [0, [], 1]
    assert seen["names"] == ["dose", "pain"]
    assert seen["legend"].strip().endswith("either direction, or an unmeasured common cause")
    assert all(own in seen["words"] for own in ("not settled", "no effect, by the graph", "ε = 50"))
    assert "OwnEffects" not in seen["words"]
    assert "The graph" in "".join(printed(report))
