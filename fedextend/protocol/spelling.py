"""When two column names, or two labels, are plainly the same."""

import functools
import re
import unicodedata
from collections.abc import Iterable

Label = bool | int | float | str

_NUMBER = re.compile(r"[+-]?(?:\d++\.?\d*+|\.\d++)(?:e[+-]?\d++)?|[+-]?inf(?:inity)?", re.I | re.A)
_TRUTH = {"false": 0.0, "true": 1.0}
# Invisible marks go, and full-width letters and digits become ordinary ones.
_PLAIN = dict.fromkeys(map(ord, "\u200b\ufeff")) | {c: c - 0xFEE0 for c in range(0xFF01, 0xFF5F)}


@functools.lru_cache(maxsize=2**12)
def tidy(text: str) -> str:
    """Trim text, collapse its white space and compose its accents."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_PLAIN).split())


@functools.lru_cache(maxsize=2**16)
def name_key(name: str) -> str:
    """A column name without its case, spaces and underscores."""
    return tidy(name).casefold().replace(" ", "").replace("_", "")


def alphabetical(names: Iterable[str]) -> list[str]:
    """Names in the order that breaks every tie, whichever site spelt them."""
    return sorted(names, key=lambda name: (name_key(name), name))


def number_in(text: str) -> float | None:
    """The number that tidy text spells, if any."""
    return float(text) if _NUMBER.fullmatch(text) else None


@functools.lru_cache(maxsize=2**16)
def label_key(label: Label) -> float | str:
    """A label without its case, spacing, full stop or type: 1, 1.0, "1" and True are one key."""
    if not isinstance(label, str):
        return float(label)
    text = tidy(label)
    folded = text.casefold()
    number = _TRUTH.get(folded, number_in(text))
    if number is not None:
        return number
    # In the genotypes AA, Aa and aa the case is the meaning.
    is_genotype = len(folded) == 2 and folded[0] == folded[1]
    return text if is_genotype else folded.removesuffix(".") or folded


def code_key(label: Label) -> float | str:
    """As `label_key`, but a number keeps its spelling: 250.1, 250.10 and 0250.1 are three keys."""
    text = tidy(str(label))
    return label_key(label) if number_in(text) is None else text


def spelt_apart(labels: Iterable[Label]) -> dict[float, list[str]]:
    """The numbers that the labels spell in more than one way, with those spellings."""
    spellings: dict[float, list[str]] = {}
    for text in sorted({tidy(str(label)) for label in labels}):
        if (number := number_in(text)) is not None:
            spellings.setdefault(number, []).append(text)
    return {number: texts for number, texts in spellings.items() if len(texts) > 1}


def told_by_spelling(
    levels: Iterable[Label], aliases: Iterable[tuple[Label, Label]]
) -> dict[float | str, dict[float | str, Label]]:
    """For each number whose spellings stand for different levels, the level of each spelling."""
    pairs = [*((level, level) for level in levels), *aliases]
    if len({label_key(label) for label, _ in pairs}) == len(pairs):
        return {}
    meaning = {code_key(label): to for label, to in pairs}
    spelt = spelt_apart(key for key in meaning if isinstance(key, str))
    return {
        number: {text: meaning[text] for text in texts}
        for number, texts in spelt.items()
        if len({meaning[text] for text in texts}) > 1
    }


def words_of(name: str) -> list[str]:
    """Of a column's name, in lower case: "timeTo_MI" has "time", "to" and "mi"."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
