"""How the work is run: compiled kernels, and bounded threads that can be stopped.

A function that only kernels call, and that makes no array, is a `part_of_kernel`, which compiles
sooner. Numba compiles a copy of each callee into its caller, so a step with one caller is
`inlined`, and every search gets its score by address, as a `Scorer`.

After Ctrl-C, or when a served request's caller has gone, a halt flag is set. Working threads stop
only where they look at it, and so never within a lock or the ledger. A long loop goes through
`runtime.until_halted`. A kernel that can run for seconds takes `runtime.halt_flag()`, and returns
when it is set.
"""

import contextlib
import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Self, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable
from threadpoolctl import ThreadpoolController

from fedextend import kernel_cache, options
from fedextend.arrays import Flags

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# How often a waiting thread asks whether its work is still wanted.
POLL_SECONDS = 0.1
_SETTINGS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": True}
_NEVER_HALTED = np.zeros(1, bool)


def kernel(function: Function, **settings: bool) -> Function:
    """Compile with numba, free of the GIL, and cache on disk where any folder is writable."""
    # Numba names the cache's files after this, so a kernel of other code is never even opened.
    function.__qualname__ += "_" + kernel_cache.code_digest(Path(function.__code__.co_filename))
    try:
        return cast(Function, numba.njit(cache=True, **_SETTINGS | settings)(function))
    except RuntimeError:
        return cast(Function, numba.njit(**_SETTINGS | settings)(function))


def part_of_kernel(function: Function) -> Function:
    """For what only kernels call, and that makes no array. From Python it runs uncompiled.

    Without an entry from Python or counts of references, it compiles sooner and runs faster.
    """
    return cast(Function, register_jitable(**_SETTINGS | {"_nrt": False})(function))


def inlined(function: Function) -> Function:
    """For a step that one kernel takes in one place. Compiled apart, it would be compiled twice."""
    return cast(Function, numba.njit(inline="always")(function))


class _CompileNotice(event.Listener):
    """Explains the pause when a kernel is not in the cache, and clears out what it replaces."""

    shown = False

    def on_start(self, started: Any) -> None:
        dispatcher = started.data["dispatcher"]
        # Everyone's compiling is heard here, and code that numba generates has no module.
        if not (dispatcher.py_func.__module__ or "").startswith("fedextend."):
            return
        if cache := dispatcher.stats.cache_path:
            sources = Path(dispatcher.py_func.__code__.co_filename).parent
            kernel_cache.drop_stale(Path(cache), sources)
        if not self.shown:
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
    work: Callable[[Item], Outcome], items: Iterable[Item], threads: int, aside: bool = False
) -> Iterator[Outcome]:
    """Like `map`, holding only a few finished outcomes at a time.

    With `aside`, even one thread is not the caller's, which then hears Ctrl-C during a kernel.
    """
    if threads == 1 and not aside:
        yield from map(work, until_halted(items))
        return
    with one_blas_thread(), _Workers(threads) as pool:
        running: deque[Future[Outcome]] = deque()
        for item in items:
            running.append(pool.submit(functools.partial(work, item)))
            if len(running) > threads:
                yield _awaited(running.popleft())
        while running:
            yield _awaited(running.popleft())


class Abandoned(BaseException):
    """Nobody waits for the work any more. Like Ctrl-C, it passes through `except Exception`."""


def while_wanted(work: Callable[[], Outcome], wanted: Callable[[], bool]) -> Outcome:
    """Do the work in another thread. Once it is not wanted, stop it and raise `Abandoned`."""
    if not wanted():
        raise Abandoned
    with _Workers(1) as pool:
        return _awaited(pool.submit(work), wanted)


def halt_flag() -> Flags:
    """Its one entry turns true when nobody waits for this thread's work any more.

    A long kernel takes it and returns early. Its caller then calls `raise_if_halted`, so that no
    partial result is used.
    """
    return getattr(_this_worker, "halt", _NEVER_HALTED)


def raise_if_halted() -> None:
    if halt_flag()[0]:
        raise Abandoned


def until_halted(items: Iterable[Item]) -> Iterator[Item]:
    """The items of a long loop, which raises `Abandoned` once nobody waits for it."""
    for item in items:
        raise_if_halted()
        yield item


def _awaited(future: Future[Outcome], wanted: Callable[[], bool] = lambda: True) -> Outcome:
    while True:
        try:
            future.exception(POLL_SECONDS)
        except TimeoutError:
            raise_if_halted()
            if not wanted():
                raise Abandoned from None
        else:
            return future.result()


_this_worker = threading.local()


class _Workers:
    """Threads that can be left behind. Python waits for a ThreadPoolExecutor's, even at exit.

    They end only where they look at the halt flag, and so never within a lock or a transaction.
    """

    def __init__(self, count: int) -> None:
        self._tasks: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(count)]
        self._halt = np.zeros(1, bool)

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def submit(self, task: Callable[[], Outcome]) -> Future[Outcome]:
        future: Future[Outcome] = Future()
        self._tasks.put((task, future))
        return future

    def _work(self) -> None:
        _this_worker.halt = self._halt
        while (job := self._tasks.get()) and not self._halt[0]:
            task, future = job
            try:
                future.set_result(task())
            except BaseException as error:
                if not self._halt[0]:
                    future.set_exception(error)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._halt[0] = kind is not None and not issubclass(kind, Exception)
        for _thread in self._threads:
            self._tasks.put(None)
        if not self._halt[0]:
            for thread in self._threads:
                thread.join()


_blas_controller = functools.cache(ThreadpoolController)


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS to one thread, so that rounding does not depend on the number of cores.

    The limit can be process-wide, and belongs to the thread that set it. So a thread that starts
    workers must hold it for as long as they run.
    """
    with _blas_controller().limit(limits=1, user_api="blas"):
        yield


# Once glibc has freed one large block it keeps smaller ones for reuse. Until then it hands each
# back to the system, and page faults double the time of a test on ranks.
np.empty(2**21)
