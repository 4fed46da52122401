"""Graphs as text. Whatever a variable is called, its name stays a name."""

import re
from collections.abc import Sequence
from typing import Any

import networkx as nx
import pandas as pd

from fedextend.errors import warn
from fedextend.graphs.claims import for_export
from fedextend.graphs.marked import ARROW, CIRCLE, MARKS, TAIL

_DOT_MARKS = {TAIL: "none", ARROW: "normal", CIRCLE: "odot"}
_DAGITTY_EDGES = dict(zip(MARKS, ("->", "--", "<->", "@->", "@-@", "--@"), strict=True))
# Two keywords, and what every JavaScript object has: dagitty keeps its nodes in one, by name.
_NOT_IN_DAGITTY = re.compile(
    "graph|node|constructor|hasOwnProperty|isPrototypeOf|propertyIsEnumerable|to(Locale)?String"
    "|valueOf|__(proto|(define|lookup)[GS]etter)__"
)
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_ENTITY = re.compile(r"&#?\w+;")


def _dot_id(name: Any) -> str:
    """Graphviz draws an ID as a label, in which a backslash starts an escape."""
    text = printable(str(name)).replace("\\", "\\\\")
    return '"' + text.replace('"', '\\"').replace("\n", "\\n") + '"'


def _dot_label(name: Any) -> list[str]:
    """Graphviz puts a number in the place of an ID that starts with %, and decodes entities."""
    text = str(name)
    is_misread = text.startswith("%") or _ENTITY.search(text)
    return [f"label={_dot_id(text.replace('&', '&amp;'))}"] if is_misread else []


def _dagitty_ids(nodes: Sequence[Any]) -> dict[Any, str]:
    """Only a quote has an escape. Control characters are barred, and some words are reserved."""
    names = {node: str(node) for node in nodes}
    taken, changes = set(names.values()), []
    for node, name in names.items():
        spelt = _CONTROL.sub(_spelt_out, name)
        if spelt != name or name.endswith("\\") or _NOT_IN_DAGITTY.fullmatch(name):
            while spelt in taken:
                spelt += "_"
            taken.add(spelt)
            names[node] = spelt
            changes.append(f"{name!r} as {spelt!r}")
    if changes:
        warn(f"dagitty cannot hold every name, so its text has {', '.join(changes)}.")
    return {node: '"' + name.replace('"', '\\"') + '"' for node, name in names.items()}


def to_dot(graph: Any, *, equivalence_class: bool | None = None) -> str:
    """The graph in Graphviz's DOT language. `equivalence_class` is as in :func:`to_dagitty`.

    A variable that differs by site has a double outline, and a latent one a dashed one.
    In a class, knowledge is green.
    """
    marked, claims = for_export(graph, equivalence_class)
    lines = []
    for node in marked.nodes:
        style = _dot_label(node)
        if node in claims.differing:
            style.append("peripheries=2")
        if node in marked.latents:
            style.append("style=dashed")
        lines.append(_dot_id(node) + _attributes(style))
    for source, target, kind in marked.edges:
        tail, head = (_DOT_MARKS[mark] for mark in MARKS[kind])
        style = [] if kind == "directed" else ["dir=both", f"arrowtail={tail}", f"arrowhead={head}"]
        if (source, target) in claims.by_knowledge:
            style += ['color="#009e73"', 'tooltip="from background knowledge"']
        lines.append(f"{_dot_id(source)} -> {_dot_id(target)}{_attributes(style)}")
    return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def to_dagitty(graph: Any, *, equivalence_class: bool | None = None) -> str:
    """The graph as dagitty text: a dag, pdag or pag.

    A variable that differs by site has the attribute `differs_by_site`.

    Parameters
    ----------
    graph : fitted estimator, or a graph of pgmpy, causal-learn or networkx
    equivalence_class : bool, optional
        FedCSL gives one DAG among several that the data cannot tell apart. True leaves the edges
        on which they differ without a direction, unless knowledge settles it. False keeps the one
        DAG. By default it is kept too, with a warning that names those edges.

    Examples
    --------
    >>> print(to_dagitty([("a", "b")], equivalence_class=True), end="")
    pdag {
    "a"
    "b"
    "a" -- "b"
    }
    """
    marked, claims = for_export(graph, equivalence_class)
    form = "pdag" if any(edge.kind == "undirected" for edge in marked.edges) else "dag"
    if marked.has_circles:
        form = "pag"
    ids = _dagitty_ids(marked.nodes)
    holders = {"differs_by_site": claims.differing, "latent": marked.latents}
    lines = [
        ids[node] + _attributes([name for name in holders if node in holders[name]])
        for node in marked.nodes
    ]
    lines += [f"{ids[a]} {_DAGITTY_EDGES[kind]} {ids[b]}" for a, b, kind in marked.edges]
    return f"{form} {{\n" + "".join(f"{line}\n" for line in lines) + "}\n"


def to_graphml(graph: Any, *, equivalence_class: bool | None = None) -> str:
    """The graph as GraphML, each edge once and with its `kind`.

    `equivalence_class` is as in :func:`to_dagitty`. Where they hold, a variable has
    `differs_by_site`, and an edge of a class has `by_knowledge`.
    """
    marked, claims = for_export(graph, equivalence_class)
    names = {node: printable(str(node)) for node in marked.nodes}
    beside = len({edge.pair for edge in marked.edges}) < len(marked.edges)
    plain = nx.empty_graph(names.values(), nx.MultiDiGraph if beside else nx.DiGraph)
    plain.add_nodes_from((names[node] for node in marked.latents), latent=True)
    plain.add_nodes_from((names[node] for node in claims.differing), differs_by_site=True)
    plain.add_edges_from((names[a], names[b], {"kind": kind}) for a, b, kind in marked.edges)
    plain.add_edges_from(((names[a], names[b]) for a, b in claims.by_knowledge), by_knowledge=True)
    return "\n".join(nx.generate_graphml(plain, named_key_ids=True)) + "\n"


def printable(name: str) -> str:
    """With the characters that XML cannot hold spelt out."""
    return _NOT_IN_XML.sub(_spelt_out, name)


def _spelt_out(found: re.Match[str]) -> str:
    return ascii(found[0])[1:-1]


def _attributes(settings: list[str]) -> str:
    return f" [{', '.join(settings)}]" if settings else ""


def to_csv(table: pd.DataFrame) -> str:
    """A table as CSV, with an apostrophe before text that a spreadsheet would run as a formula."""

    def as_text(cell: object) -> object:
        is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{cell}" if is_formula else cell

    return table.map(as_text).to_csv(index=False, lineterminator="\n", float_format="%.6g")
