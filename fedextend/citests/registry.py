"""The tests by name, in order of preference.

A class is imported when it is asked for, so that the command line can list the names at once.
"""

import inspect
import pkgutil
from collections.abc import Mapping
from typing import TYPE_CHECKING

from fedextend.errors import OptionError, listed

if TYPE_CHECKING:
    from fedextend.citests.base import FederatedTest
    from fedextend.federation.federation import Federation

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


def test_named(name: str) -> type["FederatedTest"]:
    return class_named(TESTS, name, "The test")


def test_of(recorded: str) -> type["FederatedTest"] | None:
    """The test that a result records, by its `repr`, as its `ci_test`."""
    ending = ":" + recorded.partition("(")[0]
    return next((test_named(name) for name in TESTS if TESTS[name].endswith(ending)), None)


def default_test_name(federation: "Federation", variables: list[str] | None = None) -> str:
    """The first test that suits the variables, and that uses the order of any that have one."""
    if federation.schema.roles.in_use:
        return "fed_lrt"
    return next(name for name in TESTS if federation.suits(test_named(name).suits, variables))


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


def parameters_of(registered: type) -> list[str]:
    """The options of a test or an estimator."""
    return [name for name in inspect.signature(registered).parameters if name != "federation"]


def class_named(registry: Mapping[str, str], name: str, what: str) -> type:
    """Import the class that a registry lists under this name."""
    if name not in tuple(registry):
        raise OptionError(f"{what} must be one of {listed(registry)}; got {name!r}.")
    return pkgutil.resolve_name(registry[name])
