"""Real `fedextend serve` processes on loopback."""

import json
import signal
import stat
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from causallearn.search.ConstraintBased.FCI import fci
from causallearn.search.ConstraintBased.PC import pc

import fedextend as fx
from fedextend import limits
from fedextend.protocol import codec, queries
from fedextend.protocol.messages import Describe, Description, Sum
from fedextend.secure.identity import TLS_NAME, make_identity
from fedextend.secure.study import read_keys, read_study
from fedextend.transports.grpc_common import SERVICE, open_channel
from tests.helpers import command, fedcsl, fedpc, marks
from tests.served_study import ServedStudy, free_ports, wait_for_port

pytestmark = pytest.mark.slow

DESCRIBE = codec.frame(codec.Envelope(codec.encode(Describe()), 0, b""))


@pytest.fixture(scope="module")
def running(tmp_path_factory, study):
    with ServedStudy(tmp_path_factory.mktemp("served"), study.sites) as served:
        yield served


@pytest.fixture
def served(running, study):
    """The running study, with the site "west" put back as it was after the test."""
    original = running.processes["west"]
    yield running
    if original.poll() is not None:
        running.kill("west")
        study.sites["west"].to_csv(running.folder / "west.csv", index=False)
        running.start("west")


def ask(channel, message):
    return codec.decode_reply(channel.unary_unary(f"/{SERVICE}/Ask")(message, timeout=10))


def channel_to(served, keys):
    card = read_study(served.path).sites[0]
    return open_channel(card.address, card, keys)


def audit_log(served, site):
    text = (served.folder / f"{site}.audit.jsonl").read_text()
    return [json.loads(line) for line in text.splitlines()]


def all_graphs(federation):
    data, settings = fx.placeholder(federation), {"federation": federation, "show_progress": False}
    return [
        fedcsl().fit(federation).edges_.to_dict(),
        fedcsl(evidence="counts").fit(federation).edges_.to_dict(),
        fedpc(max_cond_vars=3).fit(federation).edges_.to_dict(),
        pc(data, 0.01, "fed_gsq", **settings).G.graph.tolist(),
        fci(data, "fed_gsq", 0.01, depth=3, **settings)[0].graph.tolist(),
    ]


@pytest.mark.filterwarnings("ignore:Some tests were too fine")
def test_results_equal_those_in_process(served, study):
    in_process = fx.federate(study.sites, aggregation="masked", policy=fx.Policy.strict())
    with fx.connect(served.path) as federation:
        assert all_graphs(federation) == all_graphs(in_process)
    last = audit_log(served, "north")[-1]
    assert (last["asker"], last["protection"]) == ("alice", "masked")


def test_paillier_works_across_processes(served, fed):
    with fx.connect(served.path, aggregation="paillier") as federation:
        assert fedcsl().fit(federation).edges_.equals(fedcsl().fit(fed).edges_)


def test_the_default_policy_is_strict(served):
    with fx.connect(served.path) as federation, pytest.raises(fx.PolicyError, match="at most 3"):
        fx.FedGSq(federation).test(0, 1, range(2, 6))


def test_two_analysts_at_once(served, fed):
    def work(key, settings):
        with fx.connect(served.path, key=served.folder / key, **settings) as federation:
            return [fx.FedGSq(federation).test("smoking", "cough", "age") for _ in range(40)]

    with ThreadPoolExecutor(2) as pool:
        jobs = [
            pool.submit(work, "alice.key", {}),
            pool.submit(work, "bob/bob.key", {"exclude": ["admitted"]}),
        ]
    expected = fx.FedGSq(fed).test("smoking", "cough", "age")
    assert [job.result() for job in jobs] == [[expected] * 40] * 2


def test_the_commands_take_a_study(served):
    assert command("status", "--study", served.path).stdout.count("serving") == 3
    assert "Ready" in command("check", "--study", served.path).stdout
    assert "smoking,lung_disease,directed" in command("discover", "--study", served.path).stdout


def test_keys_are_private_and_stay_out_of_the_study(served):
    key_file = served.folder / "north.key"
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600
    keys, shared = read_keys(key_file), served.path.read_text()
    secrets = [keys.mask_key, *keys.paillier_primes, "PRIVATE KEY"]
    assert not any(secret in shared for secret in secrets)
    assert "kept" in command("keys", "north", "--dir", served.folder, status=2).stderr
    assert read_keys(key_file) == keys


def test_a_client_without_a_listed_certificate_is_refused(served):
    card = read_study(served.path).sites[0]
    trusting = grpc.ssl_channel_credentials(card.certificate.encode())
    direct = [("grpc.ssl_target_name_override", TLS_NAME), ("grpc.enable_http_proxy", 0)]
    for channel in (
        open_channel(card.address),
        grpc.secure_channel(card.address, trusting, direct),
        channel_to(served, make_identity("alice", "analyst", "", 2048)[0]),
        channel_to(served, read_keys(served.folder / "south.key")),
    ):
        with channel, pytest.raises(grpc.RpcError):
            ask(channel, DESCRIBE)


def test_a_site_can_admit_only_some_analysts(served):
    served.kill("west")
    served.start("west", "--analyst", "bob")
    with pytest.raises(fx.PolicyError, match=r"'west'.*analysts"):
        fx.connect(served.path)
    assert audit_log(served, "west")[-1]["outcome"] == "refused"
    fx.connect(served.path, key=served.folder / "bob/bob.key").close()


def test_bad_messages_are_refused_and_the_site_serves_on(served, fed):
    with channel_to(served, read_keys(served.folder / "alice.key")) as channel:
        assert "malformed" in ask(channel, b"\x80\x04nonsense").text
        assert "version 9" in ask(channel, b"FXT\x09" + DESCRIBE[4:]).text
        with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
            ask(channel, bytes(limits.MAX_REQUEST_BYTES + 1))
        huge = queries.Counts(queries.padded([range(10)] * 50_000))
        body = codec.encode(Sum(codec.encode(fed.schema), (huge,), ("north",)))
        envelope = codec.Envelope(body, 0, ask(channel, DESCRIBE).fingerprint)
        assert ask(channel, codec.frame(envelope)).kind == "limit"
        assert isinstance(ask(channel, DESCRIBE), Description)


def test_a_site_that_stops_cleanly_is_named_as_down(served):
    served.processes["west"].terminate()
    assert served.processes["west"].wait(30) == 0
    with pytest.raises(fx.SiteError, match="'west' cannot be reached"):
        fx.connect(served.path, retry_for=1)
    assert "west   unreachable" in command("status", "--study", served.path, status=1).stdout


def test_a_stalled_site_is_named_at_the_deadline(served):
    model = fedcsl()
    with fx.connect(served.path, timeout=3) as federation:
        served.processes["west"].send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(fx.SiteError, match="'west' did not answer within 3 s"):
                fx.FedGSq(federation).test(0, 1)
            with pytest.raises(fx.SiteError, match="'west'"):
                model.fit(federation)
        finally:
            served.processes["west"].send_signal(signal.SIGCONT)
    assert not hasattr(model, "edges_")


def fit_while_west_dies(served, federation, then):
    """Freezes "west" so that the round waits for it, then kills it."""
    served.processes["west"].send_signal(signal.SIGSTOP)

    def interfere():
        time.sleep(0.5)
        served.kill("west")
        then()

    thread = threading.Thread(target=interfere)
    thread.start()
    try:
        return fedcsl().fit(federation)
    finally:
        thread.join()


def test_a_site_killed_in_mid_round_is_named(served):
    with (
        fx.connect(served.path, retry_for=1) as federation,
        pytest.raises(fx.SiteError, match="'west'"),
    ):
        fit_while_west_dies(served, federation, then=lambda: None)


def test_a_site_that_restarts_is_picked_up_again(served, fed):
    with fx.connect(served.path, retry_for=90) as federation:
        model = fit_while_west_dies(served, federation, then=lambda: served.start("west"))
    assert model.edges_.equals(fedcsl().fit(fed).edges_)


def test_changed_data_is_noticed(served, study):
    changed = study.sites["west"].copy()
    changed.loc[7, "cough"] = "no" if changed.cough[7] == "yes" else "yes"
    with fx.connect(served.path, retry_for=90) as federation:
        changed.to_csv(served.folder / "west.csv", index=False)
        with pytest.raises(fx.SiteError, match=r"'west'.*data changed"):
            fit_while_west_dies(served, federation, then=lambda: served.start("west"))


def test_a_trial_site_needs_no_keys(served, tmp_path, study):
    (port,) = free_ports(1)
    serve = ["serve", served.folder / "west.csv", "--port", str(port), "--insecure"]
    serve += ["--policy", "strict"]
    with subprocess.Popen([sys.executable, "-m", "fedextend", *serve], cwd=tmp_path) as site:
        try:
            wait_for_port(port, site)
            with fx.connect([f"127.0.0.1:{port}"], insecure=True) as federation:
                assert marks(fedcsl().fit(federation)) == marks(fedcsl().fit([study.sites["west"]]))
            assert "in use" in command(*serve, "--audit-log", tmp_path / "log", status=2).stderr
        finally:
            site.kill()


def test_insecure_is_refused_off_loopback(served, monkeypatch):
    # Were a guard to fail, these would stop the test before any socket is opened.
    monkeypatch.delattr(grpc, "server")
    monkeypatch.delattr(grpc, "insecure_channel")
    serve = ["serve", served.folder / "west.csv", "--port", 1, "--insecure"]
    assert "loopback" in command(*serve, "--host", "0.0.0.0", status=2).stderr
    with pytest.raises(fx.OptionError, match="loopback"):
        fx.connect(["site.invalid:1"], insecure=True)
    with pytest.raises(fx.OptionError, match="certificates"):
        fx.connect(["127.0.0.1:1"])


@pytest.mark.parametrize("timeout", [1e12, 1e300, float("inf")])
def test_a_very_large_timeout_is_taken(served, timeout):
    with fx.connect(served.path, timeout=timeout) as federation:
        assert federation.completeness()["age"] == (6000, 0)
