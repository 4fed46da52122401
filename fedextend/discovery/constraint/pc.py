"""FedPC."""

from collections.abc import Callable, Mapping
from typing import Any

from fedextend import options
from fedextend.citests.base import FederatedTest
from fedextend.discovery.constraint import votes
from fedextend.discovery.constraint.orientation import orient, unshielded_triples
from fedextend.discovery.constraint.skeleton import (
    PValueJudge,
    Skeleton,
    learn_skeleton,
    through_test_many,
)
from fedextend.discovery.estimator import FederatedEstimator, Progress
from fedextend.discovery.knowledge import Knowledge
from fedextend.discovery.registry import TESTS, default_test_name, make_test
from fedextend.discovery.result import Learned
from fedextend.errors import OptionError, warn
from fedextend.federation.federation import Federation


class FedPC(FederatedEstimator):
    """Learn an equivalence class by PC-stable, with one batch of tests for each depth.

    Parameters
    ----------
    ci_test : str, test class or test, optional
        By default "fed_gsq" if all variables are categorical, and "fed_copula" otherwise. Any
        object with a `test_many` method will do.
    alpha : float
    max_cond_vars : int, optional
        The largest conditioning set. It is lowered to what the sites' policies allow.
    expert_knowledge : ExpertKnowledge, BackgroundKnowledge, dict or path, optional
        Tiers, forbidden edges and required edges.
    show_progress : bool
    evidence : "tests" or "votes"
        "votes" is the method of Huang et al. (2023): each site prunes with G² on its own rows, to
        depth 3, and an edge stays while 30% of the sites keep it. "counts" means "tests".
    test_options : dict, optional
        Arguments for a test that is given by name, such as `{"sites": "stratified"}`.
    n_resamples : int
        Refit this many times on 80% of each site's rows, to add `stability` to `edges_`.
    rng : int, numpy Generator or None
        Seeds the resamples.

    Attributes
    ----------
    causal_graph_ : pgmpy PDAG
    general_graph_ : causal-learn GeneralGraph
    skeleton_ : networkx Graph
    adjacency_matrix_, edges_ : DataFrame
    separating_sets_ : dict

    Examples
    --------
    >>> import fedextend as fx
    >>> model = FedPC(show_progress=False).fit(fx.datasets.example_study().sites)
    >>> model.separating_sets_[frozenset(["smoking", "cough"])]
    ('lung_disease',)
    """

    def __init__(
        self,
        ci_test: Any = None,
        alpha: float = 0.01,
        max_cond_vars: int | None = None,
        expert_knowledge: Any = None,
        show_progress: bool = True,
        *,
        evidence: str = "tests",
        test_options: Mapping[str, Any] | None = None,
        n_resamples: int = 0,
        rng: options.Seed = 0,
    ) -> None:
        self.ci_test = ci_test
        self.alpha = alpha
        self.max_cond_vars = max_cond_vars
        self.expert_knowledge = expert_knowledge
        self.show_progress = show_progress
        self.evidence = evidence
        self.test_options = test_options
        self.n_resamples = n_resamples
        self.rng = rng

    def _validate(self) -> None:
        options.one_of("evidence", self.evidence, ("tests", "counts", "votes"))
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
        if self.evidence == "votes" and (
            self.ci_test not in (None, "fed_gsq") or self.test_options
        ):
            raise OptionError(
                'With evidence="votes" each site runs its own G² tests; drop ci_test.'
            )

    def _learn(self, federation: Federation, knowledge: Knowledge, bar: Progress) -> Learned:
        names = federation.schema.names
        max_depth = self._max_depth(federation)
        bar.unit = " depths"
        if self.evidence == "votes":
            test = None
            skeleton = self._skeleton_by_votes(federation, knowledge, max_depth, bar.update)
        else:
            test = self._test_on(federation)
            skeleton = self._skeleton_by_tests(test, names, knowledge, max_depth, bar.update)
        edges, unsure = orient(skeleton, knowledge, names)
        separators: dict[tuple[int, int], tuple[int, ...] | None] = dict.fromkeys(unsure)
        separators |= {
            pair: z for pair, z in skeleton.separators.items() if not skeleton.adjacent[pair]
        }
        return Learned(
            method="FedPC",
            settings={
                "ci_test": test and repr(test),
                "max_cond_vars": max_depth,
                "depth": skeleton.depth,
            },
            graph_type="pdag",
            variables=tuple(federation.variables),
            edges=edges,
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

    def _max_depth(self, federation: Federation) -> int | None:
        limits = [self.max_cond_vars, federation.max_conditioning]
        return min((limit for limit in limits if limit is not None), default=None)

    def _test_on(self, federation: Federation) -> Any:
        test = self.ci_test
        if isinstance(test, FederatedTest):
            return test if test.federation is federation else test.on(federation)
        if isinstance(test, type):
            return test(federation, **self.test_options or {})
        if test is None or isinstance(test, str):
            return make_test(
                test or default_test_name(federation), federation, self.test_options or {}
            )
        return test

    def _skeleton_by_tests(
        self,
        test: Any,
        names: list[str],
        knowledge: Knowledge,
        max_depth: int | None,
        step: Callable[[], object],
    ) -> Skeleton:
        # A subclass that has its own `test_many` means it to be called.
        is_ours = getattr(type(test), "test_many", None) is FederatedTest.test_many
        if is_ours:
            test.check_alpha(self.alpha)
        judge = PValueJudge(
            test.evaluate_allowed if is_ours else through_test_many(test, names),
            self.alpha,
            knowledge.required,
        )
        skeleton = learn_skeleton(judge, knowledge, max_depth, step)
        if judge.refused:
            warn(
                f"{judge.refused:,} tests were too fine for some site's policy and were skipped, "
                "so some edges may be indirect."
            )
        return skeleton

    def _skeleton_by_votes(
        self,
        federation: Federation,
        knowledge: Knowledge,
        max_depth: int | None,
        step: Callable[[], object],
    ) -> Skeleton:
        federation.suitability.require_categorical(range(len(knowledge.allowed)), "FedPC by votes")
        depth = min(votes.MAX_DEPTH, votes.MAX_DEPTH if max_depth is None else max_depth)
        judge = votes.VoteJudge(federation, float(self.alpha))
        skeleton = learn_skeleton(judge, knowledge, depth, step)
        ends = sorted({(a, b) for a, _, b in unshielded_triples(skeleton.adjacent)})
        skeleton.separators = judge.separators(skeleton, ends, depth)
        return skeleton
