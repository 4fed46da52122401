"""The files that `--out` and a Flower run write."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fedextend import outputs, storage
from fedextend.discovery.result import GraphViews
from fedextend.discovery.saving import save
from fedextend.effects.result import Effect
from fedextend.graphs import export
from fedextend.plotting.figure import png_of
from fedextend.reporting.page import report


def save_folder(
    model: GraphViews, folder: storage.FilePath, truth: Any = None, effects: Sequence[Effect] = ()
) -> None:
    """Write the result with its edge table, exports, picture and report.

    The exports hold the equivalence class, since no warning goes along with a file.
    """
    outputs.check_folder(folder, outputs.RESULT_FILES)
    storage.make_folder(folder)
    save(model, Path(folder, "result.json"))
    texts = {
        "edges.csv": export.to_csv(model.edges_),
        "caveats.txt": "".join(f"{caveat.message}\n" for caveat in model.learned.caveats),
        "graph.dot": export.to_dot(model, equivalence_class=True),
        "graph.graphml": export.to_graphml(model, equivalence_class=True),
        "graph.dagitty.txt": export.to_dagitty(model, equivalence_class=True),
    }
    contents = {name: text.encode() for name, text in texts.items()}
    outputs.write_folder(folder, contents | {"graph.png": png_of(model, truth)})
    report(model, Path(folder, "report.html"), effects)
