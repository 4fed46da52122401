"""The orientation phase of FCI: Zhang's (2008) rules, whatever the order of the nodes."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import networkx as nx

from fedextend.discovery.constraint.colliders import Verdicts
from fedextend.discovery.constraint.skeleton import Skeleton
from fedextend.discovery.knowledge import Arc, Knowledge
from fedextend.discovery.result import EdgeRecord
from fedextend.graphs.marked import ARROW, CIRCLE, TAIL, Edge

# A discriminating path (d, …, a, b, c), and for each of several whether b is a collider, if known.
Path = tuple[int, ...]
Discriminate = Callable[[list[Path]], list[bool | None]]
# The marks that one use of a rule sets. The key (a, b) is the end at b of the edge between the two.
Step = dict[Arc, int]


class Pag:
    """A skeleton whose circles are being replaced.

    All steps of one rule are taken together. Where they contradict each other or close a directed
    cycle, the circles stay, and the edge is listed in `conflicts`.
    """

    def __init__(
        self, pairs: Iterable[Arc], unsure: Iterable[Arc], discriminate: Discriminate
    ) -> None:
        """`unsure` pairs have no edge, yet are not known to be separable."""
        self._graph = nx.Graph(list(pairs))
        self._unsure = {frozenset(pair) for pair in unsure}
        self._discriminate = discriminate
        self.marks = {(a, b): CIRCLE for a in self._graph for b in self._graph[a]}
        self.conflicts: set[frozenset[int]] = set()

    def place(self, steps: Iterable[Step]) -> bool:
        """Whether any circle was replaced."""
        marks = self.marks
        fresh = [
            step
            for step in steps
            if all(marks[end] in (CIRCLE, mark) for end, mark in step.items())
            and not any(frozenset(end) in self.conflicts for end in step)
        ]
        wanted = defaultdict(set)
        for end, mark in (item for step in fresh for item in step.items()):
            wanted[end].add(mark)
        self.conflicts |= {frozenset(end) for end, asked in wanted.items() if len(asked) > 1}
        new = {end: min(asked) for end, asked in wanted.items() if marks[end] == CIRCLE}
        after = marks | {end: m for end, m in new.items() if frozenset(end) not in self.conflicts}
        arcs = nx.DiGraph([(a, b) for a, b in after if (after[b, a], after[a, b]) == (TAIL, ARROW)])
        for cycle in nx.strongly_connected_components(arcs) if new else ():
            self.conflicts |= {frozenset(e) for e in arcs.edges(cycle) if e[1] in cycle} & {
                frozenset(end) for end in new
            }
        new = {end: mark for end, mark in new.items() if frozenset(end) not in self.conflicts}
        marks.update(new)
        return bool(new)

    def propagate(self) -> None:
        """A later rule is tried only when the earlier ones have nothing to add."""
        rules = (
            self._away_from_arrows,
            self._away_from_ancestors,
            self._double_triangles,
            self._discriminating_paths,
            self._selection,
            self._tails,
        )
        while any(self.place(list(rule())) for rule in rules):
            pass

    def _apart(self, a: int, b: int) -> bool:
        return a != b and (a, b) not in self.marks and frozenset((a, b)) not in self._unsure

    def _into(self, node: int, mark: int) -> list[int]:
        """The neighbours whose edge has this mark at `node`."""
        return [other for other in self._graph[node] if self.marks[other, node] == mark]

    def _is_parent(self, a: int, b: int) -> bool:
        return self.marks.get((a, b)) == ARROW and self.marks[b, a] == TAIL

    def _may_lead(self, a: int, b: int) -> bool:
        return self.marks[b, a] != ARROW and self.marks[a, b] != TAIL

    def _all_circles(self, a: int, b: int) -> bool:
        return self.marks[a, b] == self.marks[b, a] == CIRCLE

    def _circles(self) -> list[Arc]:
        return [end for end, mark in self.marks.items() if mark == CIRCLE]

    def _away_from_arrows(self) -> Iterator[Step]:
        """R1: a *-> b o-* c, with a and c apart, gives b --> c."""
        for c, b in self._circles():
            if any(self._apart(a, c) for a in self._into(b, ARROW)):
                yield {(c, b): TAIL, (b, c): ARROW}

    def _away_from_ancestors(self) -> Iterator[Step]:
        """R2: a --> b *-> c or a *-> b --> c turns a *-o c into a *-> c."""
        for a, c in self._circles():
            between = (b for b in self._into(c, ARROW) if self.marks.get((a, b)) == ARROW)
            if any(TAIL in (self.marks[b, a], self.marks[c, b]) for b in between):
                yield {(a, c): ARROW}

    def _double_triangles(self) -> Iterator[Step]:
        """R3: a *-> b <-* c and a *-o d o-* c, with a and c apart, turn d *-o b into d *-> b."""
        for d, b in self._circles():
            ends = set(self._into(b, ARROW)) & set(self._into(d, CIRCLE))
            if any(self._apart(a, c) for a, c in itertools.combinations(ends, 2)):
                yield {(d, b): ARROW}

    def _discriminating_paths(self) -> Iterator[Step]:
        """R4: on a path d *-> … <-> a <-* b o-* c of parents of c, tests tell what b is."""
        paths = [
            path
            for c, b in self._circles()
            for a in self._graph[b]
            if self.marks[b, a] == ARROW and self._is_parent(a, c)
            for path in self._shortest_discriminating(a, b, c)
        ]
        for (*_, a, b, c), collider in zip(paths, self._discriminate(paths), strict=True):
            if collider:
                yield {(a, b): ARROW, (c, b): ARROW, (b, c): ARROW}
            elif collider is not None:
                yield {(c, b): TAIL, (b, c): ARROW}

    def _shortest_discriminating(self, a: int, b: int, c: int) -> list[Path]:
        seen, front = {a, b, c}, list[Path]([(a, b, c)])
        while front:
            longer = [(d, *p) for p in front for d in self._into(p[0], ARROW) if d not in seen]
            if ended := [path for path in longer if self._apart(path[0], c)]:
                return ended
            front = [
                p for p in longer if self.marks[p[1], p[0]] == ARROW and self._is_parent(p[0], c)
            ]
            seen.update(path[0] for path in front)
        return []

    def _selection(self) -> Iterator[Step]:
        """R5 to R7: a circle of o-o edges without a chord is undirected, and so are its ties."""
        for steps in nx.strongly_connected_components(self._uncovered(self._all_circles)):
            if len(steps) > 1:
                yield from ({(a, b): TAIL, (b, a): TAIL} for a, b in steps)
        for c, b in self._circles():
            tailed = (a for a in self._graph[b] if a != c and self.marks[b, a] == TAIL)
            if any(
                self.marks[a, b] == TAIL or (self.marks[a, b] == CIRCLE and self._apart(a, c))
                for a in tailed
            ):
                yield {(c, b): TAIL}

    def _tails(self) -> Iterator[Step]:
        """R8 to R10: a o-> c becomes a --> c where a must be an ancestor of c."""
        walks = self._uncovered(self._may_lead)
        for c, a in self._circles():
            if self.marks[a, c] != ARROW:
                continue
            parents = {b for b in self._graph[c] if self._is_parent(b, c)}
            onward = nx.subgraph_view(walks, filter_node=lambda step, a=a: step[1] != a)
            reached = {
                b: {b, *(step[1] for step in nx.descendants(onward, (a, b)))}
                for b in self._graph[a]
                if b != c and self._may_lead(a, b)
            }
            leading = [b for b in reached if reached[b] & parents]
            if (
                any(self.marks[b, a] == TAIL for b in parents & reached.keys())
                or any(c in reached[b] and self._apart(b, c) for b in reached)
                or any(self._apart(b, d) for b, d in itertools.combinations(leading, 2))
            ):
                yield {(c, a): TAIL}

    def _uncovered(self, passable: Callable[[int, int], bool]) -> nx.DiGraph:
        """Joins each passable step (a, b) to those (b, c) in which c is apart from a."""
        walks = nx.DiGraph()
        walks.add_nodes_from(step for step in self.marks if passable(*step))
        walks.add_edges_from(
            ((a, b), (b, c))
            for a, b in list(walks)
            for c in self._graph[b]
            if (b, c) in walks and self._apart(a, c)
        )
        return walks


def orient_pag(
    skeleton: Skeleton,
    verdicts: Verdicts,
    discriminate: Discriminate,
    knowledge: Knowledge,
    names: list[str],
) -> list[EdgeRecord]:
    """With hidden causes allowed, "a does not cause b" is only an arrowhead at a."""
    pairs, unsure = skeleton.edges_under(knowledge)
    ends = {*pairs, *(pair[::-1] for pair in pairs)}
    triples = {t: v for t, v in verdicts.items() if {t[:2], t[1:]} <= ends}
    known = {(b, a): ARROW for a, b in ends if not knowledge.allowed[a, b]}
    known |= {(b, a): TAIL for a, b in knowledge.required}

    def oriented(given: Step) -> Pag:
        pag = Pag(pairs, unsure, discriminate)
        pag.marks.update(given)
        pag.place({(a, m): ARROW, (b, m): ARROW} for (a, m, b), v in triples.items() if v.collider)
        pag.propagate()
        return pag

    from_data = oriented({})
    final = oriented(known) if known else from_data
    conflicts = set(final.conflicts)
    for (a, middle, b), verdict in triples.items():
        inward = [(a, middle), (b, middle)]
        if verdict.firm and verdict.collider != all(final.marks[end] == ARROW for end in inward):
            opposite = TAIL if verdict.collider else ARROW
            conflicts |= {frozenset(end) for end in inward if known.get(end) == opposite}
    records = []
    for a, b in pairs:
        edge, unaided = (
            Edge.with_marks(names[a], names[b], pag.marks[b, a], pag.marks[a, b])
            for pag in (final, from_data)
        )
        record = EdgeRecord(
            *edge,
            compelled=edge.kind == "directed" and edge == unaided,
            by_knowledge=edge != unaided or (a, b) in known or (b, a) in known,
            conflict=frozenset((a, b)) in conflicts,
            **skeleton.evidence.get((a, b), {}),
        )
        records.append(record)
    return records
