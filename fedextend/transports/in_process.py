"""Sites that live in the analyst's own process: for trials, simulations and tests."""

from collections.abc import Iterator, Mapping

from fedextend.runtime import map_in_threads
from fedextend.site.site import Site

# From this size on, even a light query is worth a thread for each site.
_LARGE_SITE_ROWS = 20_000
# A request of this many bytes may be a long batch, which Ctrl-C must be able to stop.
_LONG_REQUEST = 2**13


class InProcessTransport:
    """Hands each site the same bytes that a network would."""

    def __init__(self, sites: Mapping[str, Site], threads: int) -> None:
        self._sites = dict(sites)
        self._threads = min(threads, len(sites))
        self._large = any(site.rows >= _LARGE_SITE_ROWS for site in sites.values())
        self.sites = tuple(sites)

    def exchange(self, messages: Mapping[str, bytes], heavy: bool) -> Iterator[tuple[str, bytes]]:
        def ask(name: str) -> tuple[str, bytes]:
            return name, self._sites[name].handle(messages[name])

        slow = heavy or self._large
        aside = slow or any(len(message) >= _LONG_REQUEST for message in messages.values())
        return map_in_threads(ask, messages, self._threads if slow else 1, aside)

    def close(self) -> None:
        self._sites = {}
