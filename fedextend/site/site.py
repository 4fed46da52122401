"""A site: bytes in, bytes out."""

import functools
import hashlib
import logging
import traceback

import numpy as np

from fedextend.arrays import Integers
from fedextend.errors import FedExtendError, LimitError, SiteError
from fedextend.limits import MAX_ANSWER_NUMBERS
from fedextend.protocol import codec
from fedextend.protocol import messages as wire
from fedextend.secure import paillier
from fedextend.secure.headroom import check_headroom
from fedextend.secure.keyring import Keyring
from fedextend.site import rules
from fedextend.site.audit import AuditLog
from fedextend.site.description import describe
from fedextend.site.policy import Policy
from fedextend.site.reading.raw_table import RawTable, TableSource
from fedextend.site.records import record_of
from fedextend.site.table import Table
from fedextend.site.validation import checked_size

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
    ) -> None:
        self._policy = policy or Policy()
        self._raw = raw = RawTable(source, self._policy.columns, hide_names)
        self._keyring = keyring
        self._audit_log = audit_log
        self._threads = threads
        secret = keyring.secret if keyring else b""
        self._fingerprint = hashlib.blake2b(raw.digest, key=secret, digest_size=16).digest()

        @functools.lru_cache(maxsize=3)
        def table_for(schema: bytes, resample: int | None) -> Table:
            return Table(raw, codec.decode_schema(schema), resample)

        self._table_for = table_for

    @property
    def rows(self) -> int:
        return self._raw.rows

    @property
    def real_names(self) -> list[str]:
        """The names of the offered columns. For the site's own use: they may be hidden."""
        return self._raw.real_names

    def handle(self, message: bytes, asker: str = "local") -> bytes:
        """Answer one request. Whatever goes wrong comes back as a reply that is safe to send."""
        request = None
        try:
            envelope, request = codec.decode_request(message)
            reply = self._reply_to(envelope, request)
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
                self._audit_log.record(asker, message, request, reply, len(encoded))
            except OSError as error:
                logger.error("The audit log cannot be written: %s", error.strerror)
                text = "its audit log cannot be written, so it releases nothing. Tell its steward."
                return codec.frame(wire.Failure("site", text))
        return encoded

    def _reply_to(self, envelope: codec.Envelope, request: wire.Request) -> wire.Reply:
        if isinstance(request, wire.Describe):
            rules.check_rows(self._policy, self._raw.rows)
            return self._description
        if envelope.fingerprint != self._fingerprint:
            raise SiteError("its data changed during the run. Connect again and start over.")
        if isinstance(request, wire.ListLevels):
            return self._list_levels(request)
        if isinstance(request, wire.Decrypt):
            return self._decrypt(request)
        return self._share(envelope, request)

    @functools.cached_property
    def _description(self) -> wire.Description:
        return describe(self._raw, self._policy, self._keyring, self._fingerprint)

    def _list_levels(self, request: wire.ListLevels) -> wire.Levels:
        rules.check_rows(self._policy, self._raw.rows)
        if len(set(request.names)) < len(request.names):
            raise SiteError("the request names a column twice.")
        columns = [self._raw.column(name, request.partial) for name in request.names]
        labels = [column.used_labels() for column in columns]
        for name, own in zip(request.names, labels, strict=True):
            rules.check_levels(self._policy, name, len(own), self._raw.rows)
        places = {
            name: order
            for name, column, own in zip(request.names, columns, labels, strict=True)
            if (order := column.places(own))
        }
        return wire.Levels(tuple(map(tuple, labels)), places)

    def _share(self, envelope: codec.Envelope, request: wire.Sum) -> wire.Share:
        kinds = {record_of(query).kind for query in request.queries}
        rules.check_request(self._policy, request, kinds)
        if not 0 <= envelope.position < len(request.roster):
            raise SiteError("the request is malformed.")
        if request.aggregation == "plain":
            return codec.share_of(self._vector(envelope, request))
        keyring = self._checked_keyring(envelope, request)
        if request.aggregation == "masked":
            vector = self._vector(envelope, request)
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
        return keyring

    def _vector(
        self, envelope: codec.Envelope, request: wire.Sum, most: int = MAX_ANSWER_NUMBERS
    ) -> Integers:
        table = self._table_for(request.schema, request.resample)
        n_sites = len(request.roster)
        in_clear = request.aggregation == "plain" or n_sites == 1
        seat = rules.Seat(envelope.position, n_sites, self._policy, self._threads, in_clear)
        asked = [(query, record_of(query)) for query in request.queries]
        sizes = [checked_size(q, record.checks, table.schema, n_sites) for q, record in asked]
        if sum(sizes) > most:
            raise LimitError(f"the answer would be over {most:,} numbers. Ask for less at once.")
        rules.check_rows(self._policy, table.rows)
        for query, record in asked:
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

    def _decrypt(self, request: wire.Decrypt) -> wire.Share:
        keyring = self._keyring
        if keyring is None or keyring.paillier_key is None:
            raise SiteError("it does not hold the study's Paillier key.")
        packing = keyring.packings[keyring.name]
        if len(request.ciphertexts) > paillier.MAX_CIPHERTEXTS * packing.ciphertext_bytes:
            raise LimitError("there are too many ciphertexts. Ask for less at once.")
        return codec.share_of(packing.decrypt(request.ciphertexts, keyring.paillier_key))
