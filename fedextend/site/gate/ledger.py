"""The privacy budget. Every noisy answer is paid for, on disk, before it leaves."""

import contextlib
import hashlib
import math
import sqlite3
from collections.abc import Callable, Iterator

import numpy as np

from fedextend.arrays import Integers
from fedextend.errors import PolicyError, SiteError
from fedextend.protocol import codec
from fedextend.protocol.messages import Budget, Sum
from fedextend.protocol.queries import Spending
from fedextend.secure import noise
from fedextend.site.gate.policy import Policy
from fedextend.site.gate.state import State

# A site without a budget of its own joins the private summary of others up to this one, so that
# the noisy queries are no way round its rules.
_FOR_OTHERS = 10.0, 1e-6


class Ledger:
    """It keeps each answer as it left, so the same question never meets fresh noise."""

    def __init__(self, state: State, policy: Policy) -> None:
        self._state = state
        self._own = (policy.epsilon, policy.delta) if policy.epsilon and policy.delta else None
        if self._own:
            # A site that lacks the sampler is to fail at its start.
            noise.opendp()

    def budget(self) -> Budget:
        epsilon, delta = self._own or _FOR_OTHERS
        with self._state.transaction() as database:
            spent = _spent(database)
            begun = database.execute("SELECT reading, max(whole) FROM released GROUP BY reading")
            return Budget(epsilon, delta, noise.rho_of(epsilon, delta), spent, dict(begun))

    @contextlib.contextmanager
    def spending(self) -> Iterator[dict[str, float] | None]:
        """For the audit log of a private site. Nothing is spent meanwhile, so it never falls."""
        with contextlib.ExitStack() as held:
            logged = None
            # Without its state the site refuses, and that must still be logged.
            with contextlib.suppress(SiteError):
                if self._own:
                    rho = _spent(held.enter_context(self._state.transaction()))
                    epsilon, delta = self._own
                    logged = {"epsilon": epsilon, "delta": delta, "rho_spent": rho}
                    logged["epsilon_spent"] = round(noise.epsilon_of(rho, delta), 4)
            yield logged

    def gave_exact_answers(self) -> bool:
        """Every noisy answer is masked, so a masked one that was not paid for had no noise."""
        with self._state.transaction() as database:
            return bool(database.execute("SELECT 1 FROM masked").fetchone()) and not _spent(
                database
            )

    def release(self, request: Sum, compute: Callable[[], Integers]) -> Integers:
        query = request.queries[0]
        alone = len(request.queries) == 1 and request.resample is None
        if not (isinstance(query, Spending) and alone):
            raise SiteError("a noisy query must come alone, and on all the rows.")
        if request.aggregation != "masked":
            raise PolicyError(
                'it adds only its part of the noise, so it needs aggregation="masked".',
                "aggregations",
            )
        reading = codec.digest_of_reading(request.schema, request.roster)
        key = hashlib.sha256(reading + codec.encode(query)).digest()
        with self._state.transaction() as database:
            if (earlier := self._earlier(database, key, query.rho)) is not None:
                return earlier
        answer = compute()
        with self._state.transaction() as database:
            # Another analyst may have asked, or spent, in the meantime.
            if (earlier := self._earlier(database, key, query.rho)) is not None:
                return earlier
            row = key, reading, query.rho, query.whole, answer.astype("<i8").tobytes()
            database.execute("INSERT INTO released VALUES (?, ?, ?, ?, ?)", row)
        return answer

    def _earlier(self, database: sqlite3.Connection, key: bytes, rho: float) -> Integers | None:
        """The answer that was given before, or None if a new one can be paid for."""
        found = database.execute("SELECT answer FROM released WHERE query = ?", (key,)).fetchone()
        if found:
            return np.frombuffer(found[0], "<i8").astype(np.int64)
        epsilon, delta = self._own or _FOR_OTHERS
        left = noise.rho_of(epsilon, delta) - _spent(database)
        if rho > left:
            raise PolicyError(
                f"its budget of epsilon {epsilon:g} has {noise.epsilon_of(left, delta):.3g} left, "
                "which is too little. Use the summary that was saved, or ask for less.",
                "epsilon",
            )
        return None


def _spent(database: sqlite3.Connection) -> float:
    return math.fsum(rho for (rho,) in database.execute("SELECT rho FROM released"))
