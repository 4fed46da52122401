"""What a reader should make of the caveats, in words that hold no code."""

import itertools
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from fedextend.catalogue import KINDS
from fedextend.caveats import Caveat, Topic
from fedextend.reporting.wording import in_words

_OTHER = Topic("Other points", "Ask the analyst whether these bear on your question.")
_QUOTED = re.compile(r"""(?<!\w)(['"]).*?\1(?!\w)""")
_RULE = re.compile(r",? under (the|their) rule \w+")
# A flag, an argument, a call, or the name of a rule or of a setting.
_CODE = re.compile(
    r"--\w|\w=|\w = (?![-\d])|a codebook|`|\w\((?!s\))|[a-z]_[a-z]|\b(Fed[A-Z]|fedextend )"
)


class Advice(NamedTuple):
    title: str
    conclusion: str
    messages: list[str]


def advice_on(caveats: Iterable[Caveat], titles: Mapping[str, str]) -> list[Advice]:
    """Each message once, in the order of the catalogue."""
    topics = {name: kind.topic for name, kind in KINDS.items() if kind.topic}
    groups: dict[Topic, dict[str, None]] = {topic: {} for topic in (*topics.values(), _OTHER)}
    for caveat in caveats:
        groups[topics.get(caveat.kind, _OTHER)][with_titles(_for_readers(caveat), titles)] = None
    return [Advice(*topic, list(messages)) for topic, messages in groups.items() if messages]


def without_code(message: str) -> str:
    """A message says what is so, and then tells the analyst what to type. Readers get the first."""
    message = _RULE.sub("", message).replace(" --> ", " → ").replace(" o-> ", " o→ ")
    sentences = re.split(r"(?<=[.?]) (?=[A-Z'])", message)
    return " ".join(itertools.takewhile(_is_plain, sentences))


def with_titles(text: str, titles: Mapping[str, str]) -> str:
    """A message quotes a column's name, and the reader knows its label."""
    quoted = {repr(name): repr(title) for name, title in titles.items()}
    return _QUOTED.sub(lambda found: quoted.get(found[0], found[0]), text)


def _is_plain(sentence: str) -> bool:
    # What is quoted is the study's own name for something.
    return not _CODE.search(_QUOTED.sub("", sentence))


def _for_readers(caveat: Caveat) -> str:
    if said := without_code(caveat.message):
        # The pairs come after the remedy.
        pairs = caveat.message.partition(" The pairs: ")[2]
        return said if pairs in said else f"{said} The pairs: {pairs}"
    meaning = without_code(KINDS[caveat.kind].meaning) if caveat.kind in KINDS else ""
    named = {"Variables": caveat.variables, "Sites": caveat.sites}
    lists = (f"{what}: {in_words(names)}." for what, names in named.items() if names)
    return " ".join([meaning, *lists]).strip()
