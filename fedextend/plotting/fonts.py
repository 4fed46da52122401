"""Finds installed fonts for the characters that the usual one lacks."""

import contextlib
import functools
import warnings
from collections.abc import Iterator, Sequence

import matplotlib
from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

from fedextend.errors import listed, warn


@contextlib.contextmanager
def fonts_for(texts: Sequence[str]) -> Iterator[None]:
    """Text that is made in the block gets fonts that can show these. Warns once if none can."""
    usual = font_manager.findfont(font_manager.FontProperties())
    characters = frozenset("".join("".join(texts).split()))
    families, lacking = _fewest_families(characters - _held(usual, characters))
    if illegible := [text for text in texts if lacking.intersection(text)]:
        warn(
            f"No installed font has all the characters of {listed(illegible, 5)}, so the picture "
            "shows boxes in their place. Install one that does, such as a Noto font."
        )
    # matplotlib takes each character from the first family that has it.
    with matplotlib.rc_context(), without_glyph_warnings():
        matplotlib.rcParams["font.family"] = [*matplotlib.rcParams["font.family"], *families]
        yield


@contextlib.contextmanager
def without_glyph_warnings() -> Iterator[None]:
    """matplotlib warns of each character, each time that it measures or draws it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


@functools.lru_cache(maxsize=32)
def _fewest_families(wanted: frozenset[str]) -> tuple[list[str], frozenset[str]]:
    """As few families as will do, and the characters that none has."""
    held = {name: _held(path, wanted) for name, path in _installed().items()} if wanted else {}
    families = []
    while any(held.values()):
        families.append(max(held, key=lambda name: (len(held[name]), "Sans" in name)))
        wanted -= held[families[-1]]
        held = {name: characters & wanted for name, characters in held.items()}
    return families, wanted


@functools.cache
def _installed() -> dict[str, str]:
    """The upright file of each family."""
    manager = font_manager.fontManager
    # matplotlib's list dates from its first run.
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with contextlib.suppress(OSError, RuntimeError):
            manager.addfont(path)
    # The last resort has a box for every character, and TeX's fonts have private encodings.
    names = {
        font.name
        for font in manager.ttflist
        if (font.style, font.weight) == ("normal", 400)
        and not font.name.replace(" ", "").lstrip(".").startswith(("LastResort", "cm"))
    }
    return {
        name: manager.findfont(font_manager.FontProperties(family=[name])) for name in sorted(names)
    }


def _held(path: str, characters: frozenset[str]) -> frozenset[str]:
    font = FT2Font(path)
    return frozenset(character for character in characters if font.get_char_index(ord(character)))
