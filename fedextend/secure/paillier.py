"""Paillier sums, with many 64-bit slots in each plaintext.

Keys have 2048 bits by default, and a plaintext packs 31 signed 64-bit slots. The coordinator
multiplies ciphertexts under the public key, and asks the key holder to open the product, so each
sum is two rounds. A job of more than two minutes gives a warning first, and shows progress.
"""

import gmpy2
import numpy as np
from phe import PaillierPrivateKey, PaillierPublicKey, generate_paillier_keypair

from fedextend.arrays import Integers
from fedextend.errors import SiteError
from fedextend.runtime import until_halted

MIN_KEY_BITS = 2048
MAX_KEY_BITS = 8192

# Bounds the time that one request can take.
MAX_CIPHERTEXTS = 2_000

_SIGN_BIT = np.uint64(2**63)


def generate_key(bits: int = MIN_KEY_BITS) -> PaillierPrivateKey:
    return generate_paillier_keypair(n_length=bits)[1]


class Packing:
    """Encrypts and adds vectors under a public key.

    A plaintext is Σ vᵢ·2^(64i) modulo n, with signed vᵢ. Shares keep headroom for the number of
    sites, so each slot of a total fits in 64 bits and the slots can be told apart again.
    """

    def __init__(self, modulus: int) -> None:
        self.key = PaillierPublicKey(modulus)
        self.slots = (modulus.bit_length() - 1) // 64
        self.ciphertext_bytes = (2 * modulus.bit_length() + 7) // 8
        # Lifts every slot by 2⁶³, which turns signed slots into plain base-2⁶⁴ digits.
        self._lift = int.from_bytes(np.full(self.slots, _SIGN_BIT, "<u8").tobytes(), "little")

    def modulus_bytes(self) -> bytes:
        return self.key.n.to_bytes(self.ciphertext_bytes, "big").lstrip(b"\0")

    def encryptions(self, numbers: float) -> int:
        return int(-(-numbers // self.slots))

    def encrypt(self, vector: Integers) -> bytes:
        filled = np.pad(vector, (0, -len(vector) % self.slots))
        digits = (filled.view(np.uint64) ^ _SIGN_BIT).astype("<u8").reshape(-1, self.slots)
        plaintexts = (int.from_bytes(row.tobytes(), "little") - self._lift for row in digits)
        return self._join([self.key.raw_encrypt(p % self.key.n) for p in until_halted(plaintexts)])

    def add(self, left: bytes, right: bytes) -> bytes:
        pairs = zip(self._split(left), self._split(right), strict=True)
        return self._join([int(gmpy2.mpz(a) * b % self.key.nsquare) for a, b in pairs])

    def decrypt(self, ciphertexts: bytes, key: PaillierPrivateKey) -> Integers:
        """The vector, with zeros after it up to a whole number of plaintexts."""
        opened = map(key.raw_decrypt, until_halted(self._split(ciphertexts)))
        lifted = [(text + self._lift) % self.key.n for text in opened]
        if any(text >> (64 * self.slots) for text in lifted):
            raise SiteError("the ciphertexts are not a sum under this study's key.")
        digits = b"".join(text.to_bytes(8 * self.slots, "little") for text in lifted)
        return (np.frombuffer(digits, "<u8") ^ _SIGN_BIT).view(np.int64)

    def _join(self, ciphertexts: list[int]) -> bytes:
        return b"".join(value.to_bytes(self.ciphertext_bytes, "big") for value in ciphertexts)

    def _split(self, content: bytes) -> list[int]:
        width = self.ciphertext_bytes
        return [
            int.from_bytes(content[i : i + width], "big") for i in range(0, len(content), width)
        ]
