"""Results on disk."""

from typing import Any, Literal

import msgspec

from fedextend import outputs, storage
from fedextend.discovery.hosted import as_result
from fedextend.discovery.result import RESULT_VERSION, GraphViews, Learned, Result
from fedextend.errors import SchemaError
from fedextend.graphs.knowledge import resolve_knowledge
from fedextend.graphs.marked import MARKS, MarkedGraph
from fedextend.site.table.raw_table import RawTable, ranks_of


class _Settings(msgspec.Struct):
    """Those that later work reads."""

    sites: list[str] = []
    aggregation: str = ""
    curved: list[str] = []
    log_scale: list[str] = []
    integer_names: list[int] = []
    roles: dict[str, Any] = {}
    expert_knowledge: dict[str, Any] | None = None
    epsilon: float | None = None
    delta: float | None = None
    n_resamples: int = 0
    max_cond_vars: int | None = None
    test: str | None = None
    return_type: Literal["dag", "pdag", "cpdag"] | None = None


class _Checked(Learned, frozen=True):
    """A result from a file, whose parts must fit each other."""

    format: Literal["fedextend result"] = "fedextend result"

    def __post_init__(self) -> None:
        variables = set(self.variables)
        edges = tuple(record.edge for record in self.edges)
        named = [
            *(edge.pair for edge in edges),
            *self.unused_pairs,
            [effect.variable for effect in self.site_effects],
        ]
        named += [(x, y, *(given or ())) for x, y, given in self.separating_sets]
        if len(variables) < len(self.variables) or not all(map(variables.issuperset, named)):
            raise ValueError("it lists a variable twice, or has an edge of unknown variable")
        if any(edge.kind not in MARKS or len(edge.pair) < 2 for edge in edges):
            raise ValueError("it has an edge of unknown kind, or from a variable to itself")
        if len({e.pair for e in edges}) < len(edges):
            raise ValueError("it has an edge twice")
        needs_dag = "dag" in (self.graph_type, self.settings.get("return_type"))
        if needs_dag and (cycle := MarkedGraph(self.variables, edges).cycle()):
            raise ValueError(f"it has a cycle through {cycle}")
        if self.study and not self.study.fits(len(variables)):
            raise ValueError("it has a record of its study that does not fit it")
        if self.draws and not self.draws.fits(variables):
            raise ValueError("it has draws of graphs that do not fit it")
        if not 0 <= (self.trust or 0) <= 1:
            raise ValueError("its trust is no probability")
        if stated := msgspec.convert(self.settings, _Settings).expert_knowledge:
            resolve_knowledge(stated, self.variables)


def save(model: Any, path: storage.FilePath) -> None:
    """Write a graph, its evidence and its settings as versioned JSON, atomically.

    Parameters
    ----------
    model : fitted estimator, Result, or what causal-learn's `pc` or `fci` returned
    path : str or path
    """
    model = as_result(model, "save")
    content = msgspec.json.format(msgspec.json.encode(model.learned))
    outputs.write_file(path, "result.json", content + b"\n")


def load(path: storage.FilePath) -> Result:
    """Read a result that :func:`save` or `fedextend discover --out` wrote."""
    content = storage.read_json(path, "result")
    read = storage.convert(content, _Checked, f"result {path}", RESULT_VERSION)
    return Result(Learned(**msgspec.structs.asdict(read)))


def reveal_names(model: GraphViews, columns: Any) -> Result:
    """At a site, put the real names back on a result that was learned under hidden names.

    Parameters
    ----------
    model : fitted estimator or Result
    columns : DataFrame, path or list of str
        The site's table, or the names of the columns that it offered.
    """
    names = (
        list(map(str, columns))
        if isinstance(columns, list | tuple)
        else RawTable(columns).real_names
    )
    name_of = {rank: name for name, rank in ranks_of(names).items()}
    count = model.settings_.get("hidden_columns")
    if count != len(names):
        learned_on = f"{count} hidden names" if count else "names that were not hidden"
        raise SchemaError(
            f"The result was learned on {learned_on}, and {len(names)} columns were given. "
            "Give exactly the columns that the site offered."
        )
    learned = model.learned.renamed(name_of)
    settings = {key: value for key, value in learned.settings.items() if key != "hidden_columns"}
    return Result(msgspec.structs.replace(learned, settings=settings))
