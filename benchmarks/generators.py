"""Simulated sites for the benchmarks of level and power."""

from collections.abc import Callable

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtri

# What is written down, from a severity and a noise.
Recording = Callable[[np.ndarray, np.ndarray], np.ndarray]

NULLS = ("different margins", "heavy ties", "sorted rows", "64 sites")
CONFOUNDING = ("linear", "additive", "interacting", "heteroskedastic", "post-non-linear")

_MARGINS: list[Callable[[np.random.Generator, int], np.ndarray]] = [
    lambda rng, n: rng.normal(size=n),
    lambda rng, n: rng.exponential(size=n),
    lambda rng, n: rng.standard_t(2, size=n),
    lambda rng, n: rng.uniform(-2, 2, size=n),
    lambda rng, n: rng.lognormal(size=n),
]
_CURVES = [np.sin, np.cos, np.tanh, np.square, np.abs]


def null_sites(case: str, seed: int) -> list[pd.DataFrame]:
    """Independent x and y whose shape, scale and location differ by site."""
    rng = np.random.default_rng(seed)
    sites = []
    for n in [50] * 64 if case == "64 sites" else [100, 150, 250]:
        shift = rng.normal(0, 3)
        x, y = (_MARGINS[rng.integers(len(_MARGINS))](rng, n) for _ in range(2))
        if case in ("heavy ties", "sorted rows"):
            x, y = np.round(x), np.round(y)
        site = pd.DataFrame({"x": shift + rng.lognormal() * x, "y": shift + rng.lognormal() * y})
        sites.append(site.sort_values(["x", "y"]) if case == "sorted rows" else site)
    return sites


def confounded_sites(
    kind: str, shape: tuple[int, int], n_given: int, effect: float, seed: int
) -> list[pd.DataFrame]:
    """x and y both depend on z. With an `effect`, their noises are correlated, in either sign."""
    rng = np.random.default_rng(seed)
    n_sites, n = shape
    sites = []
    for _ in range(n_sites):
        z = rng.normal(size=(n, n_given))
        first = rng.normal(size=n)
        second = rng.choice([-1, 1]) * effect * first + np.sqrt(1 - effect**2) * rng.normal(size=n)
        x, y = (_caused(kind, z, noise, rng) for noise in (first, second))
        sites.append(pd.DataFrame({"x": x, "y": y, **{f"z{i}": z[:, i] for i in range(n_given)}}))
    return sites


def _caused(kind: str, z: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    weights = rng.uniform(0.5, 1.5, z.shape[1]) * rng.choice([-1, 1], z.shape[1])
    if kind == "additive":
        curves = np.column_stack([_CURVES[rng.integers(len(_CURVES))](column) for column in z.T])
        return curves @ weights + noise
    if kind == "interacting":
        return weights[0] * z[:, 0] * z[:, -1] + np.sin(z.sum(axis=1)) + noise
    if kind == "heteroskedastic":
        return z @ weights + (0.5 + np.abs(z[:, 0])) * noise
    if kind == "post-non-linear":
        outer = [np.tanh, np.square, lambda v: v**3, lambda v: np.exp(-np.abs(v))][rng.integers(4)]
        return outer(z.mean(axis=1) * weights[0] + noise)
    return z @ weights + noise


def floored_sites(
    kind: str, shape: tuple[int, int], n_given: int, effect: float, seed: int
) -> list[pd.DataFrame]:
    """x and y both follow z, and both have a point mass. An `effect` correlates their noises."""
    rng = np.random.default_rng(seed)
    n_sites, n = shape
    sites = []
    for _ in range(n_sites):
        z = rng.normal(size=(n, n_given))
        severity = z.sum(axis=1) / np.sqrt(n_given)
        first = rng.normal(size=n)
        second = effect * first + np.sqrt(1 - effect**2) * rng.normal(size=n)
        x, y = (
            record(severity, noise)
            for record, noise in zip(FLOORS[kind], (first, second), strict=True)
        )
        sites.append(pd.DataFrame({"x": x, "y": y, **{f"z{i}": z[:, i] for i in range(n_given)}}))
    return sites


def _limit(share: float) -> Recording:
    """A detection limit that `share` of the rows do not pass."""
    return lambda severity, noise: np.maximum(severity + noise, np.sqrt(2) * ndtri(share))


def _days(severity: np.ndarray, noise: np.ndarray) -> np.ndarray:
    return np.minimum(-60 * np.exp(-severity) * log_ndtr(noise), 30)


def _count(severity: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Zero in six rows of ten or more, and otherwise geometric."""
    return np.floor(np.maximum(np.log(0.4) - log_ndtr(-noise), 0) * 3 * np.exp(severity / 2))


def _rounded(severity: np.ndarray, noise: np.ndarray) -> np.ndarray:
    return np.round((severity + noise) / 1.5)


def _event(severity: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """In one row of 27."""
    return np.where(severity / 2 + noise > 2, "yes", "no")


FLOORS: dict[str, tuple[Recording, Recording]] = {
    "8% at a limit": (_limit(0.08), _limit(0.08)),
    "30% at a limit": (_limit(0.3), _limit(0.3)),
    "70% at a limit": (_limit(0.7), _limit(0.7)),
    "95% at a limit": (_limit(0.95), _limit(0.95)),
    "follow-up cut short": (_days, _limit(0.64)),
    "zero-inflated counts": (_count, _count),
    "heavy rounding": (_rounded, _rounded),
    "rare events": (_event, _event),
}


def weak_linear_study(
    rows: int, seed: int, n_hidden: int = 0, weakest: float = 0.1
) -> tuple[list[pd.DataFrame], nx.DiGraph]:
    """Three like sites, and the graph of their 16 variables and of the hidden causes.

    The 24 arcs have weights of ±U(0.1, 0.6). A hidden cause has 2 or 3 children, ±U(0.4, 0.8).
    """
    rng = np.random.default_rng(seed)
    names = [f"x{number:02}" for number in rng.permutation(16)]
    hidden = [f"hidden{number}" for number in range(n_hidden)]
    weights = pd.DataFrame(0.0, hidden + names, hidden + names)
    for a, b in rng.permutation(np.column_stack(np.triu_indices(16, 1)))[:24]:
        weights.loc[names[a], names[b]] = rng.choice([-1, 1]) * rng.uniform(weakest, 0.6)
    for cause in hidden:
        for child in rng.choice(names, rng.integers(2, 4), replace=False):
            weights.loc[cause, child] = rng.choice([-1, 1]) * rng.uniform(0.4, 0.8)
    values = rng.normal(size=(rows, len(weights))) @ np.linalg.inv(np.eye(len(weights)) - weights)
    table = pd.DataFrame(values, columns=weights.columns)[sorted(names)]
    return [table[site::3] for site in range(3)], nx.from_pandas_adjacency(weights, nx.DiGraph)
