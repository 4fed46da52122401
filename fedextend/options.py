"""Checks of arguments. Each error names the parameter, what is allowed and what came."""

import difflib
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral, Real
from typing import TypeVar

import numpy as np

from fedextend.errors import OptionError, listed

Choice = TypeVar("Choice")
Seed = int | np.random.Generator | None
_LONGEST_WAIT = 30 * 86_400.0


def one_of(name: str, value: Choice, allowed: Collection[object]) -> Choice:
    """Return `value` if it is among `allowed`."""
    if value not in tuple(allowed):
        raise OptionError(f"{name} must be one of {listed(allowed)}; got {value!r}.")
    return value


def whole_number(name: str, value: object, least: int = 0, most: int | None = None) -> int:
    """Return `value` as an int if it is a whole number within the bounds."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= least and (most is None or number <= most):
            return number
    bounds = f"of at least {least}" if most is None else f"from {least} to {most:,}"
    raise OptionError(f"{name} must be a whole number {bounds}; got {value!r}.")


def fraction(name: str, value: object) -> float:
    """Return `value` as a float if it lies strictly between 0 and 1."""
    if isinstance(value, Real) and 0 < float(value) < 1:
        return float(value)
    raise OptionError(f"{name} must be a number between 0 and 1; got {value!r}.")


def positive(name: str, value: object) -> float:
    """Return `value` as a float if it is finite and above zero."""
    if isinstance(value, Real) and 0 < float(value) < np.inf:
        return float(value)
    raise OptionError(f"{name} must be a number above 0; got {value!r}.")


def seconds(name: str, value: object) -> float:
    """A time to wait. Clocks and gRPC overflow on a very long one, which counts as a month."""
    return _LONGEST_WAIT if value == np.inf else min(positive(name, value), _LONGEST_WAIT)


def seed_of(rng: Seed) -> int:
    """Fix `rng` as one integer, so that no result depends on what was drawn before it."""
    if rng is None or isinstance(rng, np.random.Generator):
        return int(np.random.default_rng(rng).integers(2**63))
    return whole_number("rng", rng, 0, 2**63 - 1)


def suggestion(word: object, known: Iterable[str]) -> str:
    """A sentence that offers the known word nearest to a misspelt one, or nothing."""
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(str(word).lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""


def all_but(sites: Mapping[str, Choice], without: Collection[str] | None) -> dict[str, Choice]:
    """The sites that `without` does not name."""
    names = {without} if isinstance(without, str) else set(map(str, without or ()))
    for name in sorted(names - set(sites)):
        raise OptionError(
            f"without names {name!r}, which is not a site.{suggestion(name, sites)} "
            f"The sites are {listed(sites)}."
        )
    if names == set(sites):
        raise OptionError("without leaves no site.")
    return {name: site for name, site in sites.items() if name not in names}
