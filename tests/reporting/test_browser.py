"""The report in headless Chromium: its controls, a phone's width, and paper."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from pgmpy.base import PDAG

import fedextend as fx
from benchmarks.generators import weak_linear_study
from fedextend.protocol.codebook import Entry
from tests.helpers import cut, fedpc
from tests.reporting.pages import ODD, effect, estimate

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(BROWSER is None, reason="chromium is not on the PATH"),
    pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning"),
]

_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync
--disable-background-networking --disable-component-update"""
_HELPERS = """
const page = document.querySelector("iframe").contentDocument;
const all = (selector) => [...page.querySelectorAll(selector)];
const shown = (selector) => all(selector).filter((own) => own.checkVisibility());
const ends = (row) => [0, 2].map((k) => row.cells[k].textContent);
const listed = () => shown("#edge-table tbody tr").map(ends);
const named = (picture) => shown(`${picture} .node text`).map((own) => own.textContent);
const send = (target, event) => target.dispatchEvent(event);
const type = (id, value) =>
  send(Object.assign(page.getElementById(id), { value }), new Event("input"));
const press = (target, key) => send(target, new KeyboardEvent("keydown", { key, bubbles: true }));
const node = (name) => all("#whole .node").find((own) => own.firstChild.textContent === name);
const beyond = () => shown("#edge-table td, .forest td, p, h3, li").filter(
  (own) => own.getBoundingClientRect().right > page.documentElement.clientWidth + 1
).map((own) => own.textContent);
"""


def chromium(page, *flags):
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    flags = [*_FLAGS.split(), f"--user-data-dir={page.parent / 'profile'}", *flags]
    command = [BROWSER, *flags, *["--no-sandbox"] * as_root, page.as_uri()]
    return subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()


def probe(report, script, width=1100, scripts=True):
    """What the script returns, with the report in a frame so wide."""
    source, frame = html.escape(report.read_text(encoding="utf-8")), report.with_name("frame.html")
    sandbox = "" if scripts else 'sandbox="allow-same-origin"'
    frame.write_text(
        f'<meta charset="utf-8"><iframe {sandbox} width="{width}" srcdoc="{source}"></iframe>'
        f"<script>onload = () => {{{_HELPERS} const found = (() => {{{script}}})();"
        "document.body.textContent = JSON.stringify(found)}</script>",
        encoding="utf-8",
    )
    body = re.search("<body>(.*)</body>", chromium(frame, "--dump-dom"), re.DOTALL)[1]
    return json.loads(html.unescape(body))


def written(model, folder, effects=()):
    fx.report(model, folder / "report.html", effects)
    return folder / "report.html"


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
      title: page.title, up: sortedBy("p"), down: sortedBy("p"), names: named("#focus"),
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
    const ways = [
      () => send(node("x03"), new MouseEvent("click")),
      () => press(node("x03"), "Enter"),
      () => type("find", "X03"),
    ];
    const chosen = ways.map((choose) => {
      choose();
      const seen = { rows: listed(), drawn: named("#focus"), whole: named("#whole") };
      press(page.getElementById("find"), "Escape");
      return { ...seen, after: listed().length };
    });
    type("least", 90);
    const likely = [listed().length, shown("#whole .edge").length];
    const width = () => page.getElementById("whole").getBoundingClientRect().width;
    const before = width();
    all("[data-zoom]")[1].click();
    return { chosen, likely, zoom: width() / before };"""
    seen, own = probe(written(model, tmp_path), script), edges_at(model, "x03")
    for way in seen["chosen"]:
        assert sorted(way["rows"]) == own != []
        assert (set(way["drawn"]), way["whole"]) == ({n for pair in own for n in pair}, [])
        assert way["after"] == len(model.edges_)
    likely = (model.edges_.probability >= 0.9).sum()
    assert seen["likely"] == [likely, likely] != [len(model.edges_)] * 2
    assert seen["zoom"] == pytest.approx(1.4, abs=0.01)


def test_any_of_200_variables_can_be_found_and_paper_repeats_the_headings(tmp_path):
    model = boss(fx.datasets.simulated_study("same", 200, 3, 300, mean_degree=2).sites)
    script = """
    const drawn = new Set(named("#whole")), [name] = listed().find(([a]) => !drawn.has(a));
    type("find", name);
    return { name, rows: listed(), beyond: beyond() };"""
    seen = probe(report := written(model, tmp_path), script, 390)
    assert (sorted(seen["rows"]), seen["beyond"]) == (edges_at(model, seen["name"]), [])
    pages = printed(report)
    with_edges = [page for page in pages if len(re.findall(r"x\d+ +[→—] +x\d+ +\d", page)) > 3]
    assert len(with_edges) > 2
    assert all(re.search(r"A +Edge +B +Link", page) for page in with_edges)
    assert "too large to be read on paper" in "".join(pages)


def printed(report):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not on the PATH")
    chromium(report, f"--print-to-pdf={(pdf := report.with_suffix('.pdf'))}")
    return subprocess.check_output(["pdftotext", "-layout", pdf, "-"], text=True).split("\f")


def test_a_pag_an_open_effect_and_a_private_study_read_well_without_scripts(tmp_path):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 6000))
    sites = cut(pd.DataFrame({"dose": x, "pain": x + noise}), 3)
    policy = fx.Policy.guarded(dict.fromkeys(sites[0], Entry(range=(-8, 8))), epsilon=50)
    federation = fx.federate(sites, None, "masked", policy)
    found = fx.estimate_effect(federation, "dose", "pain", PDAG([], [("dose", "pain")]))
    report = written(boss(federation, hidden_causes=True), tmp_path, found)
    script = """return {
      controls: shown("button, input").length, names: named("#whole"), beyond: beyond(),
      legend: page.getElementById("legend").innerText, words: page.body.innerText,
      hollow: shown(".forest .open circle").length,
    };"""
    seen = probe(report, script, 390, scripts=False)
    assert [seen[key] for key in ("controls", "beyond", "hollow")] == [0, [], 1]
    assert seen["names"] == ["dose", "pain"]
    assert seen["legend"].strip() == "either direction, or an unmeasured common cause"
    assert all(own in seen["words"] for own in ("not settled", "no effect, by the graph", "ε = 50"))
    assert "OwnEffects" not in seen["words"]
    assert "The graph" in "".join(printed(report))
