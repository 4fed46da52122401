"""A site and an analyst with a poor network between them. Waits and sizes are scaled down."""

import contextlib
import inspect
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

import fedextend as fx
from fedextend import storage
from fedextend.opening.connecting import open_transport
from fedextend.secure.study import assemble_study, read_keys, write_identity
from fedextend.transports import grpc_caller, grpc_client, grpc_common, grpc_switchboard
from fedextend.transports.grpc_server import Door, SiteServer
from tests.served_study import eventually
from tests.transports.relay import Relay

replace = msgspec.structs.replace
either_way = pytest.mark.parametrize("network", ["calls", "listens"], indirect=True)
site_calls = pytest.mark.parametrize("network", ["calls"], indirect=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks")
    write_identity("north", "site", "", folder, 2048)
    write_identity("alice", "analyst", "", folder, 2048)
    return folder


class Network:
    """The site north, the analyst alice, and a relay that the dialling end goes through."""

    def __init__(self, folder, site_calls, stack):
        self.folder, self.site_calls, self.stack = folder, site_calls, stack
        self.relay = stack.enter_context(contextlib.closing(Relay()))
        self.port = self.relay.port
        self.pool = stack.enter_context(ThreadPoolExecutor(1))
        self.said, self.tries, self.released = [], 0, threading.Event()
        study = assemble_study(sorted(folder.glob("*.card")))
        north = replace(study.sites[0], address="" if site_calls else self.relay.address)
        alice = replace(study.analysts[0], address=f"127.0.0.1:{self.port}")
        self.study = replace(study, sites=(north,), analysts=(alice,))
        storage.write_toml(folder / "study.toml", self.study)

    def handle(self, message, asker, wanted):
        """Stands for the site's work."""
        if message == b"slow":
            self.tries += 1
            eventually(lambda: self.released.is_set() or not wanted())
        return bytes(int(message[5:])) if message.startswith(b"size ") else b"%d" % len(message)

    def start_site(self):
        keys = read_keys(self.folder / "north.key")
        if self.site_calls:
            alice = replace(self.study.analysts[0], address=self.relay.address)
            site = grpc_caller.SiteCaller(self, self.study, keys, [alice], self.said.append)
        else:
            site = SiteServer(self, Door(self.study, keys), "127.0.0.1", self.port)
        self.stack.callback(site.stop)
        return site

    def start_analyst(self, timeout=30, retry_for=10):
        self.transport = open_transport(self.folder / "study.toml", None, False, timeout, retry_for)
        self.stack.callback(self.transport.close)

    def start(self, **settings):
        self.start_analyst(**settings)
        return self.start_site()

    def ask(self, message):
        return dict(self.transport.exchange({"north": message}, False))["north"]

    def ask_slow(self):
        asked = self.pool.submit(self.ask, b"slow")
        self.wait_for_try(1, asked)
        return asked

    def wait_for_try(self, number, asked):
        eventually(lambda: self.tries >= number or asked.done())

    @property
    def heard_of_another_process(self):
        return any("another process" in line for line in self.said)


@pytest.fixture
def network(request, folder):
    with contextlib.ExitStack() as stack:
        yield Network(folder, request.param == "calls", stack)


@pytest.fixture
def quick_pings(monkeypatch):
    monkeypatch.setitem(grpc_common.PINGS, "grpc.keepalive_time_ms", 200)
    monkeypatch.setitem(grpc_common.PINGS, "grpc.http2.ping_timeout_ms", 1500)


@pytest.mark.slow
@either_way
@pytest.mark.parametrize("large", ["request", "reply"])
def test_a_message_may_take_longer_than_a_ping_is_awaited(network, quick_pings, monkeypatch, large):
    monkeypatch.setattr(grpc_common, "PIECE_BYTES", 2**15)
    network.relay.bytes_per_second = 350_000
    network.start(retry_for=0)
    if large == "request":
        assert network.ask(bytes(1_100_000)) == b"1100000"
    else:
        assert network.ask(b"size 1100000") == bytes(1_100_000)


@either_way
def test_messages_that_end_at_or_near_the_end_of_a_piece_arrive_whole(network):
    network.start()
    piece = grpc_common.PIECE_BYTES
    for size in (0, piece - 1, piece, piece + 1, 2 * piece):
        assert network.ask(bytes(size)) == b"%d" % size
        assert network.ask(b"size %d" % size) == bytes(size)


def test_a_message_that_is_cut_short_or_too_long_is_not_taken():
    message = bytes(range(256)) * 2500
    pieces = list(grpc_common.in_pieces(message))
    assert grpc_common.joined(pieces, len(message)) == message
    assert grpc_common.joined(pieces, len(message) - 1) is None
    assert grpc_common.joined(pieces[:-1], len(message)) is None


@either_way
def test_a_network_too_slow_for_the_timeout_is_named(network):
    network.relay.bytes_per_second = 100_000
    network.start(timeout=1)
    with pytest.raises(fx.SiteError, match=r"within 1 s.*the network is slow"):
        network.ask(bytes(1_000_000))


@either_way
def test_a_site_that_falls_silent_is_noticed_before_the_timeout(network, quick_pings):
    network.start(retry_for=0)
    asked = network.ask_slow()
    network.relay.lose()
    with pytest.raises(fx.SiteError, match=r"'north' cannot be reached.*network fails"):
        asked.result()
    network.released.set()


@pytest.mark.slow
@either_way
def test_a_connection_may_take_long_to_open(network):
    network.relay.seconds_to_open = 5.5
    network.start(timeout=5, retry_for=0)
    assert network.transport.lines["north"].is_serving()


@pytest.mark.slow
@either_way
def test_each_break_in_one_request_has_the_whole_of_retry_for(network):
    network.start(retry_for=2.5)
    asked = network.ask_slow()
    network.relay.cut()
    network.wait_for_try(2, asked)
    time.sleep(2.5)
    network.relay.cut()
    network.wait_for_try(3, asked)
    network.released.set()
    assert asked.result() == b"4"


@either_way
def test_a_request_that_always_breaks_the_connection_is_given_up(network, monkeypatch):
    monkeypatch.setattr(grpc_client, "_MOST_TRIES", 2)
    network.start()
    asked = network.ask_slow()
    network.relay.cut()
    network.wait_for_try(2, asked)
    network.relay.cut()
    with pytest.raises(fx.SiteError, match="'north' broke 2 times"):
        asked.result()


@pytest.mark.slow
@site_calls
def test_an_idle_site_dials_seldom_and_a_hasty_analyst_still_gets_an_answer(network, monkeypatch):
    monkeypatch.setattr(grpc_caller, "_LONGEST_PAUSE", 2.5)
    dials = network.relay.dials
    (dialer,) = network.start_site()._dialers
    dialer._last_contact -= 86_400
    eventually(lambda: len(dials) >= 3)
    assert dials[2] - dials[1] > 1.5
    eventually(lambda: network.said)
    network.start_analyst(timeout=1.5, retry_for=0)
    assert network.ask(b"hello") == b"5"


def test_an_idle_site_dials_within_the_default_retry_for():
    default = inspect.signature(fx.connect).parameters["retry_for"].default
    assert 86_400 / 10_000 < grpc_caller._LONGEST_PAUSE < default
    assert default <= grpc_switchboard._FIRST_CALL_SECONDS


@site_calls
@pytest.mark.parametrize("restarts", [False, True])
def test_a_lost_connection_is_not_taken_for_another_process(network, monkeypatch, restarts):
    monkeypatch.setattr(grpc_switchboard, "_SIGN_OF_LIFE_SECONDS", 0.3)
    site = network.start(timeout=10)
    asked = network.ask_slow()
    network.relay.reset()
    if restarts:
        site.stop()
        network.start_site()
    network.wait_for_try(2, asked)
    network.released.set()
    assert asked.result() == b"4"
    assert not network.heard_of_another_process


@site_calls
def test_a_second_process_is_told_so_and_does_not_disturb_a_request(network):
    network.start()
    asked = network.ask_slow()
    network.start_site()
    eventually(lambda: network.heard_of_another_process)
    network.released.set()
    assert (asked.result(), network.tries) == (b"4", 1)
