"""A release itself, taken from the git history and run in one other process."""

import atexit
import contextlib
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import fedextend as fx
from tests.released import studies

ROOT = Path(__file__).parents[2]


class Release:
    def __init__(self, process):
        self._process = process

    def sites(self, rules=None):
        """`handle(site, message)` for released sites of the stored study."""
        number = self.call("open", rules)
        return lambda site, sent: bytes.fromhex(self.call("handle", number, site, sent.hex()))

    def call(self, *message, handle=None):
        """One command of worker.py. `handle` answers what its analyst asks meanwhile."""
        while True:
            print(json.dumps(message), file=self._process.stdin, flush=True)
            line = self._process.stdout.readline()
            assert line, "The released code stopped. Its traceback is on stderr."
            kind, *content = json.loads(line)
            if kind == "done":
                return content[0]
            message = [handle(content[0], bytes.fromhex(content[1])).hex()]


def extracted(release):
    """Kept under build/, where later runs and other workers find its kernels compiled."""
    commit = studies.COMMITS[release]
    folder = ROOT / "build/released" / commit
    if folder.exists():
        return folder
    if not shutil.which("git"):
        pytest.skip("git is needed to extract the release")
    archive = subprocess.run(["git", "archive", commit, "fedextend"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"release {release}, commit {commit}, is not in this checkout's history")
    folder.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(dir=folder.parent))
    subprocess.run(["tar", "-x", "-C", scratch], input=archive.stdout, check=True)
    try:
        scratch.rename(folder)
    except OSError:  # Another worker came first.
        shutil.rmtree(scratch)
    return folder


@functools.cache
def running_release(release):
    """Started once. Its tables are tiny, so its kernels are compiled without optimising."""
    folder = extracted(release)
    settings = {
        "PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)]),
        "NUMBA_CACHE_DIR": str(folder / "kernels"),
        "NUMBA_OPT": "0",
    }
    process = subprocess.Popen(
        [sys.executable, "-m", "tests.released.worker"],
        cwd=folder,
        env=os.environ | settings,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    # It ends when its input closes.
    atexit.register(process.communicate)
    running = Release(process)
    assert Path(running.call("where")).resolve().is_relative_to(folder.resolve())
    return running


@contextlib.contextmanager
def released_federation(rules=None, release="0.1", **options):
    """Today's analyst, with three released sites whose policy has these `rules`.

    `options` go to `federate`. The columns a to d are categorical, and x to z continuous.
    """
    with (
        studies.routed(running_release(release).sites(rules)),
        fx.federate(studies.FILES, **options) as federation,
    ):
        yield federation
