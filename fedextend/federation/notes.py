"""What a run tells its user: its caveats and its progress."""

import sys
from typing import NamedTuple

from fedextend import catalogue
from fedextend.caveats import Caveat, of_kind, warn_of


class Notes(NamedTuple):
    # What was noted outside any fit, as during another library's search.
    warned_of: list[Caveat]
    # A fit collects its caveats here. Without one, each is a warning at once.
    log: list[Caveat] | None = None
    quiet: bool = False
    # The columns whose extreme values a person has found right.
    checked: tuple[str, ...] = ()

    def add(self, *noted: Caveat) -> None:
        seen = [
            c for c in of_kind(noted, catalogue.EXTREME_VALUES) if c.variables[0] in self.checked
        ]
        caveats = [caveat for caveat in noted if caveat not in seen]
        if self.log is None:
            self.warned_of.extend(caveats)
            warn_of(caveats)
        else:
            self.log.extend([caveat for caveat in caveats if caveat not in self.log])

    def say(self, progress: str) -> None:
        if not self.quiet:
            print(progress, file=sys.stderr)
