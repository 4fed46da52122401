"""Chooses a few wide tables whose margins are the many that a search wants."""

from typing import NamedTuple

import numpy as np

from fedextend.arrays import Indices, Integers
from fedextend.discovery.fedcsl.known_terms import EMPTY_SET, MOST_COLUMNS, KnownTerms
from fedextend.protocol.queries import PAD
from fedextend.runtime import kernel, part_of_kernel
from fedextend.stats.bdeu import slot_of

# Remembers the margins of the chosen tables. One that it forgets may be fetched twice.
_PROMISES = 2**20


class Limits(NamedTuple):
    columns: int
    cells: int
    # The most cells of a table that stands for several.
    joined_cells: int


class Wish(NamedTuple):
    """Each family, child first, with each one of `others[starts[child] : starts[child + 1]]`."""

    families: Indices
    starts: Integers
    others: Integers
    # A family's tables are joined into one while that stays within so many cells.
    joined_cells: int
    # Later families wait once the tables have so many cells.
    budget: int = 2**40


def tables_for(
    known: KnownTerms, sizes: Integers, wishes: list[Wish], limits: Limits
) -> list[Indices]:
    """For each wish, tables within the limits that hold its sets, but for those already had."""
    promised, parts = np.zeros(_PROMISES, np.int64), []
    for wish in wishes:
        most = min(np.diff(wish.starts)[wish.families[:, 0]].sum(), wish.budget + len(sizes))
        tables = np.full((most, MOST_COLUMNS), PAD, np.int32)
        wish = wish._replace(joined_cells=min(wish.joined_cells, limits.joined_cells))
        count = _join_tables(known.keys, known.codes, promised, sizes, wish, limits, tables)
        parts.append(tables[:count])
    return parts


@part_of_kernel
def _promise(codes: Integers, promised: Integers, table: Indices) -> None:
    """Visit every subset, by changing one column at a time."""
    key = EMPTY_SET
    for step in range(1, 1 << len(table)):
        position = 0
        while not step >> position & 1:
            position += 1
        key ^= codes[table[position]]
        promised[key & (len(promised) - 1)] = key


@kernel
def _join_tables(
    keys: Integers,
    codes: Integers,
    promised: Integers,
    sizes: Integers,
    wish: Wish,
    limits: Limits,
    tables: Indices,
) -> int:
    count = spent = 0
    for family in wish.families:
        base, base_width, base_cells = EMPTY_SET, 0, 1.0
        while base_width < len(family) and family[base_width] != PAD:
            base ^= codes[family[base_width]]
            base_cells *= sizes[family[base_width]]
            base_width += 1
        if spent >= wish.budget or base_width >= limits.columns:
            continue
        width, cells = 0, 0.0
        for other in wish.others[wish.starts[family[0]] : wish.starts[family[0] + 1]]:
            key, wanted = base ^ codes[other], base_cells * sizes[other] <= limits.cells
            for position in range(base_width):
                wanted &= family[position] != other
            if not wanted or promised[key & (len(promised) - 1)] == key or keys[slot_of(keys, key)]:
                continue
            if width in (0, limits.columns) or cells * sizes[other] > wish.joined_cells:
                if width:
                    _promise(codes, promised, tables[count - 1, :width])
                    spent += int(cells)
                for position in range(base_width):
                    tables[count, position] = family[position]
                count, width, cells = count + 1, base_width, base_cells
            tables[count - 1, width] = other
            width, cells = width + 1, cells * sizes[other]
        if width:
            _promise(codes, promised, tables[count - 1, :width])
            spent += int(cells)
    return count
