"""FedFCI."""

from collections.abc import Mapping
from typing import Any

from fedextend import options
from fedextend.discovery.constraint.base import ConstraintEstimator
from fedextend.discovery.constraint.orientation import orient_pag
from fedextend.discovery.knowledge import Knowledge
from fedextend.discovery.progress import Progress
from fedextend.discovery.result import Learned
from fedextend.federation.federation import Federation


class FedFCI(ConstraintEstimator):
    """Learn a partial ancestral graph by FCI, which allows for causes that nobody measured.

    Parameters
    ----------
    ci_test, alpha, show_progress, test_options, n_resamples, rng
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

    def __init__(
        self,
        ci_test: Any = None,
        alpha: float = 0.01,
        max_cond_vars: int | None = None,
        expert_knowledge: Any = None,
        show_progress: bool = True,
        *,
        collider_rule: str = "majority",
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
        self.collider_rule = collider_rule
        self.evidence = evidence
        self.test_options = test_options
        self.n_resamples = n_resamples
        self.rng = rng

    def _validate(self) -> None:
        options.one_of("FCI's evidence", self.evidence, ("tests", "counts"))
        super()._validate()

    def _learn(self, federation: Federation, knowledge: Knowledge, bar: Progress) -> Learned:
        test = self._test_on(federation)
        search = self._search(test, federation, knowledge, bar)
        skeleton = search.skeleton()
        search.thin_by_possible_d_sep(skeleton)
        verdicts = search.verdicts(skeleton)
        names = federation.schema.names
        edges = orient_pag(skeleton, verdicts, search.discriminator(skeleton), knowledge, names)
        search.note_skipped(skeleton)
        return self._result("FCI", "pag", edges, skeleton, test, federation, knowledge)
