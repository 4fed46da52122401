import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import fedextend as fx
from fedextend.site.statistics import canonical
from tests.helpers import normal_sites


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
