"""The federated tests as causal-learn `CIT` objects.

`pc` and `fci` ask one test at a time, and each would be a round. So when a stable search without
background knowledge starts, the adapter runs its skeleton's tests in batches, and causal-learn
finds them cached.

A test that a site refuses counts as dependent, with a warning. Only an `fci` without `depth` raises
`PolicyError` at the sites' `max_conditioning`, since it would go on to try ever larger sets in
vain.
"""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from causallearn.utils.cit import CIT_Base, register_ci_test

from fedextend import options
from fedextend.adapters.guards import NoData, review_knowledge
from fedextend.arrays import Array
from fedextend.callers import frames_in
from fedextend.caveats import caveat_table
from fedextend.citests.hosted import HostedTest
from fedextend.citests.registry import TESTS, make_test
from fedextend.discovery.constraint.skeleton import PValueJudge, learn_skeleton
from fedextend.discovery.hosted import RECORD_KEY, HostedSearch
from fedextend.errors import OptionError, SchemaError, listed, warn
from fedextend.federation.federation import Federation, require_federation
from fedextend.federation.quality.stops import check_before_search
from fedextend.graphs.knowledge import resolve_knowledge
from fedextend.opening.federating import federate

# The options that go to federate() when the sites are simulated by `site_labels`.
_SIMULATION_OPTIONS = ("types", "aggregation", "policy", "bins", "missing", "n_jobs")
# What the guards below read from each search of causal-learn's.
_READ_FROM = {
    "pc": {"alpha", "background_knowledge", "max_k", "mvpc", "node_names", "stable"},
    "fci": {"alpha", "background_knowledge", "depth", "node_names"},
}
# The further arguments that a saved result keeps.
_RECORDED = ("alpha", "stable", "uc_rule", "uc_priority", "max_k", "depth", "max_path_length")
_NO_DATA = NoData(
    "placeholder(fed) holds no data, so only pc and fci can use it, with federation=fed and a "
    f"federated test: {listed(TESTS)}. For a search on scores such as ges, grasp or boss, use "
    "FedBOSS or FedCSL, or pass surrogate_rows(fed)."
)


class FederatedCIT(CIT_Base):
    """Answers causal-learn's (x, y, set) with a federated test, by position in `variables`."""

    method: str

    def __init__(
        self,
        data: Array,
        federation: Federation | None = None,
        site_labels: Any = None,
        cache_path: str | None = None,
        **settings: Any,
    ) -> None:
        search = _calling_search()
        if search.get("mvpc") or search.get("mvcdnod"):
            raise OptionError(
                "mvpc reads the rows itself, so it cannot be federated. Drop mvpc=True: each "
                "federated test already uses the rows that are complete for it."
            )
        if cache_path is not None:
            raise OptionError(
                "cache_path is refused: causal-learn cannot tell one study's cache file from "
                "another's, and would reuse stale p-values. Tests are cached in memory anyway."
            )
        if federation is None and site_labels is not None:
            simulation = {
                name: settings.pop(name) for name in _SIMULATION_OPTIONS if name in settings
            }
            federation = federate(_split(data, site_labels, search.get("node_names")), **simulation)
        elif federation is None or site_labels is not None:
            misspelt = "".join(
                options.suggestion(name, ["federation", "site_labels"]) for name in settings
            )
            raise OptionError(f"{self.method} needs either federation= or site_labels=.{misspelt}")
        self.test = make_test(self.method, federation, settings)
        self._variables = federation.variables
        _check_columns(data, self._variables, search.get("node_names"))
        self._indices = [federation.index_of(name) for name in self._variables]
        # Larger sets go straight to the sites, whose refusal ends the search.
        self._largest_set: int | None = None
        self._hosted = None
        # The search's record, until its graph exists to carry it.
        self._record = None
        if "alpha" in search:
            self._hosted = HostedTest(self.test, search["alpha"])
            check_before_search(federation, self.test.reads)
            self._record = self._record_of(self._hosted, search)
            self._work_ahead(self._hosted, search)
        super().__init__(_filled(np.nan, len(self._variables)))
        # It would be the placeholder's. Each result of `self.test` has its own `n`.
        del self.sample_size

    def _record_of(self, hosted: HostedTest, search: dict[str, Any]) -> HostedSearch:
        knowledge, caveats = review_knowledge(search, len(self._variables))
        self.test.federation.notes.add(*caveats)
        settings = {name: search[name] for name in _RECORDED if name in search}
        settings |= {"ci_test": repr(self.test), "expert_knowledge": knowledge}
        method = "causal-learn's FCI" if "depth" in search else "causal-learn's PC"
        return HostedSearch(method, settings, hosted, search.get("node_names") is not None)

    def _leave_record(self) -> None:
        """On the graph that is being searched, since `fci` returns nothing that holds its test."""
        for frame in frames_in("causallearn.graph.GraphClass"):
            frame.f_locals["self"].G.add_attribute(RECORD_KEY, self._record)
        self._record = None

    def _work_ahead(self, hosted: HostedTest, search: dict[str, Any]) -> None:
        """Run the tests of causal-learn's skeleton phase in batches, so that it finds them done.

        Its stable search asks exactly these tests, but one at a time, and each would be a round.
        """
        federation = self.test.federation
        names = federation.schema.names
        depth = search.get("max_k", search.get("depth"))
        depth = int(depth) if isinstance(depth, Integral) and int(depth) >= 0 else None
        if "depth" in search and depth is None:
            # An unbounded fci would try every subset of its large sets, in vain past the limit.
            self._largest_set = hosted.federation.max_conditioning
        if not search.get("stable", True) or search.get("background_knowledge") is not None:
            federation.sender.expect(0, requests=len(names) * (len(names) - 1) / 2)
            return
        judge = PValueJudge(
            lambda items: np.nan_to_num(hosted.outcomes(items)), search["alpha"], ()
        )
        learn_skeleton(judge, resolve_knowledge(None, names), depth)
        hosted.warn()

    def __call__(self, X: Any, Y: Any, condition_set: Iterable[int] | None = None) -> float:
        if self._record is not None:
            self._leave_record()
        given = [] if condition_set is None else list(condition_set)
        limit = self._largest_set
        if self._hosted is None or (limit is not None and len(given) > limit):
            return self.test.test(self._named(X), self._named(Y), self._named(given)).pvalue
        index = self._indices
        return self._hosted.pvalue(index[X], index[Y], {index[z] for z in given})

    @property
    def caveats_(self) -> pd.DataFrame:
        """What the search has skipped or doubts, as in an estimator's `caveats_`."""
        return caveat_table(self._hosted.caveats() if self._hosted else ())

    def _named(self, positions: Any) -> list[str]:
        several = isinstance(positions, Iterable)
        return [self._variables[position] for position in (positions if several else [positions])]

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _adapter(name: str) -> type:
    """Named at module level, so that a result which holds one can be pickled."""
    title = f"{TESTS[name].rpartition(':')[2]}CIT"
    return globals().setdefault(title, type(title, (FederatedCIT,), {"method": name}))


def register() -> list[str]:
    """Make the federated tests known to causal-learn, and return their names."""
    for name in TESTS:
        register_ci_test(name, _adapter(name))
    return list(TESTS)


def placeholder(federation: Federation) -> Array:
    """The data argument for `pc` and `fci`. It holds no data, and using it registers the tests.

    A test or a score of causal-learn's own raises OptionError on it.

    Examples
    --------
    >>> import fedextend as fx
    >>> from causallearn.search.ConstraintBased.PC import pc
    >>> fed = fx.federate(fx.datasets.example_study().sites)
    >>> found = pc(placeholder(fed), 0.01, "fed_gsq", federation=fed, show_progress=False)
    >>> found.G.get_num_nodes()
    10
    """
    register()
    return _filled(_NO_DATA, len(require_federation(federation, "placeholder").variables))


def _filled(cell: object, n_columns: int) -> Array:
    return np.broadcast_to(np.array(cell), (n_columns + 1, n_columns))


def _calling_search() -> dict[str, Any]:
    """The arguments of the causal-learn search that is making this test, if one is.

    causal-learn passes on neither `mvpc` nor `alpha` nor `node_names`, and each can make a run
    silently wrong. The stack is the only place where a test can find them.
    """
    arguments: dict[str, Any] = {}
    for frame in frames_in("causallearn.search."):
        # From Python 3.13 on, f_locals is a proxy and no dict.
        variables = dict(frame.f_locals)
        if renamed := _READ_FROM.get(frame.f_code.co_name, set()) - variables.keys():
            warn(
                f"This release of causal-learn has no argument {listed(sorted(renamed))}, so its "
                "search cannot be checked for misuse. Use FedPC or FedFCI, or causal-learn 0.1.4.8."
            )
        arguments |= variables
        arguments["mvpc"] = arguments.get("mvpc") or frame.f_code.co_name.startswith("mv")
    return arguments


def _split(data: Array, site_labels: Any, names: Any) -> dict[str, pd.DataFrame]:
    if data.size and isinstance(data.flat[0], NoData):
        raise OptionError("placeholder(fed) holds no rows to split. Pass federation=fed instead.")
    labels = pd.Series(np.asarray(site_labels).ravel())
    if len(labels) != len(data) or labels.isna().any():
        raise SchemaError(f"site_labels must give a site for each of the {len(data)} rows.")
    columns = [f"X{i + 1}" for i in range(data.shape[1])] if names is None else list(names)
    frame = pd.DataFrame(data, columns=columns)
    return {str(site): rows for site, rows in frame.groupby(labels)}


def _check_columns(data: Array, variables: list[str], node_names: Any) -> None:
    if data.shape[1] != len(variables):
        raise SchemaError(
            f"The data has {data.shape[1]} columns and the federation {len(variables)} variables. "
            'Pass placeholder(federation). cdnod cannot be used; use pc with sites="stratified".'
        )
    if (
        node_names is not None
        and list(node_names) != variables
        and set(node_names) == set(variables)
    ):
        raise SchemaError("node_names are in another order than the variables. Pass fed.variables.")


register()
