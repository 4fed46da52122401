"""The rules on a regression. `max_conditioning` does not bound its columns: these do."""

import numpy as np

from fedextend.arrays import Flags
from fedextend.errors import PolicyError
from fedextend.protocol import queries
from fedextend.site.compute.model_rows import complete_rows, fitted
from fedextend.site.gate.query_rules import few_levels, is_sound_scale
from fedextend.site.gate.seat import Seat
from fedextend.site.gate.small_cell_rules import no_model_of_counts
from fedextend.site.table.sample import Sample
from fedextend.stats.covariance import by_cluster


def enough_rows(sample: Sample, query: queries.OnCompleteRows, seat: Seat) -> None:
    policy, names = seat.policy, sample.named(query.columns[0])
    size = sample.size(complete_rows(sample, query).kept)
    remedy = "Use fewer variables, or ones with fewer levels and missing values."
    if not size or policy.counted(size) < policy.min_rows:
        few = (
            f"fewer than {policy.min_rows} complete rows" if policy.min_rows else "no complete row"
        )
        raise PolicyError(f"columns {names} leave {few}. {remedy}", "min_rows")
    if not has_rows_for(sample, query, seat, _parameters(sample, query)):
        raise PolicyError(
            f"a model of {names} has too many parameters for the site's rows. {remedy}",
            "max_cells_per_row",
        )


def has_rows_for(sample: Sample, query: queries.OnCompleteRows, seat: Seat, cells: int) -> bool:
    most = seat.policy.max_cells_per_row
    size = seat.policy.counted(sample.size(complete_rows(sample, query).kept))
    return most is None or bool(cells <= most * size)


def _parameters(sample: Sample, query: queries.OnCompleteRows) -> int:
    levels = sample.schema.levels[query.columns[0, 1:]]
    return 1 + int(np.maximum(levels - 1, 1).sum()) + query.extra_terms


def wide_curves(sample: Sample, query: queries.Regression, seat: Seat) -> None:
    """A narrow curve around one patient's value would pick that patient out."""
    for term in query.rows.terms:
        if term.is_curved and not _is_wide(sample, term, seat):
            name = sample.schema.names[term.column]
            raise PolicyError(
                f"the curve of column {name!r} could single out a row. If this site varies far "
                "more than the others, check its units.",
                "min_rows",
            )


def may_curve(sample: Sample, query: queries.Scores, seat: Seat) -> Flags:
    """For each straight number, whether the rules would allow its curved terms."""
    roomy = has_rows_for(sample, query, seat, _parameters(sample, query) + query.n_added)
    terms = (query.rows.terms[place] for place in query.straight)
    return np.array([roomy and _is_wide(sample, term, seat) for term in terms])


def _is_wide(sample: Sample, term: queries.Term, seat: Seat) -> bool:
    return not seat.policy.min_rows or is_sound_scale(sample, term)


def spread_weights(sample: Sample, query: queries.Regression, seat: Seat) -> None:
    """Steep coefficients could put all the weight on a few chosen rows.

    Any fit leaves a small site fewer effective rows than it has, so gentle ones are let through.
    """
    if not seat.policy.min_rows:
        return
    model, fit = fitted(sample, query)
    if fit.weights.any():
        shares = by_cluster(fit.weights, model.complete.clusters) / fit.weights.sum()
        few = 1 / (shares @ shares) < seat.policy.min_rows
    else:
        few = bool(np.isfinite(fit.predictor).all())
    if few and (model.rows.x @ fit.slopes).std() > fit.steep:
        raise PolicyError(
            f"the weights of this step rest on fewer than {seat.policy.min_rows} effective rows, "
            "as when the predictors all but determine the outcome. Drop the strongest predictor, "
            "or leave the site out with without=.",
            "min_rows",
        )


def offers_regression(sample: Sample, query: queries.Query, seat: Seat) -> None:
    if not seat.policy.offers("regression"):
        raise PolicyError("it does not offer 'regression'. Ask its steward.", "statistics")


ON_MODELS = (few_levels, no_model_of_counts, enough_rows)
ON_STEPS = (*ON_MODELS, wide_curves, spread_weights)
