import json
import re
import subprocess
import sys
import tracemalloc

import pytest

import fedextend as fx
from fedextend.protocol.messages import Describe, Failure, ListLevels, Share
from fedextend.protocol.parts import all_parts
from fedextend.site.gate.audit import AuditLog
from fedextend.site.gate.audit_chain import sealed
from fedextend.steward.audit_reading import read_log
from tests.helpers import command, normal_sites


def said(*arguments, status=0):
    return " ".join(command("audit", *arguments, status=status).output.split())


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "log"
    for spent in (0.25, 0.5, None):
        budget = spent and {"epsilon_spent": spent, "epsilon": 2, "delta": 1e-6}
        AuditLog(path).record("alice", b"", Describe(), Share(b""), 0, budget=budget)
    return path


def test_it_says_who_asked_what_and_what_was_refused(tmp_path):
    policy = fx.Policy(max_conditioning=1)
    federation = fx.federate(normal_sites(), None, "masked", policy, bins=2, audit_dir=tmp_path)
    test = fx.FedGSq(federation, "stratified")
    test.test("x", "y")
    test.test("x", "y", "z")
    with pytest.raises(fx.PolicyError) as refusal:
        test.test("x", "y", ["z", "w"])
    text = said(tmp_path / "site1.jsonl")
    assert re.search(r"Asker 'local': \d+ answered, 1 refused", text)
    assert "in masked sums over 3 sites, 2 times 2 items, up to 3 columns wide over 'x'," in text
    assert "under the rule max_conditioning, 1 time" in text
    assert str(refusal.value).split(": ", 1)[1] in text
    assert "cuts of the asker's choice" in text
    assert "Got counts of rows between trial cuts (Histograms)" in text
    assert "From many: Ever closer cuts find one patient's exact value." in text
    assert f"Column 'w': categorical; cut at {federation.schema.columns[0].cuts[0]}" in text


def test_a_fresh_process_knows_each_answer_and_loads_no_kernel(path):
    code = "import sys, fedextend.cli as cli; cli.main(sys.argv[1:], standalone_mode=False); "
    run = [sys.executable, "-c", code + "sys.exit('numba' in sys.modules)", "audit", path]
    text = " ".join(subprocess.check_output(run, text=True).split())
    assert "The chain holds" in text
    assert f"Got {all_parts()['Describe'].sends} (Describe)" in text


def test_a_query_of_a_later_release_is_not_called_harmless(path):
    entry = json.loads(path.read_text().splitlines()[0])
    path.write_text(json.dumps(entry | {"version": 1, "request": "Hazards"}) + "\n")
    path.with_name(".log.head").unlink()
    assert "Hazards: answers of an unknown kind From one answer: This release" in said(path)


def test_the_last_budget_is_shown(path):
    assert "epsilon 0.5 spent of 2, at delta 1e-06" in said(path)


def test_a_broken_chain_names_its_first_bad_line(path):
    path.write_text(path.read_text().replace("0.5", "0.1"))
    assert "BROKEN at line 2" in said(path, status=1)


def test_a_noted_head_shows_that_the_end_was_cut_off(path):
    (head,) = re.findall("[0-9a-f]{64}", said(path))
    AuditLog(path).record("bob", b"", None, Failure("site", "no"), 0)
    assert "The noted head is on line 3" in said(path, "--head", head)
    path.write_text("".join(path.read_text().splitlines(True)[:2]))
    path.with_name(".log.head").unlink()
    assert "The chain holds" in said(path)
    assert "NOT IN THIS FILE" in said(path, "--head", head, status=1)
    assert "64 hexadecimal digits" in said(path, "--head", "abc", status=2)


@pytest.mark.parametrize("kept", [0, 1, 2])
def test_a_log_that_ends_before_its_head_file_fails(path, kept):
    path.write_text("".join(path.read_text().splitlines(True)[:kept]))
    text = said(path, status=1)
    assert "is CUT SHORT" in text
    assert "chain holds" not in text


def test_a_cut_still_shows_after_the_site_has_written_on(path):
    path.write_text(path.read_text().splitlines(True)[0])
    for _ in range(2):
        AuditLog(path).record("bob", b"", Describe(), Share(b""), 0)
    assert "was CUT SHORT before line 2" in said(path, status=1)


@pytest.mark.parametrize("rotated", [False, True])
def test_a_head_file_that_lags_after_a_crash_is_no_fault(path, rotated):
    head = path.with_name(".log.head").read_bytes()
    if rotated:
        path.rename(path.with_name("old"))
    for _ in range(2):
        AuditLog(path).record("bob", b"", Describe(), Share(b""), 0)
        path.with_name(".log.head").write_bytes(head)
        assert "The chain holds" in said(path)


@pytest.mark.parametrize(
    ("later", "falls"),
    [
        ([{"epsilon_spent": 0}, {"epsilon_spent": 0.5}], True),
        ([{"epsilon_spent": 0.5}, {"epsilon_spent": 0.4, "delta": 1e-5}], False),
        ([{"rho_spent": 0.02}, {"rho_spent": 0.01, "delta": 1e-9}], True),
    ],
)
def test_spending_that_falls_fails(path, later, falls):
    for change in later:
        budget = {"epsilon_spent": 0.5, "epsilon": 2, "delta": 1e-6} | change
        AuditLog(path).record("alice", b"", Describe(), Share(b""), 0, budget=budget)
    assert ("spending FALLS at line" in said(path, status=falls)) == falls


def test_no_text_reaches_the_terminal_as_a_control(path):
    text = "\x1b]0;x\x07\x9b\r\u202e\nThe chain holds"
    AuditLog(path).record(text, b"", ListLevels((text,)), Failure("policy", text, text), 0)
    lines = command("audit", path).output.split("\n")
    assert all(line.isprintable() for line in lines)
    assert sum(line.startswith("The chain holds") for line in lines) == 1


@pytest.mark.parametrize(
    ("content", "status", "words"),
    [
        (b"", 0, "is empty"),
        (b"a,b\n\xff,2\n", 2, "holds no audit entry"),
        (b'{"version": 3}\n', 2, "Upgrade fedextend"),
        (b'{"version": 1, "asker": 5}\n', 1, "lacks the fields"),
    ],
)
def test_other_files(path, content, status, words):
    path.write_bytes(content)
    path.with_name(".log.head").unlink()
    assert words in said(path, status=status)


def test_memory_does_not_grow_with_the_log(path):
    entry, head, peaks = json.loads(path.read_text().splitlines()[0]), None, []
    del entry["sha256"]
    path.with_name(".log.head").unlink()
    for count in (500, 4000):
        with path.open("wb") as file:
            for number in range(count):
                own = dict.fromkeys(("asker", "policy_sha256", "request"), str(number))
                line, head = sealed(entry | own | {"previous": head})
                file.write(line + b"\n")
        tracemalloc.start()
        assert read_log(path).chain.fault is None
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
    assert "3,900 more requests of other askers" in said(path)
