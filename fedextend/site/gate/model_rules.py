"""The rules on a regression. `max_conditioning` does not bound its columns: these do."""

import numpy as np

from fedextend.errors import PolicyError
from fedextend.protocol import queries
from fedextend.site.compute import regression
from fedextend.site.gate.query_rules import few_levels
from fedextend.site.gate.seat import Seat
from fedextend.site.gate.small_cell_rules import no_model_of_counts
from fedextend.site.table.sample import Sample


def enough_rows(sample: Sample, query: queries.Query, seat: Seat) -> None:
    item, policy = query.columns[0], seat.policy
    size, names = policy.counted(sample.sizes(query.columns)[0]), sample.named(item)
    remedy = "Use fewer variables, or ones with fewer levels and gaps."
    if size < max(policy.min_rows, 1):
        few = (
            f"fewer than {policy.min_rows} complete rows" if policy.min_rows else "no complete row"
        )
        raise PolicyError(f"columns {names} leave {few}. {remedy}", "min_rows")
    parameters = 1 + np.maximum(sample.schema.levels[item[1:]] - 1, 1).sum()
    if policy.max_cells_per_row is not None and parameters > policy.max_cells_per_row * size:
        raise PolicyError(
            f"a model of {names} has too many parameters for the site's rows. {remedy}",
            "max_cells_per_row",
        )


def spread_weights(sample: Sample, query: queries.Regression, seat: Seat) -> None:
    """Steep coefficients could put all the weight on a few chosen rows.

    Any fit leaves a small site fewer effective rows than it has, so gentle ones are let through.
    """
    if not seat.policy.min_rows:
        return
    design, fit = regression.fitted(sample, query)
    if fit.weights.any():
        shares = fit.weights / fit.weights.sum()
        few = 1 / (shares @ shares) < seat.policy.min_rows
    else:
        few = bool(np.isfinite(fit.predictor).all())
    if few and (design.x @ query.coefficients).std() > fit.steep:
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
ON_STEPS = (*ON_MODELS, spread_weights)
