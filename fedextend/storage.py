"""Reading and writing the package's own small files."""

import os
import secrets
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import msgspec

from fedextend.errors import OptionError

FilePath = str | os.PathLike[str]
Document = TypeVar("Document")
# What each kind of saved JSON holds, and what opens it.
_FORMATS = {
    "fedextend result": ("a learned graph", "fx.load (--graph)"),
    "fedextend effect": ("an effect", "fx.load_effect"),
    "fedextend summary": ("a private summary", "fx.load_summary (--summary)"),
}


def make_folder(folder: FilePath) -> None:
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise OptionError(f"Cannot make the folder {folder}: {error.strerror}.") from error


def check_can_make(folder: FilePath) -> None:
    """So that a run is not lost at its end. It leaves no empty folder behind."""
    path = Path(folder).absolute()
    nearest = next(place for place in (path, *path.parents) if os.path.exists(place))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise OptionError(
            f"Cannot make the folder {folder}: {nearest} is no folder that can be written."
        )


def write_atomically(path: FilePath, content: bytes, mode: int = 0o666) -> None:
    """Write a file whole or not at all."""
    target = Path(path)
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OptionError(f"Cannot write {target}: {error.strerror}.") from error
    finally:
        if draft.exists():
            draft.unlink()


def write_toml(path: FilePath, document: object, mode: int = 0o666) -> None:
    """Write a versioned document as TOML."""
    write_atomically(path, msgspec.toml.encode(document), mode)


def read_text(path: FilePath, what: str) -> str:
    """Read a UTF-8 file, with or without a byte-order mark."""
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"The {what} must be given by its path; got {path!r}.")
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise OptionError(f"Cannot read the {what} {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise OptionError(f"The {what} {path} is not UTF-8 text; save it as UTF-8.") from error


def read_toml(path: FilePath, form: type[Document], what: str, newest: int = 1) -> Document:
    """Read a TOML file into `form`."""
    try:
        content = tomllib.loads(read_text(path, what))
    except tomllib.TOMLDecodeError as error:
        raise OptionError(f"The {what} {path} is not valid TOML: {error}.") from error
    return convert(content, form, f"{what} {path}", newest)


def read_json(path: FilePath, what: str) -> Any:
    try:
        return msgspec.json.decode(read_text(path, what))
    except msgspec.DecodeError as error:
        raise OptionError(
            f"The {what} {path} is not valid JSON: {error}. Give the .json file that was saved."
        ) from error


def convert(
    content: Any,
    form: type[Document],
    what: str,
    newest: int = 1,
    hook: Callable[[Any, Any], Any] | None = None,
) -> Document:
    """Check parsed content against `form`, which reads every version up to `newest`."""
    head = content if isinstance(content, dict) else {}
    fields = get_type_hints(form) if get_origin(form) is None else {}
    wanted, held = get_args(fields.get("format")), str(head.get("format"))
    if wanted and held in _FORMATS and held not in wanted:
        raise OptionError(
            f"The {what} holds {_FORMATS[held][0]}, not {_FORMATS[wanted[0]][0]}. It opens with "
            f"{_FORMATS[held][1]}. Here, give the {wanted[0].split()[1]}.json that --out writes."
        )
    if (version := head.get("version", 1)) not in range(1, newest + 1):
        is_later = isinstance(version, int) and version > newest
        raise OptionError(
            f"The {what} has format version {version!r}, and this release reads up to version "
            f"{newest}. {'Upgrade fedextend' if is_later else 'Use a copy that was not edited'}."
        )
    try:
        return msgspec.convert(content, form, dec_hook=hook, str_keys=True)
    except (msgspec.ValidationError, OverflowError) as error:
        raise OptionError(f"The {what} is not valid: {error}.") from error
