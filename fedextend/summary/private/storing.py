"""A private summary on disk, so that the budget which it cost is not lost with the process."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, get_args

import msgspec
import numpy as np

from fedextend import storage
from fedextend.caveats import Caveat
from fedextend.errors import OptionError, SiteError
from fedextend.federation.channel import Channel
from fedextend.federation.federation import Federation, require_federation
from fedextend.federation.schema.agreement import Agreement
from fedextend.federation.schema.matching import Matched
from fedextend.protocol.messages import Description
from fedextend.protocol.schema import Schema
from fedextend.summary.summary import Summary


class _Stored(msgspec.Struct, kw_only=True):
    format: Literal["fedextend summary"]
    version: int = 1
    schema: Schema
    profiles: Matched
    descriptions: dict[str, Description]
    caveats: list[Caveat]
    summary: Summary


class _NoSites:
    def __init__(self, sites: tuple[str, ...]) -> None:
        self.sites = sites

    def exchange(self, messages: Mapping[str, bytes], heavy: bool) -> Iterator[tuple[str, bytes]]:
        raise SiteError(
            "A loaded summary cannot reach the sites. It serves FedBOSS, discover, FedLRT, FedBIC, "
            "surrogate_rows and linear effects; for anything else, connect again."
        )

    def close(self) -> None:
        """There is nothing to release."""


def save_summary(federation: Federation, path: storage.FilePath) -> None:
    """Write the private summary that a fit has bought, as versioned JSON. It spends nothing."""
    require_federation(federation, "save_summary")
    held: list[Summary] = federation.remember("private summaries", list)
    if not held:
        raise OptionError(
            "There is no private summary to save: fit FedBOSS at private sites first. Other sites "
            "give their summary again at no cost."
        )
    stored = _Stored(
        format="fedextend summary",
        schema=federation.schema,
        profiles=federation.profiles,
        descriptions=federation.descriptions,
        caveats=federation.caveats,
        summary=held[-1],
    )
    storage.write_atomically(path, msgspec.json.encode(stored, enc_hook=_listed) + b"\n")


def load_summary(path: storage.FilePath) -> Federation:
    """A federation that holds a saved private summary, and reaches no site."""
    stored = storage.convert(
        storage.read_json(path, "summary"), _Stored, f"summary {path}", 1, _array
    )
    scatter, width = stored.summary.scatter, len(stored.summary.layout.columns)
    shapes = {scatter.total.shape, scatter.within.shape, (scatter.starts[-1],) * 2}
    if shapes != {(width, width)} or scatter.n_variables != len(stored.schema.columns):
        raise OptionError(f"The summary {path} is damaged: its parts do not fit each other.")
    channel = Channel(_NoSites(tuple(stored.descriptions)), stored.descriptions)
    agreement = Agreement(stored.schema, stored.profiles, stored.caveats)
    federation = Federation(channel, "masked", agreement)
    federation.remember("private summaries", lambda: [stored.summary])
    return federation


def _listed(value: Any) -> Any:
    return value.tolist()


def _array(form: Any, value: Any) -> Any:
    return np.array(value, get_args(get_args(form)[1])[0])
