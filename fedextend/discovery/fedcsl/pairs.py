"""What the tables of pairs show: which columns depend on each other, and which follow another."""

from typing import NamedTuple

import numpy as np

from fedextend.arrays import Flags, Indices, Integers, Reals
from fedextend.discovery.fedcsl.fetching import Fetcher
from fedextend.graphs.knowledge import Arc
from fedextend.protocol.schema import Schema
from fedextend.runtime import kernel
from fedextend.stats.contingency import G_SQUARED, table_statistic

# With more variables than this, the table of every pair costs too much: only votes propose edges.
MOST_VARIABLES_FOR_PAIRS = 1000
# A function must be this far beyond chance, in standard deviations of G², to be believed.
_BEYOND_CHANCE = 20.0


class Pairs(NamedTuple):
    columns: Indices
    # By how many standard deviations G² exceeds its degrees of freedom.
    strengths: Reals
    # (a, b) where b is a function of a.
    functions: set[Arc]


def screen(fetcher: Fetcher, schema: Schema, pairs: Indices) -> Pairs:
    """One round, as a rule. A pair that a site refuses is left out."""
    parts = [(pairs[:0], np.zeros(0), np.zeros((0, 2), bool))]

    def read(tables: Indices, counts: Integers) -> None:
        parts.append((tables, *_read(tables, counts, schema.levels_with_gaps, schema.levels)))

    fetcher.fetch(pairs, read)
    columns, strengths, decides = map(np.concatenate, zip(*parts, strict=True))
    decides &= strengths[:, None] > _BEYOND_CHANCE
    functions = np.concatenate([columns[decides[:, 0]], columns[decides[:, 1], ::-1]])
    # After a refusal, the pairs of earlier requests have come twice.
    _, once = np.unique(columns @ [len(schema.columns), 1], return_index=True)
    return Pairs(columns[once], strengths[once], {(a, b) for a, b in functions.tolist()})


@kernel
def _read(
    pairs: Indices, counts: Integers, sizes: Integers, levels: Integers
) -> tuple[Reals, Flags]:
    """On complete rows: each pair's strength, and whether each side decides the other."""
    strengths, decides = np.empty(len(pairs)), np.empty((len(pairs), 2), np.bool_)
    start = 0
    for item in range(len(pairs)):
        a, b = pairs[item, 0], pairs[item, 1]
        complete = np.empty(levels[a] * levels[b], np.int64)
        margins = np.zeros(levels[a] + levels[b], np.int64)
        occupied = recorded = seen_a = seen_b = 0
        for y in range(sizes[b]):
            for x in range(sizes[a]):
                count = counts[start + y * sizes[a] + x]
                recorded += count if x < levels[a] or y < levels[b] else 0
                if x < levels[a] and y < levels[b]:
                    complete[y * levels[a] + x] = count
                    if count:
                        occupied += 1
                        seen_a += margins[x] == 0
                        seen_b += margins[levels[a] + y] == 0
                        margins[x] = margins[levels[a] + y] = 1
        start += sizes[a] * sizes[b]
        statistic, dof, rows = table_statistic(complete, levels[a], levels[b], G_SQUARED, margins)
        strengths[item] = (statistic - dof) / np.sqrt(2 * max(dof, 1))
        # Columns that are seldom recorded together cannot stand in for each other.
        together = 2 * rows > recorded
        decides[item, 0] = together and occupied == seen_a
        decides[item, 1] = together and occupied == seen_b
    return strengths, decides
