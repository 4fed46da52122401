"""One HTML file that shows a result to people who will not run Python."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib import resources

import jinja2

from fedextend import storage
from fedextend.discovery.result import GraphViews, Learned
from fedextend.effects.result import Effect
from fedextend.errors import OptionError, counted
from fedextend.reporting import graph, methods, study, wording
from fedextend.reporting.forest import forests
from fedextend.version import VERSION


def report(
    model: GraphViews, path: storage.FilePath, effects: Effect | Iterable[Effect] = ()
) -> None:
    """Write a self-contained HTML report. It asks the sites nothing.

    Parameters
    ----------
    model : fitted estimator, or a Result from :func:`load`
    path : str or path
    effects : results of :func:`estimate_effect`, optional
        Shown in words and as forest plots.
    """
    if not isinstance(model, GraphViews):
        raise OptionError(
            f"report() takes a fitted estimator or a Result from load(); got a "
            f"{type(model).__name__}."
        )
    given = list(effects) if isinstance(effects, Iterable) else [effects]
    if wrong := [effect for effect in given if not isinstance(effect, Effect)]:
        raise OptionError(
            f"effects takes results of estimate_effect(); got a {type(wrong[0]).__name__}."
        )
    storage.write_atomically(path, render(model.learned, given).encode())


def render(learned: Learned, effects: Sequence[Effect] = ()) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"counted": counted, "in_words": wording.in_words}
    style, script = _asset("report.css"), _asset("sort.js")
    return environment.from_string(_asset("report.html")).render(
        learned=learned,
        effects=effects,
        links=Counter(graph.links_of(learned).values()),
        forests=forests(effects),
        graph=graph,
        study=study,
        methods=methods,
        version=VERSION,
        style=style,
        script=script,
        # Nothing loads, and only this style and this script apply.
        policy=(
            f"default-src 'none'; img-src data:; style-src {_digest(style)}; "
            f"script-src {_digest(script)}; base-uri 'none'; form-action 'none'"
        ),
    )


def _asset(name: str) -> str:
    return (resources.files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
