"""A site: bytes in, bytes out."""

import functools
import logging
import traceback
from collections.abc import Callable, Collection

from fedextend.errors import FedExtendError, OptionError
from fedextend.protocol import codec
from fedextend.protocol import messages as wire
from fedextend.protocol.codebook import pinned_column
from fedextend.protocol.schema import Schema
from fedextend.runtime import Abandoned, while_wanted
from fedextend.secure.keyring import Keyring
from fedextend.site.gate import column_rules, pinning, request_rules
from fedextend.site.gate.audit import AuditLog, policy_digest
from fedextend.site.gate.audit_chain import sha256
from fedextend.site.gate.gate import Gate
from fedextend.site.gate.policy import Policy
from fedextend.site.gate.state import State
from fedextend.site.quality.lone_rows import LoneRows, lone_rows
from fedextend.site.table.raw_table import RawTable, TableSource
from fedextend.site.table.sample import Sample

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
        checked: Collection[str] = (),
    ) -> None:
        self.policy = policy = policy or Policy()
        self._raw, unfit = _read(source, policy, hide_names)
        # Only the steward can speak for a column that the codebook leaves out.
        ids = tuple(name for name in unfit.repeating_ids if name not in checked)
        unfit = unfit._replace(repeating_ids=ids)
        self.misfits, self.repeating_ids = unfit
        self.rows = self._raw.rows
        # Of the offered columns. For the site's own use: they may be hidden.
        self.real_names = self._raw.real_names
        self._audit_log = audit_log
        self._policy_sha256 = policy_digest(policy) if audit_log else None
        self._gate = Gate(self._raw, policy, keyring, state, threads, unfit)
        self.rows_digest, self.weightings = self._gate.rows_digest, self._gate.weightings
        self._data_digest = self._gate.data_digest().hex() if audit_log else None

    def describe(self) -> wire.Description:
        return self._gate.describe()

    def levels(self, request: wire.ListLevels) -> wire.Levels:
        return column_rules.list_levels(self._raw, self.policy, request)

    def lone_rows(self) -> LoneRows:
        """For the steward of a site with a pinned codebook."""
        codebook = self.policy.codebook or {}
        names = (name for name in self._raw.columns if not codebook[name].role)
        columns = (pinning.as_pinned(pinned_column(name, codebook[name])) for name in names)
        sample = Sample(self._raw, Schema(tuple(columns)))
        return lone_rows(sample, self.policy.min_cell)

    def handle(
        self, message: bytes, asker: str = "local", wanted: Callable[[], bool] | None = None
    ) -> bytes:
        """Answer one request. Whatever goes wrong comes back as a reply that is safe to send.

        The work is stopped once `wanted` says that nobody waits for it.
        """
        request = None
        try:
            envelope, request = codec.decode_request(message)
            work = functools.partial(self._gate.reply_to, envelope, request, asker)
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
        return self._release(request_rules.NOT_AN_ANALYST, asker, message, None)

    def _release(
        self, reply: wire.Reply, asker: str, message: bytes, request: wire.Request | None
    ) -> bytes:
        # In the asker's version, so that a party of another one can read who must upgrade.
        encoded = codec.frame(reply, codec.version_of(message))
        if self._audit_log is None:
            return encoded
        caps = self._gate.caps(asker)
        with self._gate.ledger.spending() as budget:
            try:
                self._audit_log.record(
                    asker,
                    message,
                    request,
                    reply,
                    len(encoded),
                    policy_sha256=self._policy_sha256,
                    data_digest=self._data_digest,
                    answer_sha256=sha256(encoded),
                    budget=budget,
                    caps=caps,
                )
            except OSError as error:
                logger.error("The audit log cannot be written: %s", error.strerror)
                text = "its audit log cannot be written, so it releases nothing. Tell its steward."
                return codec.frame(wire.Failure("site", text))
        return encoded


def _read(source: TableSource, policy: Policy, hide_names: bool) -> tuple[RawTable, pinning.Unfit]:
    if policy.codebook:
        if hide_names:
            raise OptionError("it cannot hide names that its pinned codebook gives. Show them.")
        table, unfit = pinning.pinned_table(source, policy)
        return RawTable(table), unfit
    raw = RawTable(source, policy.columns, hide_names)
    if not policy.is_open and policy.columns is None:
        column_rules.check_header(raw)
    return raw, pinning.Unfit()
