"""Files that the release wrote or read open whole."""

import io
import json
import runpy
import shutil
import tomllib
from types import SimpleNamespace

import msgspec
import pandas as pd
import pytest

import fedextend as fx
from fedextend.adapters import flower_app
from fedextend.secure.study import read_keys, read_study
from tests.flower_grid import Grid, as_under_flower
from tests.helpers import command, fedcsl, fedpc
from tests.released.studies import CATEGORIES, FILES, STORED, private_copy

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")


def toml(path):
    return tomllib.loads(path.read_text())


def assert_holds(today, stored):
    """All that was stored is there. Fields may be added, and the version may rise."""
    if isinstance(stored, dict):
        for key in stored.keys() - {"version"}:
            assert_holds(today[key], stored[key])
    elif isinstance(stored, list):
        for own, was in zip(today, stored, strict=True):
            assert_holds(own, was)
    else:
        assert today == stored


@pytest.mark.parametrize("method", ["fedcsl", "pc", "fci"])
def test_a_result(method, tmp_path):
    result, stored = fx.load(STORED / f"{method}.json"), (STORED / f"{method}.json").read_text()
    edges = pd.read_csv(STORED / f"{method}.edges.csv")
    today = pd.read_csv(io.StringIO(result.edges_.to_csv()))
    pd.testing.assert_frame_equal(today[edges.columns], edges, check_dtype=False)
    assert result.general_graph_.get_num_edges() == len(edges) > 0
    fx.save(result, tmp_path / "again.json")
    assert_holds(json.loads((tmp_path / "again.json").read_text()), json.loads(stored))


def test_an_audit_log_is_continued_in_the_same_form(tmp_path):
    log = shutil.copy(STORED / "audit.jsonl", tmp_path / "north.jsonl")
    stored = log.read_text().splitlines()
    fx.federate(FILES, audit_dir=tmp_path).completeness()
    lines = log.read_text().splitlines()
    assert lines[: len(stored)] == stored
    added = [json.loads(line) for line in lines[len(stored) :]]
    for entry in map(json.loads, stored):
        today = [own for own in added if own["request"] == entry["request"]][-1]
        varying = {name: today[name] for name in ("time", "request_sha256", "answer_bytes")}
        assert_holds(today, entry | varying)


@pytest.mark.parametrize("name", ["north", "analyst"])
def test_a_key(name, tmp_path):
    path = private_copy(name, tmp_path)
    assert_holds(msgspec.to_builtins(read_keys(path)), toml(path))


def test_a_study_and_its_cards(tmp_path):
    stored = toml(STORED / "study.toml")
    assert_holds(msgspec.to_builtins(read_study(STORED / "study.toml")), stored)
    cards = [STORED / f"{name}.card" for name in (*FILES, "analyst")]
    command("study", *cards, "--out", tmp_path / "study.toml")
    assert_holds(toml(tmp_path / "study.toml") | {"id": stored["id"]}, stored)


def test_a_policy():
    policy, stored = fx.Policy.load(STORED / "policy.toml"), toml(STORED / "policy.toml")
    assert_holds({name: getattr(policy, name) for name in stored.keys() - {"version"}}, stored)


def test_a_codebook():
    fed = fx.federate(FILES, codebook=STORED / "codebook.toml")
    gaps = sum((pd.read_csv(file)["d"] == 2).sum() for file in FILES.values())
    assert fed.levels == {"a": ["low", "high", "unseen"], "b": [0, 1, 2], "d": [0, 1]}
    assert fed.types["c"] == "continuous"
    assert (fed.completeness()["a"], fed.completeness()["d"]) == ((510, 0), (510 - gaps, gaps))


def test_knowledge():
    fed = fx.federate(FILES, **CATEGORIES)
    edges = fedpc(expert_knowledge=STORED / "knowledge.toml").fit(fed).edges_
    columns = ["source", "target", "kind"]
    stored = pd.read_csv(STORED / "pc.edges.csv")
    assert edges[columns].to_numpy().tolist() == stored[columns].to_numpy().tolist()
    # The release left c --> b unmarked, though the tiers settle it, because the tests agree.
    assert edges.by_knowledge.all()


def test_a_flower_app(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    as_under_flower(monkeypatch)
    app = toml(STORED / "flower_app/pyproject.toml")["tool"]["flwr"]["app"]
    module = runpy.run_path(STORED / "flower_app/fedextend_study.py")
    assert module["server_app"] is flower_app.server_app
    nodes = {
        node: {"data": file, "key": str(private_copy(name, tmp_path))}
        | {"study": str(STORED / "study.toml")}
        for node, (name, file) in enumerate(FILES.items(), 1)
    }
    config = app["config"] | {"out": str(tmp_path / "result"), "exclude": "x,y,z"}
    flower_app.coordinate(Grid(module["client_app"], nodes), SimpleNamespace(run_config=config))
    result = fx.load(tmp_path / "result/result.json")
    assert result.edges_.equals(fedcsl().fit(fx.federate(FILES, **CATEGORIES)).edges_)
    assert result.settings_["aggregation"] == "masked"
