"""Pairwise masks (Bonawitz et al. 2017, without dropout recovery).

Each pair of sites derives a key by X25519 and HKDF, bound to the study and its roster. For each
request, that key and the digest of the whole request, which holds a fresh nonce, give a ChaCha20
stream. One site adds it and the other subtracts it, modulo 2⁶⁴. If a site drops out, the round
fails. A served site keeps a keyed digest of each masked answer in its state file. It gives the same
answer to a request that is sent again, and refuses if its data or policy would now give another.
"""

import functools
import hashlib
import json
from collections.abc import Collection, Mapping

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fedextend.arrays import Integers

_BLOCK_NUMBERS = 2**16


class Masker:
    """One site's masks. Over the whole roster they cancel, modulo 2⁶⁴."""

    def __init__(
        self, name: str, key: X25519PrivateKey, roster: Mapping[str, bytes], study: str
    ) -> None:
        self._name = name
        self._key = key
        self._roster = dict(sorted(roster.items()))
        self._study = study

    @functools.cached_property
    def study_digest(self) -> bytes:
        members = [[name, public.hex()] for name, public in self._roster.items()]
        context = json.dumps(["fedextend masks 1", self._study, members]).encode()
        return hashlib.sha256(context).digest()

    @functools.cached_property
    def _pair_keys(self) -> dict[str, bytes]:
        """The key shared with each other site."""
        keys = {}
        for name, public in self._roster.items():
            if name != self._name:
                secret = self._key.exchange(X25519PublicKey.from_public_bytes(public))
                keys[name] = HKDF(SHA256(), 32, None, self.study_digest).derive(secret)
        return keys

    def keys_for(self, purpose: bytes) -> dict[str, bytes]:
        """A key shared with each other site, for some use other than masks."""
        derive = functools.partial(hashlib.blake2b, purpose, digest_size=32, person=b"other use")
        return {name: derive(key=key).digest() for name, key in self._pair_keys.items()}

    def mask(self, vector: Integers, request: bytes, among: Collection[str] = ()) -> Integers:
        """Hide a vector under streams that are bound to the whole request.

        They cancel over the sites `among`, by default the whole roster.
        """
        masked = vector.copy()
        digest = hashlib.sha256(request).digest()
        for name in self._pair_keys.keys() & (among or self._roster):
            pair_key, adds = self._pair_keys[name], self._name < name
            key = hashlib.blake2b(digest, key=pair_key, digest_size=32).digest()
            # The key serves this request alone, so the nonce can be zero.
            stream = Cipher(ChaCha20(key, bytes(16)), None).encryptor()
            combine = np.add if adds else np.subtract
            for start in range(0, len(masked), _BLOCK_NUMBERS):
                block = masked[start : start + _BLOCK_NUMBERS]
                combine(block, np.frombuffer(stream.update(bytes(block.nbytes)), "<i8"), block)
        return masked
