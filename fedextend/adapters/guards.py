"""Against a host's search that would read a placeholder, or mishandle background knowledge."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from fedextend.callers import frames_in
from fedextend.errors import OptionError, warn
from fedextend.graphs.knowledge import resolve_knowledge


class NoData:
    """A placeholder's cell, which raises once it is sorted, counted, converted or computed with.

    NaN would not do: several searches take it and find no edges.
    """

    def __init__(self, message: str) -> None:
        self._message = message

    def refuse(self, *_: object) -> NoReturn:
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


def warn_of_causal_learn(search: Mapping[str, Any], n_variables: int) -> None:
    """`search` holds the arguments of a `pc` or an `fci`."""
    if (source := search.get("background_knowledge")) is None:
        return
    is_fci, named = "depth" in search, search.get("node_names") is not None
    names = list(search["node_names"]) if named else [f"X{i + 1}" for i in range(n_variables)]
    if faults := _faults(source, names, named, is_fci):
        host, own = ("fci", "FedFCI") if is_fci else ("pc", "FedPC")
        warn(
            f"causal-learn's {host} will mishandle this background knowledge. {' '.join(faults)} "
            f"{own}(expert_knowledge=...) takes the same object."
        )


def _faults(source: Any, names: Sequence[str], named: bool, is_fci: bool) -> list[str]:
    try:
        knowledge = resolve_knowledge(source, names)
    except OptionError as error:
        remedy = "" if named else " Pass node_names=fed.variables."
        return [f"It ignores what it cannot apply. {error}{remedy}"]
    allowed = knowledge.allowed | np.eye(len(names), dtype=bool)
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
