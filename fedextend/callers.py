"""Who is calling. The host libraries give a test or a score no other way to find out."""

import inspect
from collections.abc import Iterator
from types import FrameType


def frames_in(package: str) -> Iterator[FrameType]:
    """The running functions of the modules whose names start with `package`, innermost first."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__", "").startswith(package):
            yield frame
        frame = frame.f_back
