"""The cap on weightings: sums over the rows with weights that the analyst steers.

Each such total is another mixture of the same rows' products, so about as many totals as there
are rows can be solved for the rows. The cap holds for all analysts together, and for good.

A weighting is one set of weights on the rows. Each step is one, but all the steps of one
least-squares fit weight the rows alike, and are one together. The last round has up to three more:
the errors, the test between sites, and the short sums for arms and leverage.

Propensity weights count like any step, and so does each answer over imputed rows. Imputations are
summed at the site, so ten cost no more than one.
"""

import hashlib
import sqlite3
from collections.abc import Callable

import numpy as np

from fedextend.arrays import Integers
from fedextend.errors import PolicyError
from fedextend.protocol import codec
from fedextend.protocol.messages import Sum
from fedextend.protocol.queries import Query
from fedextend.site.gate.policy import Policy
from fedextend.site.gate.state import State, value_of

LEAST_DEFAULT_CAP = 200
_ROWS_PER_WEIGHTING = 4
_LOW_SHARE = 1 / 3


def cap_of(policy: Policy, study_rows: int) -> int | None:
    """`study_rows` is what the site takes the whole study to have."""
    if policy.epsilon:
        return None
    if policy.max_weightings is not None or not policy.is_guarded:
        return policy.max_weightings
    return max(study_rows // _ROWS_PER_WEIGHTING, LEAST_DEFAULT_CAP)


class Weightings:
    """It keeps each answer as it left, so the same question is counted once."""

    def __init__(self, state: State, cap: int, rows_digest: bytes) -> None:
        self._state, self.cap, self._rows_digest = state, cap, rows_digest

    def used(self) -> int:
        with self._state.transaction() as database:
            return _used(database)

    def left_if_low(self) -> int | None:
        left = max(self.cap - self.used(), 0)
        return left if left < _LOW_SHARE * self.cap else None

    def release(
        self, request: Sum, has_totals: bool, answer: Callable[[Query], Integers]
    ) -> list[Integers]:
        """The answer to each query. A request is counted whole, or not at all."""
        keys = [self._key(request, query) if query.weightings else b"" for query in request.queries]
        # Each weighting is a line of the table. A query's first holds its answer.
        counted = {
            key + bytes(extra)
            for key, query in zip(keys, request.queries, strict=True)
            for extra in range(query.weightings)
        }
        shared = (query.shared_weighting for query in request.queries)
        counted |= {self._key(request, weighting) for weighting in shared if weighting}
        if request.resample is not None and has_totals:
            # A resample weights each row by 0 or 1, and does so alike for all the totals over it.
            counted.add(self._key(request, None))
        if not counted:
            return list(map(answer, request.queries))
        with self._state.transaction() as database:
            stored = self._stored(database, counted)
        parts = [
            np.frombuffer(stored[key], "<i8").astype(np.int64) if key in stored else answer(query)
            for key, query in zip(keys, request.queries, strict=True)
        ]
        given = {key: part.astype("<i8").tobytes() for key, part in zip(keys, parts, strict=True)}
        with self._state.transaction() as database:
            # Another analyst may have asked in the meantime.
            new = counted - set(self._stored(database, counted))
            rows = [(key, given.get(key, b"")) for key in new]
            database.executemany("INSERT INTO weightings VALUES (?, ?)", rows)
        return parts

    def _key(self, request: Sum, query: object) -> bytes:
        asked = request.schema, request.roster, request.resample, query
        return hashlib.sha256(self._rows_digest + codec.encode(asked)).digest()

    def _stored(self, database: sqlite3.Connection, keys: set[bytes]) -> dict[bytes, bytes]:
        """The answers that were given before, if the cap has room for the rest."""
        select = "SELECT question, answer FROM weightings WHERE question = ?"
        stored = dict(row for key in keys for row in database.execute(select, (key,)))
        if len(stored) < len(keys) and _used(database) + len(keys) - len(stored) > self.cap:
            raise PolicyError(
                f"this would pass the {self.cap:,} weightings of its rows that it gives the whole "
                "study. Each step of a regression, or of filling in missing values, is one. What "
                "was asked before is still answered. For more, have the stewards raise "
                "max_weightings in the plan.",
                "max_weightings",
            )
        return stored


def _used(database: sqlite3.Connection) -> int:
    return value_of(database, "SELECT count(*) FROM weightings")
