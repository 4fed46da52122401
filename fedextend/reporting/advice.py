"""What a reader should make of the caveats."""

from collections.abc import Iterable
from typing import NamedTuple

from fedextend.catalogue import KINDS
from fedextend.caveats import Caveat, Topic

_OTHER = Topic("Other points", "Ask the analyst whether these bear on your question.")


class Advice(NamedTuple):
    title: str
    conclusion: str
    messages: list[str]


def advice_on(caveats: Iterable[Caveat]) -> list[Advice]:
    """Each message once, in the order of the catalogue."""
    topics = {name: kind.topic for name, kind in KINDS.items() if kind.topic}
    groups: dict[Topic, dict[str, None]] = {topic: {} for topic in (*topics.values(), _OTHER)}
    for caveat in caveats:
        groups[topics.get(caveat.kind, _OTHER)][caveat.message] = None
    return [Advice(*topic, list(messages)) for topic, messages in groups.items() if messages]
