"""The release itself, taken from the git history and run in one other process."""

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

COMMIT = "61178f5"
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


@functools.cache
def running_release():
    """Started once, since it must compile its kernels. Skips the test without the history."""
    if not shutil.which("git"):
        pytest.skip("git is needed to extract the release")
    archive = subprocess.run(["git", "archive", COMMIT, "fedextend"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"the release, commit {COMMIT}, is not in this checkout's history")
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    process = subprocess.Popen(
        [sys.executable, "-m", "tests.released.worker"],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([folder, str(ROOT)])},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    stack.enter_context(process)
    stack.callback(process.kill)
    release = Release(process)
    assert Path(release.call("where")).resolve().is_relative_to(Path(folder).resolve())
    return release


@contextlib.contextmanager
def released_federation(rules=None, **options):
    """Today's analyst, with three released sites whose policy has these `rules`.

    `options` go to `federate`. The columns a to d are categorical, and x to z continuous.
    """
    with (
        studies.routed(running_release().sites(rules)),
        fx.federate(studies.FILES, **options) as federation,
    ):
        yield federation
