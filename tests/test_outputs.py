"""No command or function replaces a file that is not its own earlier output of the same kind."""

import shutil
import sqlite3
from pathlib import Path

import pytest

import fedextend as fx
from fedextend import outputs
from tests.helpers import command, fedpc, normal_sites

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")

STORED = Path(__file__).parent / "released/stored"
FILES = ["a.csv", "b.csv", "c.csv"]
MINE = "source,target\nmy,notes\n"
DISCOVER = ("discover", *FILES, "--effect", "x:y", "--out", "out")
EFFECT = ("effect", *FILES, "--exposure", "x", "--outcome", "y", "--out", "out")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, site in zip(FILES, normal_sites(), strict=True):
        site.assign(y=site.x + site.y + site.z).to_csv(name, index=False)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def put(name, text=MINE):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def assert_stops(arguments, name, monkeypatch):
    before = contents()
    with monkeypatch.context() as patch:
        patch.setattr(fx, "federate", lambda *_, **__: pytest.fail("work began"))
        said = command(*arguments, status=2).stderr
    assert str(Path(name)) in said
    assert contents() == before


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        *((DISCOVER, f"out/{name}") for name in (*outputs.RESULT_FILES, "effect1/effect.txt")),
        *((EFFECT, f"out/{name}") for name in outputs.EFFECT_FILES),
        ((*EFFECT, "--graph", STORED / "0.3/boss.json"), "out/report.html"),
        (("demo", "--out", "out"), "out/sites/north.csv"),
        (("demo", "--out", "out"), "out/graph.png"),
        (("reveal", STORED / "0.3/boss.json", "a.csv", "--out", "out"), "out/edges.csv"),
        (("keys", "north"), "north.card"),
        (("keys", "north"), "north.key"),
        (("study", STORED / "0.3/north.card", "--out", "a.csv"), "a.csv"),
        (("serve", "a.csv", "--port", 1, "--insecure", "--policy", "open"), "a.audit.jsonl"),
    ],
)
def test_a_users_own_file_stops_a_command_before_any_work(arguments, name, monkeypatch):
    put(name)
    assert_stops(arguments, name, monkeypatch)


def test_a_study_replaces_a_study_and_never_a_key_or_a_card(monkeypatch):
    command("keys", "north")
    for _ in range(2):
        command("study", "north.card")
    for name in ("north.key", "north.card"):
        assert_stops(("study", "north.card", "--out", name), name, monkeypatch)


def test_a_command_runs_again_until_its_output_is_edited(monkeypatch):
    for arguments in (
        DISCOVER,
        DISCOVER,
        EFFECT,
        (*EFFECT, "--graph", "out/result.json"),
        DISCOVER,
    ):
        command(*arguments)
    for name in ("out/graph.dot", "out/caveats.txt"):
        put(name, Path(name).read_text() + "// my own line\n")
        assert_stops(DISCOVER, name, monkeypatch)
        Path(name).unlink()


def test_the_demo_runs_again():
    command("demo", "--out", "out")
    before = contents()
    command("demo", "--out", "out")
    assert contents().keys() == before.keys()


def test_a_folder_without_its_list_is_known_by_its_files(monkeypatch):
    """As one that was copied, or written by an earlier release."""
    command(*DISCOVER)
    shutil.copytree("out", "copy", ignore=shutil.ignore_patterns(".*"))
    put("copy/edges.csv")
    assert_stops((*DISCOVER[:-1], "copy"), "copy/edges.csv", monkeypatch)
    shutil.copy("out/edges.csv", "copy")
    command(*DISCOVER[:-1], "copy")


def test_a_picture_beside_a_saved_result_is_the_users(monkeypatch):
    model = fedpc().fit(FILES)
    Path("out").mkdir()
    fx.save(model, "out/result.json")
    fx.plot(model).savefig("out/graph.png")
    assert_stops(DISCOVER, "out/graph.png", monkeypatch)


def test_each_function_replaces_only_its_own_kind():
    model, private = fedpc().fit(FILES), fx.load_summary(STORED / "0.3/summary.json")
    writers = {
        "result": lambda path: fx.save(model, path),
        "report": lambda path: fx.report(model, path),
        "summary": lambda path: fx.save_summary(private, path),
    }
    for name, write in writers.items():
        Path(name).touch()
        write(name)
        write(name)
    Path("folder").mkdir()
    before = contents()
    for name, write in writers.items():
        for other in {"a.csv", "folder", *writers} - {name}:
            with pytest.raises(fx.OptionError, match=f"'{other}'.* is kept"):
                write(other)
    assert contents() == before


@pytest.mark.parametrize("release", ["0.1", "0.2", "0.3"])
def test_a_released_result_and_study_are_ours(release):
    fx.save(fedpc().fit(FILES), shutil.copy(STORED / release / "pc.json", "."))
    assert fx.load("pc.json").learned.variables == tuple("xyzw")
    command(
        "study",
        STORED / release / "north.card",
        "--out",
        shutil.copy(STORED / release / "study.toml", "."),
    )


def test_a_site_does_not_add_to_a_users_log_or_database():
    put("logs/a.jsonl", '{"patient": 1, "version": 2}\n')
    with pytest.raises(fx.OptionError, match=r"a\.jsonl exists, is no audit log"):
        fx.federate(FILES, audit_dir="logs")
    with sqlite3.connect("patients.sqlite") as database:
        database.execute("CREATE TABLE patients (id)")
    database.close()
    before = Path("patients.sqlite").read_bytes()
    put("policy.toml", "max_answers = 5\n")
    serve = ("serve", "a.csv", "--port", 1, "--insecure", "--policy", "policy.toml")
    assert "another program" in command(*serve, "--state", "patients.sqlite", status=2).stderr
    assert Path("patients.sqlite").read_bytes() == before
