"""The first table of a paper: who the patients are, by group."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from fedextend.arrays import Integers
from fedextend.errors import PolicyError, SchemaError
from fedextend.federation.federation import Federation
from fedextend.federation.quality.stops import require_settled
from fedextend.federation.rounds import Task, alone, in_batches
from fedextend.federation.spreads import wide_root
from fedextend.models.private.describing import Line, private_lines
from fedextend.opening.federating import Tables, as_federation
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import from_wides
from fedextend.protocol.queries.groups import GROUP_HEAD, shape_of

_FIGURES = ["n", "missing", "mean", "sd", "share", "q1", "median", "q3"]
_MOST_GROUPS = 40
# A site with few values gives no quartiles, and those of a few larger sites are not the study's.
_SHARE_BEHIND_QUARTILES = 0.8


def describe(fed: Federation | Tables, by: str | None = None) -> pd.DataFrame:
    """Describe the patients of all sites: a row for each number or level, and each group.

    Parameters
    ----------
    fed : Federation, or anything that `federate` takes
    by : str, optional
        A categorical column, whose levels are the groups. Rows that lack it are in none. By
        default there is one group, "all".

    Returns
    -------
    DataFrame
        `variable`, `level` and `group`; `n`, the rows with a value or at the level, and `missing`;
        a number's `mean`, `sd` and rough quartiles `q1`, `median` and `q3`; a level's `share` of
        those with a value; and `smd`, the standardised difference from the first group. Figures
        other than counts use any sampling weights. What the sites' rules call too few is NaN, and
        so are the quartiles if over a fifth of the values lie at sites too small to give any.
        Where only one or two patients of a guarded site lack a value, a few more count as missing.

    Examples
    --------
    >>> from fedextend.datasets import example_study
    >>> table = describe(example_study().sites, by="smoking")
    >>> int(table.query("variable == 'cough'").n.sum())
    6000
    """
    federation = as_federation(fed)
    types = federation.types
    usable = [federation.index_of(name) for name in types if types[name] != "unusable"]
    grouping = None if by is None else federation.index_of(by)
    columns = [column for column in usable if column != grouping]
    require_settled(federation, "values", usable)
    lines = alone(lines_of(federation, columns, grouping))
    table = pd.DataFrame(lines, columns=["variable", "level", "group", *_FIGURES], dtype=object)
    table = table.astype(dict.fromkeys(_FIGURES, float))
    return table.assign(smd=_standardised_differences(table, max(table.group.nunique(), 1)))


def lines_of(federation: Federation, columns: list[int], by: int | None) -> Task[list[Line]]:
    groups = {0: "all"} if by is None else (yield from _groups_of(federation, by))
    if not columns:
        return []
    if federation.policies.are_private:
        return list(private_lines(federation, columns, by, groups))
    query = queries.Groups(queries.one_each(columns), by, tuple(groups))
    totals = yield from _totals(federation, query)
    return list(_lines(federation, columns, groups, totals))


def _groups_of(federation: Federation, by: int) -> Task[dict[int, Any]]:
    """The levels that are large enough to be shown, by their codes. No other is asked for."""
    column = federation.schema.columns[by]
    if not 0 < len(column.levels) <= _MOST_GROUPS:
        raise SchemaError(
            f"by needs a column of at most {_MOST_GROUPS} levels, and {column.name!r} is none. Cut "
            "or merge it in a codebook."
        )
    if federation.policies.are_private:
        return dict(enumerate(column.levels))
    (totals,) = yield from _totals(federation, queries.Groups(queries.one_each([by])))
    people = totals[0, GROUP_HEAD + 1 :: 2][: len(column.levels)]
    fewest = federation.policies.fewest_shown
    if people.max() < fewest:
        raise PolicyError(
            f"No level of {column.name!r} has the {fewest} people that the sites require behind "
            "a figure. Merge its levels in a codebook.",
            "min_rows",
        )
    return {code: level for code, level in enumerate(column.levels) if people[code] >= fewest}


def _totals(federation: Federation, query: queries.Groups) -> Task[list[Integers]]:
    """For each column, a row for each group."""
    total = np.concatenate((yield from in_batches(federation, query)))
    ends = np.cumsum(query.item_sizes(federation.schema, 1)).astype(int)
    return [each.reshape(len(query.levels), -1) for each in np.split(total, ends[:-1])]


def _lines(
    federation: Federation, columns: list[int], groups: dict[int, Any], of_columns: list[Integers]
) -> Iterator[Line]:
    schema, policies = federation.schema, federation.policies
    for column, totals in zip(columns, of_columns, strict=True):
        n_levels, n_figures = shape_of(schema, column)
        heads, counts, limbs = np.hsplit(totals, [GROUP_HEAD, GROUP_HEAD + 2 * n_levels])
        sums = [from_wides(of_group) for of_group in limbs]
        common = [
            {
                "variable": schema.names[column],
                "group": group,
                "missing": np.nan if 0 < missing < policies.smallest_cell else missing,
            }
            for group, missing in zip(groups.values(), heads[:, 0], strict=True)
        ]
        is_shown = heads[:, 2] >= policies.fewest_shown
        for g, line in enumerate(common if n_figures else ()):
            yield line | (_of_number(heads[g, 1], sums[g][n_levels:]) if is_shown[g] else {})
        hidden = _hidden_levels(counts[:, 1::2], policies.smallest_cell, policies.fewest_shown)
        levels = schema.columns[column].levels or ("no event", "event")[:n_levels]
        for code, level in enumerate(levels):
            for g, line in enumerate(common):
                share = float(sums[g][code] / (sum(sums[g][:n_levels]) or 1))
                figures = {"n": counts[g, 2 * code], "share": share}
                yield (
                    line | {"level": level} | (figures if is_shown[g] and not hidden[code] else {})
                )


def _hidden_levels(people: Integers, smallest_cell: int, fewest: int) -> Any:
    """Those with a small count in some group, and enough others that none can be worked out.

    `people` is [group, level]. A level is hidden in every group, or its total would give it away.
    """
    hidden = np.array(((people > 0) & (people < smallest_cell)).any(axis=0))
    totals = people.sum(axis=0)
    if (hidden & (totals < fewest)).any():
        # A model counts so rare a level with the commonest, and the two would differ by it.
        hidden[totals.argmax()] = True
    for level in np.argsort(totals, kind="stable"):
        together = people[:, hidden].sum(axis=1)
        hidden[level] |= ((together > 0) & (together < smallest_cell)).any()
    return hidden


def _of_number(rows: int, sums: list[Fraction]) -> Line:
    """The quartiles are the mean of the sites' own, stretched by the spread between the sites."""
    mass, total, squares, within, of_quartiles, *quartiles = sums
    mean = total / mass
    scatter = max(squares - total * mean, Fraction(0))
    line = {
        "n": rows,
        "mean": float(mean),
        "sd": wide_root(scatter / mass * rows / max(rows - 1, 1)),
    }
    if of_quartiles >= _SHARE_BEHIND_QUARTILES * mass:
        stretch = wide_root(scatter / within) if within else 1.0
        reaches = (stretch * float(quartile / of_quartiles) for quartile in quartiles)
        line |= zip(("q1", "median", "q3"), (float(mean) + reach for reach in reaches), strict=True)
    return line


def _standardised_differences(table: pd.DataFrame, n_groups: int) -> Any:
    """(m − m₁) / √((v + v₁) / 2), against the first group. A share p has the variance p (1 − p)."""
    means = table["mean"].fillna(table.share).to_numpy().reshape(-1, n_groups)
    spreads = table.sd.fillna(np.sqrt(table.share * (1 - table.share)))
    spreads = spreads.to_numpy().reshape(-1, n_groups)
    pooled = np.hypot(spreads, spreads[:, :1]) / np.sqrt(2)
    differences = (means - means[:, :1]) / np.where(pooled > 0, pooled, np.nan)
    differences[:, 0] = np.nan
    return differences.ravel()
