"""The rules on a regression. `max_conditioning` does not bound its columns: these do.

- `min_rows`: People with complete rows, in the subgroup if there is one, and in matched sets only
  those with both a case and a control. A site also refuses a step whose weights rest on fewer
  effective rows, if its linear predictor has a standard deviation over 4 (logistic or ordinal), 3
  (Cox) or 2 (Poisson); propensity weights that do the same; and a curve so narrow that it could
  pick out a row. Rows whose gaps fewer people share are imputed from the site's own fit, which no
  query can steer.
- `max_cells_per_row`: Parameters for each of those people, the site's intercept included; and the
  cells of a life table.
- `min_cell`: With any column of few values, or a time to an event, only in secure sums.
- `max_conditioning`: Does not apply.
"""

import numpy as np

from fedextend.arrays import Flags, Integers, Reals
from fedextend.errors import PolicyError
from fedextend.protocol import queries
from fedextend.site.compute.model_rows import complete_rows, fitted, model_rows
from fedextend.site.gate.query_rules import check_scales, check_widest, few_levels, is_sound_scale
from fedextend.site.gate.seat import Seat
from fedextend.site.gate.small_cell_rules import no_model_of_counts, no_summary
from fedextend.site.table.sample import Sample
from fedextend.stats.covariance import by_cluster
from fedextend.stats.families import Logistic


def enough_rows(sample: Sample, query: queries.OnCompleteRows, seat: Seat) -> None:
    policy, names = seat.policy, sample.named(query.columns[0])
    size = sample.size(complete_rows(sample, query, seat.policy.fewest_rows).kept)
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
    size = seat.policy.counted(
        sample.size(complete_rows(sample, query, seat.policy.fewest_rows).kept)
    )
    return most is None or bool(cells <= most * size)


def _parameters(sample: Sample, query: queries.OnCompleteRows) -> int:
    levels = sample.schema.levels[query.columns[0, 1:]]
    return 1 + int(np.maximum(levels - 1, 1).sum()) + query.extra_terms


def wide_curves(sample: Sample, query: queries.ModelQuery, seat: Seat) -> None:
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


def spread_weights(sample: Sample, query: queries.ModelQuery, seat: Seat) -> None:
    """Steep coefficients could put all the weight on a few chosen rows.

    Any fit leaves a small site fewer effective rows than it has, so gentle ones are let through.
    """
    if not seat.policy.min_rows:
        return
    model, fit = fitted(sample, query, seat.policy.fewest_rows)
    if fit.weights.any():
        few = _effective(fit.weights, model.complete.clusters) < seat.policy.min_rows
    else:
        few = bool(np.isfinite(fit.predictor).all())
    if few and (model.rows.x @ fit.slopes).std() > fit.steep:
        raise PolicyError(
            f"the weights of this step rest on fewer than {seat.policy.min_rows} effective rows, "
            "as when the predictors all but determine the outcome. Drop the strongest predictor, "
            "or leave the site out with without=.",
            "min_rows",
        )


def spread_propensities(sample: Sample, query: queries.ModelQuery, seat: Seat) -> None:
    """So could a steep propensity."""
    propensity, least = query.rows.propensity, seat.policy.min_rows
    if not (propensity and least):
        return
    model = model_rows(sample, query, seat.policy.fewest_rows)
    is_steep = (model.rows.x @ propensity.slopes.T).std(axis=0).max() > Logistic.steep
    if is_steep and _effective(model.rows.weights, model.complete.clusters) < least:
        raise PolicyError(
            f"the propensity weights rest on fewer than {least} effective rows, as when the other "
            "columns all but determine the exposure. Leave the site out with without=.",
            "min_rows",
        )


def _effective(weights: Reals, clusters: Integers | None) -> float:
    shares = by_cluster(weights, clusters) / weights.sum()
    return float(1 / (shares @ shares))


def sound_imputation(sample: Sample, query: queries.OnCompleteRows, seat: Seat) -> None:
    """It reads more columns, so it is held to the rules of the summary that it comes from."""
    imputation = query.rows.imputation
    if not imputation:
        return
    if not seat.policy.offers("summary"):
        raise PolicyError("it does not offer 'summary'. Ask its steward.", "statistics")
    no_summary(sample, query, seat)
    check_widest(seat.policy, sample.schema, np.array(imputation.columns))
    check_scales(sample, imputation.model, seat)


def offers_regression(sample: Sample, query: queries.Query, seat: Seat) -> None:
    if not seat.policy.offers("regression"):
        raise PolicyError("it does not offer 'regression'. Ask its steward.", "statistics")


ON_MODELS = (few_levels, no_model_of_counts, sound_imputation, enough_rows)
ON_STEPS = (*ON_MODELS, wide_curves, spread_propensities, spread_weights)
