"""The command that describes the patients."""

import sys
from typing import Any

import click

import fedextend as fx
from fedextend.cli.printing import note, print_columns, print_table
from fedextend.cli.sources import source_command, source_in
from fedextend.figures import number


@source_command()
@click.option("--by", metavar="COLUMN", help="Give a column of figures for each of its levels.")
def describe(by: str | None, **given: Any) -> None:
    """Describe the patients: counts, missing values, means, quartiles and shares, by group.

    When piped, it prints every figure as CSV.
    """
    with source_in(given).open() as federation:
        table = fx.describe(federation, by)
    if sys.stdout.isatty():
        _print_as_in_a_paper(table)
    else:
        print_table(table)
    if table.n.isna().any():
        note("A blank figure rests on too few patients for the sites' rules, or would reveal one.")


def _print_as_in_a_paper(table: Any) -> None:
    groups = list(dict.fromkeys(table.group))
    lines = [["", "", *groups, "missing", "largest standardised difference"]]
    for start in range(0, len(table), len(groups)):
        rows = table[start : start + len(groups)]
        name, level = rows.variable.iloc[0], rows.level.fillna("mean (SD); quartiles").iloc[0]
        is_first = not start or table.variable[start - 1] != name
        missing = rows.missing.sum(skipna=False)
        shown = f"{missing:,.0f}" if missing >= 0 else "few"
        largest = rows.smd.abs().max()
        head, tail = (name, shown) if is_first else ("", "")
        cells = map(_cell, rows.itertuples())
        lines.append([head, level, *cells, tail, f"{largest:.2f}" if largest >= 0 else ""])
    print_columns(line[: None if len(groups) > 1 else -1] for line in lines)


def _cell(row: Any) -> str:
    if not row.n >= 0:
        return ""
    if row.share >= 0:
        return f"{row.n:,.0f} ({row.share:.1%})"
    quartiles = ", ".join(map(number, (row.q1, row.median, row.q3))) if row.q1 <= row.q3 else ""
    return f"{number(row.mean)} ({number(row.sd)}); {quartiles}".rstrip("; ")
