"""Which level of a flag is the event. It is never a guess."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from fedextend import catalogue
from fedextend.caveats import Caveat
from fedextend.errors import OptionError, SchemaError, listed
from fedextend.protocol.schema import Column
from fedextend.protocol.spelling import Label, label_key, words_of

_EVENT = re.compile(
    r"(1[\W_]+)?(dead|died|death|deceased|event|fail(ed|ure)|relapsed?|cases?|diseased?|abnormal)"
)
_NO_EVENT = re.compile(
    r"(0[\W_]+)?(alive|liv(ing|ed)|surviv(ed|or)|censor(ed)?|none|no(n|t)?.?(event|case|relapse)"
    r"|controls?|healthy|normal|remission)"
)
_YES, _NO = re.compile(r"1\.0|(1[\W_]+)?y(es)?"), re.compile(r"0\.0|(0[\W_]+)?no?")
# In a flag of such a name, 1 or yes may mark those who had no event.
_MAY_MARK_CENSORING = re.compile(r"cnsr\w*|\w*cens(or\w*)?|alive|living|surviv(ed|or|al)|\w*free")


def competing_places(column: Column | None, stated: Sequence[Label]) -> tuple[int, ...]:
    """Among the levels of an event's column."""
    if column is None:
        return ()
    keys = [label_key(level) for level in column.levels]
    if unknown := [level for level in stated if label_key(level) not in keys]:
        raise OptionError(
            f"The competing event {unknown[0]!r} is no level of {column.name!r}, which has "
            f"{listed(column.levels)}. If it is too rare to be named, list the levels in a "
            "codebook."
        )
    return tuple(sorted({keys.index(label_key(level)) for level in stated}))


def event_level(
    name: str, column: Column | None, stated: Label | None, competing: Sequence[int] = ()
) -> tuple[int, list[Caveat]]:
    """The event's place among the levels. With a doubt, which stops every fit, it is the first."""
    if column is None:
        raise SchemaError(
            f"Column {name!r} does not say plainly who had the event: its values are too rare to "
            "be named. List its levels in a codebook."
        )
    keys = [label_key(level) for level in column.levels]
    if stated is not None and label_key(stated) in (keys[place] for place in competing):
        raise OptionError(f"Level {stated!r} of {name!r} is the event, so it cannot compete too.")
    events, censored = _matches(column, _EVENT), _matches(column, _NO_EVENT)
    if not any(map(_MAY_MARK_CENSORING.fullmatch, words_of(name))):
        events, censored = events | _matches(column, _YES), censored | _matches(column, _NO)
    events, censored = events.difference(competing), censored.union(competing)
    others_are_censored = len(censored - events) == len(keys) - 1
    if stated is not None:
        events = {place for place, key in enumerate(keys) if key == label_key(stated)}
        others_are_censored = (
            len(keys) - len(competing) <= 2 or len(censored - events) == len(keys) - 1
        )
    elif len(keys) == 1 and column.has_gaps:
        # Beside a lone 1, labels that were too rare to name may be either 0 or 2.
        others_are_censored = False
    if len(events) == 1 and others_are_censored:
        return min(events), []
    values = listed(column.levels)
    text = f"Column {name!r} does not say plainly who had the event: its values are {values}."
    if len(keys) - len(competing) > 2:
        text += (
            " To count a competing event as censored would overstate the risk. Name the event, and "
            "the levels after which it can no longer happen, such as death: "
            f"--survival NAME=TIME,{name}=LEVEL --competing LEVELS, or event and competing in a "
            "codebook. One level may be left, for the end of follow-up. Levels that mean the same "
            "can be joined with aliases."
        )
        return 0, [catalogue.UNCLEAR_EVENT.of(name, text)]
    text += (
        f" Name that level, as in --survival NAME=TIME,{name}=LEVEL, or as its event in a codebook."
    )
    return 0, [catalogue.UNCLEAR_EVENT.of(name, text, event=" or ".join(map(str, column.levels)))]


def with_event_last(column: Column, stated: Label | None) -> Column:
    """A model is of the second of two levels. By the alphabet that would be "control"."""
    if stated is None:
        is_reversed = (_matches(column, _EVENT), _matches(column, _NO_EVENT)) == ({0}, {1})
    else:
        keys = [label_key(level) for level in column.levels]
        if len(keys) != 2 or label_key(stated) not in keys:
            raise OptionError(
                f"The event of column {column.name!r} must be one of two levels; got {stated!r}, "
                f"and its levels are {listed(column.levels) or 'none'}."
            )
        is_reversed = keys[0] == label_key(stated)
    if is_reversed and len(column.levels) == 2:
        return replace(column, levels=column.levels[::-1])
    return column


def _matches(column: Column, words: re.Pattern[str]) -> set[int]:
    keys = map(label_key, column.levels)
    return {place for place, key in enumerate(keys) if words.fullmatch(str(key))}
