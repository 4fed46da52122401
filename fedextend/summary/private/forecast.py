"""What a privacy budget is likely to buy, worked out before it is spent."""

import math

import numpy as np

from fedextend.errors import OptionError
from fedextend.federation.federation import Federation
from fedextend.figures import number
from fedextend.protocol import sensitivity
from fedextend.protocol.sensitivity import MEAN_SHARE, OTHER_WEIGHT, UNIT
from fedextend.summary.private.margins import deviation_of

# The shares of a summary's cost: two rounds of histograms, then the products.
HISTOGRAM_SHARE, MOMENTS_SHARE = 0.05, 0.9
# A summary that could show no weaker partial correlation than this is not worth its cost.
_TOO_WEAK = 0.3
# The share of a typical variable's variance that the others leave.
_UNEXPLAINED = 0.5

STEWARDS_CHOICES = (
    "The stewards can add sites, or set a larger epsilon in the plan. Or they can choose exact "
    'answers with preset = "guarded", which give a patient no guarantee.'
)


def product_deviation(n_terms: int, rho: float, n_sites: int) -> float:
    """The standard deviation of the summed noise on a product off the diagonal."""
    moved = sensitivity.of_products(n_terms)
    return deviation_of(moved, (1 - MEAN_SHARE) * rho, n_sites) / OTHER_WEIGHT / UNIT**2


def slack(n_terms: int, rows: float, rho: float) -> float:
    """The factor on every scale. The less the noise matters, the fewer rows should be clipped."""
    reach = min(max(math.log(max(rows, 1) * math.sqrt(rho) / n_terms / 50), 0.2), 6)
    longest = n_terms + reach * math.sqrt(5 * n_terms)
    return math.sqrt(longest / (sensitivity.LENGTH_PER_TERM * n_terms))


def weakest_edge(worth: float, n_variables: int) -> float:
    """The partial correlation at which an edge just pays its way in FedBOSS's score.

    It solves −n log(1 − r²) = log n + 2 log((p − 3) / 2), for n rows' worth and p variables.
    """
    cost = math.log(max(worth, 2)) + 2 * math.log(max((n_variables - 3) / 2, 1))
    return math.sqrt(-math.expm1(-cost / max(worth, 1)))


def forecast(federation: Federation, rows: float, rho: float, epsilon: float, force: bool) -> None:
    """Say what the summary will be worth, and stop if that is too little."""
    levels, n_sites = federation.schema.levels, len(federation.roster)
    nominal = np.array([not column.ordered for column in federation.schema.columns])
    n_terms = int(np.maximum((levels - 1) * nominal, 1).sum())

    def worth(rows: float) -> float:
        deviation = product_deviation(n_terms, MOMENTS_SHARE * rho, n_sites)
        deviation *= slack(n_terms, rows, rho) ** 2
        return 1 / (1 / rows + (deviation / (rows * _UNEXPLAINED)) ** 2)

    rows = max(float(f"{rows:.2g}"), 1)
    weakest = weakest_edge(worth(rows), len(levels))
    text = (
        f"With about {rows:,.0f} rows and {len(levels)} columns, a summary at epsilon "
        f"{number(epsilon)} may be worth {worth(rows):,.0f} rows without noise. It may show edges "
        f"down to a partial correlation of about {weakest:.2f}."
    )
    if weakest > _TOO_WEAK and not force:
        grid = (rows * 1.25**step for step in range(1, 200))
        enough = next(n for n in grid if weakest_edge(worth(n), len(levels)) <= _TOO_WEAK)
        raise OptionError(
            f"{text} That is too little, so the summary was not bought. It needs about "
            f"{float(f'{enough:.2g}'):,.0f} rows, or fewer columns. {STEWARDS_CHOICES} To spend "
            "it all the same, use FedBOSS(force=True) (--force)."
        )
    federation.notes.say(text)
