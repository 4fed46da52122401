"""How the work is run: compiled kernels and bounded threads."""

import ctypes
import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager
from queue import SimpleQueue
from typing import Any, Self, TypeVar, cast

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
    work: Callable[[Item], Outcome], items: Iterable[Item], threads: int, aside: bool = False
) -> Iterator[Outcome]:
    """Like `map`, holding only a few finished outcomes at a time.

    With `aside`, even one thread is not the caller's, which then hears Ctrl-C during a kernel.
    """
    if threads == 1 and not aside:
        yield from map(work, items)
        return
    with one_blas_thread(), _Workers(threads) as pool:
        running: deque[Future[Outcome]] = deque()
        for item in items:
            running.append(pool.submit(functools.partial(work, item)))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


class _Workers:
    """Threads that an interrupt stops. Python waits for a ThreadPoolExecutor's, even at exit."""

    def __init__(self, count: int) -> None:
        self._tasks: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(count)]
        self._abandoned = False

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def submit(self, task: Callable[[], Outcome]) -> Future[Outcome]:
        future: Future[Outcome] = Future()
        self._tasks.put((task, future))
        return future

    def _work(self) -> None:
        while (job := self._tasks.get()) and not self._abandoned:
            task, future = job
            try:
                future.set_result(task())
            except BaseException as error:
                if not self._abandoned:
                    future.set_exception(error)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._abandoned = kind is not None and not issubclass(kind, Exception)
        for thread in self._threads:
            if self._abandoned and thread.ident and thread.is_alive():
                # It ends at its next line of Python, so that a notebook gets its cores back.
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread.ident), ctypes.py_object(SystemExit)
                )
            self._tasks.put(None)
        for thread in () if self._abandoned else self._threads:
            thread.join()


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
