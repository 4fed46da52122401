"""The total of the sites' answers to `Scores`, as matrices."""

from typing import NamedTuple

import numpy as np

from fedextend.arrays import Integers, Reals, symmetric
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import from_fixed, from_wides
from fedextend.stats.newton import Step


class ScoreTotals(NamedTuple):
    """What was not asked for is empty."""

    step: Step
    # `meat` and `risks` are those of :func:`covariance.contrasts`.
    meat: Reals
    risks: Reals
    # Of a curved exposure: the total slope of each of its terms.
    slopes: Reals
    # The degrees of freedom of exposure × site, and the matrices of `interaction_statistic`.
    interaction_rank: int
    interaction: Reals
    leverages: Reals
    # As [arm, (weight or person-time, observed total, expected total, people, clusters)].
    arms: Reals
    scarce_rows: float
    # The weight of the target's rows, and [arm, (totals, squares, weighted totals), 1 and terms].
    population: float
    balance: Reals
    # The sites with an estimate of their own, and the sums of :func:`paule_mandel`.
    estimating_sites: int
    between_sites: Reals


def read_scores(query: queries.Scores, answer: Integers) -> ScoreTotals:
    ends = np.cumsum(list(query.sections().values()))
    *sections, overlap, balance, between = np.split(answer, ends[:-1])
    step, products, risks, slopes, interaction, leverages, arms = sections
    width = query.n_added + len(query.coefficients)
    return ScoreTotals(
        Step.of(symmetric(from_fixed(step), width + 1)),
        symmetric(from_fixed(products), width + query.n_risks if len(products) else 0)
        * query.cluster_size,
        from_fixed(risks).reshape(-1, width + 1),
        from_fixed(slopes),
        int(interaction[:1].sum()),
        symmetric(from_fixed(interaction[1:]).reshape(-1, len(step)), width + 1),
        from_fixed(leverages).reshape(-1, 3),
        np.array(from_wides(arms), float).reshape(-1, 5),
        float(from_fixed(overlap).sum()),
        float(from_fixed(balance[:1]).sum()),
        from_fixed(balance[1:]).reshape(-1, 3, 1 + len(query.rows.terms)),
        int(between[:1].sum()),
        from_fixed(between[1:]).reshape(-1, 3),
    )
