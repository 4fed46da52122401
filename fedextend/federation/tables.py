"""Summed count tables within the sites' policies, with a check on whether to pool at all.

The first pooled request also compares the sites. For each column, G² against the site is twice the
difference between the sites' own log-likelihoods and the pooled one, less a quarter of its degrees
of freedom for the sake of small sites. The false-alarm rate is 10⁻⁶ for a study. `"auto"`
stratifies each test that has a column which differs, and `"pooled"` warns. The comparison sees
differences in margins, not in effects. A column that a site refuses to compare counts as alike, as
all do where a site offers no `statistics`.
"""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy.special import xlogy

from fedextend import catalogue
from fedextend.arrays import Flags, Indices, Integers
from fedextend.errors import LimitError, PolicyError, listed
from fedextend.federation.federation import Federation
from fedextend.limits import MAX_ANSWER_NUMBERS
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import from_fixed
from fedextend.stats.contingency import chi2_pvalues, transpose

# Larger tables are mostly empty, and are fetched by their occupied strata.
DENSE_CELLS = 2**18
_CELLS_PER_STEP = 2**15
_CELLS_AT_ONCE = 2**20

# The chance of a false alarm in a whole study.
CLEAR_DIFFERENCE = 1e-6
# Over many small sites, the mean of G² exceeds its degrees of freedom by up to this share.
_SMALL_SITE_EXCESS = 0.25


def note_pooling(federation: Federation, columns: Iterable[int], remedy: str) -> None:
    if names := tuple(federation.schema.names[column] for column in columns):
        text = (
            f"The sites clearly differ in {listed(names, 20)}, so pooling their rows can invent "
            f"or hide dependence. {remedy}"
        )
        federation.notes.add(catalogue.SITES_DIFFER(text, names))


class PooledTables:
    """Fetches tables. The first request also asks whether the sites' margins differ."""

    def __init__(self, federation: Federation, remedy: str | None) -> None:
        """`remedy` ends the warning of sites that differ. Without one, there is no warning."""
        self._federation = federation
        self._remedy = remedy
        self._differing: list[int] | None = None if len(federation.roster) > 1 else []

    @property
    def has_compared(self) -> bool:
        return self._differing is not None

    def differing(self) -> list[int]:
        """The columns whose margins clearly differ by site, of those that the sites compare."""
        if self._differing is None:
            self._keep(_compare_allowed(self._federation, _categorical(self._federation)))
        return self._differing or []

    def skip_comparison(self) -> None:
        self._differing = []

    def is_dense(self, tables: Indices, with_gaps: bool = False) -> Flags:
        most = min(DENSE_CELLS, self._federation.sender.capacity)
        return self._federation.schema.cells(tables, with_gaps) <= most

    def dense(
        self, tables: Indices, with_gaps: bool = False
    ) -> Iterator[tuple[Indices, Integers, Integers]]:
        """For each request: its tables, their counts end to end, and their sizes."""
        for part in self._federation.sender.split(queries.Counts(tables, with_gaps)):
            sizes = part.item_sizes(self._federation.schema, 1).astype(np.int64)
            yield part.columns, self._sum(part), sizes

    def dense_in_any_order(self, tables: Indices) -> Iterator[tuple[Integers, Integers, Integers]]:
        """As `dense`, by position in `tables`. Those over the same columns are fetched only once.

        A search tests each pair of a set given the rest, so this saves most of its cells.
        """
        schema, firsts = self._federation.schema, _first_with_same_columns(tables)
        order = np.argsort(firsts, kind="stable")
        is_first = firsts[order] == order
        set_of, sizes = np.cumsum(is_first) - 1, schema.cells(tables[order]).astype(np.int64)
        done = 0
        for fetched, counts, fetched_sizes in self.dense(tables[order[is_first]]):
            starts = np.cumsum(fetched_sizes) - fetched_sizes
            served = np.arange(*np.searchsorted(set_of, [done, done + len(fetched)]))
            blocks = np.cumsum(sizes[served]) // _CELLS_AT_ONCE
            for block in np.split(served, np.flatnonzero(np.diff(blocks)) + 1):
                source, turned = set_of[block] - done, np.empty(sizes[block].sum(), np.int64)
                wanted = tables[order[block]]
                transpose(counts, starts[source], fetched[source], wanted, schema.levels, turned)
                yield order[block], turned, sizes[block]
            done += len(fetched)

    def occupied(
        self, columns: Sequence[int], inner: int, fewest: int, with_gaps: bool = False
    ) -> tuple[Integers, int]:
        """A table too large to fetch whole, and its number of rows.

        The result has a row of cells over the first `inner` columns for each stratum of the other
        columns that holds at least `fewest` rows. Strata are refined a few columns at a time, and
        thin ones dropped, so the work is bounded by the rows and every answer is still a sum.
        """
        levels = self._federation.schema.level_counts(with_gaps)[list(columns)].tolist()
        strata, left, rows = np.zeros((1, 0), np.int32), len(columns), None
        while left > inner and len(strata):
            width = 1
            while width < left - inner and (
                len(strata) * np.prod(levels[left - width - 1 : left], dtype=float)
                <= _CELLS_PER_STEP
            ):
                width += 1
            counts = self._within(columns, strata, width, with_gaps)
            rows = int(counts.sum()) if rows is None else rows
            stratum, cell = np.nonzero(counts >= fewest)
            added = np.unravel_index(cell, levels[left - width : left], order="F")
            strata = np.column_stack([*added, strata[stratum]]).astype(np.int32)
            left -= width
        if not len(strata):
            return np.zeros((0, int(np.prod(levels[:inner]))), np.int64), rows or 0
        counts = self._within(columns, strata, inner, with_gaps)
        return counts, int(counts.sum()) if rows is None else rows

    def _within(
        self, columns: Sequence[int], strata: Indices, width: int, with_gaps: bool
    ) -> Integers:
        def query(part: Indices) -> queries.Counts:
            return queries.Counts(queries.padded([columns]), with_gaps, strata=part, width=width)

        cells = query(strata[:1]).size(self._federation.schema, 1)
        if cells * len(strata) > 4 * MAX_ANSWER_NUMBERS:
            names = listed(self._federation.schema.names[column] for column in columns)
            raise LimitError(
                f"The table over {names} has too many occupied cells. Use fewer columns."
            )
        step = max(1, int(min(self._federation.sender.capacity // cells, 2**22 // len(columns))))
        totals = [self._sum(query(strata[i : i + step])) for i in range(0, len(strata), step)]
        return np.concatenate(totals).reshape(len(strata), -1)

    def _sum(self, query: queries.Query) -> Integers:
        if not self.has_compared:
            # The comparison must not cost an answer that the sites would give without it.
            with contextlib.suppress(PolicyError, LimitError):
                differing, (total,) = _compare(
                    self._federation, _categorical(self._federation), query
                )
                self._keep(differing)
                return total
            self.differing()
        return self._federation.sender.sum(query)[0]

    def _keep(self, differing: list[int]) -> None:
        if self._remedy and not self.has_compared:
            note_pooling(self._federation, differing, self._remedy)
        self._differing = differing


def _first_with_same_columns(tables: Indices) -> Integers:
    sets = np.sort(tables, axis=1)
    order, firsts = np.lexsort(sets.T), np.empty(len(tables), np.int64)
    is_new = np.append(True, np.diff(sets[order], axis=0).any(axis=1))
    firsts[order] = order[is_new][np.cumsum(is_new) - 1]
    return firsts


def columns_that_differ(federation: Federation) -> list[str]:
    """The categorical columns whose margins clearly differ by site, as far as the sites tell."""
    return [federation.schema.names[c] for c in PooledTables(federation, None).differing()]


def _categorical(federation: Federation) -> list[int]:
    return np.flatnonzero(federation.schema.levels).tolist()


def _compare(
    federation: Federation, columns: list[int], *others: queries.Query
) -> tuple[list[int], list[Integers]]:
    """The columns that differ, and the totals of `others`, in one round."""
    items = queries.one_each(columns)
    asked = *others, queries.Counts(items), queries.SiteTests(items, "likelihood")
    *totals, margins, likelihoods = federation.sender.sum(*asked)
    differ = _margins_differ(margins, federation.schema.levels[columns], likelihoods.reshape(-1, 2))
    return items[differ, 0].tolist(), totals


def _compare_allowed(federation: Federation, columns: list[int]) -> list[int]:
    """A column that a site refuses does not keep the others from being compared."""
    try:
        return _compare(federation, columns)[0] if columns else []
    except PolicyError as refusal:
        rest = [column for column in columns if frozenset([column]) not in refusal.refused]
        if len(rest) < len(columns):
            return _compare_allowed(federation, rest)
        if refusal.rule not in ("min_cell", "max_levels"):
            return []
    except LimitError:
        pass
    # These refusals do not say which column is the cause.
    half = len(columns) // 2
    halves = (columns[:half], columns[half:]) if half else ()
    return [column for part in halves for column in _compare_allowed(federation, part)]


def _margins_differ(margins: Integers, levels: Integers, likelihoods: Integers) -> Flags:
    """G² of each column against the site: twice the gain from giving each site its own shares."""
    starts = np.cumsum(levels) - levels
    rows = np.add.reduceat(margins, starts)
    pooled = np.add.reduceat(xlogy(margins, margins), starts) - xlogy(rows, rows)
    statistics = np.maximum(2 * (from_fixed(likelihoods[:, 0]) - pooled), 0)
    seen = np.add.reduceat(np.sign(margins), starts)
    dofs = np.maximum(likelihoods[:, 1] - 1, 0) * np.maximum(seen - 1, 0)
    statistics = np.maximum(statistics - _SMALL_SITE_EXCESS * dofs, 0)
    return chi2_pvalues(statistics, dofs) < CLEAR_DIFFERENCE / len(levels)
