"""What a fit says on stderr while it runs: a bar at a terminal, and a few plain lines elsewhere."""

import sys
import threading
from collections.abc import Callable
from time import monotonic
from typing import Self

from tqdm import tqdm

# All in seconds.
_TICK = 1.0
_LONG = 10.0
# Lines thin out as a run goes on: the wait for the next is at least this share of the time so far.
_THINNING = 0.2


class Progress:
    """Speaks only inside `with`, from a thread, since the fit itself waits on the sites."""

    def __init__(self, title: str = "", total: int | None = None, shown: bool = False) -> None:
        self._title = self._stage = title
        self._total, self._done = total, 0
        self._shown = shown
        self._bar: tqdm[None] | None = None
        self._started = self._stage_started = self._last_line = monotonic()
        self._tests = 0
        self._estimate_unsaid = False
        self._ended = threading.Event()
        self._ticker = threading.Thread(target=self._keep_ticking, daemon=True)

    def __enter__(self) -> Self:
        if self._shown:
            if sys.stderr.isatty():
                self._bar = tqdm(leave=False)
                self.begin(self._stage, self._total)
            self._ticker.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        if self._shown:
            self._ticker.join()
        if self._bar is not None:
            self._bar.close()

    def begin(self, stage: str, steps: int | None = None) -> Callable[[], None]:
        """Start a stage, and give the function that counts its steps."""
        self._stage, self._total, self._done = stage, steps, 0
        self._stage_started, self._tests, self._estimate_unsaid = monotonic(), 0, False
        if self._bar is not None:
            self._bar.bar_format = None if steps else "{desc} [{elapsed}]"
            self._bar.set_description_str(stage, refresh=False)
            self._bar.total = steps
            self._bar.reset()
        return self.update

    def update(self) -> None:
        self._done += 1
        if self._bar is not None:
            self._bar.update()

    def begin_batch(self, stage: str, tests: int) -> None:
        """Start a batch of tests, and foretell its time from the pace of the batch before."""
        seconds = tests * (monotonic() - self._stage_started) / self._tests if self._tests else 0
        estimate = f", about {_in_words(seconds)}" if seconds >= _LONG else ""
        self.begin(f"{self._title}: {stage}, {tests:,} tests{estimate}")
        self._tests, self._estimate_unsaid = tests, bool(estimate)

    def _keep_ticking(self) -> None:
        while not self._ended.wait(_TICK):
            self._tick()

    def _tick(self) -> None:
        now = monotonic()
        elapsed = now - self._started
        if self._bar is not None:
            self._bar.refresh()
        elif self._estimate_unsaid or now - self._last_line >= max(_LONG, _THINNING * elapsed):
            self._last_line, self._estimate_unsaid = now, False
            steps = f", {self._done:,} of {self._total:,}" if self._total else ""
            pace = (now - self._stage_started) / self._done if self._done else 0
            left = pace * ((self._total or 0) - self._done)
            rest = f"; this stage needs up to {_in_words(left)} more" if left >= _LONG else ""
            line = f"{self._stage}{steps} ({_in_words(elapsed)} since the start{rest})"
            print(line, file=sys.stderr, flush=True)


def _in_words(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
