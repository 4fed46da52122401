"""A private summary on disk, so that the budget which it cost is not lost with the process."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, get_args

import msgspec
import numpy as np

from fedextend import outputs, storage
from fedextend.caveats import Caveat
from fedextend.errors import OptionError, SiteError
from fedextend.federation.channel import Channel
from fedextend.federation.federation import Federation, require_federation
from fedextend.federation.schema.agreement import Agreement
from fedextend.federation.schema.matching import Matched
from fedextend.protocol.codebook import Caption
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
    captions: dict[str, Caption] = {}

    def __post_init__(self) -> None:
        if not _fits(self):
            raise ValueError("it is damaged, since its parts do not fit each other")


def _fits(stored: _Stored) -> bool:
    summary, names = stored.summary, stored.schema.names
    scatter, layout, privacy = summary.scatter, summary.layout, summary.privacy
    width, size = layout.columns.size, len(names)
    shapes = {
        (width, width): (scatter.total, scatter.within),
        (width, 1): layout[:4],
        (width,): (scatter.curved, layout.curved, summary.means),
    }
    of_variables = {
        (size + 1,): (scatter.starts,),
        (size, size): (scatter.pair_rows, privacy and privacy.pair_rows),
        (size,): (scatter.sites_with, *summary.presence[1:3]),
    }
    for shape, arrays in (*shapes.items(), *of_variables.items()):
        if any(
            own is not None and (np.shape(own) != shape or not np.isfinite(own).all())
            for own in arrays
        ):
            return False
    levels = stored.schema.levels[layout.columns.clip(0, size - 1)]
    return bool(
        privacy is not None
        and sorted(stored.profiles) == sorted(set(names)) == sorted(names)
        and stored.descriptions
        and all(
            own and own.keys() <= stored.descriptions.keys() for own in stored.profiles.values()
        )
        and any(own.budget for own in stored.descriptions.values())
        and scatter.starts.tolist() == layout.starts(size).tolist()
        and scatter.owners().tolist() == layout.columns[:, 0].tolist()
        and ((layout.terms >= 0) & (layout.terms < np.maximum(levels, 2))).all()
        and not (layout.bends or scatter.curved.any() or layout.curved.any())
        and min(scatter.rows, scatter.n_sites, *layout.scales.flat) > 0
        and privacy.pair_rows.min() >= 0
        and np.allclose(scatter.total, scatter.total.T)
        and np.allclose(scatter.within, scatter.within.T)
        and min(np.linalg.eigvalsh(own).min(initial=1) for own in (scatter.total, scatter.within))
        > 0
    )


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
        captions=dict(federation.agreement.captions),
    )
    outputs.write_file(path, "summary.json", msgspec.json.encode(stored, enc_hook=_listed) + b"\n")


def load_summary(path: storage.FilePath) -> Federation:
    """A federation that holds a saved private summary, and reaches no site."""
    stored = storage.convert(
        storage.read_json(path, "summary"), _Stored, f"summary {path}", 1, _array
    )
    channel = Channel(_NoSites(tuple(stored.descriptions)), stored.descriptions)
    agreement = Agreement(stored.schema, stored.profiles, stored.caveats, captions=stored.captions)
    federation = Federation(channel, "masked", agreement)
    federation.remember("private summaries", lambda: [stored.summary])
    return federation


def _listed(value: Any) -> Any:
    return value.tolist()


def _array(form: Any, value: Any) -> Any:
    return np.array(value, get_args(get_args(form)[1])[0])
