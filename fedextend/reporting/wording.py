"""Numbers and lists as a reader expects them, and the tables that hold them."""

import math
from collections.abc import Iterable
from typing import NamedTuple

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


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
    rows: list[list[Cell]]


def in_words(items: Iterable[object], most: int = 40) -> str:
    words = list(map(str, items))
    if len(words) > most:
        words[most:] = [f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def number(value: float, digits: int = 3) -> str:
    """To so many significant digits, with no exponent at everyday sizes."""
    if not math.isfinite(value):
        return "unknown" if math.isnan(value) else "∞" if value > 0 else "−∞"
    if value and not 1e-4 <= abs(value) < 1e9:
        mantissa, exponent = f"{value:.1e}".split("e")
        text = f"{mantissa}×10{str(int(exponent)).translate(_SUPERSCRIPTS)}"
    else:
        decimals = digits - 1 - math.floor(math.log10(abs(value))) if value else 0
        text = f"{value:,.{max(decimals, 0)}f}"
    return text.replace("-", "−")


def pvalue(value: float) -> str:
    return "< 10⁻¹⁶" if value < 1e-16 else number(value) if value < 1e-4 else f"{value:.2g}"


def about(rows: int) -> str:
    """For a count that a site rounded down. Below 8 it cannot have lost anything."""
    return str(rows) if rows < 8 else f"about {round(rows, 2 - len(str(rows))):,}"


def size(n_bytes: float) -> str:
    for unit in ("bytes", "kB", "MB"):
        if n_bytes < 999.5:
            return f"{n_bytes:.3g} {unit}"
        n_bytes /= 1000
    return f"{n_bytes:,.1f} GB"
