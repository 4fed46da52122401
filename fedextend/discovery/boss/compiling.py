"""After an install, another process compiles FedBOSS's searches while this one compiles the score.

Numba compiles one kernel at a time in a process. The other hands its own over through its cache.
"""

import atexit
import functools
import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import IO, Any

import numpy as np

from fedextend.runtime import thread_count
from fedextend.search.order.moves import settle
from fedextend.search.scorer import scorer, scoring_kernel

# The other process prints "search" and then "sampler", as it finishes each.
_done: set[str] = set()
_reading = threading.Lock()


@functools.cache
def start() -> IO[str] | None:
    """Once, and only if there is a second core and the cache lacks the kernels."""
    kernel: Any = settle
    cache = kernel.stats.cache_path
    if thread_count(None) == 1 or not cache or any(Path(cache).glob(f"*{kernel.__qualname__}*")):
        return None
    try:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            text=True,
        )
    except OSError:
        return None
    atexit.register(process.communicate)
    atexit.register(process.kill)
    return process.stdout


def wait_for(part: str) -> None:
    """If the other process fails, this one compiles the kernels when it calls them."""
    with _reading:
        said = start()
        while said and part not in _done and (line := said.readline()):
            _done.add(line.strip())


def _flat(score: Any, child: int, parents: Any, candidates: Any, gains: Any) -> float:
    return 0.0


def _compile() -> None:
    """A search takes its score by address, so any score over the same type of data serves."""
    # Imported here, so that `start` can run before the slow imports.
    from fedextend.scores.gaussian import block_score
    from fedextend.search.order.search import search_orders
    from fedextend.search.posterior.sampling import sample_dags
    from fedextend.stats.blocks import FORMS, Scatter

    two = Scatter(np.eye(2), np.eye(2), np.arange(3), np.zeros(2, bool), 100, 2)
    score = scorer(scoring_kernel(_flat), block_score(two, FORMS["auto"], 1.0))
    allowed = ~np.eye(2, dtype=bool)
    search_orders(score, allowed)
    print("search", flush=True)
    sample_dags(score, [], allowed, trust=np.ones((2, 2)))
    print("sampler", flush=True)


if __name__ == "__main__":
    _compile()
