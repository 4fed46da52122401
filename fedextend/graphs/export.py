"""Graphs as text. Whatever a variable is called, its name stays a name."""

import re
from typing import Any

import networkx as nx
import pandas as pd

from fedextend.graphs.marked import ARROW, CIRCLE, MARKS, TAIL, as_marked

_DOT_MARKS = {TAIL: "none", ARROW: "normal", CIRCLE: "odot"}
_DAGITTY_EDGES = dict(zip(MARKS, ("->", "--", "<->", "@->", "@-@", "--@"), strict=True))
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def _quoted(name: Any) -> str:
    return '"' + str(name).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def to_dot(graph: Any) -> str:
    """The graph in Graphviz's DOT language."""
    marked = as_marked(graph)
    lines = [f"{_quoted(node)};" for node in marked.nodes]
    for source, target, kind in marked.edges:
        tail, head = (_DOT_MARKS[mark] for mark in MARKS[kind])
        style = "" if kind == "directed" else f" [dir=both, arrowtail={tail}, arrowhead={head}]"
        lines.append(f"{_quoted(source)} -> {_quoted(target)}{style};")
    return "digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def to_dagitty(graph: Any) -> str:
    """The graph as dagitty text: a dag, pdag or pag."""
    marked = as_marked(graph)
    kinds = {edge.kind for edge in marked.edges}
    form = "pdag" if "undirected" in kinds else "dag"
    if any(CIRCLE in MARKS[kind] for kind in kinds):
        form = "pag"
    lines = [_quoted(node) for node in marked.nodes]
    lines += [f"{_quoted(a)} {_DAGITTY_EDGES[kind]} {_quoted(b)}" for a, b, kind in marked.edges]
    return f"{form} {{\n" + "".join(f"{line}\n" for line in lines) + "}\n"


def to_graphml(graph: Any) -> str:
    """The graph as GraphML, each edge once and with its `kind`."""
    marked = as_marked(graph)
    names = {node: _NOT_IN_XML.sub(lambda m: ascii(m[0])[1:-1], str(node)) for node in marked.nodes}
    plain = nx.DiGraph()
    plain.add_nodes_from(names.values())
    plain.add_edges_from((names[a], names[b], {"kind": kind}) for a, b, kind in marked.edges)
    return "\n".join(nx.generate_graphml(plain, named_key_ids=True)) + "\n"


def to_csv(table: pd.DataFrame) -> str:
    """A table as CSV, with an apostrophe before text that a spreadsheet would run as a formula."""

    def as_text(cell: object) -> object:
        is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{cell}" if is_formula else cell

    return table.map(as_text).to_csv(index=False, lineterminator="\n", float_format="%.6g")
