"""FedPC."""

from collections.abc import Callable, Mapping
from typing import Any

from fedextend import options
from fedextend.citests.base import FederatedTest
from fedextend.citests.referee import Referee, asks_sites_directly
from fedextend.discovery.ballots import note_what_votes_miss
from fedextend.discovery.constraint import votes
from fedextend.discovery.constraint.orientation import orient, unshielded_triples
from fedextend.discovery.constraint.skeleton import (
    BY_POLICY,
    MOST_TESTS_AT_A_DEPTH,
    UNTESTED,
    PValueJudge,
    Skeleton,
    cut_short,
    learn_skeleton,
)
from fedextend.discovery.estimator import FederatedEstimator, Progress
from fedextend.discovery.knowledge import Knowledge
from fedextend.discovery.registry import TESTS, default_test_name, make_test
from fedextend.discovery.result import Learned
from fedextend.errors import OptionError
from fedextend.federation.federation import Federation
from fedextend.federation.planning import planned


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

    def _plan(self, federation: Federation) -> Federation:
        if self.evidence == "votes":
            federation.suitability.require_categorical(
                range(len(federation.variables)), "FedPC by votes"
            )
            return planned(federation, for_tables=True)
        test = self._test_on(federation)
        if not isinstance(test, FederatedTest):
            return federation
        test.check_alpha(self.alpha)
        return planned(federation, for_tables=test.suits == "categorical")

    def _learn(self, federation: Federation, knowledge: Knowledge, bar: Progress) -> Learned:
        names = federation.schema.names
        max_depth = self._max_depth(federation)
        bar.unit = " depths"
        if self.evidence == "votes":
            test = None
            skeleton = self._skeleton_by_votes(federation, knowledge, max_depth, bar.update)
        else:
            test = self._test_on(federation)
            skeleton = self._skeleton_by_tests(test, federation, knowledge, max_depth, bar.update)
        if skeleton.gave_up:
            cause = f"The next would need over {MOST_TESTS_AT_A_DEPTH:,} tests. Use FedCSL."
            federation.note(*cut_short(skeleton.pairs(), skeleton.depth, names, cause))
        elif skeleton.depth == federation.max_conditioning != self.max_cond_vars:
            federation.note(*cut_short(skeleton.pairs(), skeleton.depth, names, BY_POLICY))
        edges, unsure = orient(skeleton, knowledge, names)
        separators: dict[tuple[int, int], tuple[int, ...] | None] = {
            pair: z for pair, z in skeleton.separators.items() if not skeleton.adjacent[pair]
        }
        separators |= dict.fromkeys(unsure)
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

    def _skeleton_by_tests(
        self,
        test: Any,
        federation: Federation,
        knowledge: Knowledge,
        max_depth: int | None,
        step: Callable[[], object],
    ) -> Skeleton:
        referee = Referee(test, federation, self.alpha)
        judge = PValueJudge(referee.outcomes, self.alpha, knowledge.required)
        skeleton = learn_skeleton(judge, knowledge, max_depth, step)
        federation.note(*referee.caveats(skeleton.adjacent.__getitem__, UNTESTED))
        return skeleton

    def _skeleton_by_votes(
        self,
        federation: Federation,
        knowledge: Knowledge,
        max_depth: int | None,
        step: Callable[[], object],
    ) -> Skeleton:
        depth = min(votes.MAX_DEPTH, votes.MAX_DEPTH if max_depth is None else max_depth)
        judge = votes.VoteJudge(federation, float(self.alpha))
        skeleton = learn_skeleton(judge, knowledge, depth, step)
        remedy = 'Use evidence="counts" (--evidence counts), which tests on all the rows.'
        untested = note_what_votes_miss(federation, judge.rows, remedy) if judge.rows else []
        skeleton.untested.update(pair for pair in untested if not skeleton.adjacent[pair])
        ends = sorted({(a, b) for a, _, b in unshielded_triples(skeleton.adjacent)})
        skeleton.separators = judge.separators(skeleton, ends, depth)
        return skeleton
