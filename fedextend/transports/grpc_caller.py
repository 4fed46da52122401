"""A site that opens no port: it calls its analysts, and offers to take a request.

A site that calls out dials again at once when it loses the analyst, and then pauses for a tenth of
the time that the analyst has been away, up to 10 seconds. So it can miss the last tenth of
`retry_for`. An idle site dials 8,640 times a day, and an analyst who returns waits up to 10 seconds
for it. That first call is awaited for 20 seconds before `retry_for` and `timeout` begin, and
`status` waits as long. A shorter `retry_for` therefore loses no idle site. It only shortens the
break that a run survives, and with 0 any break ends the run.

When a firewall or NAT forgets a connection, the site's new one takes its place after 3 seconds. If
the old one still answers, two processes have the site's key. The second is told so, and takes no
request until the first has stopped.
"""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from queue import SimpleQueue
from typing import Any

from fedextend.errors import OptionError
from fedextend.limits import MAX_REQUEST_BYTES
from fedextend.runtime import POLL_SECONDS
from fedextend.secure.identity import Card, Keys, require_both_directions
from fedextend.secure.study import StudyFile
from fedextend.site.site import Site
from fedextend.transports import grpc_server
from fedextend.transports.grpc_common import (
    CALLED_SERVICE,
    RETRY_PAUSE,
    STUDY_HEADER,
    grpc,
    in_pieces,
    joined,
    open_channel,
)
from fedextend.transports.grpc_server import THREADS, Desk
from fedextend.transports.proxies import proxy_advice

# An analyst is away for most of a study, so this is how often a site dials for days on end.
# It must stay below the default `retry_for`, and the time that an analyst waits for a first call.
_LONGEST_PAUSE = 10

Say = Callable[[str], object]


def analysts_to_call(study: StudyFile, keys: Keys, admitted: Collection[str]) -> list[Card]:
    analysts = [card for card in study.analysts if card.address and card.name in admitted]
    if not analysts:
        raise OptionError(
            "This site's card has no address, and nor has that of any analyst it admits. Give "
            "--port to listen. Or, to open no port, have the analyst make a card with "
            "`fedextend keys NAME --analyst --address HOST:PORT`, and assemble the study again."
        )
    require_both_directions([study.card_of(keys, "site"), *analysts])
    return analysts


class SiteCaller:
    """Calls from the moment it is made. `say` hears when an analyst comes, goes or refuses."""

    def __init__(
        self, site: Site, study: StudyFile, keys: Keys, analysts: Collection[Card], say: Say
    ) -> None:
        desk = Desk(site)
        self._dialers = [_Dialer(desk, study.id, keys, card, say) for card in analysts]

    def stop(self) -> None:
        """Take no more requests. Those in hand that do not end at once are abandoned."""
        deadline = time.monotonic() + grpc_server.GRACE_SECONDS
        for dialer in self._dialers:
            dialer.stop_offering()
        for dialer in self._dialers:
            dialer.hang_up(deadline)


class _Dialer:
    """Keeps one offer open to one analyst, and makes another as soon as that is taken or lost."""

    def __init__(self, desk: Desk, study_id: str, keys: Keys, analyst: Card, say: Say) -> None:
        self._desk, self._analyst, self._say = desk, analyst, say
        self._header = (STUDY_HEADER, study_id.encode())
        self._keys = keys
        self._channel = open_channel(analyst.address, analyst, keys)
        self._last_contact = time.monotonic()
        self._standing: Any = None
        self._in_hand: set[Any] = set()
        self._is_connected = False
        self._reasons_told: deque[str] = deque(maxlen=16)
        self._stopping = threading.Event()
        self._threads = ThreadPoolExecutor(THREADS)
        self._dialling = threading.Thread(target=self._keep_offering, daemon=True)
        self._dialling.start()

    def _keep_offering(self) -> None:
        while not self._stopping.is_set():
            if len(self._in_hand) >= THREADS:
                self._stopping.wait(POLL_SECONDS)
            else:
                self._offer_once()

    def _offer_once(self) -> None:
        dialled_at = time.monotonic()
        replies: SimpleQueue[bytes | None] = SimpleQueue()
        pieces = chain.from_iterable(map(in_pieces, iter(replies.get, None)))
        offer = self._channel.stream_stream(f"/{CALLED_SERVICE}/Offer")
        call = self._standing = offer(pieces, metadata=[self._header])
        if self._stopping.is_set():
            call.cancel()
        accepted = self._header in (call.initial_metadata() or ())
        if accepted:
            self._tell_if_changed(connected=True)
            first_piece = None
            with contextlib.suppress(grpc.RpcError):
                first_piece = next(call, None)
            self._last_contact = time.monotonic()
            if first_piece is not None:
                self._standing = None
                self._in_hand.add(call)
                self._threads.submit(self._answer, call, first_piece, replies)
                return
        replies.put(None)
        if not accepted and not self._stopping.is_set():
            if not self._tell_if_changed(connected=False):
                self._tell_once(call.details())
            self._back_off(call, dialled_at)

    def _back_off(self, call: Any, dialled_at: float) -> None:
        """Pause for a tenth of the analyst's absence, so that a brief break stays brief."""
        if call.code() == grpc.StatusCode.UNAVAILABLE:
            # The old channel would go on dialling by itself. A new one waits for the next offer.
            self._channel.close()
            self._channel = open_channel(self._analyst.address, self._analyst, self._keys)
        pause = min(RETRY_PAUSE + (dialled_at - self._last_contact) / 10, _LONGEST_PAUSE)
        self._stopping.wait(dialled_at + pause - time.monotonic())

    def _answer(self, call: Any, first_piece: bytes, replies: SimpleQueue[bytes | None]) -> None:
        try:
            request = joined(chain([first_piece], call), MAX_REQUEST_BYTES)
            if request is not None:
                replies.put(self._desk.answer(request, self._analyst.name, call.is_active))
        finally:
            replies.put(None)
            # Waits for the end, since gRPC cancels a call that is dropped.
            call.code()
            self._in_hand.discard(call)

    def _tell_if_changed(self, connected: bool) -> bool:
        changed, self._is_connected = connected != self._is_connected, connected
        if changed:
            news = "is connected" if connected else "has left, and will be called again"
            self._say(f"Analyst {self._analyst.name!r} {news}.")
        return changed

    def _tell_once(self, reason: str) -> None:
        if reason not in self._reasons_told:
            self._reasons_told.append(reason)
            name, address = self._analyst.name, self._analyst.address
            self._say(
                f"Analyst {name!r} does not take the call at {address}, as is usual between "
                f"analyses. The site keeps calling.{proxy_advice(address)} ({reason!r:.300})"
            )

    def stop_offering(self) -> None:
        self._stopping.set()
        if standing := self._standing:
            standing.cancel()

    def hang_up(self, deadline: float) -> None:
        self._dialling.join()
        while self._in_hand and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        self._channel.close()
        self._threads.shutdown()
