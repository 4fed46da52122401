"""Opens a report in headless Chromium, on a screen of some width or on paper."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

import fedextend as fx

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
MARKS = [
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
const named = () => shown("#whole .node").map((own) => own.firstChild.textContent);
const texts = (selector) => shown(selector).map((own) => own.innerText.trim());
const cells = (selector) => shown(`${selector} tbody tr`).map(
  (row) => [...row.cells].map((cell) => cell.innerText.trim())
);
const box = (own) => own.getBoundingClientRect();
const send = (target, event) => target.dispatchEvent(event);
const type = (id, value) =>
  send(Object.assign(page.getElementById(id), { value }), new Event("input"));
const press = (target, key) => send(target, new KeyboardEvent("keydown", { key, bubbles: true }));
const node = (name) => all("#whole .node").find((own) => own.firstChild.textContent === name);
const beyond = () => shown("#edge-table td, .forest td, .arms td, p, h3, li").filter(
  (own) => own.getBoundingClientRect().right > page.documentElement.clientWidth + 1
).map((own) => own.textContent);
const brokenWords = () => shown("th, td, li, dt, h3").flatMap((own) => [...own.childNodes])
  .filter((part) => part.nodeType === Node.TEXT_NODE)
  .flatMap((part) => [...part.data.matchAll(/[A-Za-z]{2,30}/g)].filter((word) => {
    const range = page.createRange();
    range.setStart(part, word.index);
    range.setEnd(part, word.index + word[0].length);
    return range.getClientRects().length > 1;
  }).map(String));
const axisFaults = () => shown(".forest").flatMap((plot) => {
  const zero = box(plot.querySelector(".zero")).left;
  const labels = [...plot.querySelectorAll(".axis text")];
  const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top === b.top;
  return labels.filter((label) =>
    labels.some((other) => other !== label && overlap(box(label), box(other)))
    || (/lower/.test(label.textContent) && box(label).right > zero)
    || (/higher/.test(label.textContent) && box(label).left < zero)
  ).map((label) => label.textContent);
});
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
        f'<meta charset="utf-8"><iframe {sandbox} width="{width}" height="800" srcdoc="{source}">'
        f"</iframe><script>onload = async () => {{{_HELPERS}"
        f"const found = await (async () => {{{script}}})();"
        "document.body.textContent = JSON.stringify(found)}</script>",
        encoding="utf-8",
    )
    dumped = chromium(frame, "--dump-dom", "--virtual-time-budget=2000")
    body = re.search("<body>(.*)</body>", dumped, re.DOTALL)[1]
    return json.loads(html.unescape(body))


def written(model, folder, effects=()):
    fx.report(model, folder / "report.html", effects)
    return folder / "report.html"


def printed(report):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not on the PATH")
    chromium(report, f"--print-to-pdf={(pdf := report.with_suffix('.pdf'))}")
    return subprocess.check_output(["pdftotext", "-layout", pdf, "-"], text=True).split("\f")
