"""Finds sets of dummies that lack a level, so that they add up to nothing fixed."""

import re

import numpy as np

from fedextend.protocol.oddities import Relation
from fedextend.site.quality.cells import Cells

# What the names of one variable's dummies share: "ward" in "wardB", or "w_" in "w_b".
_STEM = re.compile(r".?.?[_.=]|.{0,3}", re.S)


def exclusive_sets(cells: Cells) -> list[Relation]:
    """Yes/no columns that are never at yes together, though chance would often put them so."""
    binary = np.flatnonzero((cells.distinct == 2) & ~cells.worded)
    lines = cells.sample[binary]
    is_flag = (lines == 0).any(axis=1) & (lines == 1).any(axis=1)
    flags, at_yes = binary[is_flag], (lines[is_flag] == 1).astype(np.float32)
    shares = at_yes.sum(axis=1) / cells.filled[flags]
    apart = at_yes @ at_yes.T == 0
    # A column joins a set if chance would have made it meet the members in this many rows.
    fewest = cells.beyond_chance / 4
    free, relations = np.ones(len(flags), bool), []
    commonest_first = np.argsort(-shares, kind="stable")
    for first in commonest_first[apart.any(axis=1)[commonest_first]]:
        if not free[first] or shares[first] * cells.rows < fewest:
            continue
        members, others = [first], commonest_first[(apart[first] & free)[commonest_first]]
        while len(others):
            members.append(others[0])
            others = others[apart[others[0], others]]
        held = shares[members]
        kept = np.sort(np.array(members)[cells.rows * held * (held.sum() - held) >= fewest])
        if len(kept) > 1 and _are_dummies(cells, flags[kept].tolist()):
            free[kept] = False
            relations.append(cells.relation("exclusive", flags[kept]))
    return relations


def _are_dummies(cells: Cells, members: list[int]) -> bool:
    """Whether they never meet in the whole table, where chance gives sum(n_i n_j) / n meetings."""
    # Two traits may just rule each other out, as a student's discount and a pension do.
    stems = {_STEM.findall(cells.columns[column].name)[0] for column in members}
    if len(members) == len(stems) == 2:
        return False
    lines = cells.complete(members)
    if not lines.size or ((lines != 0) & (lines != 1)).any() or lines.sum(axis=0).max() > 1:
        return False
    counts = lines.sum(axis=1)
    expected_meetings = (counts.sum() ** 2 - counts @ counts) / 2 / lines.shape[1]
    return bool(expected_meetings >= cells.beyond_chance)
