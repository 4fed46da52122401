"""A test as another library's search needs it: one at a time, and with no way to say "unknown"."""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from fedextend.arrays import Indices, Reals
from fedextend.caveats import Caveat
from fedextend.citests.base import PVALUE, CITestResult, FederatedTest, result_of
from fedextend.citests.cautious import CautiousTest, Pair
from fedextend.federation.federation import Federation


class HostedTest:
    """Settles once which sites take part. A test that could not tell counts as dependent."""

    def __init__(self, test: FederatedTest, alpha: float) -> None:
        test.check_alpha(alpha)
        self._test = test
        self._alpha = alpha
        self._known: dict[tuple[int, ...], list[float]] = {}
        self._separated: set[Pair] = set()
        self._warned: set[str] = set()
        self._earlier_warnings = self._warnings_so_far = len(test.federation.notes.warned_of)
        # As of its latest test, since the federation may go on to other work.
        self.asked = test.federation.traffic.so_far()

    @cached_property
    def federation(self) -> Federation:
        return self._test.taking_part()

    @cached_property
    def running(self) -> FederatedTest:
        """The test on the sites that take part."""
        return self._test.on(self.federation)

    @cached_property
    def _cautious(self) -> CautiousTest:
        return CautiousTest(self.running, self.federation, self._alpha)

    def outcomes(self, items: Indices) -> Reals:
        """Run a batch of one width ahead of the search, which then finds it done."""
        outcomes = self._cautious.outcomes(items)
        self._known.update(zip(map(tuple, items.tolist()), outcomes.tolist(), strict=True))
        self._separated.update(map(tuple, items[outcomes[:, PVALUE] > self._alpha, :2].tolist()))
        self._warnings_so_far = len(self._test.federation.notes.warned_of)
        self.asked = self.federation.traffic.so_far()
        return outcomes

    def result(self, x: int, y: int, given: Iterable[int]) -> CITestResult:
        """For variables given by their schema index."""
        row = self._row(x, y, given)
        return CITestResult(math.inf, 0.0, 0) if math.isnan(row[PVALUE]) else result_of(row)

    def pvalue(self, x: int, y: int, given: Iterable[int]) -> float:
        """As `result(...).pvalue`, which would cost more than the look-up itself."""
        pvalue = self._row(x, y, given)[PVALUE]
        return 0.0 if math.isnan(pvalue) else pvalue

    def _row(self, x: int, y: int, given: Iterable[int]) -> list[float]:
        key = (x, y, *sorted(given)) if x < y else (y, x, *sorted(given))
        if key not in self._known and np.isnan(self.outcomes(np.array([key], np.int32))[0, PVALUE]):
            self.warn()
        return self._known[key]

    def caveats(self) -> list[Caveat]:
        """Those of the federation, all that the search has warned of, and its skipped tests."""
        federation = self._test.federation
        found = list(federation.caveats)
        for caveat in federation.notes.warned_of[self._earlier_warnings : self._warnings_so_far]:
            if caveat not in found and caveat.kind not in self._warned:
                found.append(caveat)
        return found + self._skipped()

    def _skipped(self) -> list[Caveat]:
        fate = "they count as dependent, and their edges rest on no evidence"
        return self._cautious.caveats(lambda pair: pair not in self._separated, fate)

    def warn(self) -> None:
        """Once for each kind of caveat: the host does not say when its search has ended."""
        if len(self._warned) < 2:
            fresh = [caveat for caveat in self._skipped() if caveat.kind not in self._warned]
            self._warned.update(caveat.kind for caveat in fresh)
            self._test.federation.notes.add(*fresh)
