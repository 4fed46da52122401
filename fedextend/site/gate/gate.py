"""The one way from a request to a reply, and the order in which the rules hold."""

import contextlib
import functools
import hashlib

import msgspec
import numpy as np

from fedextend.arrays import Integers
from fedextend.errors import LimitError, SiteError
from fedextend.limits import MAX_ANSWER_NUMBERS
from fedextend.protocol import codec, queries
from fedextend.protocol import messages as wire
from fedextend.protocol.work import check_work
from fedextend.runtime import one_blas_thread
from fedextend.secure import paillier
from fedextend.secure.headroom import check_headroom
from fedextend.secure.keyring import Keyring
from fedextend.site.answers.description import describe
from fedextend.site.answers.key_holder import opened
from fedextend.site.answers.registry import record_of
from fedextend.site.answers.validation import checked_size
from fedextend.site.gate import column_rules, pinning, plan, query_rules, request_rules, rounding
from fedextend.site.gate.ledger import Ledger
from fedextend.site.gate.lone_rules import check_no_lone_rows
from fedextend.site.gate.policy import Policy
from fedextend.site.gate.seat import Seat
from fedextend.site.gate.state import State
from fedextend.site.gate.weightings import Weightings, cap_of
from fedextend.site.table.digest import digest_of_rows
from fedextend.site.table.raw_table import RawTable
from fedextend.site.table.sample import Sample


class Gate:
    """Stands between one table and all who ask."""

    def __init__(
        self,
        raw: RawTable,
        policy: Policy,
        keyring: Keyring | None,
        state: State | None,
        threads: int,
        unfit: pinning.Unfit,
    ) -> None:
        self._unfit = unfit
        self._raw, self._policy, self._keyring, self._threads = raw, policy, keyring, threads
        self._state = state or (State() if policy.has_caps else None)
        # As if all the sites were like this one. So the smallest site's cap binds.
        study_rows = rounding.stated_rows(raw, policy) * (len(keyring.roster) if keyring else 1)
        study_rows = policy.study_rows or study_rows
        self.weightings = None
        if self._state and (cap := cap_of(policy, study_rows)) is not None:
            self.weightings = Weightings(self._state, cap, raw.digest)
        # A budget covers changed rows too.
        self.rows_digest = digest_of_rows(raw) if policy.is_guarded and not policy.epsilon else b""
        self.ledger = Ledger(self._state or State(), policy, keyring)
        # A request that was made for other data or other rules is not answered.
        settings = msgspec.json.encode([policy.rules(), list(raw.columns)], order="sorted")
        # At a private site nothing of the rows may show, not even that they have changed.
        rows = b"" if policy.epsilon else raw.checksum()
        self._fingerprint = self._digest(b"fingerprint", rows + settings)
        self._sample_for = functools.lru_cache(3)(functools.partial(_sample_for, raw, policy))

    def data_digest(self) -> bytes:
        """For the audit log."""
        return self._digest(b"data", self._raw.digest)

    def reply_to(self, envelope: codec.Envelope, request: wire.Request, asker: str) -> wire.Reply:
        self._admit(envelope, request, asker)
        match request:
            case wire.Describe():
                request_rules.check_size(self._policy, self._raw.rows)
                return self.describe(request.ledger)
            case wire.ListLevels():
                return column_rules.list_levels(self._raw, self._policy, request)
            case wire.Inspect():
                with one_blas_thread():
                    sample = self._sample_for(request.schema, None)
                    return column_rules.inspect(sample, self._policy)
            case wire.Decrypt() | wire.Correlate():
                return codec.share_of(opened(request, self._keyring))
            case wire.Sum():
                share = self._share(envelope, request)
                if self.weightings and "regression" in _kinds(request):
                    return msgspec.structs.replace(share, left=self.weightings.left_if_low())
                return share

    def _admit(self, envelope: codec.Envelope, request: wire.Request, asker: str) -> None:
        """What every request must pass, before any row is read."""
        policy = self._policy
        if envelope.fingerprint != self._fingerprint and not isinstance(request, wire.Describe):
            raise SiteError(
                "its data changed during the run, or its policy did. Connect again and start over."
            )
        match request:
            case wire.Inspect():
                request_rules.check_inspection(policy)
            case wire.Decrypt() | wire.Correlate():
                request_rules.check_aggregation(policy, "paillier")
            case wire.Sum():
                request_rules.check_sum(policy, request, _kinds(request))
                self._check_roster(envelope.position, request)
                if self._state and self.rows_digest:
                    self._state.hold_to_rows(self.rows_digest)
        if self._state and policy.max_answers is not None and request_rules.is_counted(request):
            # Now, since a later refusal tells of the rows too.
            self._state.charge(_analyst(asker), envelope.body, policy.max_answers)

    def caps(self, asker: str) -> dict[str, tuple[int, int]]:
        """For the audit log: by rule, how much of its cap is used, and the cap."""
        caps = {}
        # Without its state the site refuses, and that must still be logged.
        with contextlib.suppress(SiteError):
            if self._state and (most := self._policy.max_answers) is not None:
                caps["max_answers"] = self._state.answers_given(_analyst(asker)), most
            if self.weightings:
                caps["max_weightings"] = self.weightings.used(), self.weightings.cap
        return caps

    def _check_roster(self, position: int, request: wire.Sum) -> None:
        if not 0 <= position < len(request.roster):
            raise SiteError("the request is malformed.")
        if request.aggregation == "plain":
            return
        keyring = self._keyring
        if keyring is None:
            raise SiteError("it has no keys for secure sums. Serve it with a study file and a key.")
        roster = tuple(sorted(set(keyring.roster) & set(request.roster)))
        if (
            request.study != keyring.masker.study_digest
            or request.roster != roster
            or roster[position] != keyring.name
        ):
            raise SiteError("its study lists other sites. Give every party the same study file.")
        request_rules.check_roster(self._policy, roster, keyring.roster)

    def describe(self, ledger: bool = False) -> wire.Description:
        budget = self.ledger.budget(ledger) if ledger or self._policy.epsilon else None
        return msgspec.structs.replace(self._description, budget=budget)

    @functools.cached_property
    def _description(self) -> wire.Description:
        described = describe(self._raw, self._policy, self._keyring, self._fingerprint)
        if self._policy.epsilon:
            # What follows depends on the rows, so a budget would have to pay for it.
            return described
        clipped = tuple(each.column for each in self._unfit.misfits if each.is_serious)
        withheld = bool(self._unfit.repeating_ids)
        notes = (*described.notes, *pinning.notes_on_extremes(self._raw, self._policy))
        return msgspec.structs.replace(
            described, clipped=clipped, withholds_repeating_id=withheld, notes=notes
        )

    def _share(self, envelope: codec.Envelope, request: wire.Sum) -> wire.Share:
        """The answers, plain, masked or encrypted."""
        keyring = self._keyring
        if request.aggregation == "plain":
            return codec.share_of(self._paid_for(envelope, request))
        assert keyring, "`_admit` lets no secure sum through without keys"
        if request.aggregation == "masked":
            vector = self._paid_for(envelope, request)
            if self._state:
                self._state.hold_to_one_answer(
                    envelope.body, self._digest(b"answer", vector.tobytes())
                )
            return codec.share_of(keyring.masker.mask(vector, envelope.body, request.roster))
        if not keyring.packings:
            raise SiteError('it has no Paillier key. Use aggregation="masked".')
        packing = keyring.packings[request.roster[0]]
        most = packing.slots * paillier.MAX_CIPHERTEXTS
        return wire.Share(packing.encrypt(self._paid_for(envelope, request, most)))

    def _paid_for(
        self, envelope: codec.Envelope, request: wire.Sum, most: int = MAX_ANSWER_NUMBERS
    ) -> Integers:
        compute = functools.partial(self._answers, envelope.position, request, most)
        if "noisy" in _kinds(request):
            return self.ledger.release(request, envelope.position, compute)
        vector = compute()
        if self._state and self._keyring:
            self.ledger.note_exact_answer()
        return vector

    def _answers(self, position: int, request: wire.Sum, most: int) -> Integers:
        """Every query passes the rules of its record before any is answered."""
        sample, n_sites = self._sample_for(request.schema, request.resample), len(request.roster)
        in_clear = request.aggregation == "plain" or n_sites == 1
        seat = Seat(position, n_sites, self._policy, self._threads, in_clear)
        asked = [(query, record_of(query)) for query in request.queries]
        sizes = [checked_size(query, sample.schema, n_sites) for query in request.queries]
        if sum(sizes) > most:
            raise LimitError(f"the answer would be over {most:,} numbers. Ask for less at once.")
        request_rules.check_size(self._policy, sample.size())
        if not self._policy.epsilon:
            # This refusal would tell of the rows.
            check_work(request.queries, sample.rows)

        def answer(query: queries.Query) -> Integers:
            return record_of(query).answer(sample, query, seat).ravel()

        # Counting needs no BLAS, and setting its limit would slow the many small rounds.
        only_counts = all(query.is_of_tables for query in request.queries)
        with contextlib.nullcontext() if only_counts else one_blas_thread():
            for query, record in asked:
                query_rules.check_roles(sample, query)
                query_rules.check_width(sample, query, self._policy)
                for rule in record.rules:
                    rule(sample, query, seat)
                check_no_lone_rows(sample, query, self._policy)
            if self.weightings:
                has_totals = bool(_kinds(request) - plan.RESAMPLED_KINDS)
                parts = self.weightings.release(request, has_totals, answer)
            else:
                parts = list(map(answer, request.queries))
            for (query, record), part in zip(asked, parts, strict=True):
                if record.in_clear and seat.smallest_cell > 1:
                    record.in_clear(sample, query, seat, part)
        vector = (parts[0] if len(parts) == 1 else np.concatenate(parts)).reshape(int(sum(sizes)))
        check_headroom(vector, n_sites)
        return vector

    def _digest(self, purpose: bytes, content: bytes) -> bytes:
        key = self._keyring.digest_key if self._keyring else b""
        return hashlib.blake2b(content, key=key, digest_size=16, person=purpose).digest()


def _sample_for(raw: RawTable, policy: Policy, encoded: bytes, resample: int | None) -> Sample:
    schema = codec.decode_schema(encoded)
    if policy.codebook:
        schema = pinning.pinned_reading(schema, policy.codebook, bool(policy.epsilon))
    elif not policy.is_open:
        column_rules.check_schema(raw, policy, schema)
    pinned, fewest_apart = bool(policy.codebook), policy.min_cell if policy.is_guarded else 0
    return Sample(raw, schema, resample, policy.min_cell, policy.is_open, pinned, fewest_apart)


def _analyst(asker: str) -> str:
    """One without a certificate, as in "flower run 7", could come again under a new number."""
    return asker.partition(" ")[0]


def _kinds(request: wire.Sum) -> set[str]:
    return {query.kind for query in request.queries}
