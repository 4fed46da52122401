"""The files that a user asks for. One replaces only our own earlier output of the same kind."""

import hashlib
import re
from collections.abc import Collection, Mapping
from pathlib import Path

import msgspec

from fedextend import storage
from fedextend.errors import OptionError, listed
from fedextend.storage import FilePath

# Each kind goes by its usual file name. These say near their start that they are ours.
_SIGNATURES = {
    "result.json": rb'"format":\s*"fedextend result"',
    "effect.json": rb'"format":\s*"fedextend effect"',
    "summary.json": rb'"format":\s*"fedextend summary"',
    "report.html": rb"Content-Security-Policy.*<title>Causal discovery report",
    "study.toml": rb'version = \d+\s+id = "[0-9a-f]{32}"',
}
# A user's own file could look like these, so their folder keeps a list of their digests. Where
# the list is absent, such a file is ours if it starts so and the file that it shows is beside it.
_COMPANIONS = {
    "edges.csv": (rb"source,target,kind,[^\n]*by_knowledge", "result.json"),
    "caveats.txt": (b"", "result.json"),
    "graph.dot": (rb"digraph \{", "result.json"),
    "graph.graphml": (b"<graphml ", "result.json"),
    "graph.dagitty.txt": (rb"(dag|pdag|pag) \{", "result.json"),
    "graph.png": (b"\x89PNG", "result.json"),
    "effect.txt": (b"", "effect.json"),
}
_EXPORTS = ("edges.csv", "graph.dot", "graph.graphml", "graph.dagitty.txt", "graph.png")
RESULT_FILES = ("result.json", "report.html", "caveats.txt", *_EXPORTS)
EFFECT_FILES = ("effect.json", "effect.txt")
_LIST_NAME = ".fedextend-files.json"
_START_BYTES = 4096


class _Written(msgspec.Struct, kw_only=True):
    version: int = 1
    digests: dict[str, str] = {}


def check_file(path: FilePath, kind: str) -> None:
    """Stop if writing a file of this kind there would destroy anything but an earlier one."""
    if _is_taken(path) and not _is_signed(Path(path), kind):
        raise _refusal([path], f"is no {kind.partition('.')[0]} that fedextend wrote")


def write_file(path: FilePath, kind: str, content: bytes) -> None:
    check_file(path, kind)
    storage.write_atomically(path, content)


def check_folder(folder: FilePath, names: Collection[str]) -> None:
    """Stop if any of these files is there and is not as fedextend left it."""
    storage.check_can_make(folder)
    written = _written_in(folder)
    paths = [Path(folder, name) for name in names]
    foreign = [path for path in paths if _is_taken(path) and not _is_ours(path, written)]
    if foreign:
        raise _refusal(foreign, "is not as fedextend wrote it")


def write_folder(folder: FilePath, contents: Mapping[str, bytes]) -> None:
    check_folder(folder, contents)
    storage.make_folder(folder)
    digests = _written_in(folder).digests
    for name, content in contents.items():
        storage.write_atomically(Path(folder, name), content)
        if name in _COMPANIONS:
            digests[name] = hashlib.sha256(content).hexdigest()
            listing = msgspec.json.encode(_Written(digests=digests))
            storage.write_atomically(Path(folder, _LIST_NAME), listing)


def check_same(contents: Mapping[Path, bytes]) -> None:
    """For files that come out the same in every run: stop if one is there and differs."""
    foreign = [path for path in contents if _is_taken(path) and _content(path) != contents[path]]
    if foreign:
        raise _refusal(foreign, "is not as fedextend wrote it")


def _is_taken(path: FilePath) -> bool:
    """An empty file has nothing to lose."""
    path = Path(path)
    return path.exists() and not (path.is_file() and path.stat().st_size == 0)


def _refusal(paths: Collection[FilePath], why: str) -> OptionError:
    subject = "it" if len(paths) == 1 else "each"
    return OptionError(
        f"Cannot write {listed(map(str, paths))}: {subject} exists, {why}, and is kept. Move it "
        "away, or write somewhere else."
    )


def _written_in(folder: FilePath) -> _Written:
    path = Path(folder, _LIST_NAME)
    if not path.exists():
        return _Written()
    return storage.convert(storage.read_json(path, "list of files"), _Written, f"list {path}")


def _is_ours(path: Path, written: _Written) -> bool:
    if path.name in _SIGNATURES:
        return _is_signed(path, path.name)
    if path.name in written.digests:
        return hashlib.sha256(_content(path)).hexdigest() == written.digests[path.name]
    start, shown = _COMPANIONS[path.name]
    # A user's script may save a result and a picture of its own, but hardly every export.
    names = _EXPORTS if shown == "result.json" else EFFECT_FILES
    is_whole_set = all(path.with_name(name).exists() for name in names)
    looks_so = re.match(start, _content(path, _START_BYTES))
    return bool(is_whole_set and looks_so and _is_signed(path.with_name(shown), shown))


def _is_signed(path: Path, kind: str) -> bool:
    return bool(re.search(_SIGNATURES[kind], _content(path, _START_BYTES), re.DOTALL))


def _content(path: Path, most: int = -1) -> bytes:
    """Nothing of a folder, a device, or a file that cannot be read."""
    try:
        if path.is_file():
            with path.open("rb") as file:
                return file.read(most)
    except OSError:
        pass
    return b""
