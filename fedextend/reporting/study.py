"""The report's account of the data, and of what left the sites."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from fedextend.discovery.study_record import ABSENT, FULL, SOME_GAPS, SiteRecord, StudyRecord
from fedextend.errors import counted
from fedextend.protocol.messages import disclosures_of
from fedextend.protocol.queries import Disclosure
from fedextend.reporting.wording import Cell, Heading, Table, about, in_words, size

MOST_GAP_COLUMNS = 40

_RULES = {
    "min_rows": "at least {} rows behind any answer",
    "max_conditioning": "tests given at most {} variables",
    "max_cells_per_row": "at most {} cells of a table for each row",
    "max_table_columns": "tables of at most {} columns",
    "min_cell": "no count below {} in the clear, other than zero",
    "min_sites": "at least {} sites in a secure sum",
}
_IDLE_UP_TO_ONE = ("min_rows", "min_cell", "min_sites")
# From the fewest filled sixteenths that a shade stands for.
_SHADES = {15: "up to 6%", 12: "up to 25%", 8: "up to 50%", 1: "over 50%", 0: "nearly all"}
_UNSAID = ("unsaid", "not said")


class Gaps(NamedTuple):
    """A row for each site: its name, its size, and the shade and meaning of each cell."""

    variables: list[str]
    rows: list[tuple[str, str, list[tuple[str, str]]]]
    n_with_gaps: int
    legend: list[tuple[str, str]]


def total_rows(study: StudyRecord) -> str | None:
    if study.rows is not None:
        return f"{study.rows:,}"
    sizes = [site.rows for site in study.sites if site.rows is not None]
    return about(sum(sizes)) if len(sizes) == len(study.sites) else None


def by_type(study: StudyRecord, variables: Sequence[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {kind: [] for kind in sorted(set(study.types))}
    for name, kind in zip(variables, study.types, strict=True):
        groups[kind].append(name)
    return groups


def gaps_of(study: StudyRecord, variables: Sequence[str]) -> Gaps:
    """The columns with the most gaps come first."""
    missing: Counter[int] = Counter()
    for site in study.sites:
        for position, mark in enumerate(site.filled):
            if mark != FULL:
                empty = 16 if mark == ABSENT else 1 if mark == SOME_GAPS else 16 - int(mark, 16)
                missing[position] += empty * (site.rows or 1)
    shown = [position for position, _ in missing.most_common(MOST_GAP_COLUMNS)]
    full = FULL * len(variables)
    rows = [
        (
            site.name,
            "not said" if site.rows is None else about(site.rows),
            [_UNSAID if site.guarded else _shade((site.filled or full)[at]) for at in shown],
        )
        for site in sorted(study.sites, key=lambda site: -(site.rows or 0))
    ]
    used = {cell for _, _, cells in rows for cell in cells}
    every = dict.fromkeys(map(_shade, FULL + "fedcba9876543210" + ABSENT + SOME_GAPS))
    legend = [cell for cell in (*every, _UNSAID) if cell in used]
    return Gaps([variables[at] for at in shown], rows, len(missing), legend)


def _shade(mark: str) -> tuple[str, str]:
    special = {
        FULL: ("full", "none"),
        ABSENT: ("absent", "no such column"),
        SOME_GAPS: ("some", "some, share not said"),
    }
    if mark in special:
        return special[mark]
    least = next(least for least in _SHADES if int(mark, 16) >= least)
    return f"filled{least}", _SHADES[least]


def asked_table(study: StudyRecord) -> Table:
    rows = []
    for asked in study.asked:
        known = disclosures_of(asked.queries)
        has_width = asked.widest and all(own.has_width for own in known)
        sends = "; ".join(own.sends for own in known)
        rows.append(
            [
                Cell(sends[:1].upper() + sends[1:]),
                Cell(f"{asked.rounds:,}", asked.rounds),
                Cell(size(asked.bytes), asked.bytes),
                Cell(f"{asked.items:,}", asked.items) if asked.items else Cell(""),
                Cell(str(asked.widest), asked.widest) if has_width else Cell(""),
                Cell(", ".join(asked.queries)),
            ]
        )
    headings = [
        Heading("What"),
        Heading("Rounds", numeric=True),
        Heading("Size", "of the replies of all sites", True),
        Heading("Items", "the tables, tests, columns or terms that were asked for", True),
        Heading("Width", "the most columns in one table or test", True),
        Heading("Query", "its name in the sites' audit logs"),
    ]
    return Table(headings, rows)


def given_away(study: StudyRecord) -> list[Disclosure]:
    return list(disclosures_of(name for asked in study.asked for name in asked.queries))


def totals_sent(study: StudyRecord) -> str:
    rounds = counted(sum(asked.rounds for asked in study.asked), "round")
    return f"{size(sum(asked.bytes for asked in study.asked))} in {rounds}"


def policies(study: StudyRecord) -> list[tuple[str, list[str]]]:
    """Each set of rules in words, after the sites that have it."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for site in study.sites:
        groups.setdefault(tuple(_rules_in_words(site)), []).append(site.name)
    return [
        ("Every site" if len(groups) == 1 else in_words(sites, len(sites)), list(rules))
        for rules, sites in groups.items()
    ]


def _rules_in_words(site: SiteRecord) -> list[str]:
    words = [
        _RULES[rule].format(value) if rule in _RULES else f"{rule}: {value}"
        for rule, value in site.rules.items()
        if value is not None and not (rule in _IDLE_UP_TO_ONE and value in (0, 1))
    ]
    if site.guarded:
        words.insert(0, "guarded: only the columns, levels and ranges of its own codebook")
    elif site.withholds_columns:
        words.append("some columns are not on offer")
    if site.barred:
        words.append(f"no answer to {in_words(site.barred)}")
    if "min_rows" not in site.rules:
        words.append("other rules were not stated")
    return words or ["no limits were stated"]
