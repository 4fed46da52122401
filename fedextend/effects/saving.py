"""Effects on disk."""

from typing import Literal

import msgspec

from fedextend import outputs, storage
from fedextend.effects.record import EFFECT_VERSION
from fedextend.effects.result import Effect


class _Checked(Effect, frozen=True, kw_only=True):
    """An effect from a file, whose parts must fit each other."""

    # Said again, since `storage.convert` looks for it on this very class.
    format: Literal["fedextend effect"] = "fedextend effect"

    def __post_init__(self) -> None:
        estimates = [*self.estimates, *(subgroup.estimate for subgroup in self.by_level)]
        needed = [each.contrasts for each in estimates] + [each.arrows for each in self.leanings]
        if not all(needed):
            raise ValueError("it has an estimate without a comparison, or a doubt without an arrow")
        if self.status in ("estimated", "no path") and len(self.estimates) != 1:
            raise ValueError(f"its status is {self.status!r}, which needs one estimate")
        contrasts = [contrast for estimate in estimates for contrast in estimate.contrasts]
        ratios = [ratio for c in contrasts for ratio in (c.odds_ratio, c.risk_ratio, c.ratio)]
        if any(ratio and min(ratio.points) <= 0 for ratio in ratios):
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
