"""Names come back whole from the programs that read the exports."""

import itertools
import json
import re
import shutil
import subprocess

import pytest

import fedextend as fx

NAMES = ['say "hi"', "a\\b", "a\\\\b", 'a\\"b', "\\N", "%fat", "%1", "a&amp;b", "R&D", "<b>", "âge"]
NAMES += ["edge", "a -> b", "a:b", "x;y"]
UNHELD = ["end\\", "end\\_", "two\nlines", "graph", "node", "constructor", "toString", "__proto__"]

# A string of dagitty's GraphDotParser.pegjs, whose choices are ordered and never go back.
_DAGITTY_STRING = r'"((?:[^"\\\x00-\x1f\x7f]|\\"|\\)*+)"'


def dagitty_arcs(text):
    statements = text.splitlines()[1:-1]
    found = [re.fullmatch(f"{_DAGITTY_STRING}(?: -> {_DAGITTY_STRING})?", s) for s in statements]
    assert all(found)
    return [tuple(name.replace('\\"', '"') for name in own.groups()) for own in found if own[2]]


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz's dot is not on the PATH")
def test_graphviz_draws_each_name_as_it_is():
    arcs = list(itertools.pairwise(NAMES + UNHELD))
    done = subprocess.run(
        ["dot", "-Tjson"], input=fx.to_dot(arcs).encode(), capture_output=True, check=True
    )
    drawn = json.loads(done.stdout)
    labels = [
        "\n".join(step["text"] for step in node["_ldraw_"] if "text" in step)
        for node in drawn["objects"]
    ]
    assert {(labels[edge["tail"]], labels[edge["head"]]) for edge in drawn["edges"]} == set(arcs)


def test_dagitty_reads_each_name_as_it_is():
    arcs = list(itertools.pairwise(NAMES))
    assert dagitty_arcs(fx.to_dagitty(arcs)) == arcs


def test_a_name_that_dagitty_cannot_hold_is_changed_with_a_warning():
    with pytest.warns(fx.FedExtendWarning, match="'graph' as 'graph_'"):
        text = fx.to_dagitty(list(itertools.pairwise(UNHELD)))
    written = ["end\\__", "end\\_", "two\\nlines", "graph_", "node_"]
    written += ["constructor_", "toString_", "__proto___"]
    assert dagitty_arcs(text) == list(itertools.pairwise(written))
