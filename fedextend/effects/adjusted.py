"""The effect under one adjustment set, by regression."""

import numpy as np
from scipy import stats

from fedextend.arrays import Integers, Reals, symmetric
from fedextend.effects.result import Contrast, Estimate, Interval, SiteContrast
from fedextend.errors import PolicyError, SchemaError
from fedextend.federation.federation import Federation
from fedextend.federation.releases import offers
from fedextend.models import fitting
from fedextend.models.design import Design, Term, design_of
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import from_fixed
from fedextend.stats import covariance, newton


def by_regression(federation: Federation, columns: tuple[int, ...], per_site: bool) -> Estimate:
    """`columns` are the outcome, the exposure, and then the adjustment set."""
    names = [federation.schema.names[column] for column in columns]
    design = design_of(federation, columns, "auto")
    exposed = sum(term.place == 1 for term in design.terms)
    if not exposed:
        raise SchemaError(
            f"The exposure {names[1]!r} varies in too few complete rows, or only between sites, so "
            "its effect cannot be estimated."
        )
    fit = fitting.fit(design)
    if fit.infinite[:exposed].any():
        raise SchemaError(fitting.separation(fit))
    design, at, _ = fit
    sandwich = design.query(queries.Sandwich, at, exposed)
    stepped, scores, interaction = design.federation.sum(
        design.query(queries.NewtonStep, at),
        sandwich,
        design.query(queries.SiteInteraction, at, exposed),
    )
    step, (meat, risks) = (
        fitting.read_step(design, stepped),
        fitting.read_sandwich(sandwich, scores),
    )
    figures = covariance.contrasts(at, step, meat, risks, exposed, design.rows)
    pvalue, i_squared = _heterogeneity(design, interaction, exposed)
    return Estimate(
        tuple(names[2:]),
        design.rows,
        tuple(design.federation.sites),
        tuple(_contrasts(design, figures, design.rows, design.dof)),
        pvalue,
        i_squared,
        tuple(_by_site(design, exposed)) if per_site else (),
    )


def comparison_of(term: Term) -> str:
    return "per unit" if term.level is None else f"{term.level!r} against {term.reference!r}"


def _contrasts(design: Design, figures: Reals, rows: int, dof: int) -> list[Contrast]:
    """In the columns' own units. Those without a standard error could not be estimated."""
    linear = design.family.is_least_squares
    null = stats.t(dof) if linear else stats.norm
    # Residuals are smaller than errors, by the parameters that were fitted (HC1).
    widening, reach = np.sqrt(rows / dof), null.isf(0.025)

    def interval(figure: Reals, unit: float, ratio: bool = False) -> Interval:
        estimate, error = figure[0], figure[1] * widening
        points = (estimate + np.array([0, -reach, reach]) * error) * unit
        if ratio:
            points = np.exp(points.clip(-700, 700))
        point, low, high = points.tolist()
        return Interval(point, low, high, float(2 * null.sf(abs(estimate) / error)))

    found = []
    for term, (slope, difference, log_ratio) in zip(design.terms, figures, strict=False):
        if not (slope[1] and difference[1]):
            continue
        unit, name = design.scale / term.scale, comparison_of(term)
        if linear:
            found.append(Contrast(name, interval(slope, unit)))
        elif term.level is None:
            found.append(Contrast(name, interval(difference, unit), interval(slope, unit, True)))
        else:
            ratios = interval(slope, unit, True), interval(log_ratio, 1, True)
            found.append(Contrast(name, interval(difference, 1), *ratios))
    return found


def _heterogeneity(
    design: Design, answer: Integers, exposed: int
) -> tuple[float, float] | tuple[None, None]:
    """The p-value of exposure × site, and I². They need two sites at which the exposure varies."""
    dof = int(answer[0]) - exposed
    if dof < 1:
        return None, None
    whole, explained = (
        symmetric(half, design.width + 1) for half in np.split(from_fixed(answer[1:]), 2)
    )
    statistic = newton.interaction_statistic(whole, explained, exposed)
    return float(stats.chi2.sf(statistic, dof)), 1 - dof / max(statistic, dof)


def _by_site(design: Design, exposed: int) -> list[SiteContrast]:
    """One round, among the sites whose policies let their own estimates be shown."""
    federation, query = (
        design.federation,
        design.query(queries.OwnEffects, np.zeros(design.width), exposed),
    )
    willing = {s for s, own in federation.descriptions.items() if offers(own, queries.OwnEffects)}
    while willing:
        federation = federation.among(willing)
        try:
            slots = federation.sum(query)[0].reshape(len(willing), -1)
        except PolicyError as refusal:
            willing -= set(refusal.by_site) or willing
            continue
        return [
            SiteContrast(site, int(slot[0]), contrast)
            for site, slot in zip(federation.roster, slots, strict=True)
            if slot[1]
            for contrast in _contrasts(design, from_fixed(slot[2:]).reshape(-1, 3, 2), *slot[:2])
        ]
    return []
