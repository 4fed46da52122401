"""What the estimators share: the steps around the learning itself.

`stability` comes from refits on 80% of each site's rows, drawn without replacement: repeated rows
would make a G² test reject too often.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from fedextend import catalogue, options
from fedextend.caveats import Caveat, Fit, warn_of
from fedextend.discovery.probabilities import with_probabilities
from fedextend.discovery.progress import Progress
from fedextend.discovery.result import EdgeRecord, Finish, GraphType, GraphViews, Learned, in_order
from fedextend.discovery.scikit import ScikitEstimator
from fedextend.discovery.study_record import StudyRecord, record_of
from fedextend.errors import OptionError, counted
from fedextend.federation.federation import Federation
from fedextend.federation.participation import for_resamples
from fedextend.federation.quality.stops import check_before_search
from fedextend.federation.suitability import Suits
from fedextend.graphs.knowledge import Knowledge, describe_knowledge, resolve_knowledge
from fedextend.opening.federating import Tables, as_federation

# Rows are too few if they are under both of these, or fewer than the columns.
_ROWS_A_COLUMN = 3
_ENOUGH_ROWS = 100
_NOT_SAVED = ("show_progress", "significance_level", "return_type")


class _Default(float):
    """Tells a level that was left alone from the same number given on purpose."""


DEFAULT_ALPHA = _Default(0.01)


class Account(NamedTuple):
    """What a report says of a fit's method."""

    sentence: str
    # Whether missing values were filled by EM, where other methods use the complete rows.
    fills_missing: bool = False
    # A sentence, if it does neither.
    on_missing: str = ""


class FederatedEstimator(GraphViews, ScikitEstimator):
    """Base of the estimators. A subclass supplies `_validate`, `_learn` and `describe`."""

    # A result stores it as its `method`, and is described by it, so it never changes.
    title: ClassVar[str]
    graph_type: ClassVar[GraphType]
    suits: ClassVar[Suits] = "any"
    # Whether the sites run tests that nobody can choose.
    has_own_tests: ClassVar[bool] = False
    alpha: float
    significance_level: float | None
    expert_knowledge: Any
    show_progress: bool
    n_resamples: int
    rng: options.Seed

    def fit(self, X: Federation | Tables, y: None = None) -> Self:
        """Learn the graph from a federation, or from anything that `federate` takes."""
        named_in_pgmpy = self._settings_named_in_pgmpy()
        options.whole_number("n_resamples", self.n_resamples)
        seed = options.seed_of(self.rng)
        self._validate()
        before: list[Caveat] = []
        federation = as_federation(X).noting(before, quiet=not self.show_progress)
        check_before_search(federation, self._reads(federation))
        schema, class_name = federation.schema, type(self).__name__
        federation.suitability.require(self.suits, range(len(schema.names)), class_name)
        knowledge = resolve_knowledge(self.expert_knowledge, schema.names, schema.outcomes)
        if self.n_resamples:
            federation = for_resamples(federation)
        federation = self._taking_part(federation)
        warn_of(before)

        during: list[Caveat] = []
        with Progress(class_name, shown=self.show_progress) as bar:
            learned, finish = self._outline(federation.noting(during), knowledge, bar)
        edges = learned.edges
        if self.n_resamples:
            edges = self._with_stability(edges, federation.noting([]), knowledge, seed)

        settings = self._settings(federation) | named_in_pgmpy | learned.settings
        learned = replace(learned, edges=edges, settings=settings)
        study = record_of(federation, self._exact_rows(learned, federation))
        # A site states the rows of its table, which may be one of counts.
        during += [] if schema.roles.count else too_few_rows(study)
        caveats = (*federation.caveats, *before, *during)
        self._set_learned(replace(learned, caveats=caveats, study=study), finish)
        warn_of(during)
        return self

    def score(self, X: Any = None, true_graph: Any = None, metric: Any = None) -> Any:
        """Judge `causal_graph_` by one of `pgmpy.metrics`, as pgmpy's estimators do.

        Parameters
        ----------
        X : DataFrame, optional
            Rows, or `placeholder_frame(fed)` with a metric that has a federated test or score.
        true_graph : pgmpy DAG, optional
        metric : str or metric, optional
            By default the correlation score for `X`, and the SHD for `true_graph`.
        """
        from pgmpy.base import DAG
        from pgmpy.causal_discovery import PC

        graph = self.causal_graph_
        if isinstance(X, Federation | list | dict):
            raise OptionError(
                "pgmpy's metrics take a frame and a test. Call score(placeholder_frame(fed), "
                "metric=CorrelationScore(ci_test=pgmpy_test(FedChiSq(fed, yates=True))))."
            )
        try:
            return PC.score(self, X, true_graph, metric)
        except ValueError as error:
            if not isinstance(graph, DAG):
                error.add_note('Most metrics need return_type="dag". compare() takes any graph.')
            raise

    @property
    def _level(self) -> float:
        """The level of the tests, under whichever of its two names it was given."""
        if self.significance_level is None:
            return options.fraction("alpha", self.alpha)
        if not isinstance(self.alpha, _Default) and self.alpha != self.significance_level:
            raise OptionError(
                f"alpha={self.alpha!r} and significance_level={self.significance_level!r} are two "
                "names for one level. Give only one of them."
            )
        return options.fraction("significance_level", self.significance_level)

    def _settings_named_in_pgmpy(self) -> dict[str, Any]:
        """Check `significance_level` and `return_type`, and give what a result keeps of them."""
        settings: dict[str, Any] = {"alpha": self._level} if hasattr(self, "alpha") else {}
        asked = getattr(self, "return_type", self.graph_type)
        if asked != self.graph_type:
            settings["return_type"] = options.one_of("return_type", asked, ("dag", "pdag", "cpdag"))
        return settings

    @classmethod
    def describe(cls, learned: Learned) -> Account:
        """From what the result records. A stored one may have fewer settings."""
        return Account(f"The graph was learned by {learned.method}.")

    def _reads(self, federation: Federation) -> Fit:
        """What the search takes from a column."""
        return "tables" if self.suits == "categorical" else "values"

    def _taking_part(self, federation: Federation) -> Federation:
        """The sites that take part in the whole fit."""
        return federation

    def _validate(self) -> None:
        raise NotImplementedError

    def _learn(self, federation: Federation, knowledge: Knowledge, bar: Progress) -> Learned:
        raise NotImplementedError

    def _outline(
        self, federation: Federation, knowledge: Knowledge, bar: Progress
    ) -> tuple[Learned, Finish | None]:
        """In place of `_learn`, for a method whose evidence is slow and needs no further round."""
        return self._learn(federation, knowledge, bar), None

    def _refit(self, resample: Federation, knowledge: Knowledge) -> Iterable[EdgeRecord]:
        """The edges alone, for which a method may skip work."""
        return self._learn(resample, knowledge, Progress()).edges

    def _found(self, federation: Federation, edges: Iterable[EdgeRecord], **more: Any) -> Learned:
        """What `_learn` returns. `more` holds the other fields that the method fills."""
        if draws := more.get("draws"):
            edges = with_probabilities(edges, draws)
        return Learned(
            method=self.title,
            graph_type=self.graph_type,
            variables=tuple(federation.variables),
            edges=in_order(edges),
            **more,
        )

    def _exact_rows(self, learned: Learned, federation: Federation) -> int | None:
        """The study's rows, if the fit came by them."""
        summary = learned.settings.get("epsilon") is None and federation.memory.recall("summary")
        return int(summary.presence.rows) if summary else None

    def _with_stability(
        self, edges: tuple[EdgeRecord, ...], federation: Federation, knowledge: Knowledge, seed: int
    ) -> tuple[EdgeRecord, ...]:
        """Add the share of resamples that find each edge, and that find its marks too."""
        # Counts each pair, and each pair with its marks.
        times_found: Counter[object] = Counter()
        seeds = np.random.default_rng(seed).integers(2**63, size=self.n_resamples).tolist()
        with Progress("Resampling", len(seeds), self.show_progress) as bar:
            for resample in seeds:
                for edge in self._refit(federation.resampled(resample), knowledge):
                    times_found.update(_pair_and_marks(edge))
                bar.update()

        def with_shares(edge: EdgeRecord) -> EdgeRecord:
            of_pair, of_marks = (times_found[key] / len(seeds) for key in _pair_and_marks(edge))
            return replace(edge, stability=of_pair, direction_stability=of_marks)

        return tuple(map(with_shares, edges))

    def _settings(self, federation: Federation) -> dict[str, Any]:
        settings = {
            name: value for name, value in self.get_params().items() if name not in _NOT_SAVED
        }
        settings["expert_knowledge"] = describe_knowledge(
            self.expert_knowledge, federation.schema.names
        )
        return as_saved(settings | federation.settings)


def as_saved(settings: dict[str, Any]) -> dict[str, Any]:
    """In the plain types that they have after saving and loading."""

    def plain(value: object) -> object:
        return value.item() if isinstance(value, np.generic) else repr(value)

    return msgspec.json.decode(msgspec.json.encode(settings, enc_hook=plain))


def too_few_rows(study: StudyRecord) -> list[Caveat]:
    stated = [site.rows or 0 for site in study.sites]
    columns = len(study.types)
    rows = study.rows or (sum(stated) if all(stated) else None)
    if rows is None or rows >= min(_ROWS_A_COLUMN * columns, max(_ENOUGH_ROWS, columns)):
        return []
    text = (
        f"There are only {'' if study.rows else 'about '}{rows:,} rows for {columns:,} columns. "
        "Among so many pairs, some look linked by chance, so expect false edges and many missed "
        "ones. Keep only the columns that matter (exclude=, --exclude), or add sites."
    )
    return [catalogue.FEW_ROWS(text)]


def level_and_depth(settings: dict[str, Any]) -> str:
    """The words that follow the name of a search's test."""
    level = f" at level {settings['alpha']}" if "alpha" in settings else ""
    depth = settings.get("max_cond_vars")
    return level if depth is None else f"{level}, given at most {counted(depth, 'variable')}"


def briefly(setting: object) -> str:
    return f"{setting:.3g}" if isinstance(setting, int | float) else str(setting)


def _pair_and_marks(record: EdgeRecord) -> tuple[object, object]:
    edge = record.edge
    return edge.pair, frozenset(edge.marks().items())
