"""What a site must remember across restarts."""

import contextlib
import hashlib
import logging
import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from fedextend.errors import PolicyError, SiteError
from fedextend.storage import FilePath

logger = logging.getLogger("fedextend.site")

STATE_VERSION = 1
_TABLES = (
    "asked (analyst TEXT, request BLOB, PRIMARY KEY (analyst, request))",
    "masked (request BLOB PRIMARY KEY, answer BLOB NOT NULL)",
    "released (query BLOB PRIMARY KEY, reading BLOB, rho REAL, whole REAL, answer BLOB)",
)
_WAIT_SECONDS = 30


class State:
    """A SQLite file that several processes may share, or memory if there is no path.

    It holds analysts' names, digests, and the noisy answers that the ledger has paid for. Each
    change is on disk before the answer leaves.
    """

    def __init__(self, path: FilePath | None = None) -> None:
        self._path = path and os.path.abspath(path)
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def check_writable(self) -> None:
        with self.transaction() as database:
            database.execute(f"PRAGMA user_version = {STATE_VERSION}")

    def charge(self, analyst: str, body: bytes, cap: int) -> None:
        """Count a request against the analyst's cap. One that is sent again is free."""
        asked = analyst, hashlib.sha256(body).digest()
        with self.transaction() as database:
            added = database.execute("INSERT OR IGNORE INTO asked VALUES (?, ?)", asked)
            counted = database.execute("SELECT count(*) FROM asked WHERE analyst = ?", (analyst,))
            if added.rowcount and counted.fetchone()[0] > cap:
                raise PolicyError(
                    f"you have had the {cap:,} answers that it gives one analyst. Ask its steward "
                    "to raise the cap.",
                    "max_answers",
                )

    def hold_to_one_answer(self, body: bytes, answer: bytes) -> None:
        """Two answers under one mask would show their difference in the clear."""
        request = hashlib.sha256(body).digest()
        with self.transaction() as database:
            database.execute("INSERT OR IGNORE INTO masked VALUES (?, ?)", (request, answer))
            first = database.execute("SELECT answer FROM masked WHERE request = ?", (request,))
            if first.fetchone()[0] != answer:
                raise SiteError(
                    "it has answered this very request before, and its data or policy changed "
                    "since. Connect again and start over."
                )

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """The only writer until the block ends. An error in the block undoes its changes."""
        try:
            with self._lock:
                self._connection = self._connection or self._connect()
                with self._connection as database:
                    database.execute("BEGIN IMMEDIATE")
                    _prepare(database)
                    yield database
        except (sqlite3.Error, OSError) as error:
            logger.error("The state file %s cannot be used: %s", self._path, error)
            raise SiteError(
                "its state file cannot be written, so it releases nothing. Tell its steward."
            ) from None

    def _connect(self) -> sqlite3.Connection:
        if self._path and not os.path.exists(self._path):
            os.close(os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600))
        path = self._path or ":memory:"
        connection = sqlite3.connect(
            path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        weakref.finalize(self, connection.close)
        connection.execute("PRAGMA synchronous = EXTRA")
        # On macOS a plain fsync leaves the change in the drive's cache.
        connection.execute("PRAGMA fullfsync = ON")
        return connection


def state_path(folder: FilePath, site: str) -> Path:
    return Path(folder, f"{quote(site, safe='')}.state.sqlite")


def _prepare(database: sqlite3.Connection) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > STATE_VERSION:
        raise SiteError(
            f"its state file has format version {version}, and this release reads up to version "
            f"{STATE_VERSION}. Upgrade fedextend."
        )
    if not version:
        for table in _TABLES:
            database.execute(f"CREATE TABLE {table} WITHOUT ROWID")
        database.execute(f"PRAGMA user_version = {STATE_VERSION}")
