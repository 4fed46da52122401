"""One BDeu search at the coordinator, in few rounds.

The search runs on the family tables that it has, treats the others as barred, and notes which it
wanted. One round fetches them all, and the search goes on from its best DAG.
"""

import itertools
from collections.abc import Callable, Iterable

import numpy as np

from fedextend.arrays import Indices
from fedextend.caveats import about_pairs
from fedextend.discovery.knowledge import Arc, Knowledge
from fedextend.errors import listed
from fedextend.federation.federation import Federation
from fedextend.federation.refusals import without_refused
from fedextend.graphs.equivalence import central_member
from fedextend.protocol.queries import PAD, padded
from fedextend.scores.terms import BDeuTerms, ColumnSet
from fedextend.search.tabu import Climber, gains_from

MAX_PASSES = 20
_TABU_LENGTH = 100
_PATIENCE = 10
_LONGEST_WALK = 12
# In every other pass, a restart may at first lose about this much score for each row.
_TEMPERATURE = 0.04
_RESTARTS_PER_PASS = 150
_MOST_CELLS = 2**13
# With more variables than this, the table of every pair costs too much: only votes propose edges.
MOST_VARIABLES_FOR_PAIRS = 1000
# How many of a variable's most dependent others are tried as an added parent.
_TRIALS = 30
# How many of those, in each pass, join the search, if they fall no further short than the margin.
_ADMITTED = 6
_NEAR_MISS = 30.0
# Each set of up to this many parents, among so many of a node's nearest, is fetched in advance.
_POOL_PARENTS = 3
_POOL = 12


class PooledSearch:
    def __init__(
        self,
        federation: Federation,
        knowledge: Knowledge,
        equivalent_sample_size: float,
        edge_prior: float,
    ) -> None:
        self._federation = federation
        self._knowledge = knowledge
        self._edge_prior = edge_prior
        self._terms = BDeuTerms(federation, equivalent_sample_size)
        self._n_nodes = len(federation.schema.columns)
        self._gains = gains_from(self._score)
        self._wanted: set[ColumnSet] = set()
        self._asked: set[ColumnSet] = set()
        self._refusers: set[str] = set()
        # Each pass wants most of the last one's sets again. These need no second look.
        self._closed: set[ColumnSet] = set()

    def run(self, proposed: Iterable[Arc], on_pass: Callable[[], object]) -> list[Arc]:
        """The best DAG found, from the pairs that any site proposed and others that help."""
        pairs = set(proposed)
        trials = self._screen(pairs)
        dag = sorted(self._knowledge.required)
        rng = np.random.default_rng(0)
        for left in reversed(range(MAX_PASSES)):
            pairs |= self._promising(dag, trials)
            arcs = self._knowledge.arcs_among(pairs)
            climber = Climber(
                self._n_nodes, arcs, self._knowledge.required, self._gains, self._edge_prior, dag
            )
            climber.climb(_TABU_LENGTH, _PATIENCE)
            _anneal(climber, self._n_nodes, _TEMPERATURE * self._terms.rows * (left % 2), rng)
            dag = climber.dag()
            on_pass()
            self._promising(dag, trials)
            self._look_ahead(climber, trials)
            if left and not self._fetch_wanted() and climber.score < 1e-4:
                break
        self._note_barred(dag, pairs)
        return central_member(dag, lambda arc: self._knowledge.allowed[arc[::-1]])

    def _note_barred(self, dag: list[Arc], candidates: set[Arc]) -> None:
        """The pairs without an edge that the search would have tried, had it been allowed to."""
        schema, limit = self._federation.schema, self._federation.max_conditioning
        refused, parents = self._asked - self._terms.known.keys(), self._parents(dag)
        barred = {(columns[0], columns[1]) for columns in refused if len(columns) == 2}
        for parent, child in self._knowledge.arcs_among(candidates):
            family = tuple(sorted({parent, child, *parents[child]}))
            if family not in self._terms.known:
                too_wide = limit is not None and len(family) > limit + 2
                cells = schema.cells(padded([family]), with_gaps=True)[0]
                if family in refused or too_wide or _MOST_CELLS < cells <= self._terms.rows:
                    barred.add((min(parent, child), max(parent, child)))
        barred -= {(min(arc), max(arc)) for arc in dag}
        sites = sorted(self._refusers)
        cause = f"the policy of site {listed(sites)}" if sites else "the limits on a table"
        doubt = (
            f"Some families were too fine for {cause}, so their edges may be missing. Merge "
            "levels, or leave out the smallest sites."
        )
        self._federation.note(*about_pairs("skipped_families", barred, schema.names, doubt, sites))

    def _screen(self, proposed: set[Arc]) -> list[Indices]:
        """For each node, the others that are worth trying as an added parent."""
        nodes = range(self._n_nodes)
        screened = self._n_nodes <= MOST_VARIABLES_FOR_PAIRS
        pairs = list(itertools.combinations(nodes, 2)) if screened else sorted(proposed)
        self._wanted.update(pairs, ((node,) for node in nodes))
        for node, parents in enumerate(self._parents(self._knowledge.required)):
            self._wanted.update([parents, tuple(sorted((node, *parents)))])
        self._fetch_wanted(closed=False)
        known = self._terms.known
        ranked: list[list[tuple[float, int]]] = [[] for _ in nodes]
        for a, b in pairs:
            if (a, b) in known:
                loss = round(known[a,] + known[b,] - known[a, b] - known[()], 6)
                ranked[a].append((loss, b))
                ranked[b].append((loss, a))
        allowed = self._knowledge.allowed
        return [
            np.array(
                [other for _, other in sorted(others) if allowed[other, node]][:_TRIALS], np.int32
            )
            for node, others in enumerate(ranked)
        ]

    def _promising(self, dag: list[Arc], trials: list[Indices]) -> set[Arc]:
        """The pairs in which one would do well, or nearly, as an added parent of the other."""
        pairs = set()
        for node, parents in enumerate(self._parents(dag)):
            others = np.setdiff1d(trials[node], parents).astype(np.int32)
            gains = self._gains(node, parents, others).round(6)
            for best in np.argsort(-gains, kind="stable")[:_ADMITTED]:
                if gains[best] > -_NEAR_MISS:
                    pairs.add((min(node, int(others[best])), max(node, int(others[best]))))
        return pairs

    def _look_ahead(self, climber: Climber, trials: list[Indices]) -> None:
        """Want the small families around each node, which restarts would otherwise find barred."""
        for node, others in enumerate(trials):
            near = climber.neighbours(node)
            pool = [other for other in others.tolist() if (other, node) in climber.index]
            pool = sorted(pool, key=lambda other: other not in near)[:_POOL]
            for size in range(2, _POOL_PARENTS + 1):
                self._wanted.update(
                    tuple(sorted((node, *s))) for s in itertools.combinations(pool, size)
                )

    def _parents(self, dag: Iterable[Arc]) -> list[tuple[int, ...]]:
        parents: list[tuple[int, ...]] = [() for _ in range(self._n_nodes)]
        for parent, child in sorted(dag):
            parents[child] += (parent,)
        return parents

    def _score(self, child: int, parents: Iterable[int]) -> float:
        known = self._terms.known
        parent_set = tuple(sorted(parents))
        family = tuple(sorted((child, *parent_set)))
        if family in known and parent_set in known:
            return known[family] - known[parent_set]
        self._wanted.add(family)
        return -np.inf

    def _fetch_wanted(self, closed: bool = True) -> bool:
        """One round for the wanted tables, and those with a column less. Says if there were any."""
        new, self._wanted = self._wanted - self._closed, set()
        wanted = self._affordable(new)
        if closed:
            self._closed |= new
            smaller = {s[:i] + s[i + 1 :] for s in wanted for i in range(len(s))}
            wanted += self._affordable(smaller - self._asked)
        fresh = sorted(set(wanted) - self._asked)
        self._asked.update(fresh)
        if fresh:
            without_refused(padded(fresh), self._terms.fetch_items, self._refusers)
        return bool(fresh)

    def _affordable(self, sets: set[ColumnSet]) -> list[ColumnSet]:
        """The sets that the sites' policies allow and whose tables are not hopelessly sparse."""
        filled = [columns for columns in sets if columns]
        if not filled:
            return []
        items, limit = padded(filled), self._federation.max_conditioning
        widths = (items != PAD).sum(axis=1)
        fits = (self._federation.schema.cells(items, with_gaps=True) <= _MOST_CELLS) | (widths <= 2)
        if limit is not None:
            fits &= widths <= limit + 2
        return list(itertools.compress(filled, fits))


def _anneal(climber: Climber, n_nodes: int, temperature: float, rng: np.random.Generator) -> None:
    """Restart along random walks, ever less willing to keep a worse DAG, and end at the best."""
    best = climber.present.copy(), climber.score
    starts = np.resize(rng.permutation(n_nodes), _RESTARTS_PER_PASS).tolist()
    for node, heat in zip(starts, np.linspace(1, -0.3, len(starts)).clip(0), strict=True):
        slack = rng.exponential(temperature * heat)
        climber.restart(_random_walk(climber, node, rng), _TABU_LENGTH, _PATIENCE, slack)
        if climber.score > best[1] + 1e-4:
            best = climber.present.copy(), climber.score
    climber.restore(*best)


def _random_walk(climber: Climber, start: int, rng: np.random.Generator) -> list[int]:
    walk = [start]
    for _ in range(rng.integers(_LONGEST_WALK)):
        if neighbours := climber.neighbours(walk[-1]):
            walk.append(neighbours[rng.integers(len(neighbours))])
    return walk
