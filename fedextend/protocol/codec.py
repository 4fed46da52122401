"""The wire format: versioned MessagePack, checked against the message types."""

import functools
from typing import Any, NamedTuple, get_args

import msgspec
import numpy as np

from fedextend.arrays import Integers
from fedextend.errors import LimitError, SiteError
from fedextend.limits import MAX_REQUEST_BYTES
from fedextend.protocol.messages import Reply, Request, Share
from fedextend.protocol.schema import Schema

PROTOCOL_VERSION = 2
_MAGIC = b"FXT"

# Shorter vectors always go whole, so that their size says nothing about the rows.
_SPARSE_FROM = 2**16


class Envelope(NamedTuple):
    """A request as one site gets it. The body is the same for all sites."""

    body: bytes
    position: int
    # The site's data as the coordinator last saw it; empty in the first request.
    fingerprint: bytes


def _encode_array(array: Any) -> tuple[int, int, bytes]:
    return (*array.shape, array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())


def _decode_array(form: Any, encoded: Any) -> Any:
    rows, width, content = encoded
    if min(rows, width) < 0 or max(rows, width) > MAX_REQUEST_BYTES:
        raise ValueError("bad shape")
    dtype = np.dtype(get_args(get_args(form)[1])[0])
    return np.frombuffer(content, dtype.newbyteorder("<")).astype(dtype).reshape(rows, width)


encode = msgspec.msgpack.Encoder(enc_hook=_encode_array).encode
_envelopes = msgspec.msgpack.Decoder(Envelope)
_requests = msgspec.msgpack.Decoder(Request, dec_hook=_decode_array)
_replies = msgspec.msgpack.Decoder(Reply)
_schemas = msgspec.msgpack.Decoder(Schema)


def frame(content: Envelope | Reply, version: int = PROTOCOL_VERSION) -> bytes:
    """Encode a whole message, with the protocol version in front."""
    return _MAGIC + bytes([version]) + encode(content)


def version_of(message: bytes) -> int:
    """What has no header counts as of this version, and is then found to be malformed."""
    has_header = len(message) > len(_MAGIC) and message.startswith(_MAGIC)
    return message[len(_MAGIC)] if has_header else PROTOCOL_VERSION


def who_must_upgrade(of_site: int, of_analyst: int) -> str:
    """To go after "Site 'name':"."""
    who = "The site's steward" if of_site < of_analyst else "The analyst"
    return (
        f"the protocol there is version {of_site}, and the analyst's is version {of_analyst}. "
        f"{who} must upgrade fedextend. Keys, studies, logs and budgets stay as they are."
    )


def _decode(decoder: msgspec.msgpack.Decoder[Any], content: bytes | memoryview) -> Any:
    try:
        return decoder.decode(content)
    except (msgspec.DecodeError, ValueError, OverflowError, RecursionError):
        raise SiteError("the message is malformed.") from None


def _unframe(message: bytes) -> memoryview:
    if not message.startswith(_MAGIC):
        raise SiteError("the message is malformed.")
    return memoryview(message)[len(_MAGIC) + 1 :]


def decode_request(message: bytes) -> tuple[Envelope, Request]:
    if version_of(message) != PROTOCOL_VERSION:
        raise SiteError(who_must_upgrade(PROTOCOL_VERSION, version_of(message)))
    if len(message) > MAX_REQUEST_BYTES:
        raise LimitError(f"the request is over the limit of {MAX_REQUEST_BYTES:,} bytes.")
    envelope = _decode(_envelopes, _unframe(message))
    return envelope, _decode(_requests, envelope.body)


def decode_reply(message: bytes) -> Reply:
    return _decode(_replies, _unframe(message))


@functools.lru_cache(maxsize=4)
def decode_schema(content: bytes) -> Schema:
    return _decode(_schemas, content)


def share_of(vector: Integers) -> Share:
    """Encode a vector, leaving out the zeros of a long one that is nearly empty."""
    if len(vector) >= _SPARSE_FROM and np.count_nonzero(vector) < len(vector) // 8:
        positions = np.flatnonzero(vector)
        return Share(vector[positions].astype("<i8").tobytes(), positions.astype("<u4").tobytes())
    return Share(vector.astype("<i8", copy=False).tobytes())


def add_share(total: Integers, share: Share) -> None:
    """Add a share to a total, modulo 2⁶⁴."""
    try:
        values = np.frombuffer(share.values, "<i8")
        where = slice(None) if share.positions is None else np.frombuffer(share.positions, "<u4")
        total[where] += values.reshape(total[where].shape)
    except (ValueError, IndexError):
        raise SiteError("the answer has the wrong length.") from None
