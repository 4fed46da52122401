"""The estimators by name, in order of preference. No estimator imports this module.

A class is imported when it is asked for, so that the command line can list the names at once.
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
