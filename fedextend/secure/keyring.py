"""The keys that one site holds for secure sums."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from phe import PaillierPrivateKey

from fedextend.secure import paillier
from fedextend.secure.masks import Masker


@dataclass(frozen=True)
class Keyring:
    """A site's secrets and its view of the roster, none of it taken from the coordinator.

    A Paillier sum is under the key of the first site of its sorted roster.
    """

    name: str
    roster: tuple[str, ...]
    masker: Masker
    # For digests of the site's data and answers, which no one else may be able to check.
    digest_key: bytes = field(repr=False)
    packings: Mapping[str, paillier.Packing] = field(default_factory=dict)
    paillier_key: PaillierPrivateKey | None = field(default=None, repr=False)


def digest_key_of(mask_key: X25519PrivateKey) -> bytes:
    return HKDF(SHA256(), 32, None, b"fedextend digests 1").derive(mask_key.private_bytes_raw())


def deal_keyrings(names: Sequence[str], paillier_bits: int | None) -> dict[str, Keyring]:
    """Fresh keys for sites that all live in this process, and so can share a Paillier key."""
    roster = tuple(sorted(names))
    keys = {name: X25519PrivateKey.generate() for name in roster}
    public = {name: key.public_key().public_bytes_raw() for name, key in keys.items()}
    paillier_key = paillier.generate_key(paillier_bits) if paillier_bits else None
    packing = paillier_key and paillier.Packing(paillier_key.public_key.n)
    return {
        name: Keyring(
            name,
            roster,
            Masker(name, key, public, study="in process"),
            digest_key_of(key),
            dict.fromkeys(roster, packing) if packing else {},
            paillier_key,
        )
        for name, key in keys.items()
    }
