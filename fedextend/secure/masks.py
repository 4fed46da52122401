"""Pairwise masks (Bonawitz et al. 2017, without dropout recovery)."""

import hashlib
import json
from collections.abc import Mapping
from functools import cached_property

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

    @cached_property
    def _pair_keys(self) -> list[tuple[bytes, bool]]:
        """For each other site, the key shared with it and whether this side adds."""
        members = [[name, public.hex()] for name, public in self._roster.items()]
        context = json.dumps(["fedextend masks 1", self._study, members]).encode()
        info = hashlib.sha256(context).digest()
        keys = []
        for name, public in self._roster.items():
            if name != self._name:
                secret = self._key.exchange(X25519PublicKey.from_public_bytes(public))
                keys.append((HKDF(SHA256(), 32, None, info).derive(secret), self._name < name))
        return keys

    def mask(self, vector: Integers, request: bytes) -> Integers:
        """Hide a vector under streams that are bound to the whole request."""
        masked = vector.copy()
        digest = hashlib.sha256(request).digest()
        for pair_key, adds in self._pair_keys:
            key = hashlib.blake2b(digest, key=pair_key, digest_size=32).digest()
            # The key serves this request alone, so the nonce can be zero.
            stream = Cipher(ChaCha20(key, bytes(16)), None).encryptor()
            combine = np.add if adds else np.subtract
            for start in range(0, len(masked), _BLOCK_NUMBERS):
                block = masked[start : start + _BLOCK_NUMBERS]
                combine(block, np.frombuffer(stream.update(bytes(block.nbytes)), "<i8"), block)
        return masked
