"""Finds installed fonts for the characters that the usual one lacks."""

import contextlib
import functools
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import matplotlib
from matplotlib import font_manager
from matplotlib.ft2font import FT2Font


class Fonts(NamedTuple):
    # matplotlib takes each character from the first of these that has it.
    families: list[str]
    lacking: frozenset[str]


def fonts_for(texts: Iterable[str]) -> Fonts:
    usual = font_manager.findfont(font_manager.FontProperties())
    characters = frozenset(own for text in texts for own in text if not own.isspace())
    families, lacking = _fewest_families(characters - _held(usual, characters))
    return Fonts([*matplotlib.rcParams["font.family"], *families], lacking)


@contextlib.contextmanager
def without_glyph_warnings() -> Iterator[None]:
    """matplotlib warns of each character, each time that it measures or draws it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


@functools.lru_cache(maxsize=32)
def _fewest_families(wanted: frozenset[str]) -> tuple[tuple[str, ...], frozenset[str]]:
    """As few families as will do, and the characters that none has."""
    held = {name: _held(path, wanted) for name, path in _installed().items()} if wanted else {}
    families = []
    while any(held.values()):
        families.append(max(held, key=lambda name: (len(held[name]), "Sans" in name)))
        wanted -= held[families[-1]]
        held = {name: own & wanted for name, own in held.items()}
    return tuple(families), wanted


@functools.cache
def _installed() -> dict[str, str]:
    """The upright file of each family."""
    manager = font_manager.fontManager
    # matplotlib's own list dates from its first run.
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with contextlib.suppress(OSError, RuntimeError):
            manager.addfont(path)
    # The last resort has a box for every character, and TeX's fonts have their own encodings.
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
    return frozenset(own for own in characters if font.get_char_index(ord(own)))
