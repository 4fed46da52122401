"""Stands between a search and its test, so that "could not tell" never reads as "independent".

A conditional test on under half of its pair's rows can remove an edge only if the pair's own
dependence, on as few rows, would still be twice the critical value.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import chdtri

from fedextend import catalogue
from fedextend.arrays import Flags, Indices, Reals
from fedextend.caveats import Caveat
from fedextend.citests.base import PVALUE, ROWS, FederatedTest, outcomes_of, tells_nothing
from fedextend.errors import listed
from fedextend.federation.federation import Federation
from fedextend.federation.refusals import without_refused
from fedextend.protocol.queries import PAD

Pair = tuple[int, int]

# With gaps, a conditional test on less than this share of its pair's rows must show its power:
# on as few rows, the pair's own dependence would still be this many times the critical value.
_FEW_ROWS = 0.5
_POWER_MARGIN = 2.0


class CautiousTest:
    """Gives a NaN p-value for a test that was refused or had too few rows, and notes its pair.

    `test` is one of this package's, or any object with a `test_many` method.
    """

    def __init__(self, test: Any, federation: Federation, alpha: float) -> None:
        self._test = test
        self._federation = federation
        self._alpha = alpha
        # For each dependent pair, the rows under which a conditional test cannot separate it.
        self._rows_needed: dict[Pair, float] = {}
        self._refusers: set[str] = set()
        # By whether a policy was the cause, and whether the test was marginal.
        self._skipped: dict[tuple[bool, bool], set[Pair]] = defaultdict(set)

    def outcomes(self, items: Indices) -> Reals:
        """For rows (a, b, *set) with a < b. A pair's marginal test should come first."""
        limit = self._federation.max_conditioning
        widths = (items != PAD).sum(axis=1)
        asked = np.arange(len(items)) if limit is None else np.flatnonzero(widths <= limit + 2)
        outcomes = np.full((len(items), ROWS + 1), np.nan)
        kept, found = without_refused(items[asked], self._evaluate, self._refusers)
        if found is not None:
            outcomes[asked[kept]] = found[:, : ROWS + 1]
        refused, marginal = np.isnan(outcomes[:, PVALUE]), widths == 2
        blank = tells_nothing(items, outcomes)
        if self._federation.schema.has_gaps:
            blank |= self._too_thin(items, outcomes, marginal)
        outcomes[blank, PVALUE] = np.nan
        for item in np.flatnonzero(refused | blank):
            self._skipped[refused[item], marginal[item]].add(tuple(items[item, :2].tolist()))
        return outcomes

    def caveats(self, joined: Callable[[Pair], bool], for_untested: str) -> list[Caveat]:
        """A skipped conditional test matters only where its pair is still `joined`.

        `for_untested` says what became of the pairs that had no test at all.
        """
        schema, found = self._federation.schema, []
        untested = self._skipped[False, True] | self._skipped[True, True]
        for (refused, marginal), pairs in sorted(self._skipped.items()):
            sites = sorted(self._refusers) if refused else []
            cause = "had too few rows that are complete and vary"
            remedy = "Leave out the emptiest columns, or those that vary only by site."
            if refused:
                whose = f"site {listed(sites)}" if sites else "the sites"
                cause = f"were too fine for the policy of {whose}"
                remedy = "Merge levels, or leave out the smallest sites or the emptiest columns."
            if marginal:
                # A column that is constant everywhere has a caveat of its own.
                shown = [pair for pair in pairs if 1 not in schema.levels[list(pair)]]
                kind = catalogue.UNTESTED_PAIRS
                doubt = f"Some pairs' tests {cause}, so {for_untested}."
            else:
                shown = [pair for pair in pairs - untested if joined(pair)]
                kind = catalogue.SKIPPED_TESTS
                doubt = (
                    f"Some tests {cause}, and were skipped. They count as dependent, so an edge "
                    "may be indirect."
                )
            found += kind.of_pairs(shown, schema.names, f"{doubt} {remedy}", sites)
        return found

    def _evaluate(self, items: Indices) -> Reals:
        if asks_sites_directly(self._test):
            return self._test.evaluate(items)
        names = self._federation.schema.names
        asked = [
            (names[x], names[y], tuple(names[c] for c in z if c != PAD))
            for x, y, *z in items.tolist()
        ]
        found = [(r.pvalue, getattr(r, "n", 0) or np.nan) for r in self._test.test_many(asked)]
        pvalues, rows = np.array(found, float).T
        return outcomes_of(np.nan, pvalues, np.nan, rows)

    def _too_thin(self, items: Indices, outcomes: Reals, marginal: Flags) -> Flags:
        """The tests that passed, perhaps only because their set's gaps took most of the rows."""
        passed = outcomes[:, PVALUE] > self._alpha
        dependent = marginal & ~passed
        # The chi-square that a p-value stands for grows in step with the rows.
        strengths = chdtri(1, np.maximum(outcomes[dependent, PVALUE], 1e-300))
        shares = np.minimum(_FEW_ROWS, _POWER_MARGIN * chdtri(1, self._alpha) / strengths)
        needed = shares * outcomes[dependent, ROWS]
        self._rows_needed.update(zip(_pairs(items[dependent]), needed.tolist(), strict=True))
        thin = passed & ~marginal
        fewest = [self._rows_needed.get(pair, 0) for pair in _pairs(items[thin])]
        thin[thin] = outcomes[thin, ROWS] < fewest
        return thin


def _pairs(items: Indices) -> list[Pair]:
    return list(map(tuple, items[:, :2].tolist()))


def asks_sites_directly(test: object) -> bool:
    """A subclass that has its own `test_many` means it to be called."""
    return getattr(type(test), "test_many", None) is FederatedTest.test_many
