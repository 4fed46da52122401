"""What FedPC and FedFCI share: the choice of a test, its plan, and the form of the result."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from fedextend import options
from fedextend.citests.base import FederatedTest
from fedextend.citests.search_tester import asks_sites_directly
from fedextend.discovery.constraint.colliders import RULES
from fedextend.discovery.constraint.search import Search
from fedextend.discovery.constraint.skeleton import (
    BY_POLICY,
    MOST_TESTS_AT_A_DEPTH,
    Skeleton,
    cut_short,
)
from fedextend.discovery.estimator import FederatedEstimator
from fedextend.discovery.knowledge import Arc, Knowledge
from fedextend.discovery.progress import Progress
from fedextend.discovery.registry import TESTS, default_test_name, make_test
from fedextend.discovery.result import EdgeRecord, Learned
from fedextend.errors import OptionError
from fedextend.federation.federation import Federation
from fedextend.protocol.spelling import name_key


class ConstraintEstimator(FederatedEstimator):
    """Base of the estimators that search by tests of independence."""

    ci_test: Any
    max_cond_vars: int | None
    collider_rule: str
    test_options: Mapping[str, Any] | None

    def _validate(self) -> None:
        options.one_of("collider_rule", self.collider_rule, RULES)
        if self.max_cond_vars is not None:
            options.whole_number("max_cond_vars", self.max_cond_vars)
        by_name = self.ci_test is None or isinstance(self.ci_test, str | type)
        if not by_name and (self.test_options or not hasattr(self.ci_test, "test_many")):
            raise OptionError(
                f"ci_test must be a name among {list(TESTS)}, or a test that is already set up "
                f"and so takes no test_options; got {self.ci_test!r}."
            )
        if self.n_resamples and not by_name and not isinstance(self.ci_test, FederatedTest):
            raise OptionError("n_resamples needs one of this package's tests.")

    def _taking_part(self, federation: Federation) -> Federation:
        test = self._test_on(federation)
        if not isinstance(test, FederatedTest):
            return federation
        test.check_alpha(self.alpha)
        return test.on(federation).taking_part()

    def _max_depth(self, federation: Federation) -> int | None:
        limits = [self.max_cond_vars, federation.max_conditioning]
        return min((limit for limit in limits if limit is not None), default=None)

    def _test_on(self, federation: Federation) -> Any:
        test = self.ci_test
        if isinstance(test, FederatedTest):
            # A copy notes its caveats with this fit, but a subclass may keep state of its own.
            keep = not asks_sites_directly(test) and test.federation.answers_as(federation)
            return test if keep else test.on(federation)
        if isinstance(test, type):
            return test(federation, **self.test_options or {})
        if test is None or isinstance(test, str):
            return make_test(
                test or default_test_name(federation), federation, self.test_options or {}
            )
        return test

    def _search(
        self, test: Any, federation: Federation, knowledge: Knowledge, bar: Progress
    ) -> Search:
        depth = self._max_depth(federation)
        return Search(test, federation, knowledge, self.alpha, depth, self.collider_rule, bar)

    def _result(
        self,
        method: str,
        graph_type: Literal["pdag", "pag"],
        edges: Iterable[EdgeRecord],
        skeleton: Skeleton,
        test: Any,
        federation: Federation,
        knowledge: Knowledge,
    ) -> Learned:
        """`test` is None where the sites voted."""
        names = federation.schema.names
        if skeleton.gave_up:
            cause = f"The next would need over {MOST_TESTS_AT_A_DEPTH:,} tests. Use FedCSL."
            federation.note(*cut_short(skeleton.pairs(), skeleton.depth, names, cause))
        elif (
            skeleton.bounded and skeleton.depth == federation.max_conditioning != self.max_cond_vars
        ):
            federation.note(*cut_short(skeleton.pairs(), skeleton.depth, names, BY_POLICY))
        separators: dict[Arc, tuple[int, ...] | None] = {
            pair: z for pair, z in skeleton.separators.items() if not skeleton.adjacent[pair]
        }
        separators |= dict.fromkeys(skeleton.edges_under(knowledge)[1])
        return Learned(
            method=method,
            settings={
                "ci_test": test and repr(test),
                "max_cond_vars": self._max_depth(federation),
                "collider_rule": "separating_set" if test is None else self.collider_rule,
                "depth": skeleton.depth,
            },
            graph_type=graph_type,
            variables=tuple(federation.variables),
            edges=tuple(sorted(edges, key=lambda e: (name_key(e.source), name_key(e.target)))),
            separating_sets=tuple(
                (
                    names[a],
                    names[b],
                    None if given is None else tuple(names[node] for node in given),
                )
                for (a, b), given in sorted(separators.items())
            ),
            rest_independent=test is not None,
        )
