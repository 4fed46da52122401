"""A site's append-only record of what it was asked and what it released.

One JSON object a line. Digests are in hexadecimal, and numbers that are not finite are `null`.

- `version`, `time`: 2; UTC, in ISO 8601.
- `asker`: The analyst on the certificate, or the Flower run.
- `request`, `request_sha256`: `Describe`, `ListLevels`, `Inspect`, `Sum`, `Decrypt`, `Correlate` or
  `Unreadable`; the digest of its bytes.
- `columns`: For `ListLevels` and `Inspect`, the columns.
- `queries`, `sites`, `resample`: For `Sum`, each query's name, the `parts` of it that were asked
  for, and its kind, settings and columns; the roster; the subsample's seed.
- `protection`: `plain`, `masked` or `paillier`.
- `outcome`, `answer_bytes`: `answered` or `refused`; the size of the answer.
- `rule`, `reason`: For a refusal.

Version 1 has only those, without the settings that are arrays. Version 2 adds:

- Arrays in `queries`: Cuts and other reals of each item, and the `terms`, each as its column's
  place in the schema, its level or minus its degree, its centre and its scale: in full up to 16,384
  numbers; other arrays up to 256. A longer one is its `shape`, `min`, `max` and `sha256`.
- `schema_sha256`: The digest of the schema of a `Sum` or an `Inspect`. Other requests repeat the
  file's last one, or `null`; so does an older `Inspect` without `columns`.
- `schema`: Each column's name, kind, levels, cuts, aliases and missing codes. Only when the digest
  differs from the entry before, so each file has it in full. Empty if it was malformed.
- `agreed`: For a `ListLevels` that asks whether the analyst's levels leave rare labels out, those
  columns, as in `schema`.
- `policy_sha256`: The digest of all the policy's rules. A release that adds a rule changes it.
- `data_digest`: The digest of the site's table, keyed if the site has a key.
- `answer_sha256`: The digest of the reply as it was sent.
- `budget`: Optional: `epsilon_spent`, `rho_spent`, `epsilon` and `delta`.
- `caps`: Optional: for each cap, how much is used, and the cap.
- `lost`: Optional: a head that the site had noted, and that the file no longer held.
- `previous`: The `sha256` of the last whole entry, or for version 1 the digest of its line; `null`
  at the start.
- `skipped`: The half-written lines since that entry, if any.
- `sha256`: Always last: the digest of the line's bytes before `,"sha256":`. The last one is the
  head.
"""

import contextlib
import dataclasses
import datetime
import json
import os
import threading
from collections.abc import Iterator
from typing import Any, BinaryIO

import msgspec
import numpy as np

from fedextend.arrays import Array
from fedextend.errors import OptionError, SiteError
from fedextend.protocol import messages
from fedextend.protocol.codec import decode_schema, encode
from fedextend.protocol.queries import Query, Rows
from fedextend.protocol.schema import Column
from fedextend.site.gate import audit_chain as chain
from fedextend.site.gate.audit_chain import sha256
from fedextend.site.gate.policy import Policy
from fedextend.site.table.sample import columns_of
from fedextend.storage import FilePath

# Longer arrays are summarised. Cuts, centres and scales can single out a row, so they get room.
_MOST_ITEM_REALS = 2**14
_MOST_NUMBERS = 2**8


class AuditLog:
    """One JSON object a line. The file is opened for each entry, so it can be rotated."""

    def __init__(self, path: FilePath) -> None:
        self._path = os.path.abspath(path)
        if os.path.isfile(path) and not chain.is_a_log(path):
            raise OptionError(
                f"{path} exists, is no audit log, and is kept. Name another file for the log."
            )
        self._lock = threading.Lock()

    def check_writable(self) -> None:
        with chain.locked(self._path, os.O_APPEND):
            pass

    def record(
        self,
        asker: str,
        message: bytes,
        request: messages.Request | None,
        reply: messages.Reply,
        reply_bytes: int,
        *,
        policy_sha256: str | None = None,
        data_digest: str | None = None,
        answer_sha256: str | None = None,
        budget: dict[str, Any] | None = None,
        caps: dict[str, tuple[int, int]] | None = None,
    ) -> None:
        """Raises OSError unless the whole entry is on the disk."""
        entry: dict[str, Any] = {
            "asker": asker,
            "request": type(request).__name__ if request else "Unreadable",
            "request_sha256": sha256(message),
            **_details(request),
            "outcome": "answered",
            "answer_bytes": reply_bytes,
            "answer_sha256": answer_sha256,
            "policy_sha256": policy_sha256,
            "data_digest": data_digest,
        }
        if isinstance(reply, messages.Failure):
            entry.update(
                outcome="refused", answer_bytes=0, rule=reply.rule or None, reason=reply.text
            )
        if budget is not None:
            entry["budget"] = budget
        if caps:
            entry["caps"] = caps
        self._append(entry, getattr(request, "schema", None))

    def _append(self, entry: dict[str, Any], schema: bytes | None) -> None:
        with self._lock, self._head_file() as kept, chain.locked(self._path, os.O_APPEND) as file:
            tail, last = chain.tail_of(file), chain.head_in(kept)
            # The head file is about to move on, and would no longer show that the end was cut off.
            if last and tail.head not in (None, last) and not chain.mentions(file, last):
                entry["lost"] = last
            entry["schema_sha256"] = tail.schema_sha256 if schema is None else sha256(schema)
            if schema is not None and entry["schema_sha256"] != tail.schema_sha256:
                entry["schema"] = [_column_details(column) for column in _columns(schema)]
            entry["previous"] = tail.head or last
            if tail.skipped:
                entry["skipped"] = tail.skipped
            time = datetime.datetime.now(datetime.UTC).isoformat()
            line, head = chain.sealed({"version": chain.AUDIT_VERSION, "time": time, **entry})
            # A full disk can leave half an entry, which must not swallow the next one.
            if chain.ends_mid_line(file):
                file.write(b"\n")
            file.write(line + b"\n")
            chain.sync(file)
            if kept:
                kept.seek(0)
                kept.write(head.encode())

    @contextlib.contextmanager
    def _head_file(self) -> Iterator[BinaryIO | None]:
        """Carries the chain over a rotation. A log in a read-only folder does without."""
        with contextlib.ExitStack() as stack:
            kept = None
            if os.path.isfile(self._path) or not os.path.exists(self._path):
                with contextlib.suppress(OSError):
                    kept = stack.enter_context(chain.locked(chain.head_path(self._path)))
            yield kept


def policy_digest(policy: Policy) -> str:
    return sha256(json.dumps(policy, default=_plain, sort_keys=True).encode())


def _plain(value: Any) -> Any:
    """What JSON lacks, with every field, also those at their defaults."""
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    return dataclasses.asdict(value) if isinstance(value, Policy) else value.tolist()


def _columns(schema: bytes) -> tuple[Column, ...]:
    try:
        return decode_schema(schema).columns
    except SiteError:
        return ()


def _column_details(column: Column) -> dict[str, Any]:
    fields = msgspec.structs.asdict(column)
    return {name: value for name, value in fields.items() if value or name == "name"}


def _details(request: messages.Request | None) -> dict[str, Any]:
    if isinstance(request, messages.ListLevels):
        agreed = {"agreed": list(map(_column_details, request.agreed))} if request.agreed else {}
        return {"protection": "plain", "columns": request.names, **agreed}
    if isinstance(request, messages.Inspect):
        return {"protection": "plain", "columns": [c.name for c in _columns(request.schema)]}
    if not isinstance(request, messages.Sum):
        return {"protection": "plain"}
    names = dict(enumerate(column.name for column in _columns(request.schema)))
    return {
        "protection": request.aggregation,
        "sites": request.roster,
        "resample": request.resample,
        "queries": [_query_details(query, names) for query in request.queries],
    }


def _query_details(query: Query, names: dict[int, str]) -> dict[str, Any]:
    settings = msgspec.structs.asdict(query)
    items = settings.pop("columns")[: query.max_items]
    rows: Rows | None = settings.pop("rows", None)
    if rows:
        settings |= msgspec.structs.asdict(rows) | {"terms": np.array(rows.terms)}
        settings["filling"] = rows.filling and np.concatenate(rows.filling, axis=None)
        if rows.propensity:
            settings["propensity"] = rows.propensity.slopes
            settings["target"] = rows.propensity.target
        if rows.imputation:
            settings["imputation"] = sha256(encode(rows.imputation))
            settings["imputed_from"] = [names.get(column) for column in rows.imputation.columns]
    if bounds := settings.get("bounds"):
        settings |= {"noise": bounds.noise, "bounds": sha256(encode(bounds))}
    for name, value in settings.items():
        if isinstance(value, np.ndarray):
            roomy = name in (*query.per_item, "terms") and value.dtype.kind == "f"
            settings[name] = _array_details(value, _MOST_ITEM_REALS if roomy else _MOST_NUMBERS)
    return {
        "query": type(query).__name__,
        "parts": [part.name for part in query.parts],
        "statistic": query.kind,
        "items": [[names.get(column) for column in columns_of(item)] for item in items],
        **settings,
    }


def _array_details(array: Array, most: int) -> Any:
    if max(array.size, len(array)) <= most:
        return array.tolist()
    finite = array[np.isfinite(array)]
    ends = {"min": finite.min().item(), "max": finite.max().item()} if finite.size else {}
    return {"shape": array.shape, **ends, "sha256": sha256(array.tobytes())}
