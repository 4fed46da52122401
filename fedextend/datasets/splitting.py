"""Cuts one table into sites."""

import itertools
from typing import Any

from fedextend import options


def uneven_sizes(n: int, n_sites: int) -> list[int]:
    """The site sizes of the FedCSL paper: the first is n / 2m, and they rise in equal whole steps.

    The last site also takes the rows that rounding leaves over.

    Examples
    --------
    >>> uneven_sizes(5000, 5)
    [500, 750, 1000, 1250, 1500]
    """
    n_sites = options.whole_number("n_sites", n_sites, 1)
    n = options.whole_number("The number of rows", n, 2 * n_sites if n_sites > 1 else 1)
    first = n // (2 * n_sites)
    step = 2 * (n - first * n_sites) // max(n_sites * (n_sites - 1), 1)
    sizes = [first + step * site for site in range(n_sites - 1)]
    return [*sizes, n - sum(sizes)]


def split_uneven(table: Any, n_sites: int) -> list[Any]:
    """Cut a DataFrame or an array, in row order, into sites of `uneven_sizes`."""
    ends = itertools.accumulate(uneven_sizes(len(table), n_sites), initial=0)
    rows = getattr(table, "iloc", table)
    return [rows[start:stop] for start, stop in itertools.pairwise(ends)]
