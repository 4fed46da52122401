"""How many independent rows a study with clusters or weights is worth.

In the summary each row weighs its sampling weight over its cluster's size, and the study counts as
Kish's effective number of people. A person's rows repeat each other on a pair of variables only as
far as both are the person's own. So each pair is worth its own number of rows, from the product of
the two intraclass correlations.
"""

import dataclasses
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fedextend.arrays import Integers, Reals
from fedextend.protocol.fixed_point import WIDE_LIMBS, from_wides
from fedextend.stats.blocks import Scatter

# The people, and three totals of weights.
MASSES_LENGTH = 1 + 3 * WIDE_LIMBS


class Masses(NamedTuple):
    """Each row weighs its sampling weight over its cluster's size."""

    people: int
    total_weight: float
    # Kish's (Σw)² / Σw²: so many equally weighted people would be as precise.
    effective_people: float
    # What a person's mean keeps of the variance of independent rows: about one over the visits.
    row_share: float
    # For each variable, the share of its variance that a person's rows have in common.
    shared: Reals


def masses_of(answer: Integers, variances: dict[int, Integers], n_variables: int) -> Masses:
    """`variances` has each column's between and within clusters, as wide numbers."""
    total, of_people, of_rows = from_wides(answer[1:])
    shared = np.ones(n_variables)
    for column, limbs in variances.items():
        between, within = from_wides(limbs)
        if between + within > 0:
            shared[column] = max(between, Fraction(0)) / (between + within)
    sizes = float(total), float(total**2 / of_people), float(of_rows / of_people)
    return Masses(int(answer[0]), *sizes, shared)


def as_independent(scatter: Scatter, masses: Masses | None) -> Scatter:
    """The scatter of as many independent rows as the study is worth.

    A person's rows repeat each other on a pair of variables only as far as both are the person's
    own. So each pair is worth its own number of rows, as it is with missing values.
    """
    if masses is None:
        return scatter
    ratio = masses.effective_people / masses.row_share / scatter.rows
    both = np.outer(masses.shared, masses.shared)
    # The diagonal prices a variable's link to the site, which all of a person's rows share.
    np.fill_diagonal(both, masses.shared)
    worth = masses.row_share / (both + (1 - both) * masses.row_share)
    is_even = scatter.pair_rows is None and masses.row_share == 1
    return dataclasses.replace(
        scatter,
        total=ratio * scatter.total,
        within=ratio * scatter.within,
        rows=ratio * scatter.rows,
        pair_rows=None if is_even else ratio * scatter.rows_of_pairs() * worth,
    )
