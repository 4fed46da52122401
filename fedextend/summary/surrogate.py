"""Made-up rows that have the summary's moments."""

import numpy as np

from fedextend import options
from fedextend.arrays import Reals
from fedextend.errors import SchemaError, listed
from fedextend.federation.federation import Federation, require_federation
from fedextend.runtime import one_blas_thread
from fedextend.summary.fetching import scatter_for, summary_of


def surrogate_rows(federation: Federation, sites: str = "pooled", rng: options.Seed = 0) -> Reals:
    """Random rows with exactly the study's means and covariances, in the order of `variables`.

    They suit only methods that use nothing but second moments, such as causal-learn's `ges`,
    `grasp` and `boss` with their default scores. They are Gaussian whatever the real rows are, so
    LiNGAM, kernel tests and plots of them say nothing about the study.

    An ordinal column is given by its positions, and one of two levels by 0 and 1. With missing
    values there are only as many rows as nine in ten pairs of columns share, since filled values
    are not data.

    Parameters
    ----------
    federation : Federation
    sites : "pooled" or "stratified"
        The covariances of the pooled rows, or those within sites.
    rng : int, numpy Generator or None

    Examples
    --------
    >>> import fedextend as fx
    >>> surrogate_rows(fx.federate(fx.datasets.simulated_study(n_variables=4).sites)).shape
    (3000, 4)
    """
    require_federation(federation, "surrogate_rows")
    options.one_of("sites", sites, ("pooled", "stratified"))
    columns = federation.schema.columns
    federation.suitability.require_usable(range(len(columns)))
    if nominal := [c.name for c in columns if len(c.levels) > 2 and not c.ordered]:
        raise SchemaError(
            f"surrogate_rows needs numbers, and column {listed(nominal)} has unordered levels. "
            "Declare it ordinal or continuous in types=, or use FedBOSS, FedBIC or FedLRT."
        )
    scatter, summary = scatter_for(federation, sites, basis=1), summary_of(federation)
    flat = [
        federation.schema.names[index] for index in np.flatnonzero(np.diff(scatter.starts) == 0)
    ]
    if flat:
        raise SchemaError(f"Column {listed(flat)} hardly varies. Leave it out with exclude=.")
    pair_rows = scatter.rows_of_pairs()[np.triu_indices(len(columns))]
    count = max(int(np.quantile(pair_rows, 0.1)), 2)
    matrix = scatter.total if sites == "pooled" else scatter.within
    noise = np.random.default_rng(options.seed_of(rng)).normal(size=(count, len(columns)))
    with one_blas_thread():
        directions = np.linalg.qr(noise - noise.mean(axis=0))[0][:, : count - 1]
        values, vectors = np.linalg.eigh(matrix * (count - 1) / max(scatter.rows - 1, 1))
        factor = (vectors * np.sqrt(np.maximum(values, 0)))[:, -directions.shape[1] :]
        terms = directions @ factor.T + summary.means[~summary.layout.curved]
    layout = summary.layout.keeping(~summary.layout.curved)
    rows = terms * layout.scales[:, 0] + layout.centres[:, 0]
    falling = layout.signs(columns) < 0
    rows[:, falling] = 1 - rows[:, falling]
    return rows[:, [federation.index_of(name) for name in federation.variables]]
