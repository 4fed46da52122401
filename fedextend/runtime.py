"""How the work is run: compiled kernels and bounded threads."""

import functools
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from threadpoolctl import ThreadpoolController

from fedextend import options

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def kernel(function: Function) -> Function:
    """Compile with numba, free of the GIL, and cache on disk where any folder is writable."""
    settings = {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **settings)(function))
    except RuntimeError:
        return cast(Function, numba.njit(**settings)(function))


class _CompileNotice(event.Listener):
    """Explains the pause when a kernel is not in the cache."""

    shown = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__
        if not self.shown and module.startswith("fedextend."):
            self.shown = True
            print("fedextend: compiling kernels; later runs reuse them.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        """Nothing is said at the end."""


event.register("numba:compile", _CompileNotice())


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` allows: None and -1 mean every core."""
    if n_jobs is None or n_jobs == -1:
        usable = getattr(os, "sched_getaffinity", None)
        return len(usable(0)) if usable else os.cpu_count() or 1
    return options.whole_number("n_jobs", n_jobs, 1)


def map_in_threads(
    work: Callable[[Item], Outcome], items: Iterable[Item], threads: int
) -> Iterator[Outcome]:
    """Like `map`, holding only a few finished outcomes at a time."""
    if threads == 1:
        yield from map(work, items)
        return
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Outcome]] = deque()
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


_blas_controller = functools.cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[object]:
    """Keep BLAS to one thread, so that rounding does not depend on the number of cores.

    The limit can be process-wide, and belongs to the thread that set it. So a thread that starts
    workers must hold it for as long as they run.
    """
    return _blas_controller().limit(limits=1, user_api="blas")


def with_one_blas_thread(function: Function) -> Function:
    @functools.wraps(function)
    def limited(*arguments: Any) -> Any:
        with one_blas_thread():
            return function(*arguments)

    return cast(Function, limited)


# Once glibc has freed one large block it keeps smaller ones for reuse. Until then it hands each
# back to the system, and page faults double the time of a test on ranks.
np.empty(2**21)
