"""The protocol over Flower's Message API: one record of bytes each way."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

from flwr.app import ConfigRecord, Message, MessageType, RecordDict

from fedextend.errors import SiteError, listed

_RECORD = "fedextend"


def content_of(payload: bytes) -> Any:
    return RecordDict({_RECORD: ConfigRecord({"payload": payload})})


def payload_of(message: Any) -> bytes:
    return message.content[_RECORD]["payload"]


class FlowerTransport:
    """Finds the SuperNodes, asks each for its site's name with an empty payload, then relays."""

    def __init__(self, grid: Any, n_sites: int, timeout: float) -> None:
        self._grid = grid
        self._timeout = timeout
        self._nodes = {f"node {node}": node for node in self._wait_for_nodes(n_sites)}
        names = {
            label: name.decode()
            for label, name in self.exchange(dict.fromkeys(self._nodes, b""), False)
        }
        if len(set(names.values())) < len(names):
            raise SiteError(f"Two SuperNodes have the same name: {listed(sorted(names.values()))}.")
        self._nodes = {names[label]: node for label, node in self._nodes.items()}
        self.sites = tuple(sorted(self._nodes))

    def _wait_for_nodes(self, n_sites: int) -> list[int]:
        deadline = time.monotonic() + self._timeout
        nodes = list(self._grid.get_node_ids())
        while len(nodes) < n_sites and time.monotonic() < deadline:
            time.sleep(0.5)
            nodes = list(self._grid.get_node_ids())
        if len(nodes) != n_sites:
            raise SiteError(
                f"{len(nodes)} SuperNodes are connected, and the run expects {n_sites} sites."
            )
        return nodes

    def exchange(self, messages: Mapping[str, bytes], heavy: bool) -> Iterator[tuple[str, bytes]]:
        if not messages:
            # Flower takes an empty push for an error.
            return
        outgoing = [
            Message(content_of(payload), self._nodes[site], MessageType.QUERY)
            for site, payload in messages.items()
        ]
        waiting = self._pushed(dict(zip(messages, outgoing, strict=True)))
        deadline = time.monotonic() + self._timeout
        while waiting:
            if time.monotonic() > deadline:
                raise SiteError(
                    f"Site {listed(waiting.values())} did not answer within {self._timeout:g} s."
                )
            time.sleep(0.3)
            for reply in self._grid.pull_messages(list(waiting)):
                site = waiting.pop(reply.metadata.reply_to_message_id)
                if reply.has_error():
                    raise SiteError(
                        f"Site {site!r} failed with Flower error {reply.error.code}. See its log."
                    )
                yield site, payload_of(reply)

    def _pushed(self, outgoing: Mapping[str, Any]) -> dict[str, str]:
        """The sites by message, since a dead node's error comes under another source id."""
        numbers = list(self._grid.push_messages(list(outgoing.values())))
        if len(numbers) != len(outgoing):
            # Some grids leave out what they did not store, but mark each message with its ID.
            marked = (message.metadata.message_id for message in outgoing.values())
            numbers = [number if number in numbers else None for number in marked]
        if lost := [site for site, number in zip(outgoing, numbers, strict=True) if not number]:
            raise SiteError(
                f"The SuperLink did not store the request for site {listed(lost)}. It may be too "
                "large, or the node may have left. See the SuperLink's log, and run again."
            )
        return dict(zip(numbers, outgoing, strict=True))

    def close(self) -> None:
        """Flower owns the connections."""
