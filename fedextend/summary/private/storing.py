"""A private summary on disk, so that the budget which it cost is not lost with the process."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from operator import methodcaller
from typing import Any, get_args

import msgspec
import numpy as np

from fedextend import outputs, storage
from fedextend.errors import OptionError, SiteError
from fedextend.federation.channel import Channel
from fedextend.federation.federation import Federation, require_federation
from fedextend.federation.schema.agreement import Agreement
from fedextend.federation.schema.matching import Matched
from fedextend.protocol.messages import Description
from fedextend.protocol.parts import all_parts
from fedextend.protocol.schema import Schema
from fedextend.summary.private.stored_form import SUMMARY_VERSION, StoredSummary
from fedextend.summary.summary import Summary


@dataclass
class _NoSites:
    sites: tuple[str, ...]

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
    held: list[Summary] = federation.memory.remember("private summaries", list)
    if not held:
        raise OptionError(
            "There is no private summary to save: fit FedBOSS at private sites first. Other sites "
            "give their summary again at no cost."
        )
    fields = {
        "format": "fedextend summary",
        "schema": federation.schema,
        "profiles": federation.profiles,
        "descriptions": federation.descriptions,
        "caveats": federation.caveats,
        "summary": held[-1],
        "captions": dict(federation.agreement.captions),
    }
    # A summary that was loaded is written as it was, whatever its version.
    content = federation.memory.recall("loaded summary") or msgspec.convert(
        fields, StoredSummary, from_attributes=True
    )
    text = msgspec.json.encode(content, enc_hook=methodcaller("tolist"))
    outputs.write_file(path, "summary.json", text + b"\n")


def load_summary(path: storage.FilePath) -> Federation:
    """A federation that holds a saved private summary, and reaches no site."""
    content, what = storage.read_json(path, "summary"), f"summary {path}"
    stored = storage.convert(content, StoredSummary, what, SUMMARY_VERSION, _array)
    withheld = sorted({part.kind for part in all_parts().values()} - {"", "noisy"})
    sites = {
        name: msgspec.to_builtins(site) | {"columns": (), "fingerprint": b"", "withheld": withheld}
        for name, site in stored.descriptions.items()
    }
    plain = [msgspec.to_builtins(stored.schema), msgspec.to_builtins(stored.profiles), sites]
    schema, profiles, descriptions = storage.convert(
        plain, tuple[Schema, Matched, dict[str, Description]], what
    )
    agreement = Agreement(schema, profiles, stored.caveats, captions=stored.captions)
    federation = Federation(Channel(_NoSites(tuple(sites)), descriptions), "masked", agreement)
    federation.memory.remember("private summaries", lambda: [stored.summary])
    federation.memory.remember("loaded summary", lambda: content)
    return federation


def _array(form: Any, value: Any) -> Any:
    return np.array(value, get_args(get_args(form)[1])[0])
