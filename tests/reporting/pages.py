"""Reads a report back, and builds effects to show in one."""

from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import fedextend as fx
from fedextend.effects.parts import Contrast, Estimate, Interval
from fedextend.effects.result import Effect

ODD = {"age": "<b>x</b>", "cough": '"><script>alert(1)</script>', "smoking": "{{ 7*7 }} & co"}
_VOID = ("meta", "img", "input")


class _Reader(HTMLParser):
    def __init__(self):
        super().__init__()
        self.builder = TreeBuilder()

    def handle_starttag(self, tag, attributes):
        self.builder.start(tag, dict(attributes))
        if tag in _VOID:
            self.builder.end(tag)

    def handle_endtag(self, tag):
        assert self.builder.end(tag).tag == tag

    def handle_data(self, data):
        self.builder.data(data)


def page_of(model, folder, effects=()):
    fx.report(model, folder / "report.html", effects)
    reader = _Reader()
    reader.feed((folder / "report.html").read_text(encoding="utf-8"))
    return reader.builder.close()


def part(page, name):
    return page.find(f".//*[@id='{name}']")


def text(element):
    return " ".join("".join(element.itertext()).split())


def rows(table):
    return [[text(cell) for cell in row] for row in table.find("tbody")]


def estimate(value, ratio=None, **fields):
    ratios = [ratio and Interval(ratio, ratio / 2, ratio * 2, 0.1)] * 2
    contrast = Contrast("per unit", Interval(value, value - 0.1, value + 0.1, 0.02), *ratios)
    return Estimate(("age",), 100, ("north", "south"), (contrast,), **fields)


def effect(exposure, outcome, *estimates, measure="mean difference", **fields):
    return Effect(
        exposure=exposure, outcome=outcome, measure=measure, estimates=estimates, **fields
    )
