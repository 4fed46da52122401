"""The lines of an audit log. Each entry is sealed by a digest, and names the seal before it.

- Restart, or several threads or processes: One chain. Writers take a file lock, and read only the
  last entry. On Windows there is no such lock: give each process its own log.
- Rotation, also while the site runs: The new file names the old one's head, which the site keeps in
  `.NAME.audit.jsonl.head` beside the log. If it cannot write that file, a new chain starts.
- The start of a file is removed: It looks like a rotation. The report gives the head that the file
  before must have. Files joined in order check as one.
- A half-written line: Its answer never left. It stays, is reported, and the next entry counts it.
- Version 1 entries at the start: They are in the report. The chain covers only the last of them.
- A version 1 entry later on: A break, also if an older release wrote it.
"""

import contextlib
import errno
import hashlib
import os
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple

import msgspec

from fedextend.storage import FilePath

AUDIT_VERSION = 2
DIGEST = re.compile("[0-9a-f]{64}")

_SEAL = b',"sha256":"%s"}'
_ENTRY_START = re.compile(rb'\{"version": ?\d+, ?"time"')
_SEAL_BYTES = len(_SEAL % bytes(64))
_BLOCK_BYTES = 2**16


class Link(msgspec.Struct):
    """What the chain needs of an entry. Version 1 has only the version."""

    version: int
    previous: str | None = None
    skipped: int = 0
    schema_sha256: str | None = None
    sha256: str = ""


class Tail(NamedTuple):
    """How a file ends: its last whole entry, and the half-written lines after it."""

    head: str | None = None
    schema_sha256: str | None = None
    skipped: int = 0


_links = msgspec.json.Decoder(Link)


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def sealed(entry: Mapping[str, Any]) -> tuple[bytes, str]:
    """The entry's line and its seal, which is the digest of all that stands before it."""
    body = msgspec.json.encode(entry)[:-1]
    seal = sha256(body)
    return body + _SEAL % seal.encode(), seal


def claims_seal(line: bytes) -> bool:
    return line[-_SEAL_BYTES:].startswith(_SEAL[:10])


def seal_holds(line: bytes) -> bool:
    return line[-_SEAL_BYTES:] == _SEAL % sha256(line[:-_SEAL_BYTES]).encode()


def link_of(line: bytes) -> Link | None:
    """None unless the line is a whole entry. One without a seal goes by its own digest."""
    try:
        link = _links.decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    link.sha256 = link.sha256 or sha256(line)
    return link


def tail_of(file: BinaryIO) -> Tail:
    """Reads back only as far as the last whole entry."""
    skipped = 0
    for line in _lines_backwards(file):
        if link := link_of(line):
            return Tail(link.sha256, link.schema_sha256, skipped)
        skipped += 1
    return Tail(skipped=skipped)


def is_a_log(path: FilePath) -> bool:
    """Whether the file is empty, or has the start of an entry, perhaps cut off by a full disk."""
    try:
        with open(path, "rb") as file:
            start = file.read(_BLOCK_BYTES)
    except OSError:
        # Nothing can be added to it either, and that has its own error.
        return True
    return bool(_ENTRY_START.search(start)) or b'{"version":2,"time"'.startswith(start.strip())


def head_path(log: FilePath) -> str:
    """The file beside a log in which the site keeps its last seal."""
    folder, name = os.path.split(log)
    return os.path.join(folder, f".{name}.head")


def head_in(kept: BinaryIO | None) -> str | None:
    head = kept.read(64).decode("latin-1") if kept else ""
    return head if DIGEST.fullmatch(head) else None


def mentions(file: BinaryIO, head: str) -> bool:
    return any(head.encode() in line for line in _lines_backwards(file))


def ends_mid_line(file: BinaryIO) -> bool:
    if not file.seek(0, os.SEEK_END):
        return False
    file.seek(-1, os.SEEK_END)
    return file.read(1) != b"\n"


def _lines_backwards(file: BinaryIO) -> Iterator[bytes]:
    end = file.seek(0, os.SEEK_END)
    if not end:
        return
    if not ends_mid_line(file):
        end -= 1
    partial = b""
    while end:
        # The blocks grow with the line, so that a long one is not copied many times.
        start = file.seek(max(end - _BLOCK_BYTES - len(partial), 0))
        partial, *lines = (file.read(end - start) + partial).split(b"\n")
        yield from reversed(lines)
        end = start
    yield partial


@contextlib.contextmanager
def locked(path: str, flags: int = 0) -> Iterator[BinaryIO]:
    """A private file that no other process holds. A process that dies lets go of it."""
    with open(os.open(path, os.O_RDWR | os.O_CREAT | flags, 0o600), "rb+") as file:
        if sys.platform != "win32":
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX)
        yield file


def sync(file: BinaryIO) -> None:
    file.flush()
    try:
        os.fsync(file.fileno())
    except OSError as error:
        # Devices, and some network folders, have nothing to sync.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
