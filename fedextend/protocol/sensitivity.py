"""The most that one row can move a noisy answer. Both sides derive it from the query's size."""

import math

# Values are summed as whole multiples of 1 / UNIT.
UNIT = 1024
# A continuous column's histogram has so many bins, then those below and above them, then gaps.
BINS = 24
# Each product off the diagonal stands for two, so it can weigh up to √2 times more at no cost.
DIAGONAL_WEIGHT, OTHER_WEIGHT = 5, 7
# The share of the cost of the products that pays for each site's own mean.
MEAN_SHARE = 0.1

LENGTH_PER_TERM = 1.3


def longest_row(n_value_terms: int) -> int:
    """The squared length to which a row is clipped, in units."""
    return int(LENGTH_PER_TERM * max(n_value_terms, 1) * UNIT**2)


def of_histograms(n_columns: int) -> float:
    """A row adds one to one bin of each column."""
    return UNIT * math.sqrt(n_columns)


def of_products(n_value_terms: int) -> float:
    """The products of a row q have the Frobenius norm ‖q‖²."""
    return float(DIAGONAL_WEIGHT * longest_row(n_value_terms))


def noisy_parts(n_sites: int) -> int:
    """The guarantee holds without any one other site's noise."""
    return max(n_sites - 1, 1)
