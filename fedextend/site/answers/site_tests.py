"""The tests that a site runs on its own rows, for the tests that condition on the site."""

import numpy as np
from scipy.special import xlogy

from fedextend.arrays import Integers, Reals
from fedextend.protocol import queries
from fedextend.site.answers.registry import answers
from fedextend.site.compute import copula, slopes, tables
from fedextend.site.compute.moments import centred
from fedextend.site.gate import rounding
from fedextend.site.gate.query_rules import ON_COLUMNS, ON_TABLES, sound_scales
from fedextend.site.gate.seat import Seat
from fedextend.site.gate.small_cell_rules import no_small_margins, no_summary
from fedextend.site.table.sample import Sample, columns_of, complete
from fedextend.stats.contingency import batch_statistics
from fedextend.stats.correlation import fisher_z
from fedextend.stats.shuffling import moment_weights
from fedextend.stats.strata import batch_moments


@answers(queries.SiteTests, "statistics", *ON_TABLES, in_clear=no_small_margins)
def site_tests(sample: Sample, query: queries.SiteTests, seat: Seat) -> Integers:
    """Each test gives its statistics, which are rounded, and then whole numbers."""
    compute, n_statistics, step = _TESTS[query.test]
    statistics, whole = np.hsplit(compute(sample, query), [n_statistics])
    return np.hstack([rounding.coarse(statistics, seat, step), whole.astype(np.int64)])


@answers(queries.SiteSlopes, "statistics", *ON_COLUMNS, no_summary, sound_scales)
def site_slopes(sample: Sample, query: queries.SiteSlopes, seat: Seat) -> Integers:
    named = {term.column for term in query.rows.terms}
    columns = {column: rounding.values_or_none(sample, column, seat) for column in named}
    return rounding.coarse(slopes.site_slopes(query, columns, seat.policy.fewest_rows), seat)


def _of_tables(sample: Sample, query: queries.SiteTests) -> Reals:
    found = np.empty((len(query.columns), query.item_size(1)))
    for items, counts, sizes in tables.local_tables(sample, query.columns):
        block = counts, sizes, query.columns[items], sample.coded.levels, query.test == "chisq"
        found[items, :3] = batch_statistics(*block)
        moments = batch_moments(*block, moment_weights()) / query.step
        # Upwards, so that no spread is lost. The slack keeps an exact value from going up a step.
        moments[:, 2] = np.ceil(moments[:, 2] - 1e-6)
        found[items, 3:] = np.rint(moments)
    found[:, 2] = sample.complete_rows(query.columns)
    return found


def _likelihoods(sample: Sample, query: queries.SiteTests) -> Reals:
    """Σ nₖ log(nₖ / n), over a column's levels."""
    sizes = sample.schema.levels[query.columns[:, 0]]
    counts = tables.counts(sample, queries.Counts(query.columns[:, :1].copy()))
    starts = np.cumsum(sizes) - sizes
    rows = np.add.reduceat(counts, starts)
    likelihoods = np.add.reduceat(xlogy(counts, counts), starts) - xlogy(rows, rows)
    return np.column_stack([likelihoods, rows > 0])


def _of_correlations(sample: Sample, query: queries.SiteTests) -> Reals:
    """The square of Fisher's z, its degree of freedom if it exists, and the rows."""
    found = np.zeros((len(query.columns), 3))
    for answer, item in zip(found, query.columns, strict=True):
        numbers = complete([sample.finite_numbers(column) for column in columns_of(item)])
        rows = numbers.shape[1]
        if rows:
            deviations = np.array([centred(column)[0] for column in numbers])
            z = fisher_z(deviations @ deviations.T, rows)
            answer[:] = (0, 0, rows) if z is None else (z * z, 1, rows)
    return found


_TESTS = {
    "gsq": (_of_tables, 1, rounding.STATISTIC_STEP),
    "chisq": (_of_tables, 1, rounding.STATISTIC_STEP),
    "likelihood": (_likelihoods, 1, rounding.LIKELIHOOD_STEP),
    "fisher_z": (_of_correlations, 1, rounding.STATISTIC_STEP),
    "copula": (copula.copula_tests, len(queries.COPULA_ORDERS), rounding.STATISTIC_STEP),
}
