"""The package as users get it: built, installed away from the checkout, and run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fedextend as fx

ROOT = Path(__file__).parents[1]


def python(*arguments, **settings):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **settings)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    junk = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "fedextend", folder / "fedextend", ignore=junk)
    for name in ("setup.cfg", "setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


def install(requirement, target):
    python("-m", "pip", "install", "--no-deps", "--no-compile", "--target", target, requirement)


def demo_from(target, **variables):
    variables |= {"PYTHONPATH": str(target)}
    settings = {"cwd": target.parent, "env": os.environ | variables}
    location = python("-c", "import fedextend; print(fedextend.__file__)", **settings).stdout
    assert location.startswith(str(target))
    done = python(target / "bin/fedextend", "demo", **settings)
    assert "F1 1.00" in done.stdout
    return done


@pytest.mark.slow
def test_a_wheel_runs_where_nothing_can_be_cached(source, tmp_path):
    python("-m", "build", "--outdir", tmp_path / "dist", source)
    install(*(tmp_path / "dist").glob("*.whl"), tmp_path / "installed")
    # A file in the place of each cache folder stops even root from writing there.
    for module in list((tmp_path / "installed").rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    nowhere = str(source / "LICENSE")
    caches = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), nowhere)
    # The demo is small, so optimising its kernels would take far longer than it saves.
    demo_from(tmp_path / "installed", NUMBA_OPT="0", **caches)
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.slow
def test_a_git_url_installs_and_compiles_once(source, tmp_path):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Source"]):
        subprocess.run(["git", *step], cwd=source, check=True, capture_output=True)
    install(f"git+{source.as_uri()}", tmp_path / "installed")
    first, second = (demo_from(tmp_path / "installed") for _ in range(2))
    assert (first.stderr.count("compiling"), second.stderr.count("compiling")) == (1, 0)


@pytest.mark.parametrize(
    ("statement", "unloaded"),
    [
        ("import fedextend.cli", "numpy"),
        ("import fedextend.opening.served_site", "pgmpy"),
        ("import fedextend as fx; fx.FedGSq, fx.federate, fx.connect", "causallearn"),
    ],
)
@pytest.mark.slow
def test_slow_libraries_load_only_when_used(statement, unloaded):
    assert (
        unloaded not in python("-c", f"{statement}; import sys; print(*sys.modules)").stdout.split()
    )


def test_every_public_name_loads_and_is_documented():
    manual = (ROOT / "docs/api.md").read_text()
    assert all(getattr(fx, name).__doc__ for name in fx.__all__)
    names = [*fx.__all__, *fx.datasets.__all__]
    assert [name for name in names if f"`{name}" not in manual] == []
