"""Every registered estimator and test, each on every kind of table that it takes.

A new line in the registry is covered with its defaults. Its other modes go in `MODES`.
"""

import functools
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import fedextend as fx
from fedextend.citests import registry as test_registry
from fedextend.discovery import registry

_FEW_DRAWS = {"n_permutations": 19, "n_iterations": 3}
# The settings to cover, where the defaults alone would not do.
MODES = {
    "fedcsl": [{}, {"evidence": "counts"}],
    "pc": [{}, {"evidence": "votes"}],
    **{name: [{}, {"sites": "stratified"}] for name in ("fed_gsq", "fed_chisq", "fed_fisherz")},
    "fedit_cs": [{"variant": variant, **_FEW_DRAWS} for variant in ("S", "M", "ML", "MB")],
    "fuit": [{"n_features": 3}],
}
_KINDS_TAKEN = {
    "categorical": ["categorical"],
    "numeric": ["numeric"],
    "any": ["categorical", "mixed"],
}
_CONTINUOUS = {"categorical": "", "numeric": "abcd", "mixed": "bd"}
# In every kind of table.
TRUE_ARCS = ["ac", "bc", "cd"]


class Subject(NamedTuple):
    name: str
    registered: type
    settings: dict
    kind: str

    def __str__(self):
        return "-".join([self.name, *map(str, list(self.settings.values())[:1]), self.kind])

    def estimator(self, **settings):
        return self.registered(show_progress=False, **self.settings | settings)

    def test_on(self, federation):
        return self.registered(federation, **self.settings)

    def tables(self, sizes=(500, 600, 700)):
        return {f"site{k}": table_of(self.kind, rows, k) for k, rows in enumerate(sizes)}

    def federation(self, aggregation="plain"):
        return _shared_federation(self.kind, aggregation)


def _subjects(names, named):
    return [
        Subject(name, named(name), settings, kind)
        for name in names
        for settings in MODES.get(name, [{}])
        for kind in _KINDS_TAKEN["categorical" if "evidence" in settings else named(name).suits]
    ]


ESTIMATORS = _subjects(registry.METHODS, registry.method_named)
TESTS = _subjects(test_registry.TESTS, test_registry.test_named)
every_estimator = pytest.mark.parametrize("subject", ESTIMATORS, ids=str)
every_test = pytest.mark.parametrize("subject", TESTS, ids=str)


def table_of(kind, rows, seed):
    """Columns a to d, with a few values of d missing."""
    rng = np.random.default_rng(seed)

    def observed(name, cause):
        value = cause + rng.normal(size=rows)
        return value if name in _CONTINUOUS[kind] else (value > 0) * 1.0

    a, b = observed("a", 0), observed("b", 0)
    c = observed("c", sum((cause - cause.mean()) / cause.std() for cause in (a, b)) * 0.7)
    d = observed("d", (c - c.mean()) / c.std() * 0.8)
    d[::50] = np.nan
    table = pd.DataFrame({"a": a, "b": b, "c": c, "d": d})
    labels = {name: table[name].map({0: "no", 1: "yes"}) for name in table}
    return table.assign(**{n: labels[n] for n in table if n not in _CONTINUOUS[kind]})


@functools.cache
def _shared_federation(kind, aggregation):
    """Paillier keys are slow to make."""
    return fx.federate(Subject("", object, {}, kind).tables(), aggregation=aggregation, n_jobs=1)


def reordered(tables):
    """The sites' names and places change, and each has its columns in an order of its own."""
    return {
        name: rows.sample(frac=1, axis=1, random_state=seed)
        for seed, (name, rows) in enumerate(zip("yzx", tables.values(), strict=True))
    }


def never_together(tables):
    """No row has both a and d."""
    return {
        name: rows.assign(a=rows.a.mask(rows.index % 2 == 0), d=rows.d.mask(rows.index % 2 == 1))
        for name, rows in tables.items()
    }
