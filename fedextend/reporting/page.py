"""One HTML file that shows a result to people who will not run Python."""

import base64
import hashlib
import tomllib
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib import resources
from typing import Any

import jinja2

from fedextend import outputs, storage
from fedextend.discovery.hosted import as_result
from fedextend.discovery.result import Learned
from fedextend.effects.result import Effect
from fedextend.errors import OptionError, counted
from fedextend.reporting import (
    answers,
    certainty,
    disclosure,
    graph,
    methods,
    study,
    tables,
    wording,
)
from fedextend.reporting.advice import advice_on
from fedextend.reporting.curves import curves_of
from fedextend.reporting.forest import Forest
from fedextend.reporting.picture import Line, picture_of
from fedextend.version import VERSION

_HELPERS = Forest, Line, advice_on, curves_of


def report(model: Any, path: storage.FilePath, effects: Effect | Iterable[Effect] = ()) -> None:
    """Write a self-contained HTML report. It asks the sites nothing.

    Parameters
    ----------
    model : fitted estimator, Result, or what causal-learn's `pc` or `fci` returned
    path : str or path
    effects : results of :func:`estimate_effect`, optional
        The page opens with their answers.
    """
    model = as_result(model, "report")
    given = list(effects) if isinstance(effects, Iterable) else [effects]
    if wrong := [effect for effect in given if not isinstance(effect, Effect)]:
        raise OptionError(
            f"effects takes results of estimate_effect(); got a {type(wrong[0]).__name__}."
        )
    outputs.write_file(path, "report.html", render(model.learned, given).encode())


def render(learned: Learned, effects: Sequence[Effect] = ()) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "in_words": wording.in_words}
    environment.globals |= {helper.__name__: helper for helper in _HELPERS}
    environment.globals |= {"answers": answers, "tables": tables}
    style, script, titles = _asset("report.css"), _asset("report.js"), graph.titles_of(learned)
    groups = certainty.groups_of(learned)
    picture, paragraph = picture_of(learned, titles, groups), methods.paragraph(learned, effects)
    references = tomllib.loads(_asset("references.toml"))
    return environment.get_template("report.html").render(
        learned=learned,
        effects=effects,
        titles=titles,
        groups=groups,
        picture=picture,
        edge_data=_edge_data(learned, picture.every_line, groups),
        links=Counter(map(graph.link_of, learned.edges, groups)),
        paragraph=paragraph,
        references=[entry for cited, entry in references.items() if cited in paragraph],
        certainty=certainty,
        graph=graph,
        study=study,
        disclosure=disclosure,
        methods=methods,
        version=VERSION,
        style=style,
        script=script,
        # Nothing loads, and only this style and this script apply.
        policy=(
            f"default-src 'none'; style-src {_digest(style)}; "
            f"script-src {_digest(script)}; base-uri 'none'; form-action 'none'"
        ),
    )


def _edge_data(
    learned: Learned, lines: list[Line], groups: list[certainty.Group]
) -> list[dict[str, object]]:
    """For each row of the table, what the script needs to filter and draw its edge."""
    place = {name: at for at, name in enumerate(learned.variables)}
    found: list[dict[str, object]] = []
    for at in graph.best_first(learned, groups):
        edge = learned.edges[at]
        data: dict[str, object] = {"a": place[edge.source], "b": place[edge.target]}
        data["probability"] = edge.probability
        data |= lines[at]._asdict() | {"open": graph.is_unsettled(edge, groups[at]) or None}
        found.append({f"data-{key}": value for key, value in data.items()})
    return found


def _asset(name: str) -> str:
    return (resources.files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
