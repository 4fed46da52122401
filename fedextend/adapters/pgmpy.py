"""The federated tests for pgmpy's PC. This module does not need to import pgmpy."""

import threading
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from fedextend.adapters.guards import NoData, warn_of_pgmpy
from fedextend.caveats import caveat_table
from fedextend.citests.base import FederatedTest
from fedextend.citests.hosted import HostedTest
from fedextend.errors import OptionError
from fedextend.federation.federation import Federation, require_federation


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
        self._last.result, self._last.pair = result, (X, Y)
        return result.pvalue > significance_level

    is_independent = __call__

    def run_test(self, X: Any, Y: Any, Z: Iterable[Any]) -> tuple[float, float]:
        result = self.test.test(X, Y, tuple(Z))
        self._last.result, self._last.pair = result, (X, Y)
        return result.statistic, result.pvalue

    @property
    def caveats_(self) -> pd.DataFrame:
        """What the search has skipped or doubts, as in an estimator's `caveats_`."""
        return caveat_table(c for hosted in self._hosted.values() for c in hosted.caveats())

    @property
    def statistic_(self) -> float:
        return self._last.result.statistic

    @property
    def p_value_(self) -> float:
        return self._last.result.pvalue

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
    test.federation.expect(0, requests=n_variables * (n_variables - 1) / 2)
    return _PgmpyTest(test)


_NO_DATA = NoData(
    "placeholder_frame() holds no data. Pass ci_test=pgmpy_test(...) or "
    "scoring_method=FedBDeu(...)."
)


def placeholder_frame(federation: Federation) -> pd.DataFrame:
    """The data argument for pgmpy's estimators: the variable names, and no data."""
    require_federation(federation, "placeholder_frame")
    cells = np.full((2, len(federation.variables)), _NO_DATA, dtype=object)
    return pd.DataFrame(cells, columns=federation.variables)
