"""An effect in sentences."""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fedextend import catalogue
from fedextend.caveats import of_kind
from fedextend.effects.parts import MOST_SCARCE, Arm, Contrast, CurvePoint, Estimate, Leaning
from fedextend.effects.record import EffectRecord
from fedextend.errors import counted, listed
from fedextend.figures import number, round_number
from fedextend.models.regression import rows_in_words
from fedextend.protocol.codebook import Caption

# For each measure, what describes an arm.
OF_AN_ARM = {
    "mean difference": "mean",
    "risk difference": "risk",
    "odds ratio": "share",
    "rate ratio": "rate",
    "hazard ratio": "rate",
}
TARGETS = {
    "all": "over everyone",
    "exposed": "among the exposed",
    "overlap": "among those who could have had either level (the overlap)",
}
# The p-value under which the text leads with the mean over sites.
_CLEARLY_DIFFERS = 0.01
_MOST_CURVE_POINTS = 3
_MOST_QUESTIONS = 4


def sentences(effect: EffectRecord) -> list[str]:
    heading = f"Effect of {_name(effect, effect.exposure)} on {outcome_of(effect)}"
    if effect.status == "estimated" and (
        effect.target != "all" or effect.estimates[0].doubly_robust
    ):
        heading += f", {TARGETS[effect.target]}"
    lines = [heading, about_randomisation(effect), effect.reason]
    for estimate in effect.estimates:
        lines += _of_estimate(effect, estimate)
    lines += [*_of_subgroups(effect), *_between_subgroups(effect)]
    if effect.status != "estimated":
        lines += _over_graphs(effect)
    return [line for line in (*lines, *questions(effect), about_hidden_causes(effect)) if line]


def about_randomisation(effect: EffectRecord) -> str:
    text = "The exposure was randomised, so the effect needs no assumption about common causes."
    return text if effect.randomised else ""


def beside_figures(effect: EffectRecord, estimate: Estimate) -> list[str]:
    """What is left to say of an estimate where tables have its figures."""
    lines = [_basis(effect, estimate), *_along_curve(effect, estimate)]
    if _counts_clusters(effect, estimate):
        lines.append("At each level of the exposure, n is clusters.")
    return lines


def _counts_clusters(effect: EffectRecord, estimate: Estimate) -> bool:
    """Whether the size of an arm is in clusters, as it is in files before version 3."""
    sizes = sum(arm.n for arm in estimate.arms)
    return effect.version < 3 and bool(estimate.clusters) and sizes not in (0, estimate.n)


def limit_of_curves(effect: EffectRecord) -> str:
    return " ".join(caveat.message for caveat in of_kind(effect.caveats, catalogue.PARTIAL_CURVES))


def title_of(effect: EffectRecord, name: str) -> str:
    return effect.captions.get(name, Caption()).title(name)


def level_of(effect: EffectRecord, name: str, level: Any) -> str:
    return effect.captions.get(name, Caption()).of_level(level)


def _name(effect: EffectRecord, name: str) -> str:
    return repr(title_of(effect, name))


def _level(effect: EffectRecord, name: str, level: Any) -> str:
    label = level_of(effect, name, level)
    return repr(level if label == str(level) else label)


def outcome_of(effect: EffectRecord) -> str:
    name, event = _name(effect, effect.outcome), effect.event
    # An event is stored as it is printed.
    labels = effect.captions.get(effect.outcome, Caption()).labels.items()
    event = next((repr(label) for level, label in labels if event in (level, repr(level))), event)
    if effect.measure == "odds ratio" and not effect.matched:
        return f"a higher level of {name}"
    if effect.person_time:
        per = _name(effect, effect.person_time)
        return f"{name}{f' being {event}' if event else ''}, per unit of {per}"
    if event and (effect.matched or effect.measure == "risk difference"):
        return f"{name} being {event}"
    if effect.competing:
        event = f"{event}, while {listed(effect.competing)} is a competing event"
    return f"{name}, whose event is {event}" if event else name


def _of_estimate(effect: EffectRecord, estimate: Estimate) -> Iterator[str]:
    if estimate.by_graph:
        yield f"If {estimate.assuming}: no effect." if estimate.assuming else ""
        return
    settled = effect.status == "estimated"
    over_sites = list(_over_sites(effect, estimate))
    yield from over_sites if settled else [_basis(effect, estimate)]
    start = "Over this study's own people, the" if settled and over_sites else "The"
    for contrast in estimate.contrasts:
        yield f"{start} {_figures(effect, contrast)}"
        if settled and contrast is estimate.contrasts[0]:
            yield from _over_graphs(effect)
    if settled:
        yield from (_of_arm(effect, estimate, arm) for arm in estimate.arms)
        yield _basis(effect, estimate)
    yield from _along_curve(effect, estimate)
    if settled:
        yield from _of_curves(effect, estimate)
    yield from between_sites(effect, estimate)


def _over_sites(effect: EffectRecord, estimate: Estimate) -> Iterator[str]:
    found, pvalue = estimate.random_effects, estimate.heterogeneity_pvalue
    if found and pvalue is not None and pvalue < _CLEARLY_DIFFERS:
        ci, prediction = (" to ".join(map(number, ends)) for ends in (found.ci, found.prediction))
        measure = measure_of_slope(effect).removeprefix("mean ")
        comparison = comparison_of(effect, estimate.contrasts[0])
        yield (
            f"The effect clearly differs by site. Over sites like these {found.sites}, the mean "
            f"{measure}, {comparison}, is {number(found.estimate)} (95% CI "
            f"{ci}). At another such site, expect {prediction}."
        )


def _along_curve(effect: EffectRecord, estimate: Estimate) -> Iterator[str]:
    if estimate.along_curve:
        points = "; ".join(f"{point.comparison}, {point.main}" for point in estimate.along_curve)
        yield f"Along the curve the {measure_of_slope(effect)} is: {points}."


def between_sites(effect: EffectRecord, estimate: Estimate) -> Iterator[str]:
    pvalue = estimate.heterogeneity_pvalue
    if pvalue is not None:
        compared = "effect" if effect.measure == "mean difference" else measure_of_slope(effect)
        share = f"I² = {estimate.i_squared or 0:.0%}"
        yield f"The {compared} {_verdict(pvalue)} between sites ({_p(pvalue)}, {share})."


def measure_of_slope(effect: EffectRecord) -> str:
    return "odds ratio" if effect.measure == "risk difference" else effect.measure


def _basis(effect: EffectRecord, estimate: Estimate) -> str:
    names = [
        _name(effect, name) + (" (curved)" if name in estimate.curved else "")
        for name in estimate.adjusted_for
    ]
    shown = ", ".join(names) if len(names) <= 50 else listed(estimate.adjusted_for, 50)
    if not estimate.compares_sites:
        strata = f"the matched sets in {effect.matched!r}" if effect.matched else "the site"
        shown = f"{shown} and {strata}" if shown else strata
    start = f"If {estimate.assuming}: adjusted" if estimate.assuming else "Adjusted"
    rows = rows_in_words(estimate.n, estimate.imputed, "weighted " if estimate.weighted else "")
    if estimate.budget:
        rows = f"about {estimate.n:,} people"
    elif of_kind(effect.caveats, catalogue.PRIVACY_NOISE):
        rows = f"about {rows}"
    sites = counted(len(estimate.sites), "site")
    text = f"{start} for {shown or 'nothing'}, from {rows} at {sites}."
    if estimate.doubly_robust and estimate.balance:
        before, after = (
            max(abs(getattr(b, when)) for b in estimate.balance) for when in ("before", "after")
        )
        text += (
            " Propensity weights take the largest standardised difference from "
            f"{before:.2f} to {after:.2f}."
        )
    if (estimate.scarce_share or 0) > MOST_SCARCE:
        fate = (
            "so the figures for them are extrapolated"
            if estimate.target == "all"
            else "so the effect is not everyone's"
        )
        text += (
            f" About {estimate.scarce_share:.0%} of the rows could hardly have had one of the "
            f"levels, {fate}."
        )
    if estimate.compares_sites:
        return f"{text} Sites are compared, with errors clustered on the site."
    if estimate.clusters:
        return f"{text} Errors allow for {counted(estimate.clusters, 'cluster')}."
    return text


def _figures(effect: EffectRecord, contrast: Contrast) -> str:
    named = (("Odds ratio", contrast.odds_ratio), ("Risk ratio", contrast.risk_ratio))
    ratios = "".join(f" {name} {ratio}." for name, ratio in named if ratio and contrast.difference)
    main = contrast.main
    measure = f"cause-specific {effect.measure}" if effect.competing else effect.measure
    return f"{measure}, {comparison_of(effect, contrast)}, is {main}, {_p(main.pvalue)}.{ratios}"


def comparison_of(effect: EffectRecord, contrast: Contrast) -> str:
    if contrast.level is None or effect.reference is None:
        return contrast.comparison
    both = (_level(effect, effect.exposure, x) for x in (contrast.level, effect.reference))
    return " against ".join(both)


def _with(effect: EffectRecord, arm: Arm) -> str:
    return f"With {title_of(effect, effect.exposure)} {_level(effect, effect.exposure, arm.level)}"


def figure_of_arm(effect: EffectRecord, value: float) -> str:
    what = OF_AN_ARM[effect.measure]
    return (
        percent(value) if what in ("risk", "share") else number(value, 4 if what == "mean" else 3)
    )


def _of_arm(effect: EffectRecord, estimate: Estimate, arm: Arm) -> str:
    what = OF_AN_ARM[effect.measure]
    if arm.observed is None:
        adjusted = figure_of_arm(effect, arm.adjusted or 0)
        return f"{_with(effect, arm)} (n = {arm.n:,}) the adjusted {what} is {adjusted}."
    figure = figure_of_arm(effect, arm.observed)
    if what == "share":
        what += f" at {effect.event}"
    elif what == "rate" and effect.event and not effect.person_time:
        figure += " per unit of time"
    adjusted = (
        "" if arm.adjusted is None else f", and {figure_of_arm(effect, arm.adjusted)} adjusted"
    )
    size = counted(arm.n, "cluster") if _counts_clusters(effect, estimate) else f"n = {arm.n:,}"
    if arm.clusters and arm.clusters < arm.n:
        size += f" in {counted(arm.clusters, 'cluster')}"
    if arm is estimate.arms[0]:
        size = f"the reference, {size}"
    return f"{_with(effect, arm)} ({size}) the {what} is {figure} as observed{adjusted}."


def _of_curves(effect: EffectRecord, estimate: Estimate) -> Iterator[str]:
    arms = [arm for arm in estimate.arms if arm.curve]
    times = _landmarks([point for arm in arms for point in arm.curve])
    what = "cumulative incidence" if effect.competing else "risk"
    if estimate.recurrent:
        what = "number of events a person"
    where = ", at the larger sites only," if limit_of_curves(effect) else ""
    for arm in arms:
        points = (_of_point(p, estimate.recurrent) for p in arm.curve if p.time in times)
        yield f"{_with(effect, arm)} the unadjusted {what}{where} is {'; '.join(points)}."


def _landmarks(points: list[CurvePoint]) -> list[float]:
    """The last of the roundest times in each of a few stretches that have as many events."""
    times, places = np.unique([point.time for point in points], return_inverse=True)
    events = np.cumsum(np.bincount(places, [point.events for point in points]))
    stretches = events * _MOST_CURVE_POINTS // (events.max(initial=0) + 1)
    return [
        min(times[stretches == stretch][::-1], key=lambda t: len(f"{t:e}"[:4].rstrip("0")))
        for stretch in np.unique(stretches)
    ]


def _of_point(point: CurvePoint, is_recurrent: bool) -> str:
    time = round_number(point.time)
    if point.risk is None:
        return f"{percent(1 - point.survival)} by time {time}"
    risk, low, high = figures_of_point(point, is_recurrent)
    return f"{risk} by time {time} ({low} to {high}, {point.at_risk:,} at risk)"


def figures_of_point(point: CurvePoint, is_recurrent: bool) -> list[str]:
    """The risk and its interval. Of repeated events, the cumulative hazard is the mean number."""
    risks = np.array([point.risk, point.low, point.high])
    return [f"{h:.2f}" for h in -np.log1p(-risks)] if is_recurrent else list(map(percent, risks))


def percent(share: float) -> str:
    return f"{number(100 * share, 2)}%" if 0 < share < 0.01 else f"{share:.1%}"


def _of_subgroups(effect: EffectRecord) -> Iterator[str]:
    by = effect.by or ""
    for group in effect.by_level:
        where = f"Where {_name(effect, by)} is {_level(effect, by, group.level)}"
        for contrast in group.estimate.contrasts:
            yield f"{where} ({group.estimate.n:,} rows), the {_figures(effect, contrast)}"


def _between_subgroups(effect: EffectRecord) -> Iterator[str]:
    by, size = effect.by or "", "times that" if effect.is_ratio else "above that"
    for group in effect.by_level:
        for contrast in group.estimate.contrasts:
            gap = effect.against_first_subgroup(group, contrast)
            if gap:
                here, first = (_level(effect, by, g.level) for g in (group, effect.by_level[0]))
                yield (
                    f"Where {_name(effect, by)} is {here}, the {effect.measure}, "
                    f"{comparison_of(effect, contrast)}, is {gap} {size} where it is {first}."
                )
    yield from subgroup_test(effect)


def subgroup_test(effect: EffectRecord) -> Iterator[str]:
    pvalue, compared = effect.by_pvalue, measure_of_slope(effect)
    if effect.by and pvalue is not None:
        yield f"The {compared} {_verdict(pvalue)} by {_name(effect, effect.by)} ({_p(pvalue)})."


def _over_graphs(effect: EffectRecord) -> Iterator[str]:
    if effect.over_graphs:
        ends = " to ".join(map(number, effect.over_graphs))
        yield f"Over all the graphs that fit, the 95% interval of the {effect.measure} is {ends}."


def questions(effect: EffectRecord) -> Iterator[str]:
    """Questions for an expert, each with the line of knowledge that would settle it."""
    asked = [leaning for leaning in effect.leanings if len(leaning.arrows) == 1]
    if asked:
        yield "The result leans on arrows that only the data directed. Ask an expert:"
    for leaning in asked[:_MOST_QUESTIONS]:
        source, target = (_name(effect, name) for name in leaning.arrows[0])
        arc = json.dumps(leaning.arrows, ensure_ascii=False)
        case = (
            "it is the other way round"
            if leaning.change == "reversed"
            else "there is no such arrow"
        )
        yield (
            f"- Does {source} cause {target} (probability {leaning.probability:.2f})? If {case}, "
            f"{_otherwise(effect, leaning)}. Settle it with required = {arc} or forbidden = {arc}."
        )
    for leaning in effect.leanings:
        if len(leaning.arrows) > 1:
            first = _name(effect, effect.exposure)
            sources = listed(title_of(effect, source) for source, _ in leaning.arrows)
            yield f"If {first} comes before all of {sources}, {_otherwise(effect, leaning)}."


def _otherwise(effect: EffectRecord, leaning: Leaning) -> str:
    contrast = leaning.contrast
    if leaning.adjusted_for is None:
        return "there is no effect"
    if contrast is None:
        return f"the {effect.measure} is about {number(leaning.estimate, 2)}"
    text = f"the {effect.measure} is {contrast.main}"
    if contrast.difference and contrast.odds_ratio:
        text += f", and the odds ratio {contrast.odds_ratio}"
    return text


def about_hidden_causes(effect: EffectRecord) -> str:
    of_estimate, of_interval = effect.e_values
    pair = f"both {_name(effect, effect.exposure)} and {_name(effect, effect.outcome)}"
    if not math.isnan(of_estimate):
        strength = f"were tied to {pair} by a risk ratio of {of_estimate:.2f} (the E-value)"
    elif not math.isnan(effect.robustness_value):
        strength = (
            f"accounted for {effect.robustness_value:.1%} of the remaining variance of {pair} (the "
            "robustness value)"
        )
    else:
        return ""
    if of_interval > 1:
        strength += f"; one of {of_interval:.2f} would take the interval to no effect"
    elif effect.pvalue >= 0.05:
        strength += "; the interval includes no effect as it is"
    if effect.matched:
        strength += ". That takes the outcome to be rare"
    has_several = len(effect.estimates[0].contrasts) > 1
    what = f"the result for {effect.comparison}" if has_several else "this"
    return f"A hidden common cause could explain {what} away if it {strength}."


def _verdict(pvalue: float) -> str:
    return "differs" if pvalue < 0.05 else "shows no clear sign of differing"


def _p(pvalue: float) -> str:
    return "p < 0.001" if pvalue < 0.001 else f"p = {number(float(f'{pvalue:.2g}'), 2)}"
