"""The private release of each statistic. Nothing here may fail, or refuse, because of a row."""

import numpy as np

from fedextend.arrays import Integers, Reals
from fedextend.protocol import queries, sensitivity
from fedextend.protocol.sensitivity import LONGEST_PART, MEAN_SHARE, RESOLUTION, UNIT
from fedextend.site.answers.registry import answers
from fedextend.site.compute import bounded, clipping, personal
from fedextend.site.compute.terms import terms_of
from fedextend.site.gate import noise
from fedextend.site.gate.query_rules import ON_COLUMNS, few_levels, models_allowed
from fedextend.site.gate.seat import Seat
from fedextend.site.table.sample import Sample

# A crafted query can make any number infinite. Clipping takes care of that.
_quietly = np.errstate(all="ignore")


@answers(queries.Histograms, "noisy", *ON_COLUMNS)
@_quietly
def histograms(sample: Sample, query: queries.Histograms, seat: Seat) -> Integers:
    items = zip(query.columns[:, 0].tolist(), query.cuts, strict=True)
    return _of_columns([personal.histogram(sample, *item) for item in items], query.noise, seat)


@answers(queries.Groups, "noisy", *ON_COLUMNS)
@_quietly
def groups(sample: Sample, query: queries.Groups, seat: Seat) -> Integers:
    assert query.windows is not None
    items = zip(query.columns[:, 0].tolist(), query.windows, strict=True)
    return _of_columns(
        [personal.by_group(sample, query, *item) for item in items], query.noise, seat
    )


def _of_columns(exact: list[Integers], cost: queries.Noise | None, seat: Seat) -> Integers:
    assert cost
    moved = sensitivity.of_histograms(len(exact))
    return noise.with_site_part(np.concatenate(exact), moved, cost.rho, seat)


@answers(queries.Products, "noisy", *ON_COLUMNS)
@_quietly
def products(sample: Sample, query: queries.Products, seat: Seat) -> Integers:
    assert query.noise
    terms, rho, people = query.rows.terms, query.noise.rho, sample.clusters
    named = set(query.columns[:, 0].tolist()) - sample.schema.outcomes.keys()
    columns: dict[int, Reals] = {column: sample.values(column) for column in named}
    columns |= {each.column: personal.residuals(sample, each) for each in query.rows.baselines}
    rows, weights = terms_of(terms, columns), personal.row_weights(sample)
    is_value = np.array([term.code != queries.GAP for term in terms])
    marks = {term.column: place for place, term in enumerate(terms) if not is_value[place]}
    gap_of = np.array([marks.get(term.column, -1) for term in terms])
    n_values = int(is_value.sum())
    sums = clipping.mean_sums(rows, weights, people, n_values)
    mean, count = noise.noisy_mean(*sums, is_value, gap_of, MEAN_SHARE * rho)
    # A gap stays NaN here, and is clipped to zero: the site's own mean.
    centred = (rows - mean) * np.sqrt(weights)[:, None]
    exact = clipping.products(centred, sensitivity.longest_row(n_values), people)
    within = noise.with_site_part(
        exact, sensitivity.of_products(n_values), (1 - MEAN_SHARE) * rho, seat
    )
    # The mean is private already, so what follows from it needs no more noise.
    between = np.append(mean, np.outer(mean, mean)[np.triu_indices(len(mean))]) * count * UNIT
    return np.concatenate([within, np.rint(between).clip(-(2.0**50), 2.0**50).astype(np.int64)])


@answers(queries.Scores, "noisy", models_allowed, few_levels)
@_quietly
def scores(sample: Sample, query: queries.Scores, seat: Seat) -> Integers:
    bounds = query.bounds
    assert bounds
    slots = len(bounds.intercepts)
    slot = seat.position % slots
    lines = (bounded.of_arms if query.arms else bounded.of_step)(sample, query, slot)
    found = []
    for name, section in query.bounded_sections(sample.schema).items():
        rows, people = lines[name]
        add = clipping.products if section.is_matrix else clipping.totals
        exact = add(rows * RESOLUTION, LONGEST_PART, people)
        if not query.arms and bounds.directions is None:
            of_site = rows.shape[1] if section.is_matrix else 1
            placed = np.pad(exact[:of_site], (slot * of_site, (slots - 1 - slot) * of_site))
            exact = np.append(placed, exact[of_site:])
        rho = section.share * bounds.noise.rho
        found.append(noise.with_site_part(exact, section.moved, rho, seat))
    return np.concatenate(found)
