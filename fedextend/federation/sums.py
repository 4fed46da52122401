"""Adds up the sites' shares, whichever way they are protected."""

import timeit
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from tqdm import tqdm

from fedextend.arrays import Integers
from fedextend.errors import SiteError, warn
from fedextend.federation.channel import Channel
from fedextend.limits import MAX_ANSWER_NUMBERS
from fedextend.protocol import codec
from fedextend.protocol.messages import Correlate, Decrypt, Share, Sum
from fedextend.secure import paillier

OnReply = Callable[[], object] | None

LONG_JOB_SECONDS = 120.0


class OpenSums:
    """Plain or masked shares. The masks cancel in the addition."""

    capacity = MAX_ANSWER_NUMBERS

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def total(self, request: Sum, size: int, heavy: bool, on_reply: OnReply) -> Integers:
        return added(self._channel.ask(request, Share, heavy), size, on_reply)


class PaillierSums:
    """Encrypted shares, multiplied here and opened by the site that holds the key."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        descriptions = channel.descriptions
        self._holder = channel.roster[0]
        modulus = descriptions[self._holder].paillier_modulus
        for site, description in descriptions.items():
            if not modulus or description.paillier_modulus != modulus:
                raise SiteError(
                    f"Site {site!r} does not have the study's Paillier key. Serve every site "
                    "with the same study file and its own key."
                )
        self.packing = paillier.Packing(int.from_bytes(descriptions[self._holder].own_modulus))
        self.capacity = self.packing.slots * paillier.MAX_CIPHERTEXTS
        self._announced = False
        self._bar: tqdm[None] | None = None

    @cached_property
    def _seconds_each(self) -> float:
        return timeit.timeit(lambda: self.packing.encrypt(np.zeros(1, np.int64)), number=1)

    def total(self, request: Sum, size: int, heavy: bool, on_reply: OnReply) -> Integers:
        product = b""
        for _, share in self.shares(request, size, heavy):
            product = self.packing.add(product, share) if product else share
            if on_reply:
                on_reply()
        padded = self.packing.encryptions(size) * self.packing.slots
        return self.ask_holder(Decrypt(product), padded)[:size]

    def shares(self, request: Sum, size: int, heavy: bool) -> Iterator[tuple[str, bytes]]:
        """Each site's ciphertexts."""
        count = self.packing.encryptions(size)
        for site, share in self._channel.ask(request, Share, heavy):
            if len(share.values) != count * self.packing.ciphertext_bytes:
                raise SiteError(f"Site {site!r}: the answer has the wrong length.")
            self._channel.traffic.add_encryptions(count)
            if self._bar is not None:
                self._bar.update(count)
            yield site, share.values

    def ask_holder(self, request: Decrypt | Correlate, size: int) -> Integers:
        return added(self._channel.ask(request, Share, sites=[self._holder]), size)

    def expect(self, numbers: float, requests: float, quiet: bool) -> None:
        """Say so, once, when the work done and to come adds up to minutes; then show progress."""
        ahead = max(self.packing.encryptions(numbers), requests) * len(self._channel.sites)
        seconds = (self._channel.traffic.encryptions + ahead) * self._seconds_each
        if seconds > LONG_JOB_SECONDS and not self._announced:
            self._announced = True
            warn(
                f"Paillier will need at least {seconds / 60:.0f} minutes of encryption over all "
                'sites. aggregation="masked" gives the same result at almost no cost.'
            )
            self._bar = tqdm(desc="Paillier", unit=" encryptions", disable=quiet)

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_bar": None}


def sums_over(channel: Channel, aggregation: str) -> OpenSums | PaillierSums:
    return PaillierSums(channel) if aggregation == "paillier" else OpenSums(channel)


def added(shares: Iterator[tuple[str, Share]], size: int, on_reply: OnReply = None) -> Integers:
    total = np.zeros(size, np.int64)
    for site, share in shares:
        try:
            codec.add_share(total, share)
        except SiteError as error:
            raise SiteError(f"Site {site!r}: {error}") from None
        if on_reply:
            on_reply()
    return total
