"""Version 1 of the wire, both ways: against each release's recording, and its running code."""

import shutil

import msgspec
import numpy as np
import pytest
from msgspec.msgpack import decode, encode

import fedextend as fx
from fedextend.protocol import codec
from tests.released import studies
from tests.released.comparing import (
    RECORDED,
    addressed,
    assert_holds,
    content,
    request_in,
    stored_json,
)
from tests.released.release import released_federation, running_release

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")

# For each request and query of a release: its fields, with their choices if they have any.
GRAMMAR = {release: stored_json(release, "requests") for release in studies.COMMITS}
RUNS = [(release, run) for release, runs in studies.RUNS.items() for run in runs]
# Released code must compile its kernels first, so the rest is left to the recordings.
LIVE = [
    *(("0.1", f"{name}-masked") for name in ("votes", "counts", "pc", "copula", "refusal")),
    ("0.1", "stratified-paillier"),
    *(("0.2", f"{name}-masked") for name in ("guarded_boss", "guarded_effect", "private_boss")),
    *(("0.2", f"{name}-masked") for name in ("private_moments", "refusal_by_plan")),
    ("0.2", "risk_difference-plain"),
    ("0.2", "subsets-paillier"),
]


def parts_of(request):
    return [request, *request.get("queries", ())]


def todays_sites(release, run, folder):
    """Private sites go on from the release's ledger, which holds the noise that it drew."""
    rules, state = studies.study_of(run).rules, studies.STORED / release / "states" / run
    if "epsilon" in rules:
        shutil.copytree(state, folder, dirs_exist_ok=True)
    return studies.open_sites(folder, rules)


def assert_released_outcome(outcome, release, run):
    released = RECORDED[release][run]["outcome"]
    assert released
    assert outcome.keys() == released.keys()
    assert_holds(outcome, released, studies.study_of(run).tolerance)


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


def assert_same_share(today, released, site, message):
    assert today.get("positions") == released.get("positions")
    now, then = (np.frombuffer(share["values"], "<i8") for share in (today, released))
    request, clear = request_in(message), then
    if request.get("aggregation") == "masked":
        masker = studies.keyring_of(site).masker
        clear = then - masker.mask(np.zeros_like(then), content(message)[0], request["roster"])
    # The masks are the same, so they cancel here.
    difference = now - then
    if parts_of(request)[-1]["type"] == "Spreads":
        assert wide_numbers(clear + difference) == pytest.approx(wide_numbers(clear), rel=1e-9)
    else:
        # Counts are small and exact. Fixed-point numbers are large, and rounded by the machine.
        slack = np.where(np.abs(clear) < 2**12, 0, 64 + 1e-7 * np.abs(clear))
        assert (np.abs(difference.astype(float)) <= slack).all()


@pytest.mark.parametrize("release", ["0.1", "0.2"])
def test_the_recordings_have_every_released_query(release):
    asked = {
        part["type"]
        for earlier, run in RUNS
        if release in studies.since(earlier)
        for _, message, reply in RECORDED[earlier][run]["exchanges"]
        if content(reply)["type"] != "Failure"
        for part in parts_of(request_in(message))
    }
    assert asked == set(GRAMMAR[release])


@pytest.mark.parametrize(("release", "run"), RUNS)
def test_todays_sites_give_the_recorded_replies(release, run, tmp_path):
    handle = todays_sites(release, run, tmp_path)
    for site, message, reply in RECORDED[release][run]["exchanges"]:
        answer = handle(site, addressed(message, site, handle))
        today, released = content(answer), content(reply)
        assert today["type"] == released["type"], today
        if released["type"] == "Description":
            for own, was in zip(today.pop("columns"), released.pop("columns"), strict=True):
                assert own[: len(was)] == was
            del released["fingerprint"]
            if budget := released.get("budget"):
                del budget["rho_spent"], budget["begun"]
            assert_holds(today, released)
        elif released["type"] == "Failure":
            assert today | {"text": ""} == released | {"text": ""}
        elif request_in(message).get("aggregation") == "paillier":
            # Encryption is random. The live test opens these.
            assert len(today["values"]) == len(released["values"])
        elif released["type"] == "Share":
            assert_same_share(today, released, site, message)
        else:
            assert codec.decode_reply(answer) == codec.decode_reply(reply)


class RecordedSites:
    """Replays a release. A question that it could have answered, but was not asked, goes to
    today's sites, so that an analyst is free to plan its rounds differently."""

    def __init__(self, release, run, folder):
        exchanges = RECORDED[release][run]["exchanges"]
        self._replies = {self._key(site, sent): reply for site, sent, reply in exchanges}
        self._schemas = [
            decode(r["schema"]) for _, m, _ in exchanges if "schema" in (r := request_in(m))
        ]
        self._grammar = GRAMMAR[release]
        self._today = todays_sites(release, run, folder)
        self.replayed = set()

    @staticmethod
    def _key(site, message):
        # Recorded masks cancel among themselves, whatever the new nonce.
        return site, encode(request_in(message) | {"nonce": b""}, order="sorted")

    def __call__(self, site, message):
        body, _, _ = msgspec.convert(content(message), tuple[bytes, int, bytes])
        request = decode(body)
        for part in parts_of(request):
            fields = self._grammar[part.pop("type")]
            assert set(part) <= set(fields)
            assert all(fields[name] is None or part[name] in fields[name] for name in part)
        assert "schema" not in request or decode(request["schema"]) in self._schemas
        if reply := self._replies.get(self._key(site, message)):
            self.replayed.update(part["type"] for part in parts_of(request_in(message)))
            return reply
        return self._today(site, addressed(message, site, self._today))


@pytest.mark.parametrize(("release", "run"), RUNS)
def test_recorded_replies_lead_todays_analyst_to_the_released_result(release, run, tmp_path):
    sites = RecordedSites(release, run, tmp_path)
    assert_released_outcome(studies.analyse(run, sites), release, run)
    # The refused request need not be the very one that the release sent.
    assert ("Describe" if run.startswith("refusal") else "Sum") in sites.replayed


@pytest.mark.slow
@pytest.mark.parametrize(("release", "run"), LIVE)
def test_todays_analyst_works_with_released_sites(release, run):
    sites = running_release(release).sites(studies.study_of(run).rules)
    assert_released_outcome(studies.analyse(run, sites), release, run)


@pytest.mark.slow
@pytest.mark.parametrize(("release", "run"), LIVE)
def test_a_released_analyst_works_with_todays_sites(release, run, tmp_path):
    sites = studies.open_sites(tmp_path, studies.study_of(run).rules)
    outcome = running_release(release).call("analyse", run, handle=sites)
    assert_released_outcome(outcome, release, run)


@pytest.mark.slow
def test_released_sites_keep_their_own_policy():
    with released_federation({"statistics": ["statistics"]}, **studies.CATEGORIES) as fed:
        with pytest.raises(fx.PolicyError, match="statistics"):
            fx.FedGSq(fed).test("a", "b")
        assert fx.FedGSq(fx.federate(studies.FILES)).test("a", "b").n == 510
