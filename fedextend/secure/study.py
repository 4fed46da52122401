"""Key files, cards, and the study file that is assembled from the cards."""

import hashlib
import math
import os
import re
import secrets
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from phe import PaillierPrivateKey

from fedextend import options, storage
from fedextend.errors import OptionError, listed
from fedextend.secure import paillier
from fedextend.secure.identity import Card, Keys, Role, certificate_digest, make_identity
from fedextend.secure.keyring import Keyring, keyring_of


class StudyFile(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    """Who takes part, and under what plan. It holds no secret, and all keep the same copy."""

    # 2 if there is a plan.
    version: int
    id: str
    sites: tuple[Card, ...]
    analysts: tuple[Card, ...]
    # The rules of a policy that every site enforces.
    plan: dict[str, Any] | None = None

    @property
    def checksum(self) -> str:
        """Of the parties, their keys and the plan, however the file is laid out."""
        digest = hashlib.sha256(msgspec.json.encode(self, order="sorted")).hexdigest()
        return "-".join(digest[start : start + 8] for start in range(0, 32, 8))

    @property
    def calling_sites(self) -> tuple[Card, ...]:
        """Those with no address, which call the analysts who have one."""
        return tuple(card for card in self.sites if not card.address)

    def card_of(self, keys: Keys, role: Role) -> Card:
        for card in self.sites if role == "site" else self.analysts:
            if (card.name, card.certificate) == (keys.name, keys.certificate):
                return card
        raise OptionError(
            f"The key of {keys.name!r} is not that of any {role} in the study. Assemble the study "
            "file again with its card, and give the new file to every site."
        )

    def keyring(self, keys: Keys) -> Keyring:
        card = self.card_of(keys, "site")
        name = card.name
        mask_key = X25519PrivateKey.from_private_bytes(bytes.fromhex(keys.mask_key))
        primes = [int(prime, 16) for prime in keys.paillier_primes]
        public_keys = (mask_key.public_key().public_bytes_raw().hex(), f"{math.prod(primes):x}")
        if public_keys != (card.mask_key, card.paillier_modulus):
            raise OptionError(
                f"The study's card of {name!r} was altered. Assemble the study file again."
            )
        public = {site.name: bytes.fromhex(site.mask_key) for site in self.sites}
        packings = {
            site.name: paillier.Packing(int(site.paillier_modulus, 16)) for site in self.sites
        }
        private = PaillierPrivateKey(packings[name].key, *primes)
        return keyring_of(name, mask_key, public, self.id, packings, private)


def write_identity(
    name: str, role: Role, address: str, folder: storage.FilePath, key_bits: int
) -> tuple[Path, Path]:
    """Make a party's keys, and give the paths of its key file and its card."""
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise OptionError(f"A name may hold letters, digits, '_', '.' and '-'; got {name!r}.")
    host = split_address(address)[0] if address else ""
    if role == "analyst" and host in ("0.0.0.0", "::"):
        raise OptionError(f"No site can call {host}. Give the name by which they reach you.")
    options.whole_number("key bits", key_bits, paillier.MIN_KEY_BITS, paillier.MAX_KEY_BITS)
    key_path, card_path = Path(folder, f"{name}.key"), Path(folder, f"{name}.card")
    # A card without its key is another party's, or is what a study file already names.
    for path in (key_path, card_path):
        if path.exists():
            raise OptionError(f"{path} exists and is kept. Move it away to make new keys.")
    keys, card = make_identity(name, role, address, key_bits)
    storage.make_folder(folder)
    storage.write_toml(key_path, keys, mode=0o600)
    storage.write_toml(card_path, card)
    return key_path, card_path


def assemble_study(
    card_paths: Iterable[storage.FilePath], plan: dict[str, Any] | None = None
) -> StudyFile:
    cards = [storage.read_toml(path, Card, "card") for path in card_paths]
    sites, analysts = (tuple(c for c in cards if c.role == role) for role in ("site", "analyst"))
    version, study_id = 1 if plan is None else 2, secrets.token_hex(16)
    study = _checked(
        StudyFile(version=version, id=study_id, sites=sites, analysts=analysts, plan=plan)
    )
    named = {site for subset in (plan or {}).get("subsets", ()) for site in subset}
    unknown = sorted(named - {card.name for card in sites})
    if unknown:
        raise OptionError(f"The plan's subsets name site {listed(unknown)}, which has no card.")
    return study


def read_study(path: storage.FilePath) -> StudyFile:
    content = {"version": 1, "analysts": []} | storage.read_toml(
        path, dict[str, Any], "study file", newest=2
    )
    return _checked(storage.convert(content, StudyFile, f"study file {path}", newest=2))


def read_keys(path: storage.FilePath) -> Keys:
    keys = storage.read_toml(path, Keys, "key file")
    if os.name == "posix" and os.stat(path).st_mode & 0o077:
        raise OptionError(f"Other users can read the key file {path}. Run chmod 600 on it.")
    return keys


def split_address(address: str) -> tuple[str, int]:
    match = re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:.]+\]):(\d{1,5})", str(address))
    if not match or not 0 < int(match[2]) < 2**16:
        raise OptionError(f"An address is host:port, as in 127.0.0.1:7001; got {address!r}.")
    return match[1].strip("[]"), int(match[2])


def _checked(study: StudyFile) -> StudyFile:
    if not study.sites:
        raise OptionError("A study needs the card of at least one site.")
    cards = study.sites + study.analysts
    for values in ([card.name for card in cards], [card.address for card in cards if card.address]):
        if repeated := [value for value, count in Counter(values).items() if count > 1]:
            raise OptionError(
                f"More than one card has {listed(repeated)}. Each party needs its own."
            )
    for card in cards:
        try:
            certificate_digest(card.certificate)
        except ValueError:
            raise OptionError(f"The card of {card.name!r} is damaged. Ask for it again.") from None
    for card in study.sites:
        if (
            not card.mask_key
            or int(card.paillier_modulus or "0", 16).bit_length() < paillier.MIN_KEY_BITS
        ):
            raise OptionError(f"The card of {card.name!r} lacks sound keys. Ask for it again.")
    return study
