"""Tables and reports for the terminal."""

import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import click

from fedextend.errors import listed
from fedextend.figures import number

BEFORE_PUBLISHING = "The report names the sites, and may name rare levels. Ask before you share it."


def note(text: str) -> None:
    click.echo(text, err=True)


def _escaped(text: str) -> str:
    """Characters that a terminal would obey are shown as escapes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def print_wrapped(lines: Iterable[str], hanging: int = 4, err: bool = False) -> None:
    """Only the first line of an item starts at its margin, so no text can pose as another item."""
    for text in map(_escaped, lines):
        indent = " " * (len(text) - len(text.lstrip()) + hanging)
        lines = textwrap.fill(text, 100, subsequent_indent=indent, break_on_hyphens=False)
        click.echo(lines, err=err)


def print_columns(rows: Iterable[Sequence[object]]) -> None:
    cells = [[_escaped(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def print_table(table: Any) -> None:
    """Aligned on a terminal, and CSV when piped."""
    from fedextend.graphs.export import to_csv

    if not sys.stdout.isatty():
        click.echo(to_csv(table), nl=False)
        return
    cells = table.astype(object).where(table.notna(), "")
    rows = cells.map(lambda cell: number(cell) if isinstance(cell, float) else cell)
    print_columns([list(table.columns), *rows.itertuples(index=False)])


def print_edges(model: Any) -> None:
    from fedextend.graphs.marked import SYMBOLS

    table = model.edges_
    if sys.stdout.isatty():
        unused = [name for name in ("by_knowledge", "conflict", "turned") if not table[name].any()]
        unused += [name for name in table if len(table) and table[name].isna().all()]
        table = table.assign(kind=table["kind"].map(SYMBOLS)).drop(columns=unused)
        table.insert(1, "edge", table.pop("kind"))
        for name in ("direction_probability", "probability"):
            if name in table:
                table.insert(3, name, table.pop(name).map("{:.2f}".format))
    print_table(table)
    if differing := [effect.variable for effect in model.learned.site_effects if effect.differs]:
        note(f"Given their causes, these differ by site: {listed(differing, 40)}.")
