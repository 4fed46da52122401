"""The report's account of the data."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fedextend import catalogue
from fedextend.caveats import of_kind
from fedextend.discovery.result import Learned
from fedextend.discovery.study_record import ABSENT, FULL, SOME_GAPS, SiteRecord, StudyRecord
from fedextend.reporting.wording import at_least, in_words

MOST_GAP_COLUMNS = 40

# By a site's mark for a column. A hexadecimal one counts the sixteenths that are filled.
_SHADES = {
    FULL: ("full", "none"),
    "f": ("filled15", "up to 6%"),
    **dict.fromkeys("edc", ("filled12", "up to 25%")),
    **dict.fromkeys("ba98", ("filled8", "up to 50%")),
    **dict.fromkeys("7654321", ("filled1", "over 50%")),
    "0": ("filled0", "nearly all"),
    ABSENT: ("absent", "no such column"),
    SOME_GAPS: ("some", "some, share not said"),
}
_UNSAID = ("unsaid", "not said")
_CONSTANT = ("constant", "one value in every row, which may stand for missing")
_ADVICE = {
    ("absent", "filled0"): "It hardly recorded {}, so those results rest on the other sites. Ask "
    "whether its patients differ.",
    ("filled1", "filled8"): "It lacks {} for over a quarter of its rows. Ask why: if the reason "
    "depends on the value itself, the results can be biased.",
    ("constant",): "It has one value of {} in every row. Ask whether that stands for missing.",
}


class Gaps(NamedTuple):
    """A row for each site: its name, its size, and the shade and meaning of each cell."""

    variables: list[str]
    rows: list[tuple[str, str, list[tuple[str, str]]]]
    n_with_gaps: int
    legend: list[tuple[str, str]]
    # By site, what its gaps mean for the results and what to ask of it.
    advice: dict[str, str]


def exact_rows(learned: Learned) -> int | None:
    """Where no value is missing, a test's rows are the study's."""
    study = learned.study
    if study is None or study.rows is not None:
        return study.rows if study else None
    whole = not learned.settings.get("epsilon") and not any(
        site.filled or site.guarded for site in study.sites
    )
    tested = max((edge.n or 0 for edge in learned.edges), default=0)
    stated = sum(site.rows or 0 for site in study.sites)
    return tested if whole and tested >= max(stated, 1) else None


def total_rows(learned: Learned) -> str | None:
    if rows := exact_rows(learned):
        return f"{rows:,}"
    sizes = [site.rows or 0 for site in (learned.study.sites if learned.study else ())]
    if not (sizes and all(sizes)):
        return None
    if learned.settings.get("epsilon"):
        return f"about {sum(sizes):,}"
    return at_least(max(sum(sizes), *(edge.n or 0 for edge in learned.edges), 0))


def with_names(names: Sequence[str], titles: Mapping[str, str]) -> list[str]:
    """Caveats go by a column's name, so the reader needs both."""
    return [titles[n] if n in titles[n] else f"{titles[n]} [{n}]" for n in names]


def by_type(study: StudyRecord, variables: Sequence[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {kind: [] for kind in sorted(set(study.types))}
    for name, kind in zip(variables, study.types, strict=True):
        groups[kind].append(name)
    return groups


def gaps_of(learned: Learned, study: StudyRecord, titles: Mapping[str, str]) -> Gaps:
    """The emptiest columns come first. One value in all a site's rows often stands for none."""
    variables, flat = learned.variables, of_kind(learned.caveats, catalogue.CONSTANT_COLUMN)
    place = {name: at for at, name in enumerate(variables)}
    constant = {(s, place[n]) for c in flat for s in c.sites for n in c.variables if n in place}
    missing: Counter[int] = Counter()
    for site in study.sites:
        missing.update({at: 16 * (site.rows or 1) for name, at in constant if name == site.name})
    for site in study.sites:
        for position, mark in enumerate(site.filled):
            if mark != FULL:
                empty = 16 if mark == ABSENT else 1 if mark == SOME_GAPS else 16 - int(mark, 16)
                missing[position] += empty * (site.rows or 1)
    shown = [position for position, _ in missing.most_common(MOST_GAP_COLUMNS)]

    def cell(site: SiteRecord, at: int) -> tuple[str, str]:
        if (site.name, at) in constant:
            return _CONSTANT
        return _UNSAID if site.guarded else _SHADES[site.filled[at] if site.filled else FULL]

    rows = [
        (
            site.name,
            "not said" if site.rows is None else _size_of(site, learned),
            [cell(site, at) for at in shown],
        )
        for site in sorted(study.sites, key=lambda site: -(site.rows or 0))
    ]
    used = {shade for _, _, cells in rows for shade in cells}
    legend = [
        shade for shade in dict.fromkeys([*_SHADES.values(), _CONSTANT, _UNSAID]) if shade in used
    ]
    names = [variables[at] for at in shown]
    advice = {site: _advice([titles[name] for name in names], cells) for site, _, cells in rows}
    return Gaps(names, rows, len(missing), legend, {s: text for s, text in advice.items() if text})


def _size_of(site: SiteRecord, learned: Learned) -> str:
    """A private site states a public figure, and not its count."""
    rows = site.rows or 0
    return f"about {rows:,}" if learned.settings.get("epsilon") else at_least(rows)


def _advice(titles: list[str], cells: list[tuple[str, str]]) -> str:
    sentences = []
    for shades, text in _ADVICE.items():
        if named := [t for t, (shade, _) in zip(titles, cells, strict=True) if shade in shades]:
            sentences.append(text.format(in_words(named)))
    return " ".join(sentences)
