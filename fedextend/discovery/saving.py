"""Results on disk."""

from pathlib import Path
from typing import Any

import msgspec

from fedextend import storage
from fedextend.discovery.registry import METHODS
from fedextend.discovery.result import RESULT_VERSION, GraphViews, Learned, Result
from fedextend.errors import OptionError, SchemaError
from fedextend.graphs import export
from fedextend.graphs.marked import MARKS
from fedextend.site.reading.raw_table import RawTable, ranks_of


def save(model: GraphViews, path: storage.FilePath) -> None:
    """Write a fitted estimator's graph, evidence and settings as versioned JSON, atomically."""
    if not isinstance(model, GraphViews):
        known = ", ".join(path.rpartition(":")[2] for path in METHODS.values())
        raise OptionError(f"save() takes a fitted {known} or Result; got a {type(model).__name__}.")
    storage.write_atomically(path, msgspec.json.format(msgspec.json.encode(model.learned)) + b"\n")


def load(path: storage.FilePath) -> Result:
    """Read a result that :func:`save` or `fedextend discover --out` wrote."""
    try:
        content = msgspec.json.decode(storage.read_text(path, "result"))
    except msgspec.DecodeError as error:
        raise OptionError(f"The result {path} is not valid JSON: {error}.") from error
    learned = storage.convert(content, Learned, f"result {path}", RESULT_VERSION)
    variables = set(learned.variables)
    if not all({e.source, e.target} <= variables and e.kind in MARKS for e in learned.edges):
        raise OptionError(f"The result {path} has an edge of unknown kind or variable.")
    return Result(learned)


def save_folder(model: GraphViews, folder: storage.FilePath, truth: Any = None) -> None:
    """Write the result with its edge table, exports and picture."""
    # Imported here because matplotlib is slow to load.
    from fedextend.plotting.figure import png_of

    storage.make_folder(folder)
    save(model, Path(folder, "result.json"))
    texts = {
        "edges.csv": export.to_csv(model.edges_),
        "caveats.txt": "".join(f"{caveat.message}\n" for caveat in model.learned.caveats),
        "graph.dot": export.to_dot(model),
        "graph.graphml": export.to_graphml(model),
        "graph.dagitty.txt": export.to_dagitty(model),
    }
    for name, text in texts.items():
        storage.write_atomically(Path(folder, name), text.encode())
    storage.write_atomically(Path(folder, "graph.png"), png_of(model, truth))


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
    settings = {key: value for key, value in model.settings_.items() if key != "hidden_columns"}
    return Result(msgspec.structs.replace(model.learned.renamed(name_of), settings=settings))
