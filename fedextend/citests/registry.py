"""The tests by name."""

import inspect
from collections.abc import Mapping
from typing import Any

from fedextend import options
from fedextend.citests.base import FederatedTest
from fedextend.citests.contingency import FedChiSq, FedGSq
from fedextend.citests.copula import FedCopula
from fedextend.citests.fisher_z import FedFisherZ
from fedextend.citests.fuit import FUIT
from fedextend.citests.itcs import FedITCS
from fedextend.errors import OptionError, listed
from fedextend.federation.federation import Federation

TESTS: dict[str, type[FederatedTest]] = {
    test.name: test for test in (FedGSq, FedChiSq, FedFisherZ, FedITCS, FUIT, FedCopula)
}


def default_test_name(federation: Federation, variables: list[str] | None = None) -> str:
    """G² where all the variables are categorical, and FedCopula otherwise."""
    chosen = variables or federation.variables
    categorical = all(federation.schema.levels[federation.index_of(name)] for name in chosen)
    return FedGSq.name if categorical else FedCopula.name


def make_test(name: str, federation: Federation, settings: Mapping[str, Any]) -> FederatedTest:
    """Build a test, refusing a setting that it does not have."""
    test = TESTS[options.one_of("The test", name, TESTS)]
    known = list(inspect.signature(test).parameters)[1:]
    for setting in settings:
        if setting not in known:
            raise OptionError(
                f"{name} has no option {setting!r}.{options.suggestion(setting, known)} "
                f"Its options are: {listed(known) or 'none'}."
            )
    return test(federation, **settings)
