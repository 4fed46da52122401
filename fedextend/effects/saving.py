"""Effects on disk."""

from typing import Literal

import msgspec

from fedextend import outputs, storage
from fedextend.effects.result import EFFECT_VERSION, Effect


class _Checked(Effect, frozen=True):
    """An effect from a file, whose parts must fit each other."""

    format: Literal["fedextend effect"] = "fedextend effect"

    def __post_init__(self) -> None:
        estimates = [*self.estimates, *(own.estimate for own in self.by_level)]
        if not all(own.contrasts for own in estimates) or not all(
            own.arrows for own in self.leanings
        ):
            raise ValueError("it has an estimate without a comparison, or a doubt without an arrow")
        if self.status in ("estimated", "no path") and len(self.estimates) != 1:
            raise ValueError(f"its status is {self.status!r}, which needs one estimate")
        contrasts = [each for own in estimates for each in own.contrasts]
        ratios = [own for c in contrasts for own in (c.odds_ratio, c.risk_ratio, c.ratio) if own]
        if any(min(own.estimate, own.low, own.high) <= 0 for own in ratios):
            raise ValueError("it has a ratio that is not positive")


def save_effect(effect: Effect, folder: storage.FilePath) -> None:
    """Write `effect.json`, and the same in words as `effect.txt`."""
    content = msgspec.json.format(msgspec.json.encode(effect))
    files = {"effect.json": content + b"\n", "effect.txt": f"{effect}\n".encode()}
    outputs.write_folder(folder, files)


def load_effect(path: storage.FilePath) -> Effect:
    """Read the `effect.json` that `fedextend effect --out` or a Flower run wrote."""
    read = storage.convert(
        storage.read_json(path, "effect"), _Checked, f"effect {path}", EFFECT_VERSION
    )
    return Effect(**msgspec.structs.asdict(read))
