"""Checks that no line of an audit log was changed, removed or added."""

from fedextend.errors import OptionError
from fedextend.site.gate.audit_chain import AUDIT_VERSION, Link, claims_seal, link_of, seal_holds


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
        link = link_of(line)
        if link is None:
            self.cut_short += 1
            self.first_cut_short = self.first_cut_short or self.lines
            self._skipped += 1
            return False
        if link.version > AUDIT_VERSION:
            raise OptionError(
                f"Line {self.lines} of the audit log has format version {link.version}, and this "
                f"release reads up to version {AUDIT_VERSION}. Upgrade fedextend."
            )
        if link.version == 1 and not claims_seal(line):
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
        if not seal_holds(line):
            self.fail("it was changed after it was written")
        elif link.skipped < self._skipped:
            self.fail("it is no entry, and was damaged or put in later", self._skipped)
        elif link.skipped > self._skipped or self.head not in (None, link.previous):
            self.fail("it does not follow the line before. Lines were removed, added or changed")

    def fail(self, reason: str, lines_back: int = 0) -> None:
        self.fault = self.fault or (self.lines - lines_back, reason)
