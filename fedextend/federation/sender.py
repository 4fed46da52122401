"""Turns queries into requests, and gives the totals of the sites' answers."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fedextend.arrays import Integers
from fedextend.errors import LimitError
from fedextend.federation.channel import Channel
from fedextend.federation.suitability import Suitability
from fedextend.federation.sums import OnReply, OpenSums, PaillierSums
from fedextend.limits import MAX_REQUEST_BYTES
from fedextend.protocol.messages import Aggregation, Sum
from fedextend.protocol.queries import Query
from fedextend.protocol.work import items_per_batch

# From this many numbers on, an answer is worth a thread for each site.
_HEAVY_SIZE = 2**14


class Sender(NamedTuple):
    channel: Channel
    aggregation: Aggregation
    sums: OpenSums | PaillierSums
    suitability: Suitability
    encoded_schema: bytes
    resample: int | None = None
    quiet: bool = False

    @property
    def capacity(self) -> int:
        """The most numbers that one sum can hold."""
        return self.sums.capacity

    def size(self, query: Query) -> float:
        return query.size(self.suitability.schema, len(self.channel.sites))

    def expect(self, numbers: float, requests: float = 1) -> None:
        """Tell of work to come, so that a slow kind of sum can say how long it will take."""
        if isinstance(self.sums, PaillierSums):
            self.sums.expect(numbers, requests, self.quiet)

    def sum(self, *asked: Query, on_reply: OnReply = None) -> list[Integers]:
        """One round: for each query, the total of the sites' answers."""
        request, sizes = self.request_for(*asked)
        is_long = sum(sizes) >= _HEAVY_SIZE
        heavy = any(is_long if query.heavy is None else query.heavy for query in asked)
        total = self.sums.total(request, sum(sizes), heavy, on_reply)
        return [total] if len(asked) == 1 else np.split(total, np.cumsum(sizes[:-1]))

    def sum_rows(self, query: Query) -> Integers:
        """The total for a query whose items have answers of one length, an item to a row."""
        totals = [self.sum(batch)[0] for batch in self.split(query)]
        return np.concatenate(totals).reshape(len(query.columns), -1)

    def request_for(self, *asked: Any) -> tuple[Sum, list[int]]:
        """The request for these queries, and the size of each one's answer."""
        for query in asked:
            self.suitability.require_roles(query.honours, "This method")
        sizes = list(map(self.size, asked))
        if sum(sizes) > self.capacity:
            raise LimitError(
                f"One answer would hold {sum(sizes):,.0f} numbers, and {self.aggregation} sums "
                f"hold at most {self.capacity:,}. Use fewer variables, levels or permutations."
            )
        self.expect(sum(sizes))
        roster, nonce, study = self.channel.roster, b"", b""
        if self.aggregation != "plain":
            nonce, study = os.urandom(16), self.channel.descriptions[roster[0]].study
        schema = self.encoded_schema
        request = Sum(schema, asked, roster, self.aggregation, nonce, self.resample, study)
        return request, [int(size) for size in sizes]

    def split(self, query: Query) -> Iterator[Query]:
        """The query in as few batches as the limits on one request allow."""
        if len(query.columns) == 1:
            yield query
            return
        ends = np.cumsum(query.item_sizes(self.suitability.schema, len(self.channel.sites)))
        self.expect(ends[-1])
        # Some answers end with numbers that belong to no item.
        capacity = self.capacity - max(self.size(query.take(slice(1))) - ends[0], 0)
        item_bytes = sum(array[0].nbytes for array in query.item_arrays().values())
        rows = max(site.capacity.rows for site in self.channel.descriptions.values())
        most_items = min(items_per_batch(query, rows), MAX_REQUEST_BYTES // 2 // item_bytes)
        start = 0
        while start < len(ends):
            room = capacity + (ends[start - 1] if start else 0)
            stop = int(np.clip(np.searchsorted(ends, room, "right"), start + 1, start + most_items))
            yield query.take(slice(start, stop))
            start = stop
