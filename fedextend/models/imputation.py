"""The model from which the sites draw a regression's missing values: a part of the summary.

Imputation draws the columns in turn from the summary's covariance within sites, about the site's
own means. A level's probability is its indicator's expected value. The ten copies of a row are
stacked, with a tenth of its weight each, so they share every round. The sandwich's meat is C + (2 +
o (1 + d²)) B, an approximation to Rubin's rules: C has the products of the rows' mean scores, B is
their variance between imputations, o is the odds of a gap, and d is the Mahalanobis distance of the
rows with a gap from the others. Draws are seeded by the site's own data, and are correlated within
a cluster as the column is.
"""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from fedextend.errors import LimitError, PolicyError
from fedextend.federation.federation import Federation
from fedextend.models.model import Model
from fedextend.protocol import queries
from fedextend.summary.fetching import summary_of
from fedextend.summary.summary import Summary

# Columns outside the models that help to draw the values.
_MOST_HELPERS = 15
_LEAST_SHARE = 0.01


def imputing(federation: Federation, models: Sequence[Model]) -> list[Model]:
    """The models of one outcome, with one imputation for them all if they need and can have it."""
    schema, policies = federation.schema, federation.policies
    used = {column for model in models for column in model.columns}
    drawn = {c for model in models for c in (model.outcome, *model.predictors)}
    gappy = {c for c in drawn if schema.columns[c].has_gaps and not schema.is_survival(c)}
    # The summary knows nothing of matched sets.
    if not gappy or schema.roles.matched:
        return list(models)
    try:
        has_summary = policies.offer("summary") and not policies.bar_small_cells
        summary = summary_of(federation) if has_summary else None
    except (PolicyError, LimitError):
        summary = None
    if summary is None:
        return [replace(model, wants_all_rows=True) for model in models]
    presence = summary.presence
    gappy = {
        c for c in gappy if presence.present[c] < presence.rows and c in summary.layout.columns
    }
    if not gappy:
        return list(models)
    needed = models[0].columns[: 1 + models[0].has_exposure]
    imputation = _from_summary(federation, summary, used, sorted(gappy), needed)
    return [replace(model, imputation=imputation) for model in models]


def _from_summary(
    federation: Federation,
    summary: Summary,
    used: set[int],
    gappy: list[int],
    needed: tuple[int, ...],
) -> queries.Imputation:
    """Of the models' columns, and of those that are most correlated with the `gappy` ones."""
    schema, layout, presence = federation.schema, summary.layout, summary.presence
    covariance, owners = summary.scatter.within / summary.scatter.rows, layout.columns[:, 0]
    spreads = np.sqrt(np.maximum(np.diag(covariance), 1e-9))
    closeness = np.abs(covariance / np.outer(spreads, spreads))[np.isin(owners, gappy)].max(axis=0)
    ranked = sorted(
        set(owners.tolist()) - used,
        key=lambda column: (-closeness[owners == column].max().round(4), schema.names[column]),
    )
    kept = np.isin(owners, [*used, *ranked[:_MOST_HELPERS]])
    covariance = covariance[np.ix_(kept, kept)]
    model = layout.keeping(kept).rows(schema.columns)
    model = msgspec.structs.replace(
        model,
        bends=tuple(bend for bend in model.bends if bend.column in owners[kept]),
        filling=queries.Filling(covariance, summary.means[kept, None], covariance),
        weight_unit=presence.masses.total_weight / presence.rows if presence.masses else 1.0,
    )
    shares = {c: max(float(presence.present[c] / presence.rows), _LEAST_SHARE) for c in gappy}
    return queries.Imputation(model, shares, needed, _commonest(federation, model))


def _commonest(federation: Federation, model: queries.Rows) -> dict[int, int]:
    """For each column with indicators: the commonest level, which has none. Nor has a rare one."""
    others: dict[int, set[int]] = {}
    for term in model.terms:
        if term.is_level:
            every_level = set(range(federation.schema.levels[term.column]))
            others.setdefault(term.column, every_level).remove(term.code)
    bases = {column: min(levels) for column, levels in others.items()}
    columns = [column for column, levels in others.items() if len(levels) > 1]
    if not columns:
        return bases
    query = queries.Margins(queries.one_each(columns))
    ends = np.cumsum(query.item_sizes(federation.schema, 1)).astype(int)
    (total,) = federation.memory.remember(
        ("levels", *columns), lambda: federation.sender.sum(query)
    )
    counts = np.split(total, ends[:-1])
    return bases | {
        c: int(each[queries.MARGIN_HEAD :].argmax())
        for c, each in zip(columns, counts, strict=True)
    }
