"""The wire format: versioned MessagePack, checked against the message types."""

import functools
import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

import msgspec
import numpy as np

from fedextend.arrays import Integers
from fedextend.errors import LimitError, SiteError
from fedextend.limits import MAX_REQUEST_BYTES
from fedextend.protocol.messages import Reply, Request, Share
from fedextend.protocol.schema import Roles, Schema

PROTOCOL_VERSION = 1
_HEADER = b"FXT" + bytes([PROTOCOL_VERSION])

# Shorter vectors always go whole, so that their size says nothing about the rows.
_SPARSE_FROM = 2**16
_FIRST_FIELDS = 8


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
_schemas = msgspec.msgpack.Decoder(Schema | tuple[Roles, Schema])


def frame(content: Envelope | Reply) -> bytes:
    """Encode a whole message, with the protocol version in front."""
    return _HEADER + encode(content)


def _decode(decoder: msgspec.msgpack.Decoder[Any], content: bytes | memoryview) -> Any:
    try:
        return decoder.decode(content)
    except (msgspec.DecodeError, ValueError, OverflowError, RecursionError):
        raise SiteError("the message is malformed.") from None


def _unframe(message: bytes) -> memoryview:
    if len(message) < len(_HEADER) or not message.startswith(_HEADER[:-1]):
        raise SiteError("the message is malformed.")
    if not message.startswith(_HEADER):
        raise SiteError(
            f"protocol version {message[3]} met version {PROTOCOL_VERSION}. "
            "Install the same release of fedextend on both sides."
        )
    return memoryview(message)[len(_HEADER) :]


def decode_request(message: bytes) -> tuple[Envelope, Request]:
    if len(message) > MAX_REQUEST_BYTES:
        raise LimitError(f"the request is over the limit of {MAX_REQUEST_BYTES:,} bytes.")
    envelope = _decode(_envelopes, _unframe(message))
    return envelope, _decode(_requests, envelope.body)


def decode_reply(message: bytes) -> Reply:
    return _decode(_replies, _unframe(message))


def encode_schema(schema: Schema) -> bytes:
    """A column that uses no later field goes as the first release sent it.

    Roles make it a pair, which a released site refuses. One more field, it would ignore.
    """
    columns = map(msgspec.structs.astuple, schema.columns)
    plain = {"columns": [c if any(c[_FIRST_FIELDS:]) else c[:_FIRST_FIELDS] for c in columns]}
    return encode((schema.roles, plain) if schema.roles.in_use else plain)


def digest_of_reading(schema: bytes, roster: Sequence[str], ledgers: Sequence[bytes] = ()) -> bytes:
    """Names a study's columns and sites together, and the sites' ledgers if they are given."""
    named = [schema, roster, ledgers] if ledgers else [schema, roster]
    return hashlib.sha256(encode(named)).digest()


@functools.lru_cache(maxsize=4)
def decode_schema(content: bytes) -> Schema:
    found = _decode(_schemas, content)
    return found if isinstance(found, Schema) else Schema(found[1].columns, found[0])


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
