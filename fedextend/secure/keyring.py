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


def keyring_of(
    name: str,
    mask_key: X25519PrivateKey,
    public_keys: Mapping[str, bytes],
    study_id: str,
    packings: Mapping[str, paillier.Packing],
    paillier_key: PaillierPrivateKey | None,
) -> Keyring:
    """`public_keys` are the public halves of the mask keys of all sites, this one included."""
    masker = Masker(name, mask_key, public_keys, study_id)
    secret = mask_key.private_bytes_raw()
    digest_key = HKDF(SHA256(), 32, None, b"fedextend digests 1").derive(secret)
    return Keyring(name, tuple(sorted(public_keys)), masker, digest_key, packings, paillier_key)


def deal_keyrings(names: Sequence[str], paillier_bits: int | None) -> dict[str, Keyring]:
    """Fresh keys for sites that all live in this process, and so can share a Paillier key."""
    keys = {name: X25519PrivateKey.generate() for name in sorted(names)}
    public = {name: key.public_key().public_bytes_raw() for name, key in keys.items()}
    paillier_key, packings = None, {}
    if paillier_bits:
        paillier_key = paillier.generate_key(paillier_bits)
        packings = dict.fromkeys(keys, paillier.Packing(paillier_key.public_key.n))
    return {
        name: keyring_of(name, key, public, "in process", packings, paillier_key)
        for name, key in keys.items()
    }
