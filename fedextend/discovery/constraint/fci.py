"""FedFCI.

FCI starts from FedPC's skeleton. One batch confirms its colliders as in RFCI (Colombo et al. 2012),
and one tries the subsets of possible-d-sep, kept to the pair's possible ancestors on paths between
the two. The collider rule and Zhang's (2008) ten rules then set the marks. Where two uses of a rule
contradict each other or close a cycle, the circles stay and the edge is a `conflict`.

- Knowledge is applied before the rules. "a does not cause b" is an arrowhead at a, and a required
  edge is a → b. Tiers and `max_cond_vars` bound the sets of every phase.
- Possible-d-sep leaves out its largest sets, with a caveat, rather than run over a million tests.
- A discriminating path decides nothing if the separating set of its ends lacks one of its
  colliders.

`collider_rule="causal-learn"` also takes that library's possible-d-sep, which stops at the first
collider of a path and so can keep a false edge, and its tests on discriminating paths. Without
knowledge or `max_cond_vars` the graph is then that of its `fci`, except where `fci`:

- depends on the order of the columns or on the hash seed. It shrinks possible-d-sep as edges go,
  keeps the first set that passes, and lets the first of two clashing rules win;
- closes a directed cycle;
- misapplies a rule. It skips R4 in a pass in which R1 to R3 changed nothing, tries R8 in one
  direction only, can miss a path in R5 and R9, and accepts covered paths in R10.
"""

from fedextend import options
from fedextend.discovery.constraint.base import ConstraintEstimator
from fedextend.discovery.constraint.orientation import orient_pag
from fedextend.discovery.estimator import Account
from fedextend.discovery.progress import Progress
from fedextend.discovery.result import Learned
from fedextend.federation.federation import Federation
from fedextend.graphs.knowledge import Knowledge


class FedFCI(ConstraintEstimator):
    """Learn a partial ancestral graph by FCI, which allows for causes that nobody measured.

    Parameters
    ----------
    ci_test, alpha, significance_level, show_progress, test_options, n_resamples, rng
        As in :class:`FedPC`.
    max_cond_vars : int, optional
        The largest conditioning set, in every phase. It is lowered to what the sites allow.
    expert_knowledge : ExpertKnowledge, BackgroundKnowledge, dict or path, optional
        Tiers, forbidden edges and required edges. "a does not cause b" is an arrowhead at a.
    collider_rule : "majority", "separating_set" or "causal-learn"
        As in :class:`FedPC`. "causal-learn" also takes that library's narrower possible-d-sep.
    evidence : "tests"
        "counts" means the same. FCI has no form by votes.

    Attributes
    ----------
    general_graph_ : causal-learn GeneralGraph
    skeleton_ : networkx Graph
    adjacency_matrix_, edges_, caveats_ : DataFrame
    separating_sets_ : dict

    Examples
    --------
    >>> import fedextend as fx
    >>> model = FedFCI(show_progress=False).fit(fx.datasets.example_study().sites)
    >>> model.edges_.set_index(["source", "target"]).kind["smoking", "heart_disease"]
    'partially_directed'
    """

    title = "FCI"
    graph_type = "pag"

    @classmethod
    def describe(cls, learned: Learned) -> Account:
        return cls.with_test("A partial ancestral graph was learned by FCI, with", learned)

    def _validate(self) -> None:
        options.one_of("FCI's evidence", self.evidence, ("tests", "counts"))
        super()._validate()

    def _learn(self, federation: Federation, knowledge: Knowledge, bar: Progress) -> Learned:
        search = self._search(federation, knowledge, bar)
        search.thin_by_possible_d_sep()
        skeleton, names = search.skeleton, federation.schema.names
        edges = orient_pag(skeleton, search.verdicts(), search.discriminator(), knowledge, names)
        search.note_skipped()
        return self._result(edges, skeleton, federation, knowledge, search.test)
