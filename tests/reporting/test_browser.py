"""The report in headless Chromium, inside a frame as wide as a phone."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

import fedextend as fx
from tests.helpers import fedpc
from tests.reporting.pages import ODD, effect, estimate

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
pytestmark = pytest.mark.skipif(BROWSER is None, reason="chromium is not on the PATH")

_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync
--disable-background-networking --disable-component-update"""
_PROBE = """
const page = document.querySelector("iframe").contentDocument;
const table = page.getElementById("edge-table");
const sortedBy = (title) => {
  const heading = [...table.tHead.rows[0].cells].find((cell) => cell.textContent === title);
  heading.querySelector("button").click();
  const cells = [...table.tBodies[0].rows].map((row) => row.cells[heading.cellIndex]);
  return cells.map((cell) => cell.dataset.value ?? cell.textContent);
};
const intruder = page.createElement("script");
intruder.textContent = "document.title = 'changed'";
page.body.append(intruder);
document.body.textContent = JSON.stringify({
  width: page.documentElement.scrollWidth,
  picture: page.querySelector("img").naturalWidth,
  styled: getComputedStyle(table).borderCollapse,
  loaded: page.defaultView.performance.getEntriesByType("resource").length,
  title: page.title,
  up: sortedBy("p"), down: sortedBy("p"), names: sortedBy("A"),
});
"""


def browse(page):
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    flags = [*_FLAGS.split(), f"--user-data-dir={page.parent / 'profile'}", "--dump-dom"]
    command = [BROWSER, *flags, *["--no-sandbox"] * as_root, page.as_uri()]
    return subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()


def test_the_report_fits_a_phone_sorts_and_runs_no_other_script(study, tmp_path):
    names = ODD | {"admitted": "long" * 30}
    model = fedpc().fit([table.rename(columns=names) for table in study.sites.values()])
    fx.report(model, tmp_path / "report.html", [effect(names["admitted"], "b", estimate(1234.5))])
    source = html.escape((tmp_path / "report.html").read_text(encoding="utf-8"))
    (tmp_path / "frame.html").write_text(
        f'<meta charset="utf-8"><iframe width="375" srcdoc="{source}"></iframe>'
        f"<script>onload = () => {{{_PROBE}}}</script>",
        encoding="utf-8",
    )
    body = re.search("<body>(.*)</body>", browse(tmp_path / "frame.html"), re.DOTALL)[1]
    seen = json.loads(html.unescape(body))
    assert seen["width"] <= 375 < seen["picture"]
    assert (seen["styled"], seen["loaded"]) == ("collapse", 0)
    assert seen["title"].startswith("Causal discovery report")
    assert list(map(float, seen["up"])) == sorted(model.edges_.pvalue)
    assert seen["down"] == seen["up"][::-1]
    assert sorted(seen["names"]) == sorted(model.edges_.source)
    plain = [name for name in seen["names"] if name[0].isalpha()]
    assert plain == sorted(plain)
