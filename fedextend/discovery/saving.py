"""Results on disk."""

from typing import Any

import msgspec

from fedextend import storage
from fedextend.discovery.registry import METHODS
from fedextend.discovery.result import RESULT_VERSION, GraphViews, Learned, Result
from fedextend.errors import OptionError, SchemaError
from fedextend.graphs.marked import MARKS
from fedextend.site.table.raw_table import RawTable, ranks_of


def save(model: GraphViews, path: storage.FilePath) -> None:
    """Write a fitted estimator's graph, evidence and settings as versioned JSON, atomically."""
    if not isinstance(model, GraphViews):
        known = ", ".join(path.rpartition(":")[2] for path in METHODS.values())
        raise OptionError(f"save() takes a fitted {known} or Result; got a {type(model).__name__}.")
    storage.write_atomically(path, msgspec.json.format(msgspec.json.encode(model.learned)) + b"\n")


def load(path: storage.FilePath) -> Result:
    """Read a result that :func:`save` or `fedextend discover --out` wrote."""
    content = storage.read_json(path, "result")
    learned = storage.convert(content, Learned, f"result {path}", RESULT_VERSION)
    variables = set(learned.variables)
    if not all({e.source, e.target} <= variables and e.kind in MARKS for e in learned.edges):
        raise OptionError(f"The result {path} has an edge of unknown kind or variable.")
    if (study := learned.study) and not study.fits(len(learned.variables)):
        raise OptionError(f"The result {path} has a record of its study that does not fit it.")
    if learned.draws and not learned.draws.fits(variables):
        raise OptionError(f"The result {path} has draws of graphs that do not fit it.")
    return Result(learned)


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
