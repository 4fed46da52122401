"""Files that a release wrote or read open whole."""

import contextlib
import gzip
import html
import io
import json
import runpy
import shutil
import sqlite3
import tomllib
from types import SimpleNamespace

import msgspec
import pandas as pd
import pytest

import fedextend as fx
from fedextend.adapters import flower_app
from fedextend.protocol.parts import part_named
from fedextend.secure.study import read_keys, read_study
from tests.flower_grid import Grid, as_under_flower
from tests.helpers import command, fedcsl, fedpc
from tests.released import studies, surface
from tests.released.comparing import assert_holds, stored_json
from tests.released.studies import CATEGORIES, FILES, STORED, private_copy

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")

since_the_second = pytest.mark.parametrize("stored", studies.since("0.2"), indirect=True)
# The fields of an audit log's entry that belong to one run.
VARYING = (
    *("time", "request_sha256", "answer_bytes", "answer_sha256"),
    *("previous", "sha256", "policy_sha256", "schema_sha256", "queries"),
)


@pytest.fixture(params=studies.COMMITS)
def stored(request):
    return STORED / request.param


def files(pattern):
    return sorted(STORED.glob(f"*/{pattern}"))


def short(file):
    return str(file.relative_to(STORED))


def toml(path):
    return tomllib.loads(path.read_text())


@pytest.mark.parametrize("file", files("*.edges.csv"), ids=short)
def test_a_result(file, tmp_path):
    stored, method = file.parent, file.name.partition(".")[0]
    result, was = fx.load(stored / f"{method}.json"), (stored / f"{method}.json").read_text()
    edges = pd.read_csv(stored / f"{method}.edges.csv")
    today = pd.read_csv(io.StringIO(result.edges_.to_csv()))
    pd.testing.assert_frame_equal(today[edges.columns], edges, check_dtype=False)
    assert result.general_graph_.get_num_edges() == len(edges) > 0
    fx.save(result, tmp_path / "again.json")
    assert_holds(json.loads((tmp_path / "again.json").read_text()), json.loads(was))


def test_an_audit_log_is_continued_in_the_same_form(stored, tmp_path):
    log = shutil.copy(stored / "audit.jsonl", tmp_path / "north.jsonl")
    was = log.read_text().splitlines()
    fx.federate(FILES, audit_dir=tmp_path).completeness()
    lines = log.read_text().splitlines()
    assert lines[: len(was)] == was
    command("audit", log)  # It fails if the chain is broken.
    assert len(lines) > len(was)
    fx.federate(FILES, audit_dir=tmp_path / "afresh").completeness()
    added = list(map(json.loads, (tmp_path / "afresh/north.jsonl").read_text().splitlines()))
    for entry in map(json.loads, was):
        today = [own for own in added if own["request"] == entry["request"]][-1]
        varying = {name: today[name] for name in entry if name in VARYING}
        assert_holds(today, entry | varying)


@pytest.mark.parametrize("name", ["north", "analyst"])
def test_a_key(stored, name, tmp_path):
    path = private_copy(name, tmp_path, stored.name)
    assert_holds(msgspec.to_builtins(read_keys(path)), toml(path))


def test_a_study_and_its_cards(stored, tmp_path):
    was = toml(stored / "study.toml")
    assert_holds(msgspec.to_builtins(read_study(stored / "study.toml")), was)
    cards = [stored / f"{name}.card" for name in (*FILES, "analyst")]
    command("study", *cards, "--out", tmp_path / "study.toml")
    assert_holds(toml(tmp_path / "study.toml") | {"id": was["id"]}, was)


def test_a_policy(stored):
    policy, was = fx.Policy.load(stored / "policy.toml"), toml(stored / "policy.toml")
    assert_holds({name: getattr(policy, name) for name in was.keys() - {"version"}}, was)


def test_a_codebook(stored):
    fed = fx.federate(FILES, codebook=stored / "codebook.toml")
    gaps = sum((pd.read_csv(file)["d"] == 2).sum() for file in FILES.values())
    assert fed.levels == {"a": ["low", "high", "unseen"], "b": [0, 1, 2], "d": [0, 1]}
    assert fed.types["c"] == "continuous"
    assert (fed.completeness()["a"], fed.completeness()["d"]) == ((510, 0), (510 - gaps, gaps))


def test_knowledge(stored):
    fed = fx.federate(FILES, **CATEGORIES)
    edges = fedpc(expert_knowledge=stored / "knowledge.toml").fit(fed).edges_
    columns = ["source", "target", "kind"]
    was = pd.read_csv(stored / "pc.edges.csv")
    assert edges[columns].to_numpy().tolist() == was[columns].to_numpy().tolist()
    # Release 0.1 left c --> b unmarked, though the tiers settle it, because the tests agree.
    assert edges.by_knowledge.all()


@pytest.mark.slow
def test_a_flower_app(stored, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    as_under_flower(monkeypatch)
    app = toml(stored / "flower_app/pyproject.toml")["tool"]["flwr"]["app"]
    module = runpy.run_path(stored / "flower_app/fedextend_study.py")
    assert module["server_app"] is flower_app.server_app
    nodes = {
        node: {"data": file, "key": str(private_copy(name, tmp_path, stored.name))}
        | {"study": str(stored / "study.toml"), "policy": "strict"}
        for node, (name, file) in enumerate(FILES.items(), 1)
    }
    config = app["config"] | {"out": str(tmp_path / "result"), "exclude": "x,y,z"}
    flower_app.coordinate(Grid(module["client_app"], nodes), SimpleNamespace(run_config=config))
    result = fx.load(tmp_path / "result/result.json")
    assert result.edges_.equals(fedcsl().fit(fx.federate(FILES, **CATEGORIES)).edges_)
    assert result.settings_["aggregation"] == "masked"


@since_the_second
def test_a_result_shows_what_it_showed(stored, tmp_path):
    for name, shown in stored_json(stored.name, "results").items():
        result = fx.load(stored / f"{name}.json")
        assert_holds(surface.views(result, shown), shown, 1e-9, (name,))
        fx.report(result, tmp_path / "report.html")
        assert result.edges_.source[0] in (tmp_path / "report.html").read_text()


@since_the_second
def test_an_effect_shows_what_it_showed(stored):
    for name, shown in stored_json(stored.name, "effects").items():
        effect = fx.load_effect(stored / f"{name}.effect.json")
        assert_holds(surface.views(effect, shown), shown, 1e-9, (name,))
        assert repr(shown["outcome"]) in str(effect)


@since_the_second
def test_a_private_summary(stored, tmp_path):
    fed = fx.load_summary(stored / "summary.json")
    test, statistics = fx.FedLRT(fed), stored_json(stored.name, "summary_tests")
    assert {x + y: test.test(x, y).statistic for x, y in statistics} == pytest.approx(statistics)
    learned = fx.discover(fed, show_progress=False)
    assert fx.compare(learned, fx.load(stored / "private.json")).cpdag_shd == 0
    assert learned.settings_["epsilon"] == 40
    fx.save_summary(fed, tmp_path / "again.json")
    again = json.loads((tmp_path / "again.json").read_text())
    assert_holds(again, stored_json(stored.name, "summary"))


@since_the_second
def test_a_guarded_and_a_private_policy(stored):
    for name, rules in stored_json(stored.name, "policies").items():
        today = json.loads(json.dumps(fx.Policy.load(stored / f"{name}.toml").rules()))
        assert_holds(today, rules, where=(name,))


@since_the_second
def test_a_study_with_a_plan(stored):
    study, was = read_study(stored / "planned_study.toml"), toml(stored / "planned_study.toml")
    assert_holds(json.loads(msgspec.json.encode(study)), was)
    assert study.checksum == stored_json(stored.name, "checksums")["planned_study"]
    assert fx.Policy.from_rules(study.plan) == fx.Policy.load(stored / "plan.toml")


@since_the_second
def test_a_drafted_codebook(stored):
    drafted = fx.federate(FILES, codebook=stored / "drafted_codebook.toml")
    assert drafted.levels == {"a": ["no", "yes"], "b": [0, 1, 2], "c": [0, 1], "d": [0, 1, 2]}


@since_the_second
def test_a_private_sites_audit_log(stored):
    log = stored / "private_audit.jsonl"
    head = json.loads(log.read_text().splitlines()[-1])["sha256"]
    said = " ".join(command("audit", log, "--head", head).stdout.split())
    assert "40 spent of 50" in said


def test_a_log_keeps_the_words_of_its_queries(tmp_path):
    log = tmp_path / "north.jsonl"
    log.write_bytes(gzip.decompress((STORED / "0.3/every_query.jsonl.gz").read_bytes()))
    entries = map(json.loads, log.read_text().splitlines())
    logged = {query["query"] for entry in entries for query in entry.get("queries", ())}
    said, words = " ".join(command("audit", log).stdout.split()), stored_json("0.3", "disclosures")
    assert len(logged) > 35
    assert all(text in said for name in logged for text in words[name][:3])
    assert {name: list(part_named(name)[2:]) for name in words} == words


def test_a_result_keeps_the_words_of_its_queries(tmp_path):
    result, effect = fx.load(STORED / "0.3/roles.json"), STORED / "0.3/over_graphs.effect.json"
    fx.report(result, tmp_path / "report.html", fx.load_effect(effect))
    page, words = (
        html.unescape((tmp_path / "report.html").read_text()),
        stored_json("0.3", "disclosures"),
    )
    assert all(words[name][1] in page for name in ("BlockMoments", "Masses", "NewtonStep"))


def restored(stored, run, folder):
    """Puts back the states that a run left. Gives a function that counts a table's rows in one."""
    shutil.copytree(stored / "states" / run, folder, dirs_exist_ok=True)

    def count(table):
        with contextlib.closing(sqlite3.connect(folder / "north.state.sqlite")) as database:
            return database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]

    return count


@since_the_second
def test_a_state_still_counts_the_answers_given(stored, tmp_path):
    given = restored(stored, "guarded_cmh-masked", tmp_path)("asked")
    # Opening the federation takes one.
    with studies.with_states(tmp_path, studies.GUARDED | {"max_answers": given + 2}) as fed:
        fed.completeness()
        with pytest.raises(fx.PolicyError, match="max_answers"):
            fed.completeness()


def test_a_state_still_counts_its_weightings(tmp_path):
    used = restored(STORED / "0.3", "guarded_effect-masked", tmp_path)("weightings")
    rules = studies.GUARDED | {"max_weightings": used}
    with studies.with_states(tmp_path, rules) as fed, pytest.raises(fx.PolicyError, match="weigh"):
        fx.regress(fed, "z", ["x"])
    with studies.with_states(tmp_path, rules | {"max_weightings": 3 * used}) as fed:
        assert fx.regress(fed, "z", ["x"]).n > 400


def test_a_state_still_knows_its_rows(tmp_path):
    restored(STORED / "0.3", "guarded_boss-masked", tmp_path)
    fewer = FILES | {"north": pd.read_csv(FILES["north"]).iloc[5:]}
    with pytest.raises(fx.SiteError, match="rows are not those"):
        studies.with_states(tmp_path, studies.GUARDED, fewer).__enter__()
    assert studies.analyse("guarded_boss-masked", tmp_path)


@since_the_second
@pytest.mark.parametrize("run", ["private_boss-masked", "private_moments-masked"])
def test_a_budget_stays_spent_and_what_it_paid_for_is_found(stored, run, tmp_path):
    count = restored(stored, run, tmp_path)
    paid = count("released")
    outcome, was = studies.analyse(run, tmp_path), stored_json(stored.name, "outcomes")[run]
    assert outcome.keys() == was.keys()
    assert_holds(outcome, was, 1e-9)
    with studies.with_states(tmp_path, studies.PRIVATE, exclude=[*"abcdx"]) as fed:
        assert fed.budget.left.tolist() == [0, 0, 0]
        with pytest.raises(fx.PolicyError, match="epsilon 0 left"):
            fx.surrogate_rows(fed)
    assert count("released") == paid
