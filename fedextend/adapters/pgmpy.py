"""The federated tests for pgmpy's PC. This module does not need to import pgmpy."""

import sys
import threading
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from fedextend.adapters.guards import NoData, warn_of_pgmpy
from fedextend.callers import frames_in
from fedextend.caveats import caveat_table
from fedextend.citests.base import CITestResult, FederatedTest
from fedextend.citests.hosted import HostedTest
from fedextend.errors import OptionError, listed
from fedextend.federation.federation import Federation, require_federation


def _of_last_result(field: str) -> property:
    return property(attrgetter(f"_last.result.{field}"))


class _PgmpyTest:
    """Keeps the last result for each thread, since pgmpy shares one test between threads."""

    def __init__(self, test: FederatedTest) -> None:
        self.test = test
        self._hosted: dict[float, HostedTest] = {}
        self._last = threading.local()
        self._lock = threading.Lock()
        self._warned_of_tiers = False

    def __call__(
        self, X: Any, Y: Any, Z: Iterable[Any] = (), significance_level: float = 0.05, **_: Any
    ) -> bool:
        index_of = self.test.federation.index_of
        # One thread at a time, so that the sites are planned and warned of once.
        with self._lock:
            self._warned_of_tiers = self._warned_of_tiers or warn_of_pgmpy()
            if significance_level not in self._hosted:
                self._hosted[significance_level] = HostedTest(self.test, significance_level)
            hosted = self._hosted[significance_level]
            result = hosted.result(index_of(X), index_of(Y), set(map(index_of, Z)))
        for frame in frames_in("pgmpy.metrics"):
            self._check_for_metric(frame.f_locals["self"], frame.f_locals["X"], result, (X, Y))
        self._last.result, self._last.pair = result, (X, Y)
        return result.pvalue > significance_level

    is_independent = __call__

    def _check_for_metric(
        self, metric: Any, data: pd.DataFrame, result: CITestResult, pair: tuple[Any, Any]
    ) -> None:
        """A search can go on without a test. A metric would count it against the graph."""
        if not result.n:
            raise OptionError(
                f"{type(metric).__name__} needs a test of {listed(pair)} that a site refused, or "
                "that has too few rows that are complete and vary. Merge levels, or leave out the "
                "smallest sites or the emptiest columns."
            )
        if not getattr(metric, "compute_rmsea", False):
            return
        if self.test.federation.schema.has_gaps:
            raise OptionError(
                "The RMSEA needs one number of rows, and with missing values each test has its "
                'own. Drop compute_rmsea, or federate categories with missing="category".'
            )
        if not isinstance(data, _Placeholder) and len(data) != result.n:
            raise OptionError(
                f"The RMSEA would count the {len(data):,} rows of this frame, and the study has "
                f"{result.n:,}. Pass placeholder_frame(fed) as it is."
            )

    def run_test(self, X: Any, Y: Any, Z: Iterable[Any]) -> tuple[float, float]:
        result = self.test.test(X, Y, tuple(Z))
        self._last.result, self._last.pair = result, (X, Y)
        return result.statistic, result.pvalue

    @property
    def caveats_(self) -> pd.DataFrame:
        """What the search has skipped or doubts, as in an estimator's `caveats_`."""
        return caveat_table(c for hosted in self._hosted.values() for c in hosted.caveats())

    statistic_ = _of_last_result("statistic")
    p_value_ = _of_last_result("pvalue")
    dof_ = _of_last_result("dof")
    n_ = _of_last_result("n")

    @property
    def effect_size_(self) -> float:
        return self.test.effect_size(self._last.result, *self._last.pair)

    def __reduce__(self) -> tuple[type, tuple[FederatedTest]]:
        return _PgmpyTest, (self.test,)

    def __repr__(self) -> str:
        return f"pgmpy_test({self.test!r})"


def pgmpy_test(test: FederatedTest) -> Any:
    """Wrap a federated test as the `ci_test` of pgmpy's PC, for any of its variants.

    Examples
    --------
    >>> import fedextend as fx
    >>> from pgmpy.causal_discovery import PC
    >>> fed = fx.federate(fx.datasets.example_study().sites)
    >>> model = PC(ci_test=pgmpy_test(fx.FedGSq(fed)), show_progress=False)
    >>> model.fit(placeholder_frame(fed)).skeleton_.has_edge("smoking", "lung_disease")
    True
    """
    if not isinstance(test, FederatedTest):
        raise OptionError(f"pgmpy_test takes a test such as FedGSq(fed); got {test!r}.")
    n_variables = len(test.federation.variables)
    test.federation.sender.expect(0, requests=n_variables * (n_variables - 1) / 2)
    return _PgmpyTest(test)


_NO_DATA = NoData(
    "placeholder_frame() holds no data. Give a search or a metric ci_test=pgmpy_test(...) or "
    "scoring_method=FedBDeu(...). For a network's tables, use fit_parameters(dag, fed)."
)


class _Placeholder(pd.DataFrame):
    """Two rows, the fewest that pgmpy takes. The study's size would cost memory and a query."""

    def __len__(self) -> int:
        # FisherC takes the n of its RMSEA from here, once its tests have run.
        caller = sys._getframe(1)
        if caller.f_globals.get("__name__", "").startswith("pgmpy.metrics"):
            return caller.f_locals["ci_test"].n_
        return super().__len__()

    @property
    def loc(self) -> Any:
        # pgmpy's tests on numbers would fail inside NumPy, without asking a cell.
        if any(frames_in("pgmpy.ci_tests")):
            _NO_DATA.refuse()
        return super().loc


def placeholder_frame(federation: Federation) -> pd.DataFrame:
    """The data argument for pgmpy's estimators: the variable names, and no data."""
    require_federation(federation, "placeholder_frame")
    cells = np.full((2, len(federation.variables)), _NO_DATA, dtype=object)
    return _Placeholder(cells, columns=federation.variables)
