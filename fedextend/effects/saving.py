"""Effects on disk."""

from pathlib import Path

import msgspec

from fedextend import storage
from fedextend.effects.result import EFFECT_VERSION, Effect
from fedextend.errors import OptionError


def save_effect(effect: Effect, folder: storage.FilePath) -> None:
    """Write `effect.json`, and the same in words as `effect.txt`."""
    storage.make_folder(folder)
    content = msgspec.json.format(msgspec.json.encode(effect))
    storage.write_atomically(Path(folder, "effect.json"), content + b"\n")
    storage.write_atomically(Path(folder, "effect.txt"), f"{effect}\n".encode())


def load_effect(path: storage.FilePath) -> Effect:
    """Read the `effect.json` that `fedextend effect --out` or a Flower run wrote."""
    try:
        content = msgspec.json.decode(storage.read_text(path, "effect"))
    except msgspec.DecodeError as error:
        raise OptionError(f"The effect {path} is not valid JSON: {error}.") from error
    return storage.convert(content, Effect, f"effect {path}", EFFECT_VERSION)
