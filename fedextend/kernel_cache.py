"""Ties numba's cache to all the code that a kernel may hold.

Numba looks only at the kernel's own file, yet compiles into it the kernels and constants of others.

A kernel's cache is named after a digest of its file and of the package's files that it imports. So
an upgrade or an edit recompiles what it may affect, and the old cache is then deleted.
"""

import contextlib
import functools
import hashlib
import re
from pathlib import Path

_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(rb"\nfrom fedextend([\w.]*) import (\([^)]*|.*)")


@functools.cache
def code_digest(file: Path) -> str:
    """Of the file, and of the package's files that it imports, directly or not."""
    found, waiting = set(), {file}
    while waiting:
        found |= waiting
        waiting = {other for each in waiting for other in _needs(each)} - found
    contents = sorted(hashlib.sha256(_source(each)).digest() for each in found)
    return hashlib.sha256(b"".join(contents)).hexdigest()[:12]


def drop_stale(cache: Path, sources: Path) -> None:
    """Delete what was compiled from other versions of the files in one folder."""
    for cached in cache.glob("*.nb[ic]"):
        file = sources / f"{cached.name.partition('.')[0]}.py"
        if not file.exists() or code_digest(file) not in cached.name:
            with contextlib.suppress(OSError):
                cached.unlink()


@functools.cache
def _needs(file: Path) -> set[Path]:
    if file != _PACKAGE / "search/scorer.py":
        return _imports(file)
    # A search's cache names the classes of the scores, and could not be opened once one is gone.
    scores = {other for other in _PACKAGE.rglob("*.py") if b"\n@scoring_kernel" in _source(other)}
    return _imports(file) | scores


@functools.cache
def _imports(file: Path) -> set[Path]:
    """By a pattern, since parsing the files would slow every start."""
    found = set()
    for module, names in _IMPORT.findall(_source(file)):
        base = _PACKAGE.joinpath(*module.decode().split("."))
        for each in base, *(base / name for name in re.findall(r"\w+", names.decode())):
            found |= {each.with_suffix(".py"), each / "__init__.py"}
    return {each for each in found if _source(each)}


@functools.cache
def _source(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError:
        return b""
