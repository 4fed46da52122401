"""What has been fetched from some sites, so that they are not asked for it again."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from fedextend.federation.channel import Channel

Fetched = TypeVar("Fetched")


class Memory(NamedTuple):
    # By purpose and roster: the thing, and the parts that the sites sent for it.
    held: dict[Hashable, tuple[Any, set[str]]]
    channel: Channel

    def remember(self, purpose: Hashable, fetch: Callable[[], Fetched]) -> Fetched:
        """Fetch something once. Whoever uses it later rests on the same disclosures."""
        key, traffic = (purpose, self.channel.roster), self.channel.traffic
        if key not in self.held:
            with traffic.recording() as parts:
                self.held[key] = fetch(), parts
        fetched, parts = self.held[key]
        traffic.record(parts)
        return fetched

    def recall(self, purpose: Hashable) -> Any:
        """What `remember` holds, or None. It never asks the sites."""
        return self.held.get((purpose, self.channel.roster), [None])[0]
