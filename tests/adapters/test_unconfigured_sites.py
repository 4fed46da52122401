"""A site serves only under rules that somebody named, and finds its state wherever it starts."""

from types import SimpleNamespace

import pytest

import fedextend as fx
from fedextend import storage
from fedextend.adapters.flower_app import reply_of_node
from fedextend.federation.schema.preparation import Preparation
from fedextend.federation.setup import open_federation
from tests.helpers import command, normal_sites
from tests.served_study import set_up_study

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")

BOOK = {name: {"range": [-9, 9]} for name in "xyzw"}
TABLES = dict(zip("abc", normal_sites(), strict=True))


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return set_up_study(tmp_path, TABLES, [1, 2, 3])


def nodes(study, **config):
    """A federation of three Flower nodes with this node config."""

    def exchange(messages, heavy):
        for name, message in messages.items():
            files = {"data": study.with_name(f"{name}.csv"), "key": study.with_name(f"{name}.key")}
            node = {key: str(path) for key, path in (files | {"study": study}).items()}
            yield name, reply_of_node(message, node | config, name, "flower run 1")

    transport = SimpleNamespace(sites=tuple(TABLES), exchange=exchange, close=lambda: None)
    return open_federation(transport, "masked", Preparation())


def guarded(study, **rules):
    storage.write_toml(study.with_name("policy.toml"), {"codebook": BOOK, **rules})
    return str(study.with_name("policy.toml"))


@pytest.mark.parametrize(
    "how", [("--study", "study.toml", "--key", "a.key"), ("--port", 1, "--insecure")]
)
def test_serve_does_not_start_without_a_plan_or_a_policy(study, how):
    said = command("serve", "a.csv", *how, status=2).stderr
    assert all(words in said for words in ("--plan", "--policy strict", "--policy open"))
    assert not [*study.parent.glob("*.jsonl"), *study.parent.glob("*.sqlite")]
    assert "does not start" in command("serve", "a.csv", *how, "--dry-run").stderr


@pytest.mark.parametrize("config", [{}, {"policy": ""}])
def test_nor_does_a_flower_node(study, config):
    with pytest.raises(fx.SiteError, match=r"'a'.*does not start.*--plan"):
        nodes(study, **config)
    assert nodes(study, policy="strict").variables == list("xyzw")


def test_a_study_without_a_plan_says_what_that_means(study):
    cards = sorted(study.parent.glob("*.card"))
    assert "will not start" in command("study", *cards).stderr
    assert "will not start" not in command("study", *cards, "--plan", guarded(study)).stderr
    assert nodes(study).variables == list("xyzw")


def test_a_budget_is_the_same_in_any_folder_and_for_serve(study, monkeypatch):
    policy = guarded(study, epsilon=9)
    for folder in ("one", "two"):
        (study.parent / folder).mkdir()
    monkeypatch.chdir("one")
    fx.FedBOSS(epsilon=4, force=True, show_progress=False).fit(nodes(study, policy=policy))
    monkeypatch.chdir("../two")
    assert nodes(study, policy=policy).budget.spent.tolist() == pytest.approx([4] * 3, abs=0.05)
    serve = ("serve", "../a.csv", "--study", study, "--key", "../a.key", "--policy", policy)
    assert "spent epsilon 4" in command(*serve, "--dry-run").stderr


@pytest.mark.parametrize("no", [False, "false", "False", "no", 0, ""])
def test_only_a_clear_yes_accepts_changed_rows(study, no):
    policy = guarded(study)
    nodes(study, policy=policy)
    TABLES["a"].iloc[1:].to_csv("a.csv", index=False)
    with pytest.raises(fx.SiteError, match="'a'"):
        nodes(study, policy=policy, **{"accept-new-data": no})
    accepted = nodes(study, policy=policy, **{"accept-new-data": "true"})
    assert accepted.completeness()["x"] == (469, 0)


def test_hide_names_in_quotes_means_what_it_says(study):
    assert nodes(study, policy="strict", **{"hide-names": "false"}).variables == list("xyzw")
    assert "x" not in nodes(study, policy="strict", hide_names="true").variables
