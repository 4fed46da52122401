"""The effect within each level of another column, and the test of their difference.

Two subgroups are compared as independent: the squared widths of their intervals add up, for ratios
on the log scale.
"""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np
from scipy import stats

from fedextend import catalogue
from fedextend.caveats import Caveat, of_kind
from fedextend.effects.parts import Subgroup
from fedextend.effects.regression import Fitted, by_regression
from fedextend.errors import FedExtendError, SchemaError
from fedextend.federation.refusals import attempt
from fedextend.federation.rounds import Task, together
from fedextend.models.design import Design
from fedextend.protocol.spelling import Label

_NOTABLE_LOSS = 0.05
# What else is said of all the rows need not be said again of a part.
_OF_A_PART = [
    catalogue.SITE_LEFT_OUT,
    catalogue.SEPARATION,
    catalogue.FEW_EVENTS,
    catalogue.FEW_CLUSTERS,
]


def subgroups_of(whole: Fitted, by: str) -> tuple[tuple[Subgroup, ...], float | None]:
    """Those that could be estimated, and the p-value of their difference.

    Each is fitted by itself, so every slope and intercept may differ between them.
    """
    design, notes = whole.design, whole.design.federation.notes
    column = design.federation.index_of(by)
    levels = design.federation.schema.columns[column].levels
    logs: list[list[Caveat]] = [[] for _ in levels]
    parts = together([_within(whole, column, code, log) for code, log in enumerate(logs)])
    repeated = _OF_A_PART if design.compares_sites else [*_OF_A_PART, catalogue.SITES_COMPARED]
    found: dict[Label, Fitted] = {}
    for level, log, part in zip(levels, logs, parts, strict=True):
        where = f"Where {by!r} is {level!r}"
        if isinstance(part, FedExtendError):
            notes.add(catalogue.NO_SUBGROUP.of(by, f"{where} there is no estimate. {part}"))
            continue
        found[level] = part
        for caveat in of_kind(log, *repeated):
            notes.add(msgspec.structs.replace(caveat, message=f"{where}: {caveat.message}"))
    if sum(part.design.clusters for part in found.values()) > design.clusters:
        text = (
            f"Some clusters have rows at several levels of {by!r}. The test of a difference "
            "takes the subgroups as independent, and so tends to miss one."
        )
        notes.add(catalogue.SHARED_CLUSTERS.of(by, text))
    # With every subgroup fitted at every site, the rows that are left have no level.
    is_whole = len(found) == len(levels) and all(
        part.estimate.sites == whole.estimate.sites for part in found.values()
    )
    _note_rows_outside(design, by, list(found.values()), is_whole)
    subgroups = tuple(Subgroup(level, part.estimate) for level, part in found.items())
    alike = [part for part in found.values() if _comparisons(part) == _comparisons(whole)]
    return subgroups, _difference(alike) if len(alike) > 1 else None


def _note_rows_outside(design: Design, by: str, parts: list[Fitted], is_whole: bool) -> None:
    everyone = design.rows + design.margins.dropped
    outside = everyone - sum(part.design.rows + part.design.margins.dropped for part in parts)
    if parts and outside > _NOTABLE_LOSS * everyone:
        reason = "" if is_whole else ", or are in a subgroup too small to be fitted at their site"
        text = (
            f"{outside:,} of {everyone:,} rows have no value of {by!r}{reason}. They count in the "
            "overall effect and in no subgroup, so the subgroups need not average to it."
        )
        design.federation.notes.add(catalogue.INCOMPLETE_ROWS.of(by, text))


def _within(whole: Fitted, by: int, code: int, log: list[Caveat]) -> Task[Fitted | FedExtendError]:
    """It keeps the sites, family, curves, target and reference of the fit to all rows."""
    design, model = whole.design, whole.design.model
    reference, references = design.terms[0].reference, {}
    if reference is not None:
        references[model.predictors[0]] = design.margins.of[1].column.levels.index(reference)
    predictors = tuple(column for column in model.predictors if column != by)
    model = replace(model, predictors=predictors, references=references, subgroup=(by, code))
    if imputation := model.imputation:
        # The imputation model has one effect for all, and would draw the subgroups' together.
        observed = (*imputation.needed, by)
        shares = {c: share for c, share in imputation.shares.items() if c not in observed}
        model = replace(model, imputation=msgspec.structs.replace(imputation, shares=shares))
    aim = whole.estimate.target if whole.estimate.doubly_robust else None
    model = replace(model, seeks_curves=False)
    task = by_regression(design.federation.noting(log), model, aim, described=False, near=whole.fit)
    part = yield from attempt(task)
    if isinstance(part, Fitted) and part.design.family is not design.family:
        return SchemaError("There the exposure varies only between sites.")
    return part


def _comparisons(fitted: Fitted) -> list[str]:
    return [contrast.comparison for contrast in fitted.estimate.contrasts]


def _difference(parts: Sequence[Fitted]) -> float:
    """Wald's test that the slopes b, with covariances V, are the same in all parts.

    Q = Σ (b - m)ᵀ V⁻¹ (b - m), where m is their mean weighted by V⁻¹. Q over its degrees of
    freedom is referred to an F distribution.
    """
    slopes = np.array([part.slopes for part in parts])
    weights = np.linalg.inv([part.covariance for part in parts])
    gaps = slopes - np.linalg.solve(weights.sum(axis=0), np.einsum("gij,gj->i", weights, slopes))
    statistic = np.einsum("gi,gij,gj->", gaps, weights, gaps)
    dof = slopes[1:].size
    return float(stats.f.sf(statistic / dof, dof, min(sum(part.dof for part in parts), 1e9)))
