import datetime
import json

import pytest

import fedextend as fx
from fedextend.protocol.messages import Failure
from tests.helpers import cut, discrete_table, record_messages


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
    assert len(answered.pop("request_sha256")) == 64
    query = {"query": "TableScores", "statistic": "statistics", "items": [["a", "b", "c"]]}
    assert answered == {
        "version": 1,
        "asker": "local",
        "request": "Sum",
        "protection": "masked",
        "sites": ["site1", "site2", "site3"],
        "resample": None,
        "queries": [query | {"pearson": False}],
        "outcome": "answered",
        "answer_bytes": len(log[0][-1]),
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
