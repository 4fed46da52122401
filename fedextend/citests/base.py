"""What every federated test shares: arguments, batching, the cache and the result."""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from fedextend import catalogue
from fedextend.arrays import Flags, Indices, Reals
from fedextend.caveats import Fit
from fedextend.errors import LimitError, OptionError, SchemaError, listed
from fedextend.federation.federation import Federation, require_federation
from fedextend.federation.participation import for_search
from fedextend.federation.quality.stops import require_settled
from fedextend.federation.suitability import Suits
from fedextend.limits import MAX_TEST_COLUMNS
from fedextend.protocol.queries import PAD, padded

# The columns of the array that a test's computing hook returns.
STATISTIC, PVALUE, DOF, ROWS = range(4)

Hypothesis = tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]

_MOST_CACHED = 2**20
_NEXT_TO_NO_ROWS = 3


@dataclass(frozen=True)
class CITestResult:
    """The outcome of a test of X ⊥ Y | Z.

    Attributes
    ----------
    statistic, pvalue : float
    n : int
        The rows that took part, over all sites.
    dof : int or None
        The degrees of freedom, where the statistic has them.
    site_weights : dict or None
        FedIT-CS's weight for each site, in the variants that disclose it.
    """

    statistic: float
    pvalue: float
    n: int
    dof: int | None = None
    site_weights: Mapping[str, float] | None = None


class FederatedTest:
    """Base of the tests. A subclass supplies `_compute`."""

    name: ClassVar[str]
    # As it stands in a sentence of the report.
    title: ClassVar[str]
    suits: ClassVar[Suits] = "any"
    # What it takes from a column, which settles what can harm it.
    reads: ClassVar[Fit] = "values"
    conditional: ClassVar[bool] = True
    multivariate: ClassVar[bool] = False
    # Whether it fills missing values by EM, where others use the complete rows.
    fills_missing: ClassVar[bool] = False

    def __init__(self, federation: Federation) -> None:
        self.federation = require_federation(federation, type(self).__name__)
        self._reset()

    def _reset(self) -> None:
        """Forget all that was learned from the sites."""
        self._cache: dict[Hypothesis, CITestResult] = {}
        self._has_noted_blank = False
        self._settled: set[int] = set()
        self._chose_site = False

    @property
    def choices(self) -> dict[str, bool]:
        """For a result's settings: whether `sites="auto"` has made some test given the site."""
        return {"given_site": True} if self._chose_site else {}

    def test(self, x: Any, y: Any, given: Any = ()) -> CITestResult:
        """Test X ⊥ Y | given. Variables are names, or positions in `federation.variables`."""
        return self.test_many([(x, y, given)])[0]

    def test_many(self, hypotheses: Iterable[Sequence[Any]]) -> list[CITestResult]:
        """Test each (x, y) or (x, y, given), asking the sites for all of them together."""
        keys = [self._canonical(hypothesis) for hypothesis in hypotheses]
        found: dict[Hypothesis, Any] = {key: self._cache.get(key) for key in keys}
        fresh = [key for key in found if found[key] is None]
        if fresh:
            side = max(max(len(x), len(y)) for x, y, _ in fresh)
            filler = (PAD,) * side
            items = padded([(x + filler)[:side] + (y + filler)[:side] + z for x, y, z in fresh])
            outcomes = self.evaluate(items, side)
            blank = tells_nothing(items, outcomes, side)
            if blank.any():
                self._note_blank(items[blank], outcomes[blank], side)
            results = dict(zip(fresh, map(self._result, outcomes.tolist()), strict=True))
            if len(self._cache) > _MOST_CACHED:
                self._cache.clear()
            self._cache |= results
            found |= results
        return [found[key] for key in keys]

    def evaluate(self, items: Indices, side: int = 1) -> Reals:
        """Uncached outcomes for rows of schema indices: `side` of X, `side` of Y, then Z."""
        if items.shape[1] > 2 * side and not self.conditional:
            raise OptionError(
                f"{type(self).__name__} has no conditional form, and was given a conditioning "
                "set. Use FedCopula or FedITCS."
            )
        if items.shape[1] > MAX_TEST_COLUMNS:
            raise LimitError(f"A test may involve at most {MAX_TEST_COLUMNS} variables.")
        columns = np.flatnonzero(np.bincount(items.ravel() - PAD)[1:]).tolist()
        self.federation.suitability.require(self.suits, columns, type(self).__name__)
        if not self._settled.issuperset(columns):
            require_settled(self.federation, self.reads, columns)
            self._settled.update(columns)
        self._prepare(columns)
        return self._compute(items, side)

    def check_alpha(self, alpha: float) -> None:
        """Refuse a level at which the test could never reject."""

    def effect_size(self, result: CITestResult, x: Any, y: Any) -> float:
        """A strength of dependence that does not grow with the rows: √(statistic / n)."""
        return math.sqrt(result.statistic / max(result.n, 1))

    def taking_part(self) -> Federation:
        """The sites that take part in a search with this test."""
        return for_search(self.federation, for_tables=self.suits == "categorical")

    def on(self, federation: Federation) -> Self:
        """The same test on another federation."""
        if federation is self.federation:
            return self
        other = copy.copy(self)
        other.federation = federation
        other._reset()
        return other

    def _prepare(self, columns: list[int]) -> None:
        """Learn what a test of these columns needs to know first."""

    def _note_blank(self, items: Indices, outcomes: Reals, side: int) -> None:
        """A column that is constant everywhere is independent of all; other blanks are doubts."""
        schema = self.federation.schema
        pairs = [(a, b) for a, b in items[:, [0, side]].tolist() if 1 not in schema.levels[[a, b]]]
        if pairs and not self._has_noted_blank:
            self._has_noted_blank = True
            doubt = (
                f"{type(self).__name__} found no rows that hold all of a test's columns and in "
                "which both of its variables vary, so a p-value of 1 says nothing. Condition on "
                "fuller columns, or pool the sites if a column varies only between them."
            )
            self.federation.notes.add(
                *catalogue.UNTESTED_PAIRS.of_pairs(pairs, schema.names, doubt)
            )

    def _compute(self, items: Indices, side: int) -> Reals:
        """One row of (statistic, p-value, dof or NaN, rows) for each item."""
        raise NotImplementedError

    def _result(self, row: list[float]) -> CITestResult:
        return result_of(row)

    def _canonical(self, hypothesis: Sequence[Any]) -> Hypothesis:
        if isinstance(hypothesis, str) or len(hypothesis) not in (2, 3):
            raise OptionError(f"A hypothesis is (x, y) or (x, y, given); got {hypothesis!r}.")
        x, y, given = (self._indices(part) for part in (*hypothesis, None)[:3])
        if not x or not y or (len(x) + len(y) > 2 and not self.multivariate):
            amount = "at least one variable" if self.multivariate else "one variable"
            raise OptionError(f"{type(self).__name__} takes {amount} as x and as y.")
        if len({*x, *y, *given}) < len(x) + len(y) + len(given):
            twice = {self.federation.schema.names[i] for i in x + y if (x + y + given).count(i) > 1}
            raise SchemaError(
                f"{listed(sorted(twice))} is used twice; x, y and given must not overlap."
            )
        return (x, y, given) if x < y else (y, x, given)

    def _indices(self, variables: Any) -> tuple[int, ...]:
        if variables is None:
            return ()
        if isinstance(variables, str) or not isinstance(variables, Iterable):
            return (self.federation.index_of(variables),)
        return tuple(sorted({self.federation.index_of(variable) for variable in variables}))

    def __deepcopy__(self, memo: object) -> Self:
        # A test's answers never change, so copies can share its cache.
        return self

    @classmethod
    def describe(cls, recorded: str) -> str:
        """For the report. A result records its test as the `repr` below."""
        stratified = "sites='stratified'" in recorded
        return f"{cls.title} (stratified by site)" if stratified else cls.title

    def __repr__(self) -> str:
        shown = {k: v for k, v in vars(self).items() if not k.startswith("_") and k != "federation"}
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in shown.items())})"


def outcomes_of(statistics: Any, pvalues: Any, dofs: Any, rows: Any) -> Reals:
    """A row for each test, with the columns STATISTIC, PVALUE, DOF and ROWS."""
    outcomes = np.empty((len(pvalues), 4))
    for column, values in enumerate((statistics, pvalues, dofs, rows)):
        outcomes[:, column] = values
    return outcomes


def result_of(outcome: list[float]) -> CITestResult:
    """From one row of outcomes."""
    statistic, pvalue, dof, rows = outcome[: ROWS + 1]
    return CITestResult(
        statistic, pvalue, round(rows) if rows > 0 else 0, None if math.isnan(dof) else int(dof)
    )


def tells_nothing(items: Indices, outcomes: Reals, side: int = 1) -> Flags:
    """The tests that had next to no rows, and the marginal ones in which a side did not vary."""
    marginal = (items[:, 2 * side : 2 * side + 1] == PAD).all(axis=1)
    return (outcomes[:, ROWS] <= _NEXT_TO_NO_ROWS) | (marginal & (outcomes[:, DOF] == 0))
