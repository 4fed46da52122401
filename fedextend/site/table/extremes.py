"""Pulls in a value or a weight so large that every total with it would be one patient's record.

A value is extreme if its distance from the site's median is over 4 times that of the third farthest
person, 15 times the others' spread, and half the root of their sum of squares.
"""

import numpy as np

from fedextend.arrays import Integers, Reals

# An extreme value is this many times as far from the median as the nearest of the farthest few.
_LEAP = 4
# It is also this many of the others' spreads away, and half the root of their sum of squares.
_SPREADS = 15


def pulled_in(
    numbers: Reals, clusters: Integers | None, fewest: int, are_weights: bool = False
) -> Reals:
    """Each extreme value is put as far from the median as `fewest` people reach.

    A sum of products with a deviation d has d times that patient's values, and from the other
    rows a noise of √Σd² of their spreads. So a value under half that root stays hidden.
    """
    if fewest <= 1:
        return numbers
    known = np.isfinite(numbers)
    people = np.arange(len(numbers)) if clusters is None else clusters
    if len(np.unique(people[known])) < 2 * fewest:
        return numbers
    centre, farthest = np.median(numbers[known]), np.zeros(len(numbers))
    distances = np.where(known, np.abs(numbers - centre), 0)
    np.maximum.at(farthest, people, distances)
    reach = np.sort(farthest)[-fewest]
    # What is nil in all but a few may count a rare event, which no site may erase.
    if not (reach or are_weights):
        return numbers
    others = distances[known & (distances <= reach)]
    root = np.hypot.reduce(others)
    bound = max(_LEAP * reach, root / 2, _SPREADS * root / np.sqrt(len(others)))
    return np.where(distances > bound, numbers.clip(centre - reach, centre + reach), numbers)
