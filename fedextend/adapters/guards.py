"""Against a host's search that would read a placeholder, or mishandle background knowledge."""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from fedextend import catalogue
from fedextend.callers import frames_in
from fedextend.caveats import Caveat
from fedextend.errors import OptionError, warn
from fedextend.graphs.knowledge import Knowledge, describe_knowledge, resolve_knowledge


class NoData:
    """A placeholder's cell, which raises once it is sorted, counted, converted or computed with.

    NaN would not do: several searches take it and find no edges.
    """

    def __init__(self, message: str) -> None:
        self._message = message

    def refuse(self, *_: object) -> NoReturn:
        for frame in frames_in("pgmpy.estimators"):
            name = type(frame.f_locals.get("self")).__name__
            successor = name if name in ("PC", "GES") else "HillClimbSearch"
            raise OptionError(
                "The classes of pgmpy.estimators read the rows themselves. To search, use "
                f"pgmpy.causal_discovery.{successor}(...).fit(placeholder_frame(fed)). "
                f"{self._message}"
            )
        raise OptionError(self._message)

    __hash__ = __bool__ = __float__ = __int__ = __complex__ = __abs__ = __neg__ = refuse
    # Not == and !=, by which scikit-learn looks for NaN.
    __lt__ = __le__ = __gt__ = __ge__ = refuse
    __add__ = __sub__ = __mul__ = __truediv__ = __pow__ = refuse
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = conjugate = refuse

    def __repr__(self) -> str:
        # Each test of causal-learn's starts by hashing the text of its data. Some then call
        # np.isnan, which would fail without asking the cell.
        if any(frames_in("causallearn.utils.cit")):
            self.refuse()
        return "<no data>"


def review_knowledge(
    search: Mapping[str, Any], n_variables: int
) -> tuple[dict[str, Any] | None, list[Caveat]]:
    """The knowledge of a `pc` or an `fci` as a result keeps it, and what the search will mishandle.

    `search` holds its arguments. Knowledge that does not fit the variables is not kept.
    """
    source = search.get("background_knowledge")
    if source is None:
        return None, []
    is_fci, named = "depth" in search, search.get("node_names") is not None
    names = (
        list(map(str, search["node_names"])) if named else [f"X{i + 1}" for i in range(n_variables)]
    )
    try:
        faults = _faults(resolve_knowledge(source, names), is_fci)
        stated = describe_knowledge(source, names)
    except OptionError as error:
        remedy = "" if named else " Pass node_names=fed.variables."
        stated, faults = None, [f"It ignores what it cannot apply. {error}{remedy}"]
    host, estimator = ("fci", "FedFCI") if is_fci else ("pc", "FedPC")
    text = (
        f"causal-learn's {host} will mishandle this background knowledge. {' '.join(faults)} "
        f"{estimator}(expert_knowledge=...) takes the same object."
    )
    return stated, [catalogue.MISHANDLED_KNOWLEDGE(text)] if faults else []


def _faults(knowledge: Knowledge, is_fci: bool) -> list[str]:
    allowed = knowledge.allowed | np.eye(len(knowledge.allowed), dtype=bool)
    one_way = {(a, b) for a, b in np.argwhere(allowed & ~allowed.T).tolist()}
    applies = {
        "It takes a pair that is forbidden both ways for independent, and so invents colliders.": (
            not (allowed | allowed.T).all()
        ),
        "It does not add a required edge that the tests remove.": knowledge.required,
        'From tiers and forbidden edges it reads "a does not cause b" as "b causes a".': (
            is_fci and one_way - knowledge.required
        ),
    }
    return [fault for fault, found in applies.items() if found]


def warn_of_pgmpy() -> bool:
    """Warn if the pgmpy search that is calling has tiers, and say whether it has."""
    for frame in frames_in("pgmpy."):
        if len(set((frame.f_locals.get("temporal_ordering") or {}).values())) > 1:
            warn(
                "With temporal_order, pgmpy's PC conditions only up to the earlier tier of a pair, "
                "and so keeps indirect edges. FedPC(expert_knowledge=...) takes the same object."
            )
            return True
    return False
