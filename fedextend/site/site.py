"""A site: bytes in, bytes out."""

import functools
import hashlib
import logging
import traceback
from collections.abc import Callable

import msgspec
import numpy as np

from fedextend.arrays import Integers
from fedextend.errors import FedExtendError, LimitError, OptionError, SiteError
from fedextend.limits import MAX_ANSWER_NUMBERS
from fedextend.protocol import codec
from fedextend.protocol import messages as wire
from fedextend.protocol.work import check_work
from fedextend.runtime import Abandoned, while_wanted
from fedextend.secure import noise, paillier
from fedextend.secure.headroom import check_headroom
from fedextend.secure.keyring import Keyring
from fedextend.site.answers.correlating import correlations_of
from fedextend.site.answers.description import describe
from fedextend.site.answers.inspection import inspect
from fedextend.site.answers.registry import record_of
from fedextend.site.gate import guards, labels, pinning, rules
from fedextend.site.gate.audit import AuditLog
from fedextend.site.gate.ledger import Ledger
from fedextend.site.gate.policy import Policy
from fedextend.site.gate.state import State
from fedextend.site.gate.validation import checked_size
from fedextend.site.table.raw_table import RawTable, TableSource
from fedextend.site.table.sample import Table

logger = logging.getLogger("fedextend.site")


class Site:
    """Holds one table and answers the requests that its policy allows."""

    def __init__(
        self,
        source: TableSource,
        policy: Policy | None = None,
        *,
        keyring: Keyring | None = None,
        audit_log: AuditLog | None = None,
        hide_names: bool = False,
        threads: int = 1,
        state: State | None = None,
    ) -> None:
        self._policy = policy = policy or Policy()
        self._raw, self.misfits = _read(source, policy, hide_names)
        self._keyring = keyring
        self._audit_log = audit_log
        self._threads = threads
        self._state = state or (State() if policy.max_answers is not None else None)
        self._key = key = keyring.digest_key if keyring else b""
        raw = self._raw
        self._data_digest = _digest(key, b"data", raw.digest)
        # A request that was made for other data or other rules is not answered.
        settings = msgspec.json.encode([policy.rules(), list(raw.columns)], order="sorted")
        # At a private site nothing of the rows may show, not even that they have changed.
        rows = b"" if policy.epsilon else raw.digest
        self._fingerprint = _digest(key, b"fingerprint", rows + settings)
        self._ledger = Ledger(self._state or State(), policy)
        if policy.epsilon:
            noise.opendp()

        @functools.lru_cache(maxsize=3)
        def table_for(encoded: bytes, resample: int | None) -> Table:
            schema = codec.decode_schema(encoded)
            if policy.codebook:
                schema = pinning.pinned_reading(schema, policy.codebook)
            elif not policy.is_open:
                labels.check_schema(raw, policy, schema)
            return Table(raw, schema, resample, policy)

        self._table_for = table_for

    @property
    def policy(self) -> Policy:
        return self._policy

    @property
    def rows(self) -> int:
        return self._raw.rows

    @property
    def real_names(self) -> list[str]:
        """The names of the offered columns. For the site's own use: they may be hidden."""
        return self._raw.real_names

    def handle(
        self, message: bytes, asker: str = "local", wanted: Callable[[], bool] | None = None
    ) -> bytes:
        """Answer one request. Whatever goes wrong comes back as a reply that is safe to send.

        The work is stopped once `wanted` says that nobody waits for it.
        """
        request = None
        try:
            envelope, request = codec.decode_request(message)
            work = functools.partial(self._reply_to, envelope, request, asker)
            reply = while_wanted(work, wanted) if wanted else work()
        except Abandoned:
            if not wanted:
                raise
            reply = wire.Failure("site", "the request was abandoned before it was answered.")
        except FedExtendError as error:
            reply = wire.Failure.of(error)
        except Exception as error:
            # The text of an unforeseen error may quote a cell, so only its type is given out.
            trace = "".join(traceback.format_tb(error.__traceback__))
            logger.error("%s while answering a request:\n%s", type(error).__name__, trace)
            reply = wire.Failure("site", f"it failed with {type(error).__name__}. See its log.")
        return self._release(reply, asker, message, request)

    def turn_away(self, message: bytes, asker: str) -> bytes:
        """Refuse, on the record, someone who may not ask."""
        reply = wire.Failure(
            "policy", "you are not among its analysts. Ask its steward.", "analysts"
        )
        return self._release(reply, asker, message, None)

    def _release(
        self, reply: wire.Reply, asker: str, message: bytes, request: wire.Request | None
    ) -> bytes:
        encoded = codec.frame(reply)
        if self._audit_log is not None:
            try:
                self._audit_log.record(
                    asker,
                    message,
                    request,
                    reply,
                    len(encoded),
                    policy=self._policy,
                    data_digest=self._data_digest,
                    answer=encoded,
                    budget=self._budget_entry(),
                )
            except OSError as error:
                logger.error("The audit log cannot be written: %s", error.strerror)
                text = "its audit log cannot be written, so it releases nothing. Tell its steward."
                return codec.frame(wire.Failure("site", text))
        return encoded

    def _budget_entry(self) -> dict[str, float] | None:
        if not self._policy.epsilon:
            return None
        try:
            own = self._ledger.budget()
        except SiteError:
            # The reply is then a refusal, which must still be logged.
            return None
        spent = round(noise.epsilon_of(own.rho_spent, own.delta), 4)
        return {"epsilon_spent": spent, "epsilon": own.epsilon, "delta": own.delta}

    def _reply_to(self, envelope: codec.Envelope, request: wire.Request, asker: str) -> wire.Reply:
        if isinstance(request, wire.Describe):
            rules.check_rows(self._policy, self._raw.rows)
            return self.describe()
        if envelope.fingerprint != self._fingerprint:
            raise SiteError(
                "its data changed during the run, or its policy did. Connect again and start over."
            )
        if isinstance(request, wire.ListLevels):
            return self.levels(request)
        if isinstance(request, wire.Inspect):
            return inspect(self._table_for(request.schema, None), self._policy)
        if isinstance(request, wire.Decrypt | wire.Correlate):
            return self._decrypt(request)
        return self._share(envelope, request, asker)

    def describe(self) -> wire.Description:
        budget = self._ledger.budget() if self._policy.epsilon else None
        return msgspec.structs.replace(self._description, budget=budget)

    @functools.cached_property
    def _description(self) -> wire.Description:
        return describe(self._raw, self._policy, self._keyring, self._fingerprint)

    def levels(self, request: wire.ListLevels) -> wire.Levels:
        return labels.list_levels(self._raw, self._policy, request)

    def _share(self, envelope: codec.Envelope, request: wire.Sum, asker: str) -> wire.Share:
        kinds = {record_of(query).kind for query in request.queries}
        rules.check_request(self._policy, request, kinds)
        if not 0 <= envelope.position < len(request.roster):
            raise SiteError("the request is malformed.")
        keyring = (
            None if request.aggregation == "plain" else self._checked_keyring(envelope, request)
        )
        if self._state and (cap := self._policy.max_answers) is not None:
            # Before any row is read, since a refusal tells of the rows too. Askers without a
            # certificate, as in "flower run 7", could come again under a new number.
            self._state.charge(asker.partition(" ")[0], _request_digest(envelope), cap)
        if keyring is None:
            return codec.share_of(self._vector(envelope, request))
        if request.aggregation == "masked":
            vector = self._vector(envelope, request)
            if self._state:
                answer = _digest(self._key, b"answer", vector.tobytes())
                self._state.hold_to_one_answer(_request_digest(envelope), answer)
            return codec.share_of(keyring.masker.mask(vector, envelope.body, request.roster))
        if not keyring.packings:
            raise SiteError('it has no Paillier key. Use aggregation="masked".')
        packing = keyring.packings[request.roster[0]]
        most = packing.slots * paillier.MAX_CIPHERTEXTS
        return wire.Share(packing.encrypt(self._vector(envelope, request, most)))

    def _checked_keyring(self, envelope: codec.Envelope, request: wire.Sum) -> Keyring:
        keyring = self._keyring
        if keyring is None:
            raise SiteError("it has no keys for secure sums. Serve it with a study file and a key.")
        roster = keyring.roster
        if request.study:
            roster = tuple(sorted(set(roster) & set(request.roster)))
        if (
            request.study not in (b"", keyring.masker.study_digest)
            or request.roster != roster
            or roster[envelope.position] != keyring.name
        ):
            raise SiteError("its study lists other sites. Give every party the same study file.")
        guards.check_roster(self._policy, roster, keyring.roster)
        return keyring

    def _vector(
        self, envelope: codec.Envelope, request: wire.Sum, most: int = MAX_ANSWER_NUMBERS
    ) -> Integers:
        compute = functools.partial(self._computed, envelope, request, most)
        if any(record_of(query).kind == "noisy" for query in request.queries):
            return self._ledger.release(request, compute)
        return compute()

    def _computed(self, envelope: codec.Envelope, request: wire.Sum, most: int) -> Integers:
        table = self._table_for(request.schema, request.resample)
        n_sites = len(request.roster)
        in_clear = request.aggregation == "plain" or n_sites == 1
        seat = rules.Seat(envelope.position, n_sites, self._policy, self._threads, in_clear)
        asked = [(query, record_of(query)) for query in request.queries]
        sizes = [checked_size(q, record.checks, table.schema, n_sites) for q, record in asked]
        if sum(sizes) > most:
            raise LimitError(f"the answer would be over {most:,} numbers. Ask for less at once.")
        rules.check_rows(self._policy, table.rows)
        check_work(request.queries, table.rows)
        for query, record in asked:
            guards.check_width(table, query, record.kind, self._policy)
            for rule in record.rules:
                rule(table, query, seat)
        parts = []
        for (query, record), size in zip(asked, sizes, strict=True):
            parts.append(record.answer(table, query, seat).reshape(size))
            for answer_rule in record.in_clear if in_clear else ():
                answer_rule(table, query, seat, parts[-1])
        vector = parts[0] if len(parts) == 1 else np.concatenate(parts)
        check_headroom(vector, seat.n_sites)
        return vector

    def _decrypt(self, request: wire.Decrypt | wire.Correlate) -> wire.Share:
        rules.check_aggregation(self._policy, "paillier")
        keyring = self._keyring
        if keyring is None or keyring.paillier_key is None:
            raise SiteError("it does not hold the study's Paillier key.")
        packing = keyring.packings[keyring.name]
        if len(request.ciphertexts) > paillier.MAX_CIPHERTEXTS * packing.ciphertext_bytes:
            raise LimitError("there are too many ciphertexts. Ask for less at once.")
        opened = packing.decrypt(request.ciphertexts, keyring.paillier_key)
        if isinstance(request, wire.Correlate):
            opened = correlations_of(opened, request, packing.slots)
        return codec.share_of(opened)


def _read(
    source: TableSource, policy: Policy, hide_names: bool
) -> tuple[RawTable, list[pinning.Misfits]]:
    if policy.codebook:
        if hide_names:
            raise OptionError("it cannot hide names that its pinned codebook gives. Show them.")
        return pinning.pinned_table(source, policy)
    raw = RawTable(source, policy.columns, hide_names)
    if not policy.is_open and policy.columns is None:
        raw.check_header()
    return raw, []


def _digest(key: bytes, purpose: bytes, content: bytes) -> bytes:
    return hashlib.blake2b(content, key=key, digest_size=16, person=purpose).digest()


def _request_digest(envelope: codec.Envelope) -> bytes:
    """Of the body alone, as the masks are."""
    return hashlib.sha256(envelope.body).digest()
