"""An effect in sentences."""

import json
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from fedextend import catalogue
from fedextend.caveats import of_kind
from fedextend.effects.parts import Arm, Contrast, Estimate, Leaning
from fedextend.errors import counted, listed
from fedextend.protocol.codebook import Caption

if TYPE_CHECKING:
    from fedextend.effects.result import Effect

# For each measure: what describes an arm, and what a slope is.
OF_AN_ARM = {
    "mean difference": "mean",
    "risk difference": "risk",
    "odds ratio": "share",
    "rate ratio": "rate",
    "hazard ratio": "rate",
}
_OF_A_SLOPE = {"risk difference": "odds ratio"}
_MOST_CURVE_POINTS = 6
_MOST_QUESTIONS = 4


def sentences(effect: "Effect") -> list[str]:
    lines = [f"Effect of {_name(effect, effect.exposure)} on {_outcome(effect)}", effect.reason]
    for estimate in effect.estimates:
        lines += _of_estimate(effect, estimate)
    lines += [*_of_subgroups(effect), _between_subgroups(effect)]
    lines += [_over_graphs(effect) * (effect.status != "estimated"), *_questions(effect)]
    return [line for line in (*lines, _about_hidden_causes(effect)) if line]


def beside_figures(effect: "Effect") -> list[str]:
    """What is left to say where a table has the figures."""
    lines = [effect.reason]
    for estimate in (own for own in effect.estimates if not own.by_graph):
        lines.append(" ".join([_basis(effect, estimate), *_beyond_contrasts(effect, estimate)]))
        lines.append("At each level of the exposure, n is clusters." * _counts_clusters(estimate))
    lines += [_between_subgroups(effect), *_questions(effect), _about_hidden_causes(effect)]
    return [line for line in lines if line]


def _counts_clusters(estimate: Estimate) -> bool:
    """Whether the size of an arm is in clusters, as it is where they were declared."""
    return bool(estimate.clusters) and sum(arm.n for arm in estimate.arms) not in (0, estimate.n)


def limit_of_curves(effect: "Effect") -> str:
    return " ".join(own.message for own in of_kind(effect.caveats, catalogue.PARTIAL_CURVES))


def title_of(effect: "Effect", name: str) -> str:
    return effect.captions.get(name, Caption()).title(name)


def level_of(effect: "Effect", name: str, level: Any) -> str:
    return effect.captions.get(name, Caption()).of_level(level)


def _name(effect: "Effect", name: str) -> str:
    return repr(title_of(effect, name))


def _level(effect: "Effect", name: str, level: Any) -> str:
    label = level_of(effect, name, level)
    return repr(level if label == str(level) else label)


def _outcome(effect: "Effect") -> str:
    name, event = _name(effect, effect.outcome), effect.event
    # An event is stored as it is printed.
    labels = effect.captions.get(effect.outcome, Caption()).labels.items()
    event = next((repr(own) for level, own in labels if event in (level, repr(level))), event)
    if effect.measure == "odds ratio":
        return f"a higher level of {name}"
    if effect.person_time:
        per = _name(effect, effect.person_time)
        return f"{name}{f' being {event}' if event else ''}, per unit of {per}"
    if event and effect.measure == "risk difference":
        return f"{name} being {event}"
    return f"{name}, whose event is {event}" if event else name


def _of_estimate(effect: "Effect", estimate: Estimate) -> Iterator[str]:
    if estimate.by_graph:
        yield f"If {estimate.assuming}: no effect." if estimate.assuming else ""
        return
    yield _basis(effect, estimate)
    settled = effect.status == "estimated"
    for contrast in estimate.contrasts:
        yield f"The {_figures(effect, contrast)}"
        yield _over_graphs(effect) * (settled and contrast is estimate.contrasts[0])
    if settled:
        yield from (_of_arm(effect, estimate, arm) for arm in estimate.arms)
    yield from _beyond_contrasts(effect, estimate)


def _beyond_contrasts(effect: "Effect", estimate: Estimate) -> Iterator[str]:
    of_slope = _OF_A_SLOPE.get(effect.measure, effect.measure)
    if estimate.along_curve:
        points = "; ".join(f"{own.comparison}, {own.main}" for own in estimate.along_curve)
        yield f"Along the curve the {of_slope} is: {points}."
    if effect.status == "estimated":
        yield from (_of_curve(effect, arm) for arm in estimate.arms if arm.curve)
    if (pvalue := estimate.heterogeneity_pvalue) is not None:
        compared = "effect" if effect.measure == "mean difference" else of_slope
        share = f"I² = {estimate.i_squared or 0:.0%}"
        yield f"The {compared} {_verdict(pvalue)} between sites ({_p(pvalue)}, {share})."


def _basis(effect: "Effect", estimate: Estimate) -> str:
    names = [
        _name(effect, name) + " (curved)" * (name in estimate.curved)
        for name in estimate.adjusted_for
    ]
    shown = ", ".join(names) if len(names) <= 50 else listed(estimate.adjusted_for, 50)
    adjusted = " and ".join(filter(None, [shown, "the site" * (not estimate.compares_sites)]))
    start = f"If {estimate.assuming}: adjusted" if estimate.assuming else "Adjusted"
    rows = f"{estimate.n:,} {'weighted ' * estimate.weighted}complete rows"
    sites = counted(len(estimate.sites), "site")
    text = f"{start} for {adjusted or 'nothing'}, from {rows} at {sites}."
    if estimate.compares_sites:
        return f"{text} Sites are compared, with errors clustered on the site."
    if estimate.clusters:
        return f"{text} Errors allow for {counted(estimate.clusters, 'cluster')}."
    return text


def _figures(effect: "Effect", contrast: Contrast) -> str:
    named = (("Odds ratio", contrast.odds_ratio), ("Risk ratio", contrast.risk_ratio))
    ratios = "".join(f" {name} {ratio}." for name, ratio in named if ratio and contrast.difference)
    main = contrast.main
    comparison = contrast.comparison
    if contrast.level is not None and effect.reference is not None:
        both = (_level(effect, effect.exposure, own) for own in (contrast.level, effect.reference))
        comparison = " against ".join(both)
    return f"{effect.measure}, {comparison}, is {main}, {_p(main.pvalue)}.{ratios}"


def _with(effect: "Effect", arm: Arm) -> str:
    return f"With {title_of(effect, effect.exposure)} {_level(effect, effect.exposure, arm.level)}"


def _of_arm(effect: "Effect", estimate: Estimate, arm: Arm) -> str:
    what = OF_AN_ARM[effect.measure]
    shown = "{:.1%}" if what in ("risk", "share") else "{:.5g}" if what == "mean" else "{:.3g}"
    figure = shown.format(arm.observed)
    if what == "share":
        what += f" at {effect.event}"
    elif what == "rate" and effect.event and not effect.person_time:
        figure += " per unit of time"
    adjusted = "" if arm.adjusted is None else f", and {shown.format(arm.adjusted)} adjusted"
    size = counted(arm.n, "cluster") if _counts_clusters(estimate) else f"n = {arm.n:,}"
    which = f"{_with(effect, arm)} ({'the reference, ' * (arm is estimate.arms[0])}{size})"
    return f"{which} the {what} is {figure} as observed{adjusted}."


def _of_curve(effect: "Effect", arm: Arm) -> str:
    stride = -(-len(arm.curve) // _MOST_CURVE_POINTS)
    points = (f"{own.survival:.0%} at {own.time:g}" for own in arm.curve[stride - 1 :: stride])
    where = ", at the larger sites only" * bool(limit_of_curves(effect))
    return f"{_with(effect, arm)}, free of the event, unadjusted{where}: {', '.join(points)}."


def _of_subgroups(effect: "Effect") -> Iterator[str]:
    for own in effect.by_level:
        for contrast in own.estimate.contrasts:
            by, rows = effect.by or "", f"{own.estimate.n:,} rows"
            where = f"Where {_name(effect, by)} is {_level(effect, by, own.level)} ({rows})"
            yield f"{where}, the {_figures(effect, contrast)}"


def _between_subgroups(effect: "Effect") -> str:
    if (pvalue := effect.by_pvalue) is None:
        return ""
    compared = _OF_A_SLOPE.get(effect.measure, effect.measure)
    return f"The {compared} {_verdict(pvalue)} by {_name(effect, effect.by or '')} ({_p(pvalue)})."


def _over_graphs(effect: "Effect") -> str:
    if not effect.over_graphs:
        return ""
    low, high = effect.over_graphs
    return (
        f"Over all the graphs that fit, the 95% interval of the {effect.measure} is {low:.3g} to "
        f"{high:.3g}."
    )


def _questions(effect: "Effect") -> Iterator[str]:
    """Questions for an expert, each with the line of knowledge that would settle it."""
    if asked := [own for own in effect.leanings if len(own.arrows) == 1][:_MOST_QUESTIONS]:
        yield "The result leans on arrows that only the data directed. Ask an expert:"
    for own in asked:
        source, target = (_name(effect, name) for name in own.arrows[0])
        arc = json.dumps([own.arrows[0]], ensure_ascii=False)
        case = "it is the other way round" if own.change == "reversed" else "there is no such arrow"
        yield (
            f"- Does {source} cause {target} (probability {own.probability:.2f})? If {case}, "
            f"{_otherwise(effect, own)}. Settle it with required = {arc} or forbidden = {arc}."
        )
    for own in (own for own in effect.leanings if len(own.arrows) > 1):
        first = _name(effect, effect.exposure)
        sources = listed(title_of(effect, source) for source, _ in own.arrows)
        yield f"If {first} comes before all of {sources}, {_otherwise(effect, own)}."


def _otherwise(effect: "Effect", leaning: Leaning) -> str:
    if leaning.adjusted_for is None:
        return "there is no effect"
    if (contrast := leaning.contrast) is None:
        return f"the {effect.measure} is about {leaning.estimate:.2g}"
    odds = contrast.difference and contrast.odds_ratio
    return f"the {effect.measure} is {contrast.main}" + (
        f", and the odds ratio {odds}" if odds else ""
    )


def _about_hidden_causes(effect: "Effect") -> str:
    (of_estimate, of_interval), pair = (
        effect.e_values,
        " and ".join(_name(effect, own) for own in (effect.exposure, effect.outcome)),
    )
    what = f"the result for {effect.comparison}" if len(effect.contrasts) > 1 else "this"
    could_explain = f"A hidden common cause could explain {what} away if it"
    rest = "; the interval includes no effect as it is" * (effect.pvalue >= 0.05)
    if not math.isnan(of_estimate):
        if of_interval > 1:
            rest = f"; one of {of_interval:.2f} would take the interval to no effect"
        return (
            f"{could_explain} were tied to both {pair} by a risk ratio of {of_estimate:.2f} "
            f"(the E-value){rest}."
        )
    if not math.isnan(share := effect.robustness_value):
        return (
            f"{could_explain} accounted for {share:.1%} of the remaining variance of both {pair} "
            f"(the robustness value){rest}."
        )
    return ""


def _verdict(pvalue: float) -> str:
    return "differs" if pvalue < 0.05 else "shows no clear sign of differing"


def _p(pvalue: float) -> str:
    return "p < 0.001" if pvalue < 0.001 else f"p = {pvalue:.2g}"
