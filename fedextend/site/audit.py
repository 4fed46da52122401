"""A site's append-only record of what it was asked and what it released."""

import datetime
import hashlib
import os
import threading
from typing import Any

import msgspec

from fedextend.errors import SiteError
from fedextend.protocol import messages
from fedextend.protocol.codec import decode_schema
from fedextend.protocol.queries import Query
from fedextend.site.policy import Policy
from fedextend.site.records import record_of
from fedextend.site.table import columns_of
from fedextend.storage import FilePath

AUDIT_VERSION = 1


class AuditLog:
    """One JSON object a line. The file is opened for each entry, so it can be rotated."""

    def __init__(self, path: FilePath) -> None:
        self._path = os.path.abspath(path)
        self._lock = threading.Lock()

    def check_writable(self) -> None:
        self._append(b"")

    def record(
        self,
        asker: str,
        message: bytes,
        request: messages.Request | None,
        reply: messages.Reply,
        reply_bytes: int,
        *,
        policy: Policy | None = None,
        data_digest: bytes = b"",
        answer: bytes = b"",
    ) -> None:
        """Raises OSError unless the whole entry was written."""
        refused = isinstance(reply, messages.Failure)
        entry: dict[str, Any] = {
            "version": AUDIT_VERSION,
            "time": datetime.datetime.now(datetime.UTC).isoformat(),
            "asker": asker,
            "request": type(request).__name__ if request else "Unreadable",
            "request_sha256": hashlib.sha256(message).hexdigest(),
            **_details(request),
            "outcome": "refused" if refused else "answered",
            "answer_bytes": 0 if refused else reply_bytes,
        }
        if isinstance(reply, messages.Failure):
            entry |= {"rule": reply.rule or None, "reason": reply.text}
        self._append(msgspec.json.encode(entry) + b"\n")

    def _append(self, line: bytes) -> None:
        flags = os.O_RDWR | os.O_APPEND | os.O_CREAT
        with self._lock, open(os.open(self._path, flags, 0o600), "rb+") as file:
            # A full disk can leave half an entry, which must not swallow the next one.
            if file.seek(0, os.SEEK_END) and line:
                file.seek(-1, os.SEEK_END)
                line = line if file.read(1) == b"\n" else b"\n" + line
            file.write(line)


def _details(request: messages.Request | None) -> dict[str, Any]:
    if isinstance(request, messages.ListLevels):
        return {"protection": "plain", "columns": request.names}
    if not isinstance(request, messages.Sum):
        return {"protection": "plain"}
    try:
        names = dict(enumerate(decode_schema(request.schema).names))
    except SiteError:
        names = {}
    return {
        "protection": request.aggregation,
        "sites": request.roster,
        "resample": request.resample,
        "queries": [_query_details(query, names) for query in request.queries],
    }


def _query_details(query: Query, names: dict[int, str]) -> dict[str, Any]:
    fields = msgspec.structs.asdict(query)
    items = query.columns[: query.max_items]
    return {
        "query": type(query).__name__,
        "statistic": record_of(query).kind,
        "items": [[names.get(column) for column in columns_of(item)] for item in items],
        **{name: value for name, value in fields.items() if not hasattr(value, "shape")},
    }
