"""The scenarios of the FedIT-CS paper's appendices H.1, I.1 and I.2."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from fedextend import options
from fedextend.arrays import Reals
from fedextend.errors import OptionError

Pair = tuple[Reals, Reals]

_THREE_SITES = {"covariance": (1, 1, 2), "frequency": (1, 1, 1), "functional": (1, 1 / 2, 1 / 4)}
_SHAPES: list[Callable[[Reals], Reals]] = [
    np.sin,
    np.cos,
    np.tanh,
    lambda x: np.exp(-np.abs(x)),
    np.square,
]


def scenario(
    name: str,
    n: int = 200,
    *,
    dependent: bool = True,
    n_sites: int = 3,
    noise: str = "normal",
    rng: options.Seed = 0,
) -> list[pd.DataFrame]:
    """One table of `x` and `y` for each site.

    Parameters
    ----------
    name : "covariance", "frequency", "functional", "linear" or "nonlinear"
    n : int
        The rows of the first site. The others follow the paper's ratios.
    dependent : bool
        False gives the paper's null: the same kind of margins, with no dependence.
    n_sites : int
        Only "linear" and "nonlinear" take a number other than 3.
    noise : "normal", "laplace" or "uniform"
        The distribution of x and of the noise in "covariance".
    rng : int, numpy Generator or None
    """
    options.one_of("name", name, (*_THREE_SITES, "linear", "nonlinear"))
    options.one_of(
        "noise", noise, ("normal", "laplace", "uniform") if name == "covariance" else ("normal",)
    )
    n, n_sites = options.whole_number("n", n, 4), options.whole_number("n_sites", n_sites, 1)
    if name in _THREE_SITES and n_sites != 3:
        raise OptionError(f"The {name} scenario has 3 sites; got n_sites={n_sites}.")
    generator = np.random.default_rng(rng)
    tables = []
    for site, ratio in enumerate(_THREE_SITES.get(name, (1,) * n_sites)):
        x, y = _draw(name, site, int(n * ratio), noise, generator)
        if not dependent and name == "nonlinear":
            shape = _SHAPES[generator.integers(len(_SHAPES))]
            x, y = shape(x), shape(generator.normal(size=n)) + generator.normal(size=n)
        elif not dependent:
            y = generator.permutation(y)
        tables.append(pd.DataFrame({"x": x, "y": y}))
    return tables


def _draw(name: str, site: int, n: int, noise: str, rng: np.random.Generator) -> Pair:
    if name == "frequency":
        return _sinusoid(site + 2, n, rng)
    if name == "functional":
        x = rng.random(n)
        return x, (np.sin(x), np.cos(x), x**2)[site] + rng.normal(size=n)
    x, error = (
        rng.uniform(-2, 2, (2, n)) if noise == "uniform" else getattr(rng, noise)(size=(2, n))
    )
    if name == "nonlinear":
        return x, _SHAPES[rng.integers(len(_SHAPES))](x + rng.normal(size=n)) + error
    slope = (0.5, -0.5, 0.02)[site] if name == "covariance" else rng.uniform(-0.5, 0.5)
    return x, slope * x + error


def _sinusoid(frequency: int, n: int, rng: np.random.Generator) -> Pair:
    """Density ∝ 1 + sin(ωx) sin(ωy). Negating y turns a rejected point into an accepted one."""
    x, y = rng.uniform(-np.pi, np.pi, (2, n))
    accepted = 2 * rng.random(n) < 1 + np.sin(frequency * x) * np.sin(frequency * y)
    return x, np.where(accepted, y, -y)
