"""Sites that call their analysts, over real TLS on loopback but within this process."""

import contextlib
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import msgspec
import pytest

import fedextend as fx
from fedextend import limits, runtime, storage
from fedextend.opening.connecting import open_transport
from fedextend.protocol import codec
from fedextend.protocol.messages import Failure
from fedextend.secure.identity import make_identity
from fedextend.secure.study import assemble_study, read_keys, read_study, write_identity
from fedextend.site.gate.audit import AuditLog
from fedextend.site.site import Site
from fedextend.transports import grpc_server, grpc_switchboard
from fedextend.transports.grpc_caller import SiteCaller, analysts_to_call
from fedextend.transports.grpc_common import MAX_REPLY_BYTES
from fedextend.transports.grpc_server import Door, SiteServer
from tests.helpers import command, fedcsl
from tests.released.studies import STORED
from tests.served_study import eventually, free_ports

replace = msgspec.structs.replace


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """North and south call, west listens, and of the analysts carol has no address."""
    folder = tmp_path_factory.mktemp("calling")
    ports = dict(zip(["west", "alice", "bob"], free_ports(3), strict=True))
    for name in ("north", "south", "west", "alice", "bob", "carol"):
        role = "analyst" if name in ("alice", "bob", "carol") else "site"
        address = f"127.0.0.1:{ports[name]}" if name in ports else ""
        write_identity(name, role, address, folder, 2048)
    storage.write_toml(folder / "study.toml", assemble_study(sorted(folder.glob("*.card"))))
    return folder


class Parties:
    def __init__(self, folder, tables, logs, stack):
        self.folder, self.tables, self.logs, self.stack = folder, tables, logs, stack
        self.path = folder / "study.toml"
        self.study = read_study(self.path)
        self.said = []

    def keys(self, name):
        return read_keys(self.folder / f"{name}.key")

    def start(self, name, site=None, keys=None, study=None, admitted=("alice", "bob")):
        own, study = self.keys(name), study or self.study
        log = AuditLog(self.logs / name)
        site = site or Site(self.tables[name], keyring=study.keyring(own), audit_log=log)
        if address := study.card_of(own, "site").address:
            server = SiteServer(site, Door(study, own), "127.0.0.1", int(address.split(":")[1]))
        else:
            called = analysts_to_call(study, own, admitted)
            server = SiteCaller(site, study, keys or own, called, self.said.append)
        self.stack.callback(server.stop)
        return server

    def connect(self, analyst="alice", **settings):
        return fx.connect(self.path, key=self.folder / f"{analyst}.key", **settings)

    def to_north(self, timeout=30, retry_for=10, path=None):
        others, key = ["south", "west"], self.folder / "alice.key"
        transport = open_transport(path or self.path, key, False, timeout, retry_for, others)
        self.stack.callback(transport.close)
        return lambda message: dict(transport.exchange({"north": message}, False))["north"]

    def log(self, name):
        return [json.loads(line) for line in (self.logs / name).read_text().splitlines()]

    def heard(self, words):
        return any(words in line for line in self.said)


@pytest.fixture
def parties(folder, study, tmp_path, monkeypatch):
    monkeypatch.setattr(grpc_server, "GRACE_SECONDS", 0.3)
    with runtime.one_blas_thread(), contextlib.ExitStack() as stack:
        yield Parties(folder, study.sites, tmp_path, stack)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(grpc_switchboard, "_FIRST_CALL_SECONDS", 0.1)


class Echo:
    """Stands for a site. It works on b"slow" until nobody wants it, or until released."""

    def __init__(self):
        self.working, self.abandoned, self.released = [], [], threading.Event()

    def handle(self, message, asker, wanted):
        if message == b"slow":
            self.working.append(asker)
            eventually(lambda: self.released.is_set() or not wanted())
            self.abandoned += [] if wanted() else [asker]
        return bytes(int(message[5:])) if message.startswith(b"size ") else message


def test_two_analysts_at_once_get_the_pooled_result_from_a_mixed_study(parties, fed):
    for name in parties.tables:
        parties.start(name)

    def work(analyst):
        with parties.connect(analyst) as federation:
            return fedcsl().fit(federation).edges_

    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(work, ["alice", "bob"]))
    assert all(edges.equals(fedcsl().fit(fed).edges_) for edges in found)
    assert {entry["asker"] for entry in parties.log("north")} == {"alice", "bob"}
    assert parties.log("north")[-1]["protection"] == "masked"
    eventually(lambda: parties.heard("'alice' has left"))
    status = command("status", "--study", parties.path, "--key", parties.folder / "alice.key")
    assert status.stdout.count("serving") == 3


class OfAnotherProtocol:
    """Stands for a site. Whatever it is asked, it answers in its own version."""

    def __init__(self, version):
        self.version = version

    def handle(self, message, asker, wanted):
        return codec.frame(Failure("site", "words that only its own version reads"), self.version)


@pytest.mark.parametrize("name", ["north", "west"], ids=["calls", "listens"])
@pytest.mark.parametrize(("ahead", "who"), [(-1, "The site's steward"), (1, "The analyst")])
def test_a_site_of_another_protocol_gives_one_error(parties, name, ahead, who):
    for site in parties.tables:
        other = OfAnotherProtocol(codec.PROTOCOL_VERSION + ahead)
        parties.start(site, other if site == name else None, admitted=["alice"])
    with parties.connect(without=[name], aggregation="plain"):
        with pytest.raises(fx.SiteError, match=f"Site '{name}': .*{who} must upgrade"):
            parties.connect()
        key = parties.folder / "alice.key"
        status = command("status", "--study", parties.path, "--key", key, status=1)
    assert [name, "unusable"] in [line.split() for line in status.stdout.splitlines()]
    assert status.stdout.count("serving") == 2
    assert status.stderr.count(f"{who} must upgrade") == 1


@pytest.mark.parametrize("name", ["north", "west"], ids=["calls", "listens"])
def test_an_analyst_of_an_earlier_protocol_is_told_so_in_that_protocol(parties, name):
    parties.start(name)
    others, key = parties.tables.keys() - {name}, parties.folder / "alice.key"
    with contextlib.closing(open_transport(parties.path, key, False, 30, 10, others)) as transport:
        request = codec.frame(codec.Envelope(b"", 0, b""), version=1)
        reply = dict(transport.exchange({name: request}, False))[name]
    assert codec.version_of(reply) == 1
    assert "The analyst must upgrade" in codec.decode_reply(reply).text


def test_the_federations_of_one_process_share_the_port_until_the_last_closes(parties):
    parties.start("north")
    settings = {"without": ["south", "west"], "aggregation": "plain"}
    first, second = parties.connect(**settings), parties.connect(**settings)
    expected = fx.FedGSq(first).test("smoking", "cough")
    first.close()
    assert fx.FedGSq(second).test("smoking", "cough") == expected
    second.close()
    port = int(parties.study.analysts[0].address.split(":")[1])
    with socket.create_server(("127.0.0.1", port)), pytest.raises(fx.OptionError) as taken:
        parties.connect()
    assert f"127.0.0.1:{port}: the port is in use" in str(taken.value)
    assert "only one of your commands or notebooks" in str(taken.value)


def test_sites_that_never_call_are_named(parties, impatient):
    parties.start("west")
    with pytest.raises(fx.SiteError, match=r"'\w+th' has not called you at .*, nor has '\w+th'"):
        parties.connect(retry_for=0)
    key = parties.folder / "alice.key"
    status = command("status", "--study", parties.path, "--key", key, status=1)
    assert "north  unreachable" in status.stdout
    assert "'south' has not called you" in status.stderr


def test_an_analyst_listens_on_loopback_whatever_the_card_says(parties, impatient, tmp_path):
    alice = parties.study.analysts[0]
    port = alice.address.split(":")[1]
    remote = replace(parties.study, analysts=(replace(alice, address=f"alice.invalid:{port}"),))
    storage.write_toml(tmp_path / "study.toml", remote)
    with pytest.raises(fx.SiteError, match=rf"listen on 127.0.0.1:{port}.*--host 0.0.0.0"):
        parties.to_north(retry_for=0, path=tmp_path / "study.toml")(b"hello")


def test_a_site_answers_only_under_the_name_of_its_certificate(parties, impatient):
    """South's key in north's process makes it south, and other keys make it nobody."""
    ask = parties.to_north(retry_for=1)
    stranger = make_identity("north", "analyst", "", 2048)[0]
    for keys in (parties.keys("south"), parties.keys("bob"), stranger):
        parties.start("north", Echo(), replace(keys, name="north"), admitted=["alice"])
    eventually(lambda: parties.heard("is connected"))
    with pytest.raises(fx.SiteError, match="'north' has not called"):
        ask(b"hello")
    assert sum("is connected" in line for line in parties.said) == 1


@pytest.mark.parametrize("impostor", ["south", "bob"])
def test_a_site_takes_no_request_from_another_party_at_an_analysts_address(
    parties, impatient, impostor
):
    keys, alice = parties.keys(impostor), parties.study.analysts[0]
    forged = replace(parties.study, analysts=(replace(alice, certificate=keys.certificate),))
    line = grpc_switchboard.CallingLine("north", [], forged, replace(keys, name="alice"), None)
    parties.stack.callback(line.close)
    parties.start("north", Echo(), admitted=["alice"])
    eventually(lambda: parties.heard("CERTIFICATE_VERIFY_FAILED"))
    assert not line.is_serving()


def test_a_site_calls_only_the_analysts_that_it_admits(parties):
    own = parties.keys("north")
    assert [card.name for card in analysts_to_call(parties.study, own, ["bob", "carol"])] == ["bob"]
    serve = ["serve", __file__, "--study", parties.path, "--key", parties.folder / "north.key"]
    assert "--analyst --address" in command(*serve, "--analyst", "carol", status=2).stderr


def test_a_call_for_another_study_is_turned_down(parties, impatient):
    ask = parties.to_north(retry_for=0)
    parties.start("north", Echo(), study=replace(parties.study, id="earlier"))
    eventually(lambda: parties.heard("another study file"))
    with pytest.raises(fx.SiteError, match="'north' calls with another study file"):
        ask(b"hello")


def test_a_second_process_with_a_sites_key_waits_for_the_first_to_end(parties):
    ask, second = parties.to_north(), Echo()
    second.handle = lambda *_: b"second"
    first = parties.start("north", Echo())
    assert ask(b"first") == b"first"
    parties.start("north", second)
    eventually(lambda: parties.heard("another process has this site's key"))
    assert {ask(b"first") for _ in range(30)} == {b"first"}
    first.stop()
    assert ask(b"first") == b"second"


def test_messages_may_be_as_large_as_at_a_site_that_listens(parties):
    ask = parties.to_north()
    parties.start("north", Echo())
    assert len(ask(bytes(limits.MAX_REQUEST_BYTES))) == limits.MAX_REQUEST_BYTES
    assert len(ask(b"size %d" % MAX_REPLY_BYTES)) == MAX_REPLY_BYTES
    assert b"too large" in ask(b"size %d" % (MAX_REPLY_BYTES + 1))
    with pytest.raises(fx.SiteError, match="'north' takes requests of up to"):
        ask(bytes(limits.MAX_REQUEST_BYTES + 1))


def test_work_is_abandoned_at_the_deadline_and_other_requests_go_on(parties):
    ask, hasty = parties.to_north(), parties.to_north(timeout=1)
    parties.start("north", site := Echo())
    with ThreadPoolExecutor(1) as pool:
        kept = pool.submit(ask, b"slow")
        eventually(lambda: site.working)
        with pytest.raises(fx.SiteError, match="'north' did not answer within 1 s"):
            hasty(b"slow")
        eventually(lambda: site.abandoned == ["alice"])
        site.released.set()
        assert kept.result() == b"slow"


def test_a_site_that_stops_finishes_short_work_and_abandons_the_rest(parties):
    ask = parties.to_north(retry_for=0)
    for finishes in (True, False):
        caller = parties.start("north", site := Echo(), admitted=["alice"])
        eventually(lambda: parties.heard("is connected"))
        with ThreadPoolExecutor(1) as pool:
            asked = pool.submit(ask, b"slow")
            eventually(lambda site=site: site.working)
            if finishes:
                threading.Timer(0.05, site.released.set).start()
            caller.stop()
        assert site.abandoned == ([] if finishes else ["alice"])
        assert asked.result() == b"slow" if finishes else "broke off" in str(asked.exception())
        parties.said.clear()
        time.sleep(0.1)


def test_what_cannot_work_is_refused_before_a_port_is_opened(parties, tmp_path, monkeypatch):
    monkeypatch.delattr(grpc, "server")
    with pytest.raises(fx.OptionError, match=r"'north', 'south', nor one at which to call you"):
        parties.connect("carol")
    with pytest.raises(fx.OptionError, match="only with TLS"):
        parties.connect(insecure=True)
    with pytest.raises(fx.OptionError, match="port is that of your card"):
        parties.connect(host="127.0.0.1:7000")
    keys = ["keys", "dan", "--analyst", "--address", "0.0.0.0:7000", "--dir", tmp_path]
    assert "No site can call" in command(*keys, status=2).stderr
    released = replace(read_study(STORED / "0.2/study.toml").sites[0], name="old", address="")
    storage.write_toml(tmp_path / "study.toml", replace(parties.study, sites=(released,)))
    with pytest.raises(fx.OptionError, match="'old' were made by an earlier release"):
        fx.connect(tmp_path / "study.toml", key=parties.folder / "alice.key")
