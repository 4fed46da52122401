"""Version 1 of the wire, both ways: against a recording, and against the running release."""

import gzip
import json

import msgspec
import numpy as np
import pytest
from msgspec.msgpack import decode, encode

import fedextend as fx
from fedextend.protocol import codec
from tests.released import studies
from tests.released.release import released_federation, running_release

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")

HEADER = b"FXT\x01"
RECORDED = decode(gzip.decompress((studies.STORED / "wire.msgpack.gz").read_bytes()))
# For each request and query of the release: its fields, with their choices if they have any.
GRAMMAR = json.loads((studies.STORED / "requests.json").read_text())
LIVE = [f"{name}-masked" for name in ("votes", "counts", "pc", "copula", "refusal")]
LIVE.append("stratified-paillier")


def content(message):
    assert message.startswith(HEADER)
    return decode(message[len(HEADER) :])


def request_in(message):
    return decode(content(message)[0])


def parts_of(request):
    return [request, *request.get("queries", ())]


def addressed(message, site, handle):
    """The same request, with the fingerprint that the site gives today."""
    body, position, _ = content(message)
    description = content(handle(site, HEADER + encode([encode({"type": "Describe"}), 0, b""])))
    return HEADER + encode([body, position, description["fingerprint"]])


def assert_released_outcome(outcome, run):
    released = RECORDED[run]["outcome"]
    assert released
    assert outcome.keys() == released.keys()
    for key, value in released.items():
        if isinstance(value, dict):
            assert {name: outcome[key][name] for name in value} == pytest.approx(value), key
        else:
            assert outcome[key] == pytest.approx(value), key


def wide_numbers(answer):
    """An answer to Spreads holds, for each column, the rows and three numbers of 90 limbs."""
    return [
        number
        for rows, *limbs in answer.reshape(-1, 271).tolist()
        for number in (
            rows,
            *(sum(limbs[at + i] << 48 * i for i in range(90)) / 2**2208 for at in (0, 90, 180)),
        )
    ]


def assert_same_share(today, released, in_clear, request):
    assert today.get("positions") == released.get("positions")
    now, then, clear = (np.frombuffer(s["values"], "<i8") for s in (today, released, in_clear))
    # The masks are the same, so they cancel here.
    difference = now - then
    if parts_of(request)[-1]["type"] == "Spreads":
        assert wide_numbers(clear + difference) == pytest.approx(wide_numbers(clear), rel=1e-9)
    else:
        # Counts are small and exact. Fixed-point numbers are large, and rounded by the machine.
        slack = np.where(np.abs(clear) < 2**12, 0, 64 + 1e-7 * np.abs(clear))
        assert (np.abs(difference.astype(float)) <= slack).all()


@pytest.mark.parametrize("aggregation", ["plain", "masked"])
def test_the_recording_has_every_released_query(aggregation):
    asked = {
        part["type"]
        for run, recorded in RECORDED.items()
        if run.endswith((aggregation, "paillier"))
        for _, message, reply in recorded["exchanges"]
        if content(reply)["type"] != "Failure"
        for part in parts_of(request_in(message))
    }
    assert asked == set(GRAMMAR)


@pytest.mark.parametrize("run", studies.RUNS)
def test_todays_sites_give_the_recorded_replies(run, tmp_path):
    handle = studies.open_sites(tmp_path, studies.rules_of(run))
    exchanges = RECORDED[run]["exchanges"]
    twins = RECORDED[run.replace("masked", "plain")]["exchanges"]
    for (site, message, reply), (*_, in_clear) in zip(exchanges, twins, strict=True):
        request, released = request_in(message), content(reply)
        answer = handle(site, message if len(request) == 1 else addressed(message, site, handle))
        today = content(answer)
        assert today["type"] == released["type"], today
        if released["type"] == "Description":
            for own, was in zip(today.pop("columns"), released.pop("columns"), strict=True):
                assert own[: len(was)] == was
            del released["fingerprint"]
            assert {name: today[name] for name in released} == released
        elif released["type"] == "Failure":
            assert today | {"text": ""} == released | {"text": ""}
        elif request.get("aggregation") == "paillier":
            # Encryption is random. The live test opens these.
            assert len(today["values"]) == len(released["values"])
        elif released["type"] == "Share":
            assert_same_share(today, released, content(in_clear), request)
        else:
            assert codec.decode_reply(answer) == codec.decode_reply(reply)


class RecordedSites:
    """Replays the release. A question that it could have answered, but was not asked, goes to
    today's sites, so that an analyst is free to plan its rounds differently."""

    def __init__(self, run, folder):
        exchanges = RECORDED[run]["exchanges"]
        self._replies = {self._key(site, sent): reply for site, sent, reply in exchanges}
        self._schemas = [
            decode(r["schema"]) for _, m, _ in exchanges if "schema" in (r := request_in(m))
        ]
        self._today = studies.open_sites(folder, studies.rules_of(run))
        self.replayed = set()

    @staticmethod
    def _key(site, message):
        # Recorded masks cancel among themselves, whatever the new nonce.
        return site, encode(request_in(message) | {"nonce": b""}, order="sorted")

    def __call__(self, site, message):
        body, _, _ = msgspec.convert(content(message), tuple[bytes, int, bytes])
        request = decode(body)
        for part in parts_of(request):
            fields = GRAMMAR[part.pop("type")]
            assert set(part) <= set(fields)
            assert all(fields[name] is None or part[name] in fields[name] for name in part)
        assert "schema" not in request or decode(request["schema"]) in self._schemas
        if reply := self._replies.get(self._key(site, message)):
            self.replayed.update(part["type"] for part in parts_of(request_in(message)))
            return reply
        return self._today(site, addressed(message, site, self._today))


@pytest.mark.parametrize("run", studies.RUNS)
def test_recorded_replies_lead_todays_analyst_to_the_released_result(run, tmp_path):
    sites = RecordedSites(run, tmp_path)
    assert_released_outcome(studies.analyse(run, sites), run)
    # The refused request need not be the very one that the release sent.
    assert ("Describe" if run.startswith("refusal") else "Sum") in sites.replayed


@pytest.mark.parametrize("run", LIVE)
def test_todays_analyst_works_with_released_sites(run):
    sites = running_release().sites(studies.rules_of(run))
    assert_released_outcome(studies.analyse(run, sites), run)


@pytest.mark.parametrize("run", LIVE)
def test_a_released_analyst_works_with_todays_sites(run, tmp_path):
    sites = studies.open_sites(tmp_path, studies.rules_of(run))
    assert_released_outcome(running_release().call("analyse", run, handle=sites), run)


def test_released_sites_keep_their_own_policy():
    with released_federation({"statistics": ["statistics"]}, **studies.CATEGORIES) as fed:
        with pytest.raises(fx.PolicyError, match="statistics"):
            fx.FedGSq(fed).test("a", "b")
        assert fx.FedGSq(fx.federate(studies.FILES)).test("a", "b").n == 510
