"""What FedPC and FedFCI share: their arguments, their test, and the form of the result."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from fedextend import options
from fedextend.caveats import Fit
from fedextend.citests.base import FederatedTest
from fedextend.citests.cautious import asks_sites_directly
from fedextend.citests.registry import TESTS, default_test_name, make_test, test_of
from fedextend.discovery.constraint.colliders import RULES
from fedextend.discovery.constraint.search import Search
from fedextend.discovery.constraint.skeleton import Skeleton
from fedextend.discovery.estimator import (
    DEFAULT_ALPHA,
    Account,
    FederatedEstimator,
    level_and_depth,
)
from fedextend.discovery.progress import Progress
from fedextend.discovery.result import EdgeRecord, Learned, NotFitted
from fedextend.discovery.study_record import budget_spent
from fedextend.errors import OptionError
from fedextend.federation.federation import Federation
from fedextend.graphs.knowledge import Arc, Knowledge

# pgmpy's names for the tests that these equal once they have Yates's correction.
_PGMPY_TESTS = {"g_sq": "fed_gsq", "log_likelihood": "fed_gsq", "chi_square": "fed_chisq"}


@dataclass(eq=False, repr=False)
class ConstraintEstimator(FederatedEstimator):
    """Base of the estimators that search by tests of independence."""

    ci_test: Any = None
    alpha: float = DEFAULT_ALPHA
    max_cond_vars: int | None = None
    expert_knowledge: Any = None
    show_progress: bool = True
    _: KW_ONLY
    collider_rule: str = "majority"
    evidence: str = "tests"
    test_options: Mapping[str, Any] | None = None
    n_resamples: int = 0
    rng: options.Seed = 0
    significance_level: float | None = None

    @property
    def ci_test_(self) -> None:
        raise NotFitted(
            'A fit keeps no test, and so no line to the sites. settings_["ci_test"] names it. To '
            "run it again, make it anew, as in FedGSq(fed)."
        )

    @staticmethod
    def with_test(lead: str, learned: Learned) -> Account:
        """A test that is not this package's is named as the result records it."""
        recorded = str(learned.settings.get("ci_test"))
        test = test_of(recorded)
        words = (test.describe(recorded) if test else recorded) + level_and_depth(learned.settings)
        if learned.settings.get("given_site"):
            words += ". Tests with a variable that differs by site were also given the site"
        return Account(f"{lead} {words}.", bool(test and test.fills_missing))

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

    def _reads(self, federation: Federation) -> Fit:
        return getattr(self._test_on(federation), "reads", "values")

    def _taking_part(self, federation: Federation) -> Federation:
        test = self._test_on(federation)
        if not isinstance(test, FederatedTest):
            return federation
        test.check_alpha(self._level)
        return test.on(federation).taking_part()

    def _max_depth(self, federation: Federation, most: int | None = None) -> int | None:
        limits = [self.max_cond_vars, federation.max_conditioning, most]
        return min((limit for limit in limits if limit is not None), default=None)

    def _test_on(self, federation: Federation) -> Any:
        test = default_test_name(federation) if self.ci_test is None else self.ci_test
        settings = self.test_options or {}
        if isinstance(test, FederatedTest):
            # A copy notes its caveats with this fit, but a subclass may keep state of its own.
            keep = not asks_sites_directly(test) and test.federation.answers_as(federation)
            return test if keep else test.on(federation)
        if isinstance(test, type):
            return test(federation, **settings)
        if not isinstance(test, str):
            return test
        if test in _PGMPY_TESTS:
            return make_test(_PGMPY_TESTS[test], federation, {"yates": True, **settings})
        return make_test(test, federation, settings)

    def _search(self, federation: Federation, knowledge: Knowledge, bar: Progress) -> Search:
        test, depth = self._test_on(federation), self._max_depth(federation)
        return Search(test, federation, knowledge, self._level, depth, self.collider_rule, bar)

    def _result(
        self,
        edges: list[EdgeRecord],
        skeleton: Skeleton,
        federation: Federation,
        knowledge: Knowledge,
        test: Any = None,
    ) -> Learned:
        """`test` is None where the sites voted."""
        names = federation.schema.names
        by_policy = skeleton.depth == federation.max_conditioning != self.max_cond_vars
        federation.notes.add(*skeleton.caveats(names, by_policy))
        separators: dict[Arc, tuple[int, ...] | None] = {
            pair: z for pair, z in skeleton.separators.items() if not skeleton.adjacent[pair]
        }
        separators |= dict.fromkeys(skeleton.edges_under(knowledge)[1])
        settings = {
            "ci_test": test and repr(test),
            "max_cond_vars": self._max_depth(federation),
            "collider_rule": "separating_set" if test is None else self.collider_rule,
            "depth": skeleton.depth,
            **(test.choices if isinstance(test, FederatedTest) else {}),
            **budget_spent(federation),
        }
        sets = tuple(
            (names[a], names[b], None if given is None else tuple(names[n] for n in given))
            for (a, b), given in sorted(separators.items())
        )
        return self._found(
            federation,
            edges,
            settings=settings,
            separating_sets=sets,
            rest_independent=test is not None,
        )
