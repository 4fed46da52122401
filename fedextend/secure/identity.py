"""A party's own keys, and the public card that goes with them."""

import datetime
import functools
import secrets
from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from msgspec import Meta

from fedextend.errors import OptionError, listed
from fedextend.secure import paillier

# Certificates are pinned one by one, so they need not name the host, which may change.
TLS_NAME = "site.fedextend.invalid"
_VALID_DAYS = 3650
# Either party may dial. What keeps a site from passing for an analyst is the list that pins it.
_USAGES = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH])

Role = Literal["site", "analyst"]
Hex = Annotated[str, Meta(pattern=r"^[0-9a-f]*$")]
HexKey = Annotated[str, Meta(pattern=r"^([0-9a-f]{64})?$")]


class Card(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """All that a party shares."""

    version: int = 1
    name: str
    role: Role
    address: str = ""
    certificate: str
    mask_key: HexKey = ""
    paillier_modulus: Hex = ""


class Keys(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What never leaves a party's machine."""

    version: int = 1
    name: str
    certificate: str
    tls_key: str
    mask_key: HexKey = ""
    paillier_primes: tuple[Hex, ...] = ()

    def __repr__(self) -> str:
        return f"<Keys of {self.name!r}>"


def make_identity(name: str, role: Role, address: str, key_bits: int) -> tuple[Keys, Card]:
    tls_key, certificate = _self_signed(role)
    if role == "analyst":
        keys = Keys(name=name, certificate=certificate, tls_key=tls_key)
        return keys, Card(name=name, role=role, address=address, certificate=certificate)
    mask_key, paillier_key = X25519PrivateKey.generate(), paillier.generate_key(key_bits)
    keys = Keys(
        name=name,
        certificate=certificate,
        tls_key=tls_key,
        mask_key=mask_key.private_bytes_raw().hex(),
        paillier_primes=(f"{paillier_key.p:x}", f"{paillier_key.q:x}"),
    )
    card = Card(
        name=name,
        role=role,
        address=address,
        certificate=certificate,
        mask_key=mask_key.public_key().public_bytes_raw().hex(),
        paillier_modulus=f"{paillier_key.public_key.n:x}",
    )
    return keys, card


@functools.lru_cache(maxsize=256)
def certificate_digest(pem: str | bytes) -> bytes:
    """Raises ValueError if this is not a certificate."""
    content = pem.encode() if isinstance(pem, str) else pem
    return x509.load_pem_x509_certificate(content).fingerprint(hashes.SHA256())


def require_both_directions(cards: Iterable[Card]) -> None:
    """A stored key may have a certificate that can only listen, or only dial."""
    old = [card.name for card in cards if _USAGES not in _extensions_of(card)]
    if old:
        raise OptionError(
            f"The keys of {listed(old)} were made by an earlier release, in which sites could not "
            "call analysts. Make them anew with `fedextend keys` and assemble the study again, or "
            "give every site an address in the study file."
        )


def _extensions_of(card: Card) -> list[x509.ExtensionType]:
    certificate = x509.load_pem_x509_certificate(card.certificate.encode())
    return [extension.value for extension in certificate.extensions]


def _self_signed(role: Role) -> tuple[str, str]:
    key = ec.generate_private_key(ec.SECP256R1())
    # TLS finds a trusted certificate by its subject, so no two may share one.
    subject = x509.Name(
        [x509.NameAttribute(NameOID.COMMON_NAME, f"{role}-{secrets.token_hex(12)}")]
    )
    now = datetime.datetime.now(datetime.UTC)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=_VALID_DAYS))
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(_USAGES, critical=False)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(TLS_NAME)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return private.decode(), certificate.public_bytes(pem).decode()
