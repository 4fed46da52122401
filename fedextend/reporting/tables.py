"""The tables that go with an effect: its arms, its patients and their balance."""

import itertools
from collections.abc import Iterator

from fedextend import catalogue
from fedextend.caveats import of_kind
from fedextend.effects.parts import Balance, PatientLine
from fedextend.effects.result import Effect
from fedextend.effects.wording import OF_AN_ARM, figure_of_arm, level_of, percent, title_of
from fedextend.reporting.forest import arm_label
from fedextend.reporting.wording import Table, number, plain_table

_HIDDEN = "too few"


def is_noisy(effect: Effect) -> bool:
    paid = any(estimate.budget for estimate in effect.estimates)
    return paid or bool(of_kind(effect.caveats, catalogue.PRIVACY_NOISE))


def count_of(effect: Effect, people: int) -> str:
    return f"about {people:,}" if is_noisy(effect) else f"{people:,}"


def arms_table(effect: Effect) -> Table | None:
    arms = effect.estimates[0].arms if effect.status == "estimated" else ()
    if not arms:
        return None
    what = OF_AN_ARM[effect.measure]
    if what == "share":
        what += f" at {effect.event}"
    elif what == "rate":
        what += f" per {effect.time_unit.removesuffix('s') or 'unit of time'}"
    shown = [
        kind for kind in ("observed", "adjusted") if any(getattr(a, kind) is not None for a in arms)
    ]

    def figure(value: float | None) -> str:
        return "" if value is None else figure_of_arm(effect, value).replace("-", "−")

    titles = [title_of(effect, effect.exposure), "n", *(f"{k.capitalize()} {what}" for k in shown)]
    rows = (
        [
            arm_label(effect, arm.level),
            count_of(effect, arm.n),
            *(figure(getattr(arm, k)) for k in shown),
        ]
        for arm in arms
    )
    return plain_table(titles, rows)


def patients_table(effect: Effect) -> Table | None:
    """As the first table of a paper."""
    if not effect.patients:
        return None
    groups = list(dict.fromkeys(line.group for line in effect.patients))
    groups.sort(key=lambda group: group != effect.reference)
    titles = ["All" if group is None else arm_label(effect, group) for group in groups]
    return plain_table(["Variable", *titles], _patient_rows(effect))


def _patient_rows(effect: Effect) -> Iterator[list[str]]:
    by_variable = itertools.groupby(effect.patients, lambda line: line.variable)
    for place, (name, of_variable) in enumerate(by_variable):
        title = title_of(effect, name)
        levels = [
            sorted(lines, key=lambda line: line.group != effect.reference)
            for _, lines in itertools.groupby(of_variable, lambda line: line.level)
        ]
        if not place:
            counted = levels[:1] if levels[0][0].level is None else levels
            yield ["Rows", *map(_size, zip(*counted, strict=True))]
        for lines in levels:
            if lines[0].level is not None:
                level = level_of(effect, name, lines[0].level)
                if effect.competing and (name, level) == (effect.outcome, "no event"):
                    level = "censored, or a competing event"
                yield [f"{title}: {level}", *map(_of_level, lines)]
                continue
            of_time = ", follow-up" if len(levels) > 1 else ""
            yield [f"{title}{of_time}: mean (SD)", *map(_mean, lines)]
        if any(line.missing != 0 for line in levels[0]):
            yield [f"{title}: missing", *(_whole(line.missing) for line in levels[0])]


def _size(levels: tuple[PatientLine, ...]) -> str:
    counts = [levels[0].missing, *(line.n for line in levels)]
    return "" if None in counts else _whole(sum(filter(None, counts)))


def _whole(count: float | None) -> str:
    return _HIDDEN if count is None else f"{count:,.0f}"


def _of_level(line: PatientLine) -> str:
    return _HIDDEN if line.share is None else f"{_whole(line.n)} ({percent(line.share)})"


def _mean(line: PatientLine) -> str:
    if line.mean is None or line.sd is None:
        return _HIDDEN
    return f"{number(line.mean)} ({number(line.sd)})"


def balance_table(effect: Effect) -> Table | None:
    balance = effect.estimates[0].balance if effect.status == "estimated" else ()
    if not balance:
        return None
    has_several = len({line.level for line in balance}) > 1

    def label(line: Balance) -> str:
        term = title_of(effect, line.covariate)
        if line.covariate_level is not None:
            term += f": {level_of(effect, line.covariate, line.covariate_level)}"
        elif line.term != line.covariate:
            term += ", a curved term"
        return f"{term}, in {arm_label(effect, line.level)}" if has_several else term

    # Of everyone, a ratio is that of the regression alone, so the weights had no say.
    titles = ["Before weighting", "After"] if effect.estimates[0].doubly_robust else ["Difference"]
    rows = [
        [label(line), *(f"{gap:z.2f}".replace("-", "−") for gap in (line.before, line.after))]
        for line in balance
    ]
    return plain_table(["Covariate", *titles], (row[: 1 + len(titles)] for row in rows))
