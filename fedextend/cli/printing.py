"""Tables and reports for the terminal."""

import json
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

import fedextend as fx
from fedextend.errors import listed

if TYPE_CHECKING:
    from fedextend.secure.study import Study
    from fedextend.site.site import Site

_UNGUARDED = (
    "Warning: without a pinned codebook and a limit on tables, as under strict, a policy does not "
    "prevent an analyst from working out whole records from many totals, or from isolating one "
    "patient with a codebook or cut points. For real data use --policy guarded."
)


def note(text: str) -> None:
    click.echo(text, err=True)


def _escaped(text: str) -> str:
    """Characters that a terminal would obey are shown as escapes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def print_wrapped(lines: Iterable[str], hanging: int = 4) -> None:
    """Only the first line of an item starts at its margin, so no text can pose as another item."""
    for text in map(_escaped, lines):
        indent = " " * (len(text) - len(text.lstrip()) + hanging)
        click.echo(textwrap.fill(text, 100, subsequent_indent=indent, break_on_hyphens=False))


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
    rows = cells.map(lambda cell: f"{cell:.3g}" if isinstance(cell, float) else cell)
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


def print_offer(site: "Site", study: "Study | None") -> None:
    """For the steward, as a site starts."""
    from fedextend.site.gate.policy import STATISTICS

    policy = site.policy
    if study:
        plan = ", and its plan is in force" if study.plan is not None else ""
        note(f"The study's checksum is {study.checksum}{plan}.")
    columns = (f"{own.name!r} ({own.reading})" for own in site.describe().columns)
    note(f"Columns on offer: {', '.join(columns)}.")
    note(f"Kinds of statistics on offer: {', '.join(filter(policy.offers, STATISTICS)) or 'none'}.")
    if policy.epsilon:
        note(f"All answers together are differentially private at epsilon {policy.epsilon:g}.")
    if policy.max_table_columns is not None:
        but = f", except for {listed(policy.methods)}" if policy.methods else ""
        note(f"No table is wider than {policy.max_table_columns} columns{but}.")
    if policy.max_answers is not None:
        note(f"Each analyst gets at most {policy.max_answers:,} answers.")
    for misfits in site.misfits:
        note(f"Warning: {misfits}")
    if not policy.codebook:
        note(_UNGUARDED)


def print_schema_rounds(site: "Site") -> None:
    """The description, and the labels of every column that an analyst could ask them for."""
    import msgspec

    from fedextend.protocol.messages import ListLevels

    def show(value: object) -> str:
        return json.dumps(msgspec.to_builtins(value), ensure_ascii=False)

    described = msgspec.structs.asdict(site.describe())
    click.echo("The site would describe its columns so:")
    profiles = [msgspec.structs.asdict(own) for own in described.pop("columns")]
    print_columns([list(profiles[0]), *([own or "" for own in p.values()] for p in profiles)])
    click.echo("\nAnd itself so:")
    for name, value in described.items():
        if value:
            print_columns([[f"{name}:", show(value)]])
    click.echo("\nAsked for labels, it would send:")
    lines = []
    for name in (own.name for own in site.describe().columns):
        try:
            levels = site.levels(ListLevels((name,)))
        except fx.FedExtendError as refusal:
            lines.append((name, f"none: {refusal}"))
        else:
            order = f" in the order {show(levels.places[name])}" if levels.places else ""
            rest = ", and that it has rarer ones" if levels.withheld else ""
            lines.append((name, f"{show(levels.labels[0])}{order}{rest}"))
    print_columns(lines)


def print_disclosures(site: "Site") -> None:
    """The requests that are not sums, then the sums that the site offers."""
    from fedextend.protocol.messages import DISCLOSURES
    from fedextend.steward.audit_account import given_away

    offered = site.describe().queries
    click.echo("\nAs far as its rules allow, the site would answer the following.")
    print_wrapped(given_away(name for name in DISCLOSURES if offered.get(name, True)))
