"""The privacy budget. Every noisy answer is paid for, on disk, before it leaves.

An answer and its cost are synced to disk before the answer leaves; if that fails, nothing leaves. A
question that was asked before gets the stored answer, free, even after a restart or a change to the
rows. So a run that broke off can simply be started again, and a model that cannot be finished is
not begun. A stored answer is bound to the identities of all the sites' ledgers: if one site loses
its own, the others do not replay their noise beside its fresh noise, where theirs would cancel.
"""

import contextlib
import math
import secrets
import sqlite3
from collections.abc import Callable, Iterator

import numpy as np

from fedextend.arrays import Integers
from fedextend.errors import PolicyError, SiteError
from fedextend.figures import number
from fedextend.protocol.codec import decode_schema
from fedextend.protocol.ledger_keys import question_key, reading_key
from fedextend.protocol.messages import Budget, Paid, Sum
from fedextend.protocol.queries import Noise
from fedextend.secure import noise
from fedextend.secure.keyring import Keyring
from fedextend.site.gate.policy import Policy
from fedextend.site.gate.state import State, value_of

# A site without a budget of its own joins the private summary of others up to this one, so that
# the noisy queries are no way round its rules.
_FOR_OTHERS = 10.0, 1e-6


class Ledger:
    """It keeps each answer as it left, so the same question never meets fresh noise.

    A site adds only a part of the noise. Were its stored part summed with a fresh one from a site
    that lost its ledger, it would cancel between the two totals. So a question includes the
    identities of all the ledgers. A summary that was begun without them goes by the study instead.
    """

    def __init__(self, state: State, policy: Policy, keyring: Keyring | None = None) -> None:
        self._state, self._noted_exact = state, False
        self._allows_models = policy.allows_models
        self._study = keyring.masker.study_digest if keyring else b""
        self._site_budget = (
            (policy.epsilon, policy.delta) if policy.epsilon and policy.delta else None
        )

    def budget(self, in_full: bool = False) -> Budget:
        epsilon, delta = self._site_budget or _FOR_OTHERS
        with self._state.transaction() as database:
            rows = database.execute("SELECT reading, whole, rho FROM released ORDER BY whole")
            paid = tuple(Paid(reading.removesuffix(self._study), *cost) for reading, *cost in rows)
            more = (_identity(database), paid) if in_full else (b"", ())
            rho, models = noise.rho_of(epsilon, delta), self._allows_models
            return Budget(epsilon, delta, rho, _spent(database), *more, allows_models=models)

    @contextlib.contextmanager
    def spending(self) -> Iterator[dict[str, float] | None]:
        """For the audit log of a private site. Nothing is spent meanwhile, so it never falls."""
        with contextlib.ExitStack() as held:
            logged = None
            # Without its state the site refuses, and that must still be logged.
            with contextlib.suppress(SiteError):
                if self._site_budget:
                    rho = _spent(held.enter_context(self._state.transaction()))
                    epsilon, delta = self._site_budget
                    logged = {"epsilon": epsilon, "delta": delta, "rho_spent": rho}
                    logged["epsilon_spent"] = round(noise.epsilon_of(rho, delta), 4)
            yield logged

    def note_exact_answer(self) -> None:
        """So that a steward who sets a budget later can be told."""
        if not self._noted_exact:
            with self._state.transaction() as database:
                _fact(database, "exact", b"yes")
            self._noted_exact = True

    def gave_exact_answers(self) -> bool:
        with self._state.transaction() as database:
            # An older state has no such note, but a masked answer that cost nothing had no noise.
            masked = value_of(database, "SELECT 1 FROM masked")
            return bool(_fact(database, "exact") or (masked and not _spent(database)))

    def release(self, request: Sum, position: int, compute: Callable[[], Integers]) -> Integers:
        query = request.queries[0]
        alone = len(request.queries) == 1 and request.resample is None
        cost: Noise | None = getattr(query, "noise", None)
        if not (cost and alone):
            raise SiteError("a noisy query must come alone, and on all the rows.")
        if request.aggregation != "masked":
            raise PolicyError(
                'it adds only its part of the noise, so it needs aggregation="masked".',
                "aggregations",
            )
        plain = reading_key(decode_schema(request.schema), request.roster, request.ledgers)
        reading = plain if request.ledgers else plain + self._study
        # A stored ledger may hold the answer without the study.
        keys = [question_key(reading, query), question_key(plain, query)]
        with self._state.transaction() as database:
            if request.ledgers and request.ledgers[position:][:1] != (_identity(database),):
                raise SiteError("its ledger is not the one that the request names. Start over.")
            earlier = self._earlier(database, keys, cost)
            if earlier is not None:
                return earlier
        answer = compute()
        with self._state.transaction() as database:
            # Another analyst may have asked, or spent, in the meantime.
            earlier = self._earlier(database, keys, cost)
            if earlier is not None:
                return earlier
            row = keys[0], reading, cost.rho, cost.whole, answer.astype("<i8").tobytes()
            database.execute("INSERT INTO released VALUES (?, ?, ?, ?, ?)", row)
        return answer

    def _earlier(
        self, database: sqlite3.Connection, keys: list[bytes], cost: Noise
    ) -> Integers | None:
        """The answer that was given before, or None if a new one can be paid for."""
        stored = value_of(database, "SELECT answer FROM released WHERE query IN (?, ?)", *keys)
        if stored is not None:
            return np.frombuffer(stored, "<i8").astype(np.int64)
        epsilon, delta = self._site_budget or _FOR_OTHERS
        left = noise.rho_of(epsilon, delta) - _spent(database)
        if cost.rho + cost.to_follow > left:
            raise PolicyError(
                f"its budget of epsilon {epsilon:g} has {number(noise.epsilon_of(left, delta))} "
                "left, which is too little. Use the summary that was saved, or ask for less.",
                "epsilon",
            )
        return None


def _spent(database: sqlite3.Connection) -> float:
    return math.fsum(rho for (rho,) in database.execute("SELECT rho FROM released"))


def _identity(database: sqlite3.Connection) -> bytes:
    return _fact(database, "identity", secrets.token_bytes(16))


def _fact(database: sqlite3.Connection, name: str, first_value: bytes = b"") -> bytes:
    """It keeps the first value that it is given."""
    database.execute("CREATE TABLE IF NOT EXISTS ledger (fact TEXT PRIMARY KEY, value BLOB)")
    if first_value:
        database.execute("INSERT OR IGNORE INTO ledger VALUES (?, ?)", (name, first_value))
    return value_of(database, "SELECT value FROM ledger WHERE fact = ?", name) or b""
