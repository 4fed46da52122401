"""FedBOSS."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

from msgspec.structs import replace

from fedextend import catalogue, options
from fedextend.caveats import Caveat
from fedextend.discovery.boss import compiling
from fedextend.discovery.boss.evidence import Evidence
from fedextend.discovery.boss.filling import summary_for_search
from fedextend.discovery.boss.learning import BestDag, default_restarts, learn
from fedextend.discovery.boss.records import as_pag, records_of, with_site_slopes
from fedextend.discovery.boss.within_sites import checked_within_sites
from fedextend.discovery.estimator import Account, FederatedEstimator, briefly
from fedextend.discovery.probabilities import about_size
from fedextend.discovery.progress import Progress
from fedextend.discovery.result import EdgeRecord, Finish, Learned, SiteEffect
from fedextend.discovery.trust import check_trust
from fedextend.errors import OptionError, listed, warn
from fedextend.federation.federation import Federation
from fedextend.graphs.knowledge import Arc, Knowledge
from fedextend.limits import LONG_SECONDS
from fedextend.runtime import thread_count
from fedextend.stats.blocks import FORMS, Scatter
from fedextend.summary.caveats import note_differences
from fedextend.summary.fetching import MOST_EM_ROUNDS, summary_of
from fedextend.summary.summary import Summary

# Of the search without tiers, which only serves to count its arrows.
_UNAIDED_RESTARTS = 4
# At 500 variables.
_SECONDS_A_START = 1.0


@dataclass(eq=False, repr=False)
class FedBOSS(FederatedEstimator):
    """Learn an equivalence class over columns of any type, from one summary.

    The search is over orders of the variables (Andrews et al., 2023), with a BIC in which a
    variable may have an intercept for each site. That removes confounding by site, and the
    variables that differ by site help to direct edges. Missing values are filled by EM.

    Parameters
    ----------
    penalty : float
        Each parameter costs this many times (log n) / 2. More gives fewer edges.
    basis : "auto", 1 or 3
        The terms of a continuous column: a straight one, or two curved ones as well. "auto" uses
        curved terms only where the data pays for them.
    sites : "auto", "pooled" or "stratified"
        Whether each site has its own intercepts. "auto" takes the better form for each variable.
    n_restarts : int, optional
        By default up to 64, and fewer for many variables.
    expert_knowledge : ExpertKnowledge, BackgroundKnowledge, dict or path, optional
        Tiers, forbidden edges and required edges.
    n_resamples : int
        Refit this many times on 80% of each site's rows, to add `stability` to `edges_`.
    rng : int, numpy Generator or None
        Seeds the restarts, the draws of graphs and the resamples.
    show_progress : bool
    epsilon : float, optional
        At private sites, the most to spend on the summary. By default half of the budget, or all
        that is left if the plan has no effects. A summary that the federation already holds is used
        for free, unless this asks for a better one.
    force : bool
        Spend even if the budget is too small to show much.
    n_jobs : int, optional
        The most threads for the search. The result does not depend on it.
    hidden_causes : bool
        Allow for unmeasured common causes, and give a partial ancestral graph (PAG), as FCI does.
    return_type : "pdag", "cpdag" or "dag"
        With "dag", `causal_graph_` and `adjacency_matrix_` hold one DAG of the class.
    trust : float, optional
        The probability that the model holds, which by default is judged from the data. With 1,
        the probabilities are the plain posterior.

    Attributes
    ----------
    causal_graph_ : pgmpy PDAG or DAG
    general_graph_ : causal-learn GeneralGraph
    skeleton_ : networkx Graph
    adjacency_matrix_, edges_, site_effects_, caveats_ : DataFrame
    arrow_probabilities_ : DataFrame
        For every pair, the probability that the row is a direct cause of the column.
    trust_ : float
        The lower it is, the nearer to a coin are the directions that only the data gave.

    Examples
    --------
    >>> import fedextend as fx
    >>> study = fx.datasets.simulated_study("shifted", n_variables=8, mean_degree=2)
    >>> model = FedBOSS(show_progress=False).fit(study.sites)
    >>> list(model.site_effects_.query("differs").variable) == study.site_effects
    True
    """

    title = "FedBOSS"
    graph_type = "pdag"

    penalty: float = 1.0
    basis: str | int = "auto"
    sites: str = "auto"
    n_restarts: int | None = None
    expert_knowledge: Any = None
    n_resamples: int = 0
    rng: options.Seed = 0
    show_progress: bool = True
    epsilon: float | None = None
    _: KW_ONLY
    force: bool = False
    n_jobs: int | None = None
    hidden_causes: bool = False
    return_type: str = "pdag"
    trust: float | None = None

    @classmethod
    def describe(cls, learned: Learned) -> Account:
        settings = learned.settings
        text = (
            "An equivalence class of causal graphs was learned by best order score search (Andrews "
            "et al., 2023) on the sites' summed cross-products, with the Bayesian information "
            f"criterion (penalty {briefly(settings.get('penalty', 1))})."
        )
        if any(effect.differs for effect in learned.site_effects):
            text += " Variables that differed by site had an intercept for each site."
        if any(edge.differs_by_site is not None for edge in learned.edges):
            differing = [f"{e.source} and {e.target}" for e in learned.edges if e.differs_by_site]
            text += " Edges were also tested with each site's own slopes."
            text += f" The slope differed by site for {listed(differing)}." if differing else ""
        if learned.trust is not None:
            trust = f"{learned.trust:.0%}" if learned.trust >= 0.01 else "under 1%"
            text += (
                f" The probability that this model holds was estimated as {trust}, and directions "
                "that came from the data alone were discounted accordingly."
            )
        if settings.get("curved"):
            text += " Curved terms were allowed where they improved it."
        if settings.get("log_scale"):
            text += " Very skewed variables were on a log-like scale."
        if learned.graph_type == "pag":
            text += (
                " It was then turned into a partial ancestral graph, which allows for unmeasured "
                "common causes."
            )
        return Account(text, fills_missing=True)

    def _validate(self) -> None:
        options.positive("penalty", self.penalty)
        options.one_of("basis", self.basis, ("auto", 1, 3))
        options.one_of("sites", self.sites, FORMS)
        options.one_of("hidden_causes", self.hidden_causes, (True, False))
        if self.hidden_causes and self.return_type == "dag":
            raise OptionError("A DAG cannot show hidden causes. Drop return_type or hidden_causes.")
        if self.n_restarts is not None:
            options.whole_number("n_restarts", self.n_restarts)
        if self.epsilon is not None:
            options.positive("epsilon", self.epsilon)
        thread_count(self.n_jobs)
        check_trust(self.trust)
        compiling.start()

    def _taking_part(self, federation: Federation) -> Federation:
        if federation.policies.are_private and (self.n_resamples or self.basis == 3):
            raise OptionError(
                "A private summary is one release with straight terms only, so it takes neither "
                "n_resamples nor basis=3. Nothing was spent."
            )
        size = len(federation.variables)
        starts = 1 + (default_restarts(size) if self.n_restarts is None else self.n_restarts)
        seconds = _SECONDS_A_START * (size / 500) ** 3 * starts * (1 + self.n_resamples)
        if seconds > LONG_SECONDS:
            warn(
                f"The search may take about {seconds / 60:.0f} minutes of one core. To shorten "
                "that, leave out columns, or lower n_restarts and n_resamples."
            )
        return federation

    def _outline(
        self, federation: Federation, knowledge: Knowledge, bar: Progress
    ) -> tuple[Learned, Finish | None]:
        schema, summary = federation.schema, self._summary(federation, bar)
        federation.notes.add(*summary.caveats)
        if self.sites == "pooled":
            note_differences(federation, summary.scatter)
        found = self._search(summary.scatter, knowledge, bar)
        edges: Iterable[EdgeRecord] = records_of(found, summary, knowledge, schema.names)
        gone: set[Arc] = set()
        if self.sites != "pooled" and summary.uneven:
            gone, differing = checked_within_sites(federation, summary, found, knowledge)
            # They go only now: a search without them would bend other edges to stand in for them.
            edges = with_site_slopes(edges, gone, differing, schema.names)
        federation.notes.add(*about_size(schema.names))
        unaided = partial(self._learner(), summary.scatter, n_restarts=_UNAIDED_RESTARTS)
        seed, threads = options.seed_of(self.rng), thread_count(self.n_jobs)
        evidence = Evidence(
            found, summary, knowledge, schema, gone, self.trust, unaided, seed, threads
        )
        learned = self._recorded(federation, summary, found, edges)
        if not self.hidden_causes:
            return learned, evidence.added_to
        bar.begin("FedBOSS: weighing other graphs")
        edges = as_pag(learned.edges, found, summary, knowledge, schema, evidence.model_fails)
        learned = evidence.added_to(replace(learned, graph_type="pag", edges=tuple(edges)))
        federation.notes.add(*learned.caveats, *_about_shaky_arrows(learned, schema.names))
        return learned, None

    def _recorded(
        self, federation: Federation, summary: Summary, found: BestDag, edges: Iterable[EdgeRecord]
    ) -> Learned:
        names, spent = federation.schema.names, summary.privacy
        gains = dict(zip(names, found.site_gains.round(6).tolist(), strict=True))
        settings = {
            "curved": [name for name, flag in zip(names, found.curved, strict=True) if flag],
            "log_scale": [names[column] for column, *_ in summary.layout.bends],
            # "sites" is taken by the names of the sites.
            "site_intercepts": self.sites,
            "epsilon": spent and spent.epsilon,
            "delta": spent and spent.delta,
        }
        return self._found(
            federation,
            edges,
            settings=settings,
            kept_columns=("pvalue", "sign"),
            site_effects=tuple(SiteEffect(v, gains[v] > 0, gains[v]) for v in federation.variables),
        )

    def _refit(self, resample: Federation, knowledge: Knowledge) -> Iterable[EdgeRecord]:
        summary, schema = self._summary(resample, Progress()), resample.schema
        found = self._search(summary.scatter, knowledge)
        edges = records_of(found, summary, knowledge, schema.names)
        return as_pag(edges, found, summary, knowledge, schema) if self.hidden_causes else edges

    def _summary(self, federation: Federation, bar: Progress) -> Summary:
        step = bar.begin("FedBOSS: the summary")
        if federation.schema.has_gaps and not federation.policies.are_private:
            step = bar.begin("FedBOSS: rounds of filling in missing values", MOST_EM_ROUNDS)
        summary = summary_of(federation, self.epsilon, self.force, step)
        return summary_for_search(federation, summary, thread_count(self.n_jobs), bar)

    def _learner(self) -> Callable[..., BestDag]:
        threads = thread_count(self.n_jobs)
        return partial(
            learn, penalty=float(self.penalty), basis=self.basis, sites=self.sites, threads=threads
        )

    def _search(
        self, scatter: Scatter, knowledge: Knowledge, bar: Progress | None = None
    ) -> BestDag:
        return self._learner()(
            scatter,
            knowledge.allowed,
            knowledge.required,
            n_restarts=self.n_restarts,
            seed=options.seed_of(self.rng),
            bar=bar,
        )


def _about_shaky_arrows(learned: Learned, names: list[str]) -> list[Caveat]:
    text = (
        "Some arrows are in doubt even if no cause is hidden: graphs without them, or with "
        "them reversed, fit about as well. Settle them with expert_knowledge."
    )
    shaky = [(names.index(a), names.index(b)) for a, b in sorted(learned.shaky_arrows())]
    return catalogue.SHAKY_ARROWS.of_pairs(shaky, names, text)
