"""The catalogue of caveats, and the manual's table of them."""

import ast
import itertools
import re
from pathlib import Path

import fedextend as fx
from fedextend import catalogue

PAGE = Path(__file__).parents[1] / "docs/caveats.md"


def caveat_table():
    """Run this file to put the table into the manual."""
    rows = ["| Topic | Kind | Means | Do |", "|---" * 4 + "|"]
    shown = [kind for kind in catalogue.KINDS.values() if kind.topic and not kind.harms]
    for topic, kinds in itertools.groupby(shown, lambda kind: kind.topic):
        for place, kind in enumerate(kinds):
            title = "" if place else topic.title
            rows.append(f"| {title} | `{kind.name}` | {kind.meaning} | {kind.remedy} |")
    return "\n".join(rows)


def stop_table():
    stops = [kind for kind in catalogue.KINDS.values() if kind.harms]
    rows = [f"| {kind.meaning} | {kind.remedy} |" for kind in stops]
    return "\n".join(["| A fit stops if | Do |", "|---|---|", *rows])


def with_table(page):
    page = re.sub(r"\| A fit stops if \|.*?(?=\n\n)", lambda _: stop_table(), page, flags=re.S)
    return re.sub(r"\| Topic \|.*?(?=\n\n)", lambda _: caveat_table(), page, flags=re.S)


def test_the_manual_has_the_catalogue():
    assert caveat_table() in PAGE.read_text(encoding="utf-8")
    assert stop_table() in PAGE.read_text(encoding="utf-8")


def test_every_kind_is_used_and_every_caveat_comes_from_one():
    used, makers = set(), set()
    for file in Path(fx.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "catalogue":
                used.add(node.attr.lower())
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Caveat":
                makers.add(file.name)
    assert used - {"kinds"} == set(catalogue.KINDS)
    assert makers == {"caveats.py"}


if __name__ == "__main__":
    PAGE.write_text(with_table(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
