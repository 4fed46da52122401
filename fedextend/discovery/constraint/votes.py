"""The published FedPC (Huang et al. 2023): sites prune on their own rows, and vote.

Each site prunes on its own rows, to depth 3, and an edge stays while 30% of the sites keep it. The
source takes the separating set with the largest p-value at any site. A maximum is not a sum, so two
more rounds find it to within 1/256.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fedextend.arrays import Array, Indices, Integers
from fedextend.discovery.constraint.skeleton import Given, Skeleton
from fedextend.federation.federation import Federation
from fedextend.graphs.knowledge import Arc, Knowledge
from fedextend.limits import MAX_ITEMS
from fedextend.protocol import queries

MAX_DEPTH = 3
_KEEPING_PERCENT = 30


class VoteJudge:
    """Keeps an edge while at least 30% of the sites do."""

    def __init__(self, federation: Federation, alpha: float) -> None:
        self._federation = federation
        self._alpha = alpha
        self.rows = 0

    def separated(self, skeleton: Skeleton, tests: Iterator[Indices]) -> Indices:
        items = np.concatenate(list(tests))
        items = items[np.lexsort((items[:, 1], items[:, 0]))]
        pairs, groups = np.unique(items[:, :2], axis=0, return_inverse=True)
        answers = self._ask(items, groups.ravel(), "kept")
        kept = np.concatenate([answer[:-1] for answer in answers])
        n_sites, self.rows = len(self._federation.roster), int(answers[0][-1])
        for (a, b), count in zip(pairs[kept > 0].tolist(), kept[kept > 0].tolist(), strict=True):
            skeleton.evidence[a, b] = {"support": count / n_sites, "n": self.rows}
        return pairs[100 * kept < _KEEPING_PERCENT * n_sites]

    def separators(
        self, skeleton: Skeleton, knowledge: Knowledge, pairs: Sequence[Arc], depth: int
    ) -> dict[Arc, Given]:
        """For each pair, the set with the largest p-value at any site, to within 1/256.

        A maximum is not a sum. So one round finds the highest bin that any site reaches, and in a
        second the sites that reached it vote for their sets.
        """
        if not pairs:
            return {}
        sizes = range(depth + 1)
        choices = [sorted(skeleton.neighbour_sets(p, knowledge, sizes), key=len) for p in pairs]
        items = queries.padded(
            [pair + given for pair, sets in zip(pairs, choices, strict=True) for given in sets]
        )
        groups = np.repeat(np.arange(len(pairs)), [len(sets) for sets in choices])
        histograms = np.concatenate(self._ask(items, groups, "histogram"))
        reached = histograms.reshape(len(pairs), -1) > 0
        highest = queries.PVALUE_BINS - 1 - reached[:, ::-1].argmax(axis=1)
        votes = np.concatenate(self._ask(items, groups, "winner", highest[groups]))
        by_pair = np.split(votes, np.flatnonzero(np.diff(groups)) + 1)
        return {
            pair: sets[tally.argmax()]
            for pair, sets, tally in zip(pairs, choices, by_pair, strict=True)
        }

    def _ask(self, items: Indices, groups: Array, report: Any, bins: Any = 0) -> list[Integers]:
        """Splits a large batch between groups, never within one."""
        numbers = groups.astype(np.int32)[:, None]
        bins = np.full(len(items), bins, np.int32)[:, None]
        starts = np.append(np.flatnonzero(np.diff(groups, prepend=-1)), len(groups))
        capacity = self._federation.sender.capacity - 1
        most_groups = capacity // (queries.PVALUE_BINS if report == "histogram" else 1)
        most_items = min(MAX_ITEMS, capacity)
        answers, first = [], 0
        while first < len(starts) - 1:
            fitting = np.searchsorted(starts, starts[first] + most_items, "right") - 1
            last = int(np.clip(fitting, first + 1, first + most_groups))
            part = slice(starts[first], starts[last])
            answers += self._federation.sender.sum(
                queries.SeparationVotes(
                    items[part], numbers[part] - first, report, self._alpha, bins[part]
                )
            )
            first = last
        return answers
