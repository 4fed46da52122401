"""The effects' part of the paragraph for a paper, after items 11 and 12 of STROBE."""

from collections.abc import Iterator, Sequence

from fedextend.effects.parts import Estimate
from fedextend.effects.result import Effect
from fedextend.effects.wording import TARGETS, level_of, outcome_of, title_of
from fedextend.errors import counted
from fedextend.reporting.tables import count_of, is_noisy
from fedextend.reporting.wording import in_words

_MODELS = {
    "mean difference": "linear regression",
    "risk difference": "logistic regression, with risks standardised over the patients",
    "odds ratio": "proportional-odds regression",
    "rate ratio": "Poisson regression",
    "hazard ratio": "Cox regression (Cox, 1972)",
}


def effect_sentences(effects: Sequence[Effect]) -> list[str]:
    """Each effect in turn. What holds of all of several is said once, at the end."""
    said = [list(_methods(effect)) for effect in effects]
    fitted = [methods for methods in said if methods]
    shared = (
        [text for text in fitted[0] if all(text in other for other in fitted)] if fitted[1:] else []
    )
    sentences = []
    for effect, methods in zip(effects, said, strict=True):
        sentences += [*_question(effect), *(text for text in methods if text not in shared)]
    if shared:
        sentences += ["The following holds for every fitted effect.", *shared]
    return sentences


def _fits(effect: Effect) -> list[Estimate]:
    return [estimate for estimate in effect.estimates if not estimate.by_graph]


def _question(effect: Effect) -> Iterator[str]:
    exposure, fits = title_of(effect, effect.exposure), _fits(effect)
    if effect.reference is not None:
        exposure += f" (reference: {level_of(effect, effect.exposure, effect.reference)})"
    exposure = f"randomised {exposure}" if effect.randomised else exposure
    subject = f"effect of {exposure} on {outcome_of(effect)}"
    if not fits:
        reason = "ruled out" if effect.status == "no path" else "did not identify"
        yield f"The graph {reason} an {subject}, so no model was fitted."
        return
    yield f"For the {subject}, the {effect.measure} was estimated by {_model(effect)}."
    if effect.status == "open":
        yield "The graph left its adjustment set open, so each set that it allows was fitted."
    for estimate in fits:
        yield _basis(effect, estimate)


def _is_straight_line(effect: Effect) -> bool:
    """Whether the private summary stood in for a model."""
    return is_noisy(effect) and not _fits(effect)[0].budget


def _model(effect: Effect) -> str:
    estimate = _fits(effect)[0]
    if _is_straight_line(effect):
        return "a straight-line fit to the noisy summary"
    if effect.matched:
        return "conditional logistic regression (Breslow and Day, 1980)"
    model = _MODELS[effect.measure]
    if estimate.budget and effect.measure == "hazard ratio":
        model = "a model with a constant baseline hazard within intervals"
    return f"cause-specific {model.removeprefix('a ')}" if effect.competing else model


def _basis(effect: Effect, estimate: Estimate) -> str:
    names = [title_of(effect, name) for name in estimate.adjusted_for]
    if not estimate.compares_sites:
        names.append("the matched set" if effect.matched else "the site")
    unit = "people" if estimate.budget else "records"
    imputed = f", {estimate.imputed:,} of them with imputed values," if estimate.imputed else ""
    used = (
        f"{count_of(effect, estimate.n)} {unit}{imputed} at {counted(len(estimate.sites), 'site')}"
    )
    start = "One fit" if effect.status == "open" else "It"
    return f"{start} used {used}, and was adjusted for {in_words(names, 200) or 'nothing'}."


def _methods(effect: Effect) -> Iterator[str]:
    if not (fits := _fits(effect)):
        return
    first = fits[0]
    if effect.from_graph and any(estimate.adjusted_for for estimate in fits):
        yield (
            "Covariates were chosen from the graph by the adjustment criterion (Perković et al., "
            "2018)."
        )
    if curved := [title_of(effect, name) for name in first.curved]:
        yield f"{in_words(curved)} entered with curved terms, and other numbers as straight lines."
    elif first.adjusted_for or first.contrasts[0].level is None:
        yield "Any continuous variable entered as a straight line."
    if first.doubly_robust:
        yield (
            "The regression was also weighted by the propensity score (Robins et al., 2007), for "
            f"the effect {TARGETS[first.target]}"
            + (" (Li et al., 2018)." if first.target == "overlap" else ".")
        )
    if first.weighted:
        yield "Sampling weights were applied."
    if first.compares_sites:
        yield "The exposure was set by site, so sites were compared."
    yield _intervals(effect, first)
    if any(estimate.imputed for estimate in fits):
        yield (
            "Missing values were imputed ten times at the sites, as missing at random, and the "
            "intervals count that (Rubin, 1987)."
        )
    elif _is_straight_line(effect):
        yield "Missing values were taken as missing completely at random."
    else:
        yield "Only complete records were used."
    yield from _further_analyses(effect, first)


def _intervals(effect: Effect, estimate: Estimate) -> str:
    errors = "robust standard errors (White, 1980)"
    if is_noisy(effect):
        errors = "standard errors that count the privacy noise"
    elif estimate.clusters:
        clusters = counted(estimate.clusters, "cluster")
        errors = f"cluster-robust standard errors for {clusters} (Bell and McCaffrey, 2002)"
    elif estimate.model_errors or (effect.version < 3 and effect.measure == "hazard ratio"):
        errors = "the model's standard errors"
    by_delta = ", by the delta method for risks" if effect.measure == "risk difference" else ""
    return f"The 95% intervals are Wald intervals from {errors}{by_delta}."


def _further_analyses(effect: Effect, estimate: Estimate) -> Iterator[str]:
    if effect.measure == "hazard ratio":
        yield "Loss to follow-up was treated as uninformative censoring."
    if any(arm.curve for arm in estimate.arms) and not estimate.budget:
        yield "Unadjusted curves came from summed life tables (Aalen and Johansen, 1978)."
    if effect.by_level:
        test = ", and compared by a test of interaction" if effect.by_pvalue is not None else ""
        by = title_of(effect, effect.by or "")
        yield f"It was estimated again within each level of {by}{test}."
    if estimate.heterogeneity_pvalue is not None:
        yield "Differences between sites were tested by a score test of the interaction."
    if estimate.random_effects:
        yield "The sites' estimates were also pooled by random effects (Paule and Mandel, 1982)."
    if effect.randomised:
        return
    if effect.over_graphs:
        yield "As a sensitivity analysis, an interval was also taken over the graphs that fit."
    elif effect.from_graph:
        yield "The intervals do not count the uncertainty of the graph."
    hidden = "Sensitivity to unmeasured confounding is given as"
    if effect.e_value >= 1:
        yield f"{hidden} an E-value (VanderWeele and Ding, 2017)."
    elif effect.robustness_value >= 0:
        yield f"{hidden} a robustness value (Cinelli and Hazlett, 2020)."
