"""Runs each search, and keeps of the results only what may leave the site."""

import hashlib
import math
from collections.abc import Mapping

import numpy as np

from fedextend.protocol.oddities import Oddities
from fedextend.site.quality import rows
from fedextend.site.quality.cells import Cells, cells_of
from fedextend.site.quality.dummies import exclusive_sets
from fedextend.site.quality.functions import functions
from fedextend.site.quality.sums import linear_relations
from fedextend.site.table.raw_table import RawTable

# No grade or flag rests on fewer rows than this.
_FEWEST_ROWS = 10
_SHARE_GRADES = (6, 4, 2, 1)


def find_oddities(raw: RawTable, pair_keys: Mapping[str, bytes] | None) -> Oddities:
    """`pair_keys` has, for each other site, a secret that is shared with it alone."""
    if raw.rows < _FEWEST_ROWS:
        return Oddities()
    cells = cells_of(raw)
    patterns = rows.patterns_of(cells)
    relations = (
        *functions(cells, patterns.hashes),
        *linear_relations(cells),
        *exclusive_sets(cells),
    )
    digest = rows.table_digest(cells, patterns)
    keys = pair_keys if digest and pair_keys else {}
    return Oddities(
        relations,
        _varied(cells),
        _filled(cells),
        rows.repeats_rows(cells, patterns, relations),
        pair_tags={site: _tag(digest, key) for site, key in sorted(keys.items())},
        tag=_tag(digest, b"") if digest and pair_keys is None else b"",
    )


def _varied(cells: Cells) -> dict[str, int]:
    grades = np.zeros(len(cells.names), int)
    for grade in _SHARE_GRADES:
        grades[cells.off_mode >= np.maximum(cells.filled / 2**grade, _FEWEST_ROWS)] = grade
    return {name: grade for name, grade in zip(cells.names, grades.tolist(), strict=True) if grade}


def _filled(cells: Cells) -> dict[str, int]:
    grades = {}
    for column in np.flatnonzero(cells.distinct <= 1).tolist():
        filled = np.count_nonzero(~np.isnan(cells.whole(column)))
        if filled < cells.rows:
            grade = math.ceil(math.log2(cells.rows / filled)) if filled >= _FEWEST_ROWS else 64
            grades[cells.names[column]] = grade
    return grades


def _tag(digest: bytes, key: bytes) -> bytes:
    return hashlib.blake2b(digest, key=key, digest_size=16, person=b"same table").digest()
