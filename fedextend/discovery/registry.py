"""The estimators and tests by name, each in order of preference.

A class is imported when it is asked for, so that the command line can list the names at once.
"""

import inspect
import pkgutil
from collections.abc import Mapping
from typing import TYPE_CHECKING

from fedextend.errors import OptionError, listed

if TYPE_CHECKING:
    from fedextend.citests.base import FederatedTest
    from fedextend.discovery.estimator import FederatedEstimator
    from fedextend.federation.federation import Federation

METHODS = {
    "fedcsl": "fedextend.discovery.fedcsl.estimator:FedCSL",
    "pc": "fedextend.discovery.constraint.pc:FedPC",
    "fci": "fedextend.discovery.constraint.fci:FedFCI",
    "boss": "fedextend.discovery.boss.estimator:FedBOSS",
}
TESTS = {
    "fed_gsq": "fedextend.citests.contingency:FedGSq",
    "fed_chisq": "fedextend.citests.contingency:FedChiSq",
    "fed_cmh": "fedextend.citests.cmh:FedCMH",
    "fed_copula": "fedextend.citests.copula:FedCopula",
    "fed_fisherz": "fedextend.citests.fisher_z:FedFisherZ",
    "fedit_cs": "fedextend.citests.itcs:FedITCS",
    "fuit": "fedextend.citests.fuit:FUIT",
    "fed_lrt": "fedextend.citests.lrt:FedLRT",
}


def method_named(name: str) -> type["FederatedEstimator"]:
    return _resolve(METHODS, name, "The method")


def test_named(name: str) -> type["FederatedTest"]:
    return _resolve(TESTS, name, "The test")


def parameters_of(registered: type) -> list[str]:
    return [name for name in inspect.signature(registered).parameters if name != "federation"]


def method_of(title: str) -> type["FederatedEstimator"] | None:
    """The estimator that a result names as its `method`."""
    return next((own for own in map(method_named, METHODS) if own.title == title), None)


def test_of(recorded: str) -> type["FederatedTest"] | None:
    """The test that a result records, by its `repr`, as its `ci_test`."""
    ending = ":" + recorded.partition("(")[0]
    return next((test_named(name) for name in TESTS if TESTS[name].endswith(ending)), None)


def make_test(
    name: str, federation: "Federation", settings: Mapping[str, object]
) -> "FederatedTest":
    """Build a test, refusing a setting that it does not have."""
    from fedextend.options import suggestion

    test = test_named(name)
    known = parameters_of(test)
    for setting in settings:
        if setting not in known:
            raise OptionError(
                f"{name} has no option {setting!r}.{suggestion(setting, known)} "
                f"Its options are: {listed(known) or 'none'}."
            )
    return test(federation, **settings)


def _resolve(registry: Mapping[str, str], name: str, what: str) -> type:
    if name not in tuple(registry):
        raise OptionError(f"{what} must be one of {listed(registry)}; got {name!r}.")
    return pkgutil.resolve_name(registry[name])
