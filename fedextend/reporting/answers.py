"""What the report says of an effect in words. Its figures are written as the plot's are."""

import math
from collections.abc import Iterator, Mapping

from fedextend.discovery.result import Learned
from fedextend.effects import wording
from fedextend.effects.parts import Interval
from fedextend.effects.result import Effect
from fedextend.reporting.advice import with_titles, without_code
from fedextend.reporting.forest import arm_label, contrast_label, in_measure, unit_of
from fedextend.reporting.wording import number, span

_WITHOUT_FIGURE = {
    "open": "There is no single answer: the effect depends on arrows that the data leave open.",
    "not identified": "These data cannot tell the effect.",
    "no path": "By the graph and the knowledge behind it, there is no effect.",
}
_MOST_QUESTIONS = 4


def question(effect: Effect) -> str:
    exposure, outcome = (wording.title_of(effect, n) for n in (effect.exposure, effect.outcome))
    return f"Effect of {exposure} on {outcome}"


def answers(effect: Effect) -> Iterator[str]:
    """A line for each level of the exposure."""
    if effect.status != "estimated":
        yield _WITHOUT_FIGURE[effect.status]
        return
    measure = f"cause-specific {effect.measure}" if effect.competing else effect.measure
    for contrast in effect.estimates[0].contrasts:
        compared, main = contrast_label(effect, contrast), contrast.main
        if contrast.level is not None and effect.reference is not None:
            compared += f" against {arm_label(effect, effect.reference)}"
        if effect.target != "all":
            compared += f", {wording.TARGETS[effect.target]}"
        unclear = ", which is compatible with no effect" if main.pvalue >= 0.05 else ""
        yield f"{compared}: {measure} {_with_interval(effect, main)}{unclear}."


def _with_interval(effect: Effect, interval: Interval) -> str:
    estimate, _, ends = in_measure(effect, interval).partition(" (")
    return " ".join(filter(None, [estimate, unit_of(effect), ends and f"(95% interval {ends}"]))


def setting(effect: Effect, titles: Mapping[str, str]) -> Iterator[str]:
    """What is measured, in whom, and how far it is a cause."""
    yield f"The outcome is {wording.outcome_of(effect)}."
    if effect.status == "estimated":
        target = "within matched sets" if effect.matched else wording.TARGETS[effect.target]
        yield f"The target is the effect {target}."
    reason = with_titles(without_code(effect.reason), titles)
    yield from filter(None, [wording.about_randomisation(effect), reason])


def details(effect: Effect) -> Iterator[str]:
    for estimate in effect.estimates:
        if not estimate.by_graph:
            yield " ".join(wording.beside_figures(effect, estimate)).replace(" --> ", " → ")
    yield from _between_subgroups(effect)
    yield from wording.subgroup_test(effect)
    yield from filter(None, [wording.about_hidden_causes(effect)])


def over_sites(effect: Effect) -> Iterator[str]:
    for estimate in effect.estimates[: effect.status == "estimated"]:
        yield from wording.between_sites(effect, estimate)
        if found := estimate.random_effects:
            compared = wording.comparison_of(effect, estimate.contrasts[0])
            digits = Interval(found.estimate, *found.ci, math.nan).digits
            mean, ends = number(found.estimate, digits), span(*found.ci, digits)
            yield (
                f"Over the {found.sites} sites with an estimate of their own, the random-effects "
                f"{wording.measure_of_slope(effect)}, {compared}, is {mean} (95% interval {ends}). "
                f"At another such site, expect {span(*found.prediction, digits)}."
            )


def _between_subgroups(effect: Effect) -> Iterator[str]:
    by, relation = effect.by or "", "divided by" if effect.is_ratio else "less"
    for group in effect.by_level:
        for contrast in group.estimate.contrasts:
            if gap := effect.against_first_subgroup(group, contrast):
                here, first = (
                    wording.level_of(effect, by, g.level) for g in (group, effect.by_level[0])
                )
                yield (
                    f"The {effect.measure} ({contrast_label(effect, contrast)}) where "
                    f"{wording.title_of(effect, by)} is {here}, {relation} that where it is "
                    f"{first}, is {_with_interval(effect, gap)}."
                )


def for_the_analyst(effect: Effect, learned: Learned) -> Iterator[str]:
    """All that names a setting, or a line to type."""
    if without_code(effect.reason) != effect.reason.replace(" --> ", " → "):
        yield effect.reason
    yield from (caveat.message for caveat in effect.caveats if caveat not in learned.caveats)
    yield from wording.questions(effect)


def questions(effect: Effect) -> Iterator[str]:
    """For an expert. The plot shows what each answer would do to the effect."""
    single = [each for each in effect.leanings if len(each.arrows) == 1 and not effect.randomised]
    for leaning in single[:_MOST_QUESTIONS]:
        source, target = (wording.title_of(effect, name) for name in leaning.arrows[0])
        yield f"Does {source} cause {target}? Its probability is {leaning.probability:.0%}."
