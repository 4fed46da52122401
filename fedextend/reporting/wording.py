"""Numbers and lists as a reader expects them, and the tables that hold them."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from matplotlib.ticker import MaxNLocator

from fedextend import figures


class Cell(NamedTuple):
    text: str
    # What the column sorts by, if not by its text.
    value: float | None = None


class Heading(NamedTuple):
    title: str
    meaning: str = ""
    numeric: bool = False


class Table(NamedTuple):
    headings: list[Heading]
    rows: Sequence[Sequence[Cell]]


def plain_table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """The first column names the rows, and the others hold figures."""
    headings = [Heading(title, numeric=place > 0) for place, title in enumerate(titles)]
    return Table(headings, [list(map(Cell, row)) for row in rows])


def in_words(items: Iterable[object], most: int = 40) -> str:
    words = list(map(str, items))
    if len(words) > most:
        words[most:] = [f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def number(value: float, digits: int = 3) -> str:
    """With the minus sign of print."""
    return figures.number(value, digits).replace("-", "−")


def span(low: float, high: float, digits: int = 3) -> str:
    return f"{number(low, digits)}\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}{number(high, digits)}"


def chance(probability: float) -> str:
    """Rounded down, so that none seems to reach a threshold that it misses."""
    return f"{math.floor(100 * probability + 1e-9)}%"


def pvalue(value: float) -> str:
    return "<\N{NO-BREAK SPACE}0.001" if value < 0.001 else f"{value:.{3 if value < 0.1 else 2}f}"


def at_least(rows: int) -> str:
    """For a count that a site rounded down. Below 8 it cannot have lost anything."""
    step = 10 ** max(len(str(rows)) - 2, 0)
    return str(rows) if rows < 8 else f"at least {rows // step * step:,}"


def round_steps(low: float, high: float) -> list[float]:
    """Round numbers for an axis from the one to the other."""
    ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high)
    return [tick for tick in ticks if low <= tick <= high]


def size(n_bytes: float) -> str:
    for unit in ("bytes", "kB", "MB"):
        if n_bytes < 999.5:
            return f"{n_bytes:.3g} {unit}"
        n_bytes /= 1000
    return f"{n_bytes:,.1f} GB"
