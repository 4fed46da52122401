"""Where a served site keeps its state, so that the folder it starts in cannot renew its budget."""

import os
from pathlib import Path
from typing import NamedTuple

import msgspec

from fedextend import storage
from fedextend.errors import OptionError
from fedextend.site.gate.state import state_path
from fedextend.storage import FilePath


class _Signpost(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """Stands beside the key, if the state file does not."""

    version: int = 1
    state: str


class StatePlace(NamedTuple):
    path: Path
    # The signpost that must name the path, once the file is in use.
    signpost: Path | None = None
    warning: str = ""

    def mark(self) -> None:
        if self.signpost:
            storage.write_toml(self.signpost, _Signpost(state=str(self.path)))


def find_state(
    name: str, key_file: FilePath | None, audit_path: FilePath, chosen: FilePath | None = None
) -> StatePlace:
    """The file that the steward chose, or the only one there is, or a new one beside the key.

    One that lies beside the audit log stays there. Nothing is written here.
    """
    by_log = state_path(_folder_of(Path(audit_path)), name).resolve()
    wanted = Path(chosen).resolve() if chosen else None
    if not key_file:
        return StatePlace(wanted or by_log)
    by_key = state_path(Path(key_file).resolve().parent, name)
    signpost, named = by_key.with_suffix(".toml"), None
    if signpost.exists():
        named = Path(storage.read_toml(signpost, _Signpost, "note of the state file").state)
    places = (by_key, named, by_log)
    found = list(dict.fromkeys(place.resolve() for place in places if place and place.exists()))
    can_write = os.access(by_key.parent, os.W_OK)
    if not wanted:
        _require_no_doubt(name, found, named, signpost)
    path = wanted or (found[0] if found else by_key if can_write else by_log)
    others = [str(other) for other in found if other != path]
    if others:
        warning = f"{' and '.join(others)} also holds answers of this site, which are not counted."
        return StatePlace(path, warning=warning)
    if path == (named or by_key.resolve()):
        return StatePlace(path)
    if can_write:
        return StatePlace(path, signpost)
    warning = (
        "The key's folder cannot be written, so a start from another folder would not find the "
        "state file, and would forget what has been given. Always name it with --state."
    )
    return StatePlace(path, warning="" if wanted else warning)


def _require_no_doubt(name: str, found: list[Path], named: Path | None, signpost: Path) -> None:
    if named and not named.exists():
        raise OptionError(
            f"Site {name!r} kept its state in {named}, as {signpost} says, and that file is gone. "
            "It holds what the site has given and spent. Put it back, or name its new place with "
            "--state."
        )
    if len(found) > 1:
        raise OptionError(
            f"Site {name!r} has more than one state file: {' and '.join(map(str, found))}. Each "
            "counts only its own answers and spending. Name the one of this study with --state; "
            "--dry-run then shows what it holds."
        )


def _folder_of(log: Path) -> Path:
    """A log that goes to a device or a pipe has no folder of its own."""
    is_stream = log.parts[:2] == ("/", "dev") or (log.exists() and not log.is_file())
    return Path() if is_stream else log.parent
