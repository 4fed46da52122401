"""The kernels that count rows into tables."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from fedextend.arrays import Array, Flags, Indices, Integers
from fedextend.runtime import halt_flag, kernel, part_of_kernel, raise_if_halted

# Up to this many cells, intersecting bit sets beats visiting the rows.
BITSET_CELLS = 256
_BLOCK_WORDS = 128
SCRATCH = BITSET_CELLS * _BLOCK_WORDS


class Coded(NamedTuple):
    """Categorical columns, both as a code for each row and as a bit set for each level."""

    codes: Array  # [column, row], negative where missing
    levels: Integers
    bits: Array  # [level of any column, word]
    first_level: Integers  # where each column starts in `bits`


@intrinsic
def popcount(_context: Any, word: Any) -> Any:
    """The number of set bits, as one processor instruction."""
    return word(word), lambda _context, builder, _signature, args: builder.ctpop(args[0])


@kernel
def _pack(codes: Array, first_level: Integers, bits: Array) -> None:
    for column in range(len(codes)):
        for row in range(codes.shape[1]):
            if codes[column, row] >= 0:
                bits[first_level[column] + codes[column, row], row >> 6] |= 1 << (row & 63)


def coded_from(codes: Array, levels: Integers) -> Coded:
    first_level = np.cumsum(levels) - levels
    bits = np.zeros((levels.sum(), -(-codes.shape[1] // 64)), np.int64)
    _pack(codes, first_level, bits)
    return Coded(codes, levels, bits, first_level)


@part_of_kernel
def _count_bits(coded: Coded, columns: Indices, counts: Integers, scratch: Integers) -> None:
    bits = coded.bits
    for start in range(0, bits.shape[1], _BLOCK_WORDS):
        # Unsigned indices spare the checks that would keep these loops from being vectorised.
        offset, words = np.uint64(start), np.uint64(min(_BLOCK_WORDS, bits.shape[1] - start))
        for word in range(words):
            scratch[word] = -1
        strata = 1
        for position in range(len(columns) - 1, -1, -1):
            levels, first = coded.levels[columns[position]], coded.first_level[columns[position]]
            # Backwards, so that no stratum is overwritten before it has been split.
            for stratum in range(strata - 1, -1, -1):
                source = np.uint64(stratum) * words
                for level in range(levels - 1, -1, -1):
                    cell, row = np.uint64(stratum * levels + level), np.uint64(first + level)
                    if position == 0:
                        count = 0
                        for word in range(words):
                            count += popcount(scratch[source + word] & bits[row, offset + word])
                        counts[cell] += count
                    elif cell * words == source:
                        for word in range(words):
                            scratch[source + word] &= bits[row, offset + word]
                    else:
                        for word in range(words):
                            both = scratch[source + word] & bits[row, offset + word]
                            scratch[cell * words + word] = both
            strata *= levels


@part_of_kernel
def _count_rows(coded: Coded, columns: Indices, counts: Integers, scratch: Integers) -> None:
    codes = coded.codes
    for start in range(0, codes.shape[1], 2048):
        offset, rows = np.uint64(start), np.uint64(min(2048, codes.shape[1] - start))
        for row in range(rows):
            scratch[row] = 0
        stride = 1
        for column in columns:
            for row in range(rows):
                code = codes[column, offset + row]
                scratch[row] += code * stride if code >= 0 else -(2**48)
            stride *= coded.levels[column]
        for row in range(rows):
            if scratch[row] >= 0:
                counts[scratch[row]] += 1


@kernel
def count_table(coded: Coded, columns: Indices, counts: Integers, scratch: Integers) -> None:
    """Fill `counts` with the table of complete rows, the first column varying fastest."""
    for cell in range(len(counts)):
        counts[cell] = 0
    if len(counts) <= BITSET_CELLS:
        _count_bits(coded, columns, counts, scratch)
    else:
        _count_rows(coded, columns, counts, scratch)


def count_tables(coded: Coded, tables: Indices, size: int) -> Integers:
    """The tables end to end. Negative entries at the end of a row of `tables` are padding."""
    counts = _count_tables(coded, tables, size, halt_flag())
    raise_if_halted()
    return counts


@kernel
def _count_tables(coded: Coded, tables: Indices, size: int, halt: Flags) -> Integers:
    counts, scratch = np.empty(size, np.int64), np.empty(SCRATCH, np.int64)
    start = 0
    for item in range(len(tables)):
        if halt[0]:
            break
        width, cells = 0, 1
        while width < tables.shape[1] and tables[item, width] >= 0:
            cells *= coded.levels[tables[item, width]]
            width += 1
        count_table(coded, tables[item, :width], counts[start : start + cells], scratch)
        start += cells
    return counts


def number_strata(codes: Array, levels: Integers) -> tuple[Integers, int]:
    """Number the combinations that occur among the rows of `codes`, however many could."""
    numbers, count = np.zeros(codes.shape[1], np.int64), 1
    for column, size in zip(codes, levels.tolist(), strict=True):
        occurring, numbers = np.unique(numbers * size + column, return_inverse=True)
        count = len(occurring)
    return numbers, count
