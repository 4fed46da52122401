"""The most that one person can move a noisy answer. Both sides derive it from the query's size."""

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

# A time to an event has, between these of the cuts, its events and its time at risk. They are
# closer at first, where a hazard changes fastest. The weights give one row a length of at most 1.
LIFE_CUTS = (0, 1, 2, 4, 8, 12, 16, 20, BINS)
EVENT_WEIGHT, TIME_WEIGHT = 0.8, 0.21
# Of 1, t and 2t² − 1, for a number at the place t from −1 to 1. Their squares add up to under 1.
POWER_WEIGHTS = (0.4, 0.72, 0.56)
# Of a row that has both a number and a level. It is under 1 / √2.
TWO_PARTS = 0.7

# A model's scores are small beside their bound, so they are summed in finer units.
RESOLUTION = 32
LONGEST_PART = (RESOLUTION * UNIT) ** 2


def longest_row(n_value_terms: int) -> int:
    """The squared length to which a row is clipped, in units."""
    return int(LENGTH_PER_TERM * max(n_value_terms, 1) * UNIT**2)


def of_histograms(n_columns: int) -> float:
    """A person adds a length of at most one to each column."""
    return UNIT * math.sqrt(n_columns)


def of_products(n_value_terms: int) -> float:
    """The products of a row q have the Frobenius norm ‖q‖²."""
    return float(DIAGONAL_WEIGHT * longest_row(n_value_terms))


def of_section(is_matrix: bool) -> float:
    """Of a section of a model's answer, to which a person adds a length of at most one."""
    return float(DIAGONAL_WEIGHT * LONGEST_PART if is_matrix else RESOLUTION * UNIT)


def noisy_parts(n_sites: int) -> int:
    """The guarantee holds without any one other site's noise."""
    return max(n_sites - 1, 1)
