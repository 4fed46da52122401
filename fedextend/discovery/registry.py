"""The estimators by name, in order of preference. No estimator imports this module.

A class is imported when it is asked for, so that the command line can list the names at once.

To add an estimator or a test: write the class, say in `suits` which columns it takes, and add a
line to `discovery/registry.py`, or for a test to `citests/registry.py`. The command line, Flower,
causal-learn and saving read those. An estimator supplies `_learn`, `describe` for the report, and
`_taking_part` if small sites can hold it back. Only `discovery/choosing.py` chooses among the
estimators. Constructors only store. `tests/contracts/` then holds it to what all must do: the same
result in any order of sites and columns and in every aggregation mode, saving, and caveats.
"""

from typing import TYPE_CHECKING

from fedextend.citests.registry import class_named

if TYPE_CHECKING:
    from fedextend.discovery.estimator import FederatedEstimator

METHODS = {
    "fedcsl": "fedextend.discovery.fedcsl.estimator:FedCSL",
    "pc": "fedextend.discovery.constraint.pc:FedPC",
    "fci": "fedextend.discovery.constraint.fci:FedFCI",
    "boss": "fedextend.discovery.boss.estimator:FedBOSS",
}


def method_named(name: str) -> type["FederatedEstimator"]:
    return class_named(METHODS, name, "The method")


def method_of(title: str) -> type["FederatedEstimator"] | None:
    """The estimator that a result names as its `method`."""
    return next((method for method in map(method_named, METHODS) if method.title == title), None)
