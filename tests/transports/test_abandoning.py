"""Work that nobody waits for. Each job here would take many minutes if left alone."""

import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import msgspec
import numpy as np
import pytest

import fedextend as fx
from fedextend import runtime
from fedextend.opening.connecting import open_transport
from fedextend.protocol import codec, queries
from fedextend.secure import paillier
from fedextend.site.compute import canonical, hiton
from fedextend.site.compute.counting import coded_from, count_tables
from fedextend.site.gate.audit import AuditLog
from fedextend.site.site import Site
from fedextend.transports.grpc_server import Door, SiteServer
from tests.helpers import normal_sites
from tests.secure.test_modes import everything, mixed_sites
from tests.served_study import eventually

pytestmark = pytest.mark.slow


def workers():
    return [thread for thread in threading.enumerate() if thread.name.endswith("(_work)")]


def counting(size):
    coded = coded_from(np.zeros((2, 4 * size), np.int16), np.array([17, 17]))
    return lambda: count_tables(coded, np.tile(np.int32([0, 1]), (size // 8, 1)), 289 * size // 8)


def searching(size):
    """Near copies of one hidden cause, which no few of them separate."""
    rng = np.random.default_rng(0)
    codes = (rng.random(size) < 0.5) ^ (rng.random((64, size)) < 0.35)
    coded = coded_from(codes.astype(np.int16), np.full(64, 2))
    return lambda: hiton.learn_neighbourhoods(coded, 0.01, 8, threads=2)


def encrypting(size):
    packing = paillier.Packing(2**2048 - 1)
    return lambda: packing.encrypt(np.zeros(4 * size, np.int64))


@pytest.mark.parametrize("job", [counting, searching, encrypting])
def test_long_loops_stop(job):
    job(16)()
    work, deadline = job(2**18), time.monotonic() + 0.3
    with pytest.raises(runtime.Abandoned):
        runtime.while_wanted(work, lambda: time.monotonic() < deadline)
    eventually(lambda: not workers())


def test_abandoned_work_ends_only_where_it_looks_at_the_flag():
    left, steps = threading.Event(), []

    def work():
        left.wait(30)
        for _ in range(20):
            time.sleep(0.01)
        steps.append("as in a transaction")
        runtime.raise_if_halted()
        steps.append("more")

    with pytest.raises(runtime.Abandoned):
        runtime.while_wanted(work, iter([True, False]).__next__)
    left.set()
    eventually(lambda: not workers())
    assert steps == ["as in a transaction"]


def test_every_query_looks_at_the_flag(monkeypatch):
    """Each request is answered once to fill the caches, and then with the flag set."""
    handle, answered = Site.handle, []

    def recording(site, message):
        answered.append((site, message))
        return handle(site, message)

    monkeypatch.setattr(Site, "handle", recording)
    everything(mixed_sites(300), "plain")
    monkeypatch.setattr(runtime._this_worker, "halt", np.ones(1, bool), raising=False)
    deaf, heard = set(), set()
    for site, message in answered:
        envelope, request = codec.decode_request(message)
        for query in getattr(request, "queries", ()):
            statistic = type(query), *(part.name for part in query.parts)
            alone = codec.encode(msgspec.structs.replace(request, queries=(query,)))
            try:
                handle(site, codec.frame(envelope._replace(body=alone)))
                deaf.add(statistic)
            except runtime.Abandoned:
                heard.add(statistic)
    assert {query for query, *_ in heard} == set(get_args(queries.AnyQuery))
    assert deaf - heard == set()


class Served:
    def __init__(self, folder):
        self.log = folder / "audit.jsonl"
        site = Site(normal_sites(sizes=[50_000])[0], audit_log=AuditLog(self.log))
        self.server = SiteServer(site, Door(None, None), "127.0.0.1", 0)
        self.addresses = [self.server.address]

    def ask(self, permutations=99_999, **settings):
        with fx.connect(self.addresses, insecure=True, retry_for=0, **settings) as federation:
            return fx.FedITCS(federation, "S", n_permutations=permutations).test("x", "y")

    def abandoned(self):
        entries = map(json.loads, self.log.read_text().splitlines())
        return [e["queries"][0]["items"] for e in entries if "abandoned" in e.get("reason", "")]


@pytest.fixture
def served(tmp_path):
    with runtime.one_blas_thread():
        served = Served(tmp_path)
        served.ask(19)
        yield served
        served.server.stop()
        eventually(lambda: not workers())


def test_a_busy_site_is_healthy_and_is_free_again_once_its_callers_leave(served):
    expected = served.ask(19)
    status = open_transport(served.addresses, None, True, timeout=5, retry_for=0)
    with fx.connect(served.addresses, insecure=True, timeout=2) as federation:
        test = fx.FedITCS(federation, "S", n_permutations=99_999)
        with ThreadPoolExecutor(6) as pool:
            calls = [pool.submit(test.test, "x", "y") for _ in range(6)]
            eventually(lambda: len(workers()) == 4)
            assert status.lines[served.server.address].is_serving()
            assert not any(call.done() for call in calls)
    status.close()
    assert all("did not answer" in str(call.exception()) for call in calls)
    eventually(lambda: not workers() and served.abandoned() == [[["x", "y"]]] * 6)
    assert served.ask(19) == expected


def test_a_site_that_stops_abandons_its_work_on_the_record(served, monkeypatch):
    monkeypatch.setattr("fedextend.transports.grpc_server.GRACE_SECONDS", 0.1)
    with (
        ThreadPoolExecutor(1) as pool,
        fx.connect(served.addresses, insecure=True, retry_for=0) as federation,
    ):
        call = pool.submit(fx.FedITCS(federation, "S", n_permutations=99_999).test, "x", "y")
        eventually(workers)
        time.sleep(0.2)
        served.server.stop()
        assert len(served.abandoned()) == 1
        assert isinstance(call.exception(), fx.SiteError)


def test_ctrl_c_at_the_analyst_stops_the_site(served, monkeypatch):
    compute = canonical.canonical_moments

    def interrupting(*arguments):
        # A signal that comes just as a thread starts to wait does not wake it.
        time.sleep(0.3)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return compute(*arguments)

    monkeypatch.setattr(canonical, "canonical_moments", interrupting)
    # A job in the background starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with fx.connect(served.addresses, insecure=True) as federation:
            with pytest.raises(KeyboardInterrupt):
                fx.FedITCS(federation, "S", n_permutations=99_999).test("x", "y")
            eventually(served.abandoned)
    finally:
        signal.signal(signal.SIGINT, before)
