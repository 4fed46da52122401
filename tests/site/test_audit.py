import datetime
import hashlib
import json

import numpy as np
import pytest

import fedextend as fx
from fedextend.protocol.messages import Failure
from fedextend.protocol.queries import Histograms, padded
from tests.helpers import cut, discrete_table, normal_sites, record_messages


def entries(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def audited(tmp_path):
    sites, policy = cut(discrete_table(0), 3), fx.Policy(max_conditioning=1)
    return fx.federate(sites, aggregation="masked", policy=policy, audit_dir=tmp_path)


def test_answers_and_refusals_are_recorded(audited, tmp_path, monkeypatch):
    log, test = record_messages(monkeypatch), fx.FedGSq(audited, "stratified")
    test.test("a", "b", "c")
    with pytest.raises(fx.PolicyError):
        test.test("a", "b", ["c", "d"])
    described, listed, answered, refused = entries(tmp_path / "site1.jsonl")
    assert (described["request"], listed["columns"]) == ("Describe", list("abcde"))
    assert datetime.datetime.fromisoformat(answered.pop("time")).tzinfo == datetime.UTC
    for name in ("request_sha256", "schema_sha256", "policy_sha256", "sha256"):
        assert len(answered.pop(name)) == 64
    assert len(answered.pop("data_digest")) == 32
    assert [column["name"] for column in answered.pop("schema")] == list("abcde")
    query = {
        "query": "SiteTests",
        "parts": ["SiteTests.tables"],
        "statistic": "statistics",
        "items": [["a", "b", "c"]],
    }
    assert answered == {
        "version": 2,
        "asker": "local",
        "request": "Sum",
        "protection": "masked",
        "sites": ["site1", "site2", "site3"],
        "resample": None,
        "queries": [query | {"test": "gsq"}],
        "outcome": "answered",
        "answer_bytes": len(log[0][-1]),
        "answer_sha256": hashlib.sha256(log[0][-1]).hexdigest(),
        "previous": listed["sha256"],
    }
    assert (refused["outcome"], refused["rule"]) == ("refused", "max_conditioning")


def test_the_log_is_only_ever_appended_to(audited, tmp_path):
    path = tmp_path / "site1.jsonl"
    before = path.read_bytes() + b'{"cut short'
    path.write_bytes(before)
    fx.federate([discrete_table(0)], audit_dir=tmp_path)
    assert path.read_bytes().startswith(before + b"\n")
    assert json.loads(path.read_text().splitlines()[-1])["outcome"] == "answered"


def test_nothing_is_released_without_the_log(audited, tmp_path, monkeypatch):
    log = record_messages(monkeypatch)
    (tmp_path / "site2.jsonl").unlink()
    (tmp_path / "site2.jsonl").mkdir()
    with pytest.raises(fx.SiteError, match=r"'site2'.*audit log") as failure:
        fx.FedGSq(audited).test("a", "b")
    assert str(tmp_path) not in str(failure.value)
    assert {type(reply) for site, _, reply, _ in log if site == "site2"} == {Failure}


def test_a_schema_is_written_when_it_changes_or_the_file_is_new(tmp_path):
    sites, path = cut(discrete_table(0), 2), tmp_path / "site1.jsonl"
    merging = {"b": {"levels": [0, 1], "aliases": {"2": 1}}}
    for codebook in (None, None, merging):
        federation = fx.federate(sites, codebook=codebook, audit_dir=tmp_path)
        federation.completeness()
    sums = [entry for entry in entries(path) if entry["request"] == "Sum"]
    first, merged = (entry for entry in sums if "schema" in entry)
    assert first["schema"][1] == {"name": "b", "kind": "categorical", "levels": [0, 1, 2]}
    assert [level for _, level in merged["schema"][1]["aliases"]] == [1]
    assert len({entry["schema_sha256"] for entry in sums}) == 2 < len(sums)
    path.rename(tmp_path / "old")
    federation.completeness()
    assert entries(path)[0]["schema"] == merged["schema"]


def test_cuts_are_visible_and_long_arrays_summarised(tmp_path):
    federation = fx.federate(normal_sites(), audit_dir=tmp_path)
    for cuts in ([0.25, 0.2501], np.arange(20_000.0)):
        federation.sender.sum(Histograms(padded([[0]]), np.array([cuts])))
    short, long = (entry["queries"][0]["cuts"] for entry in entries(tmp_path / "site1.jsonl")[-2:])
    assert short == [[0.25, 0.2501]]
    assert (long["shape"], long["min"], long["max"]) == ([1, 20_000], 0, 19_999)


def test_the_digests_follow_the_policy_and_the_data(tmp_path):
    for seed, min_rows in ((0, 5), (0, 5), (0, 6), (1, 6)):
        fx.federate([discrete_table(seed)], policy=fx.Policy(min_rows=min_rows), audit_dir=tmp_path)
    described = [
        entry for entry in entries(tmp_path / "site1.jsonl") if entry["request"] == "Describe"
    ]
    for name, expected in (("policy_sha256", [0, 0, 2, 2]), ("data_digest", [0, 0, 0, 3])):
        digests = [entry[name] for entry in described]
        assert list(map(digests.index, digests)) == expected
