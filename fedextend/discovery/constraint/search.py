"""The phases of PC and FCI that ask for tests. Each is one batch, or one for each depth."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from fedextend import catalogue
from fedextend.citests.base import PVALUE
from fedextend.citests.cautious import CautiousTest
from fedextend.discovery.constraint import colliders, possible_d_sep
from fedextend.discovery.constraint.colliders import Verdicts
from fedextend.discovery.constraint.skeleton import BY_POLICY, UNTESTED, PValueJudge, learn_skeleton
from fedextend.discovery.progress import Progress
from fedextend.federation.federation import Federation
from fedextend.graphs.fci_rules import Discriminate, Path
from fedextend.graphs.knowledge import Arc, Knowledge
from fedextend.limits import MAX_TEST_COLUMNS
from fedextend.protocol.queries import padded

# Possible-d-sep leaves out its largest sets rather than need more tests than this.
MOST_D_SEP_TESTS = 1_000_000


@dataclass
class Search:
    """One fit's tests, all through one `CautiousTest`. Making it runs the skeleton phase."""

    test: Any
    federation: Federation
    knowledge: Knowledge
    alpha: float
    max_depth: int | None
    rule: str
    bar: Progress

    def __post_init__(self) -> None:
        self._cautious = CautiousTest(self.test, self.federation, self.alpha)
        self._judge = PValueJudge(self._cautious.outcomes, self.alpha, self.knowledge.required)
        self.skeleton = learn_skeleton(
            self._judge, self.knowledge, self.max_depth, self.bar.begin_batch
        )

    def thin_by_possible_d_sep(self) -> None:
        """Remove the edges that a subset of possible-d-sep separates."""
        skeleton, knowledge = self.skeleton, self.knowledge
        verdicts = colliders.by_separators(skeleton, self._separators())
        if self.rule == "causal-learn":
            pools = possible_d_sep.neighbours_and_spouses(skeleton, verdicts, knowledge)
        else:
            sure = possible_d_sep.confirmed(skeleton, verdicts, knowledge, self._ask, self.alpha)
            pools = possible_d_sep.possible_d_sep(skeleton, verdicts, sure, knowledge)
        removable = pools.keys() - {(min(arc), max(arc)) for arc in knowledge.required}
        tests = possible_d_sep.UntriedSets(skeleton, {pair: pools[pair] for pair in removable})
        allowed = tests.largest if self.max_depth is None else self.max_depth
        # A pair that one variable separates does not outlive the skeleton phase.
        size, count = 1, 0
        while size < min(allowed, tests.largest, MAX_TEST_COLUMNS - 2):
            with_next_size = count + tests.count(size + 1)
            if with_next_size > MOST_D_SEP_TESTS:
                break
            size, count = size + 1, with_next_size
        if count:
            self.bar.begin_batch("possible-d-sep", count)
            skeleton.remove(self._judge.separated(skeleton, tests.blocks(range(2, size + 1))))
        by_policy = size >= allowed and allowed == self.federation.max_conditioning
        if size < allowed or by_policy:
            cause = BY_POLICY if by_policy else "Give tiers, or fewer variables."
            self._note(
                (pair for pair in tests.left_after(size) if skeleton.adjacent[pair]),
                f"Possible-d-sep tried no set of over {min(size, allowed)} variables, so some "
                f"edges may be indirect. {cause}",
            )

    def _separators(self) -> Mapping[Arc, Iterable[int]]:
        """What the collider rule takes to have separated each pair, without further tests."""
        if self.rule == "causal-learn":
            return colliders.united_separators(self.skeleton)
        return self.skeleton.separators

    def verdicts(self) -> Verdicts:
        if self.rule != "majority":
            return colliders.by_separators(self.skeleton, self._separators())
        verdicts = colliders.by_majority(
            self.skeleton, self.knowledge, self.max_depth, self._ask, self.alpha
        )
        self._note(
            ((a, b) for (a, _, b), verdict in verdicts.items() if verdict.doubtful),
            "Some tests of whether two variables meet in a collider were refused or had too few "
            "rows, so the directions of the edges between them are less sure. Merge levels, or "
            "leave out the smallest sites or the emptiest columns.",
        )
        return verdicts

    def discriminator(self) -> Discriminate:
        """Whether the last but one of a discriminating path is a collider."""
        separators = self._separators()
        pvalues: dict[tuple[int, ...], float] = {}

        def separator(path: Path) -> set[int]:
            return set(separators.get((min(path[0], path[-1]), max(path[0], path[-1])), ()))

        def by_separator(path: Path) -> bool | None:
            # Every true separating set holds the path's other inner nodes. Any other says nothing.
            held = separator(path)
            return path[-2] not in held if held.issuperset(path[1:-2]) else None

        def tests_of(path: Path) -> list[tuple[int, ...]]:
            ends = sorted((path[0], path[-1]))
            return [(*ends, *sorted(path[1:stop])) for stop in (-1, -2)]

        def allowed(test: tuple[int, ...]) -> bool:
            a, b, *given = test
            small = self.max_depth is None or len(given) <= self.max_depth
            return small and bool(self.knowledge.may_separate(a, b, given).all())

        def as_causal_learn(paths: list[Path]) -> list[bool | None]:
            """It tries the path itself as a separating set, with and without that node."""
            fresh = sorted({t for p in paths for t in tests_of(p) if allowed(t)} - pvalues.keys())
            pvalues.update(zip(fresh, self._ask(fresh), strict=True))
            passed = ([pvalues.get(t, 0) > self.alpha for t in tests_of(p)] for p in paths)
            return [
                not with_it and (without or path[-2] not in separator(path))
                for path, (with_it, without) in zip(paths, passed, strict=True)
            ]

        if self.rule == "causal-learn":
            return as_causal_learn
        return lambda paths: list(map(by_separator, paths))

    def note_skipped(self) -> None:
        self.federation.notes.add(
            *self._cautious.caveats(self.skeleton.adjacent.__getitem__, UNTESTED)
        )

    def _note(self, pairs: Iterable[Arc], doubt: str) -> None:
        names = self.federation.schema.names
        self.federation.notes.add(*catalogue.SKIPPED_TESTS.of_pairs(pairs, names, doubt))

    def _ask(self, tests: list[tuple[int, ...]]) -> list[float]:
        if not tests:
            return []
        self.bar.begin_batch("colliders", len(tests))
        return self._cautious.outcomes(padded(tests))[:, PVALUE].tolist()
