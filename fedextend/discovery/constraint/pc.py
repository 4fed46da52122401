"""FedPC.

PC-stable, with one batch of tests for each depth. A pair's separating set is the one with the
largest p-value at the depth that separates it. Meek's rules then run in sweeps. An edge that is
asked equally to point both ways stays undirected and is marked `conflict`.

- Forbidden pairs are tested like any other, so that forbidding an edge invents no collider.
- A pair is not tested given a variable of a later tier than both. A variable in no tier is free.
- A direction that knowledge settles is `by_knowledge`. A directed edge is a `conflict` only if it
  goes against a collider on which all separating sets agree.
- The depth is lowered to the sites' `max_conditioning`. A caveat names the edges that a larger set
  might have removed, and those whose tests were skipped.
- The search stops, with a caveat, before a depth that needs more than 20 million tests.
"""

from dataclasses import dataclass, field

from fedextend import options
from fedextend.discovery.ballots import note_what_votes_miss
from fedextend.discovery.constraint import votes
from fedextend.discovery.constraint.base import ConstraintEstimator
from fedextend.discovery.constraint.colliders import by_separators, unshielded_triples
from fedextend.discovery.constraint.orientation import orient
from fedextend.discovery.constraint.skeleton import Skeleton, learn_skeleton
from fedextend.discovery.estimator import Account, level_and_depth
from fedextend.discovery.progress import Progress
from fedextend.discovery.result import Learned
from fedextend.errors import OptionError
from fedextend.federation.federation import Federation
from fedextend.federation.participation import for_search
from fedextend.graphs.knowledge import Knowledge


@dataclass(eq=False, repr=False)
class FedPC(ConstraintEstimator):
    """Learn an equivalence class by PC-stable, with one batch of tests for each depth.

    Parameters
    ----------
    ci_test : str, test class or test, optional
        By default "fed_gsq" if all variables are categorical, and "fed_copula" otherwise. Any
        object with a `test_many` method will do. "g_sq" and "chi_square" are pgmpy's tests, which
        have Yates's correction.
    alpha, significance_level : float
        The level of the tests, under causal-learn's name or under pgmpy's. Give only one.
    max_cond_vars : int, optional
        The largest conditioning set. It is lowered to what the sites' policies allow.
    expert_knowledge : ExpertKnowledge, BackgroundKnowledge, dict or path, optional
        Tiers, forbidden edges and required edges. No pair is tested given a later tier.
    show_progress : bool
    collider_rule : "majority", "separating_set" or "causal-learn"
        "majority" lets every set of neighbours that separates a pair vote, in one more batch, and
        believes the stronger of two colliders that clash. "separating_set" goes by the one set
        that removed the edge, as votes always do. "causal-learn" goes by the union of the sets
        that passed at that depth.
    evidence : "tests" or "votes"
        "votes" is the method of Huang et al. (2023): each site prunes with G² on its own rows, to
        depth 3, and an edge stays while 30% of the sites keep it. "counts" means "tests".
    test_options : dict, optional
        Arguments for a test that is given by name, such as `{"sites": "stratified"}`.
    n_resamples : int
        Refit this many times on 80% of each site's rows, to add `stability` to `edges_`.
    rng : int, numpy Generator or None
        Seeds the resamples.
    return_type : "pdag", "cpdag" or "dag"
        With "dag", `causal_graph_` and `adjacency_matrix_` hold one DAG of the class.

    Attributes
    ----------
    causal_graph_ : pgmpy PDAG or DAG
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

    title = "FedPC"
    graph_type = "pdag"

    return_type: str = field(default="pdag", kw_only=True)

    @classmethod
    def describe(cls, learned: Learned) -> Account:
        lead = (
            "An equivalence class of causal graphs was learned by PC-stable (Colombo and Maathuis, "
            "2014), with"
        )
        if learned.settings.get("evidence") != "votes":
            return cls.with_test(lead, learned)
        level = level_and_depth(learned.settings)
        return Account(f"{lead} votes on each site's own G² tests (Huang et al., 2023){level}.")

    def _validate(self) -> None:
        options.one_of("evidence", self.evidence, ("tests", "counts", "votes"))
        super()._validate()
        if self.evidence != "votes":
            return
        if self.ci_test not in (None, "fed_gsq") or self.test_options:
            raise OptionError(
                'With evidence="votes" each site runs its own G² tests; drop ci_test.'
            )
        if self.collider_rule == "causal-learn":
            raise OptionError(
                'With evidence="votes" the sites vote on one separating set; drop collider_rule.'
            )

    def _taking_part(self, federation: Federation) -> Federation:
        if self.evidence == "votes":
            federation.suitability.require_categorical(
                range(len(federation.variables)), "FedPC by votes"
            )
            return for_search(federation, for_tables=True)
        return super()._taking_part(federation)

    def _learn(self, federation: Federation, knowledge: Knowledge, bar: Progress) -> Learned:
        if self.evidence == "votes":
            test, skeleton = None, self._skeleton_by_votes(federation, knowledge, bar)
            verdicts = by_separators(skeleton, skeleton.separators)
        else:
            search = self._search(federation, knowledge, bar)
            test, skeleton = search.test, search.skeleton
            verdicts = search.verdicts()
            search.note_skipped()
        edges = orient(skeleton, verdicts, knowledge, federation.schema.names)
        return self._result(edges, skeleton, federation, knowledge, test)

    def _skeleton_by_votes(
        self, federation: Federation, knowledge: Knowledge, bar: Progress
    ) -> Skeleton:
        depth = self._max_depth(federation, votes.MAX_DEPTH) or 0
        judge = votes.VoteJudge(federation, self._level)
        skeleton = learn_skeleton(judge, knowledge, depth, bar.begin_batch)
        remedy = 'Use evidence="counts" (--evidence counts), which tests on all the rows.'
        untested = note_what_votes_miss(federation, judge.rows, remedy) if judge.rows else []
        skeleton.untested.update(pair for pair in untested if not skeleton.adjacent[pair])
        ends = sorted({(a, b) for a, _, b in unshielded_triples(skeleton.adjacent)})
        skeleton.separators = judge.separators(skeleton, knowledge, ends, depth)
        return skeleton
