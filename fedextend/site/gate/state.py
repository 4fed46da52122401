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
from typing import Any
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
# A stored state of version 1 may lack these.
_LATER_TABLES = (
    "weightings (question BLOB PRIMARY KEY, answer BLOB NOT NULL)",
    "answered_from (digest BLOB NOT NULL)",
)
_ANSWERS_GIVEN = "SELECT count(*) FROM asked WHERE analyst = ?"
_ROWS_DIGEST = "SELECT digest FROM answered_from"
_WAIT_SECONDS = 30


class State:
    """A SQLite file that several processes may share, or memory if there is no path.

    It holds analysts' names, digests, and the answers that were paid for or counted. Each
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
            if added.rowcount and value_of(database, _ANSWERS_GIVEN, analyst) > cap:
                raise PolicyError(
                    f"you have had the {cap:,} answers that it gives one analyst. Ask its steward "
                    "to raise the cap.",
                    "max_answers",
                )

    def answers_given(self, analyst: str) -> int:
        with self.transaction() as database:
            return value_of(database, _ANSWERS_GIVEN, analyst)

    def knows_other_rows(self, digest: bytes) -> bool:
        """Whether the site has answered from rows that have another digest."""
        with self.transaction() as database:
            return value_of(database, _ROWS_DIGEST) not in (None, digest)

    def hold_to_rows(self, digest: bytes) -> None:
        """The same total before and after a change differs by the records that changed."""
        with self.transaction() as database:
            first = value_of(database, _ROWS_DIGEST)
            if first is None:
                database.execute("INSERT INTO answered_from VALUES (?)", (digest,))
            elif first != digest:
                raise SiteError(
                    "its rows are not those that it has answered from. Its steward can put those "
                    "back, or serve with --accept-new-data."
                )

    def accept_rows(self, digest: bytes) -> None:
        with self.transaction() as database:
            database.execute("UPDATE answered_from SET digest = ?", (digest,))

    def hold_to_one_answer(self, body: bytes, answer: bytes) -> None:
        """Two answers under one mask would show their difference in the clear."""
        request = hashlib.sha256(body).digest()
        with self.transaction() as database:
            database.execute("INSERT OR IGNORE INTO masked VALUES (?, ?)", (request, answer))
            if value_of(database, "SELECT answer FROM masked WHERE request = ?", request) != answer:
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


def value_of(database: sqlite3.Connection, select: str, *parameters: object) -> Any:
    """The first value that a statement finds, or None."""
    found = database.execute(select, parameters).fetchone()
    return found[0] if found else None


def _prepare(database: sqlite3.Connection) -> None:
    version = value_of(database, "PRAGMA user_version")
    if version > STATE_VERSION:
        raise SiteError(
            f"its state file has format version {version}, and this release reads up to version "
            f"{STATE_VERSION}. Upgrade fedextend."
        )
    if not version:
        if value_of(database, "SELECT 1 FROM sqlite_master"):
            raise SiteError("its state file is another program's database. Name another file.")
        for table in _TABLES:
            database.execute(f"CREATE TABLE {table} WITHOUT ROWID")
        database.execute(f"PRAGMA user_version = {STATE_VERSION}")
    for table in _LATER_TABLES:
        database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
