"""The lines of an audit log. Each entry is sealed by a digest, and names the seal before it."""

import contextlib
import errno
import hashlib
import os
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple

import msgspec

from fedextend.errors import OptionError

AUDIT_VERSION = 2
DIGEST = re.compile("[0-9a-f]{64}")

_SEAL = b',"sha256":"%s"}'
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


def _link_of(line: bytes) -> Link | None:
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
        if link := _link_of(line):
            return Tail(link.sha256, link.schema_sha256, skipped)
        skipped += 1
    return Tail(skipped=skipped)


def ends_mid_line(file: BinaryIO) -> bool:
    if not file.seek(0, os.SEEK_END):
        return False
    file.seek(-1, os.SEEK_END)
    return file.read(1) != b"\n"


def _lines_backwards(file: BinaryIO) -> Iterator[bytes]:
    if not (size := file.seek(0, os.SEEK_END)):
        return
    end = size if ends_mid_line(file) else size - 1
    pieces: list[bytes] = []
    while end:
        start = file.seek(max(end - _BLOCK_BYTES, 0))
        first, *rest = file.read(end - start).split(b"\n")
        for piece in reversed(rest):
            yield b"".join([piece, *reversed(pieces)])
            pieces = []
        pieces.append(first)
        end = start
    yield b"".join(reversed(pieces))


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


class ChainCheck:
    """Follows the chain through the lines of one file, and keeps the first fault."""

    def __init__(self) -> None:
        self.lines = 0
        self.chained = 0
        self.unchained = 0
        self.cut_short = 0
        self.first_cut_short = 0
        self.head: str | None = None
        # The head of the file that this one was rotated from.
        self.continues: str | None = None
        self.fault: tuple[int, str] | None = None
        self._skipped = 0

    def add(self, line: bytes) -> bool:
        """Take the next line, without its line break. Says whether it is a whole entry."""
        self.lines += 1
        if (link := _link_of(line)) is None:
            self.cut_short += 1
            self.first_cut_short = self.first_cut_short or self.lines
            self._skipped += 1
            return False
        if link.version > AUDIT_VERSION:
            raise OptionError(
                f"Line {self.lines} of the audit log has format version {link.version}, and this "
                f"release reads up to version {AUDIT_VERSION}. Upgrade fedextend."
            )
        if link.version == 1 and not line[-_SEAL_BYTES:].startswith(_SEAL[:10]):
            self.unchained += 1
            if self.chained:
                self.fail("it is a version 1 entry, without a link, after the chain began")
        else:
            self._follow(line, link)
        self.head, self._skipped = link.sha256, 0
        return True

    def _follow(self, line: bytes, link: Link) -> None:
        self.chained += 1
        if self.head is None:
            self.continues = link.previous
        if line[-_SEAL_BYTES:] != _SEAL % sha256(line[:-_SEAL_BYTES]).encode():
            self.fail("it was changed after it was written")
        elif link.skipped < self._skipped:
            self.fail("it is no entry, and was damaged or put in later", self._skipped)
        elif link.skipped > self._skipped or self.head not in (None, link.previous):
            self.fail("it does not follow the line before. Lines were removed, added or changed")

    def fail(self, reason: str, lines_back: int = 0) -> None:
        self.fault = self.fault or (self.lines - lines_back, reason)
