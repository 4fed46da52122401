import hashlib
import io
import itertools
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedextend.protocol.messages import Describe, Share
from fedextend.site.gate import audit_chain
from fedextend.site.gate.audit import AuditLog
from fedextend.steward.audit_reading import read_log
from fedextend.steward.chain_check import ChainCheck

RELEASED = Path(__file__).parents[1] / "released/stored/0.1/audit.jsonl"


def append(path, count=1, asker="alice"):
    """Each entry through a new object, as after a restart."""
    for _ in range(count):
        AuditLog(path).record(asker, b"", Describe(), Share(b""), 0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log"


def test_the_chain_is_as_the_manual_says(path):
    append(path, 3)
    previous = None
    for line in path.read_bytes().splitlines():
        entry = json.loads(line)
        assert entry["previous"] == previous
        previous = hashlib.sha256(line[: line.rindex(b',"sha256":')]).hexdigest()
        assert entry["sha256"] == previous
    assert read_log(path).chain.head == previous


def test_any_changed_byte_before_the_last_line_is_found(path):
    append(path, 3)
    content = path.read_bytes()
    for place in range(content.rindex(b"\n", 0, -1)):
        check = ChainCheck()
        for line in (content[:place] + b"~" + content[place + 1 :]).splitlines():
            check.add(line)
        assert check.fault[0] == content.count(b"\n", 0, place) + 1


@pytest.mark.parametrize(
    ("order", "bad"), [("0134", 3), ("02134", 2), ("011234", 3), ("01x234", 3), ("012v34", 4)]
)
def test_removed_moved_and_added_lines_are_found(path, order, bad):
    append(path, 5)
    lines = dict(zip("01234", path.read_text().splitlines(), strict=True))
    lines |= {"x": "junk", "v": RELEASED.read_text().splitlines()[0]}
    path.write_text("".join(lines[key] + "\n" for key in order))
    assert read_log(path).chain.fault[0] == bad


@pytest.mark.parametrize(("lost", "chained"), [(1, 4), (2, 3), (200, 3)])
def test_a_half_written_line_breaks_nothing(path, lost, chained):
    append(path, 2)
    path.write_bytes(path.read_bytes()[:-lost])
    assert read_log(path).chain.fault is None
    append(path, 2)
    chain = read_log(path).chain
    assert (chain.fault, chain.chained, chain.cut_short) == (None, chained, 4 - chained)


def test_version_1_entries_open_and_are_continued(path):
    shutil.copy(RELEASED, path)
    append(path, 2)
    log = read_log(path)
    assert (log.chain.fault, log.chain.unchained, log.chain.chained) == (None, 3, 2)
    assert log.askers.kept["local"].outcomes[True] == 3


def test_the_chain_goes_on_after_a_rotation(path):
    append(path, 2)
    old = path.rename(path.with_name("old"))
    append(path, 2)
    assert read_log(path).chain.continues == read_log(old).chain.head
    path.write_bytes(old.read_bytes() + path.read_bytes())
    assert read_log(path).chain.fault is None


def test_a_log_works_where_the_head_cannot_be_kept(path):
    path.with_name(".log.head").mkdir()
    append(path, 2)
    assert (read_log(path).chain.chained, read_log(path).chain.fault) == (2, None)
    append(os.devnull)


def test_threads_and_processes_make_one_chain_across_rotations(path):
    script = (
        "from fedextend.site.gate.audit import AuditLog, messages as m\n"
        "import sys; print(flush=True)\n"
        "for _ in range(60): AuditLog(sys.argv[1]).record('bob', b'', None, m.Share(b''), 0)"
    )
    rotated = [path.with_name(f"old{number}") for number in range(3)]
    with subprocess.Popen([sys.executable, "-c", script, path], stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with ThreadPoolExecutor(3) as pool:
            writers = [pool.submit(append, path, 20) for _ in range(3)]
            for old in rotated:
                append(path, 5)
                path.rename(old)
    assert [writer.result() for writer in writers] == [None] * 3
    append(path)
    path.write_bytes(b"".join(file.read_bytes() for file in (*rotated, path)))
    assert (read_log(path).chain.fault, read_log(path).chain.chained) == (None, 136)


def test_appending_reads_only_the_end(path):
    append(path)
    file = io.BytesIO(path.read_bytes() * 5000)
    sizes, read = [], file.read
    file.read = lambda size: sizes.append(size) or read(size)
    assert audit_chain.tail_of(file).head == read_log(path).chain.head
    assert 0 < sum(sizes) < 100_000


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([0, 1, 2**16 - 1, 2**16, 150_000]), max_size=4), st.booleans())
def test_lines_are_read_backwards_across_blocks(lengths, ended):
    lines = [bytes(itertools.islice(itertools.cycle(b"abcdefg"), n)) for n in lengths]
    content = b"\n".join(lines) + b"\n" * ended
    assert list(audit_chain._lines_backwards(io.BytesIO(content))) == content.splitlines()[::-1]
