"""What a reader should make of the caveats, in words that hold no code."""

import itertools
import re
from collections.abc import Iterable
from typing import NamedTuple

from fedextend.catalogue import KINDS
from fedextend.caveats import Caveat, Topic
from fedextend.reporting.wording import in_words

_OTHER = Topic("Other points", "Ask the analyst whether these bear on your question.")
_QUOTED = re.compile(r"""(?<!\w)(['"]).*?\1(?!\w)""")
_RULE = re.compile(r",? under (the|their) rule \w+")
# A flag, an argument, a call, or the name of a rule or of a setting.
_CODE = re.compile(r"--\w|\w=|= ?[\[{]|`|\w\((?!s\))|[a-z]_[a-z]|\b(Fed[A-Z]|fedextend )")


class Advice(NamedTuple):
    title: str
    conclusion: str
    messages: list[str]


def advice_on(caveats: Iterable[Caveat]) -> list[Advice]:
    """Each message once, in the order of the catalogue."""
    topics = {name: kind.topic for name, kind in KINDS.items() if kind.topic}
    groups: dict[Topic, dict[str, None]] = {topic: {} for topic in (*topics.values(), _OTHER)}
    for caveat in caveats:
        groups[topics.get(caveat.kind, _OTHER)][_for_readers(caveat)] = None
    return [Advice(*topic, list(messages)) for topic, messages in groups.items() if messages]


def without_code(message: str) -> str:
    """A message says what is so, and then tells the analyst what to type. Readers get the first."""
    message = _RULE.sub("", message).replace(" --> ", " → ")
    sentences = re.split(r"(?<=[.?]) (?=[A-Z'])", message)
    return " ".join(itertools.takewhile(_is_plain, sentences))


def _is_plain(sentence: str) -> bool:
    # What is quoted is the study's own name for something.
    return not _CODE.search(_QUOTED.sub("", sentence))


def _for_readers(caveat: Caveat) -> str:
    if said := without_code(caveat.message):
        return said
    meaning = without_code(KINDS[caveat.kind].meaning) if caveat.kind in KINDS else ""
    named = {"Variables": caveat.variables, "Sites": caveat.sites}
    lists = (f"{what}: {in_words(names)}." for what, names in named.items() if names)
    return " ".join([meaning, *lists]).strip()
