"""The differentially private summary. Nothing here may fail, or refuse, because of a row."""

import numpy as np

from fedextend.arrays import Integers
from fedextend.protocol import queries, sensitivity
from fedextend.protocol.sensitivity import GAP, MEAN_SHARE, UNIT
from fedextend.site.answers.registry import answers
from fedextend.site.compute import clipping
from fedextend.site.gate import noise
from fedextend.site.gate.query_rules import ON_COLUMNS
from fedextend.site.gate.seat import Seat
from fedextend.site.table.sample import Sample


@answers(queries.NoisyHistograms, "noisy", *ON_COLUMNS)
def noisy_histograms(sample: Sample, query: queries.NoisyHistograms, seat: Seat) -> Integers:
    moved = sensitivity.of_histograms(len(query.columns))
    return noise.with_own_part(clipping.histograms(sample, query), moved, query.rho, seat)


@answers(queries.NoisyMoments, "noisy", *ON_COLUMNS)
def noisy_moments(sample: Sample, query: queries.NoisyMoments, seat: Seat) -> Integers:
    rows, is_value = clipping.terms_of(sample, query), query.terms[:, 0] != GAP
    marks = {column: term for term, column in enumerate(query.columns[:, 0]) if not is_value[term]}
    gap_of = np.array([marks.get(column, -1) for column in query.columns[:, 0]])
    mean, count = noise.noisy_mean(rows, is_value, gap_of, MEAN_SHARE * query.rho)
    n_values = int(is_value.sum())
    # A gap stays NaN here, and is clipped to zero: the site's own mean.
    products = clipping.products(rows - mean, n_values)
    moved, rho = sensitivity.of_products(n_values), (1 - MEAN_SHARE) * query.rho
    # The mean is private already, so what follows from it needs no more noise.
    between = np.append(mean, np.outer(mean, mean)[np.triu_indices(len(mean))]) * count * UNIT
    rounded = np.rint(between).clip(-(2.0**50), 2.0**50).astype(np.int64)
    return np.concatenate([noise.with_own_part(products, moved, rho, seat), rounded])
