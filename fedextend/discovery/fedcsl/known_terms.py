"""The BDeu terms of the tables fetched so far and of all their margins, in a hash table.

A set's key is `EMPTY_SET` with the code of each of its columns, by exclusive or.
"""

import numpy as np

from fedextend.arrays import Indices, Integers, Reals
from fedextend.protocol.schema import Schema
from fedextend.runtime import kernel
from fedextend.stats.bdeu import slot_of, sum_out, term_of_table

# Codes have no such bit, so no key is zero, which marks a free slot.
EMPTY_SET = 2**62
MOST_COLUMNS = 14


class KnownTerms:
    """Whenever a set is known, so are its subsets. The term of an unknown set is NaN."""

    def __init__(self, schema: Schema, equivalent_sample_size: float) -> None:
        self._schema = schema
        self._ess = equivalent_sample_size
        # The last code is that of padding.
        self.codes = np.append(np.random.default_rng(0).integers(1, 2**62, len(schema.columns)), 0)
        self.keys = np.zeros(4 << MOST_COLUMNS, np.int64)
        self.terms = np.full(len(self.keys), np.nan)
        self._used = 0

    def keys_of(self, sets: Indices) -> Integers:
        return np.bitwise_xor.reduce(self.codes[sets], axis=1) ^ EMPTY_SET

    def at(self, keys: Integers) -> Reals:
        return self.terms[_slots(self.keys, keys, False)]

    def scores(self, families: Indices, edge_prior: float = 0.0) -> Reals:
        """The BDeu score of each row, a child and then its parents, with a prior for each edge."""
        parents = families[:, 1:]
        bdeu = self.at(self.keys_of(families)) - self.at(self.keys_of(parents))
        return bdeu + edge_prior * (parents >= 0).sum(axis=1)

    def learn(self, tables: Indices, counts: Integers) -> None:
        """From tables that lie end to end, with a gap as a level."""
        sizes, levels = self._schema.levels_with_gaps, self._schema.levels
        while len(tables):
            store = self.keys, self.terms, self.codes, len(self.keys) // 2 - self._used
            done, cells, added = _learn(*store, tables, counts, sizes, levels, self._ess)
            tables, counts, self._used = tables[done:], counts[cells:], self._used + added
            if len(tables):
                self._grow()

    def _grow(self) -> None:
        keys, terms = self.keys[self.keys != 0], self.terms[self.keys != 0]
        self.keys = np.zeros(4 * len(self.keys), np.int64)
        self.terms = np.full(len(self.keys), np.nan)
        self.terms[_slots(self.keys, keys, True)] = terms


@kernel
def _slots(keys: Integers, sought: Integers, insert: bool) -> Integers:
    slots = np.empty(len(sought), np.int64)
    for item in range(len(sought)):
        slots[item] = slot_of(keys, sought[item])
        if insert:
            keys[slots[item]] = sought[item]
    return slots


@kernel
def _learn(
    keys: Integers,
    terms: Reals,
    codes: Integers,
    room: int,
    tables: Indices,
    counts: Integers,
    sizes: Integers,
    levels: Integers,
    ess: float,
) -> tuple[int, int, int]:
    """Stops when the room runs out. Gives the tables and cells read, and the terms added."""
    kept, starts = np.empty(MOST_COLUMNS, np.int32), np.empty(1 << MOST_COLUMNS, np.int64)
    read = added = 0
    for item in range(len(tables)):
        table, width, space = tables[item], 0, 1
        while width < len(table) and table[width] >= 0:
            space *= sizes[table[width]] + 1
            width += 1
        if added + (1 << width) > room:
            return item, read, added
        margins, end, whole = np.empty(space, np.int64), 0, (1 << width) - 1
        # Downwards, so that each margin comes from one that has just one more column.
        for subset in range(whole, -1, -1):
            key, count, cells, dropped, inner = EMPTY_SET, 0, 1, -1, 1
            for position in range(width):
                if subset >> position & 1:
                    key ^= codes[table[position]]
                    cells *= sizes[table[position]]
                    kept[count] = table[position]
                    count += 1
                elif dropped < 0:
                    dropped, inner = position, cells
            read += cells if subset == whole else 0
            slot = slot_of(keys, key)
            if keys[slot]:
                continue
            margin = margins[end : end + cells]
            starts[subset], end = end, end + cells
            if subset == whole:
                for cell in range(cells):
                    margin[cell] = counts[read - cells + cell]
            else:
                wider = margins[starts[subset | 1 << dropped] :]
                sum_out(wider, inner, sizes[table[dropped]], margin)
            keys[slot], terms[slot] = key, term_of_table(margin, kept[:count], sizes, levels, ess)
            added += 1
    return len(tables), read, added
