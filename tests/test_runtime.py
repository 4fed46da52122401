import signal
import threading
import time

import numba
import pytest
from numba.experimental import jitclass
from threadpoolctl import threadpool_info, threadpool_limits

import fedextend as fx
from fedextend import runtime
from fedextend.site.compute import canonical
from tests.helpers import normal_sites


def test_other_peoples_numba_code_compiles_in_silence(capsys):
    @jitclass([("x", numba.float64)])
    class Box:
        def __init__(self, x):
            self.x = x

    assert Box(1.0).x == numba.njit(lambda: 1.0)() == 1.0
    assert not capsys.readouterr().err


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_n_jobs_bounds_the_threads_and_blas_is_left_as_found(monkeypatch, n_jobs):
    workers, limits, compute = set(), set(), canonical.canonical_moments

    def watched(*arguments):
        workers.add(threading.get_ident())
        limits.update(blas_threads())
        return compute(*arguments)

    monkeypatch.setattr(canonical, "canonical_moments", watched)
    with threadpool_limits(2):
        before = blas_threads()
        fx.FedITCS(fx.federate(normal_sites(sizes=[200] * 6), n_jobs=n_jobs), "S").test("x", "y")
        assert blas_threads() == before
    assert (limits, len(workers)) == ({1}, n_jobs)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_the_first_interrupt_stops_sites_in_mid_batch(monkeypatch, n_jobs):
    workers, finished, first = [], [], threading.Lock()

    def long_batch(*arguments):
        workers.append(threading.current_thread())
        if first.acquire(blocking=False):
            time.sleep(0.05)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        for _ in runtime.until_halted(range(500)):
            time.sleep(0.01)
        finished.append(True)

    test = fx.FedITCS(fx.federate(normal_sites(sizes=[200] * 6), n_jobs=n_jobs), "S")
    monkeypatch.setattr(canonical, "canonical_moments", long_batch)
    # A job in the background starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            test.test("x", "y")
    finally:
        signal.signal(signal.SIGINT, before)
    for worker in workers:
        worker.join()
    assert len(workers) <= n_jobs
    assert not finished
    monkeypatch.undo()
    assert test.test("x", "y").n == 1200
