"""The summary under differential privacy: two rounds of histograms, then one of products.

Why the guarantee holds. In the summary a row weighs its sampling weight over the top of their
range, divided by its person's rows. After each step stand its share of the cost, and the most by
which one person moves it.

1. A histogram of each of the d columns over its range, with a bin for missing values. A time to an
   event has its events and its time at risk. 5%; √d, with a length of 1 in each.
2. The same, zoomed in on the bins that hold rows. This gives centres, scales and hazards. 5%; √d.
3. The site's sum of its people's m terms, each clipped to a squared length of 2.6 m, and their
   count. The site adds all of this noise itself. 9%; √(2.6 m × 9/8), since the count is weighted to
   add an eighth.
4. The products of the rows about that noisy mean. A person's squared lengths are clipped to a total
   of C = 1.3 m. 81%; 5 C.

The matrix of a person's products has a norm of at most C, in which each product off the diagonal
counts twice. The site sends the upper triangle, with weights 5 on the diagonal and 7 off it. As 7²
< 2 × 5², that has a length of at most 5 C. It also sends the products of its noisy mean, which cost
nothing more and show which variables differ by site. A time to an event enters as the event less
what the hazard of step 2 expects. That hazard is public by then, so no person moves another's
value.

`describe` takes steps 1 and 2, and then each column's totals by group, again with a length of 1 in
each.
"""

import math

import numpy as np

from fedextend import catalogue
from fedextend.arrays import Integers, Reals, symmetric
from fedextend.caveats import Caveat
from fedextend.errors import LimitError, listed
from fedextend.federation.federation import Federation
from fedextend.limits import MAX_PRIVATE_TERMS
from fedextend.protocol import queries
from fedextend.protocol.schema import Column
from fedextend.protocol.sensitivity import DIAGONAL_WEIGHT, OTHER_WEIGHT, UNIT
from fedextend.runtime import one_blas_thread
from fedextend.stats.blocks import Scatter
from fedextend.summary.caveats import about_gaps
from fedextend.summary.layout import Layout, Presence, Term, indicator_term, layout_of, ordinal_term
from fedextend.summary.private import denoising, forecast
from fedextend.summary.private.denoising import CLEAR, Noisy
from fedextend.summary.private.margins import Histogram, baseline_of, fetch_histograms
from fedextend.summary.private.spending import Purchase
from fedextend.summary.summary import Privacy, Summary


def fetch_private(federation: Federation, epsilon: float | None, force: bool) -> Summary:
    columns = federation.schema.columns
    if sum(max(len(column.levels), 2) for column in columns) > MAX_PRIVATE_TERMS:
        raise LimitError(
            f"A private summary can have {MAX_PRIVATE_TERMS:,} terms: two for a number, and one "
            "for each level. Leave columns out."
        )
    caveats: list[Caveat] = []
    federation = federation.noting(caveats)
    purchase = Purchase(federation, epsilon, force)
    costs = [queries.Noise(rho, purchase.cost.whole) for rho in purchase.cost.histograms]
    histograms = fetch_histograms(federation, costs, purchase.total)
    layout, presence, baselines = _lay_out(federation, histograms, purchase.cost.whole)
    noisy, means = _products(federation, purchase, layout, presence, baselines)
    drowned = denoising.drowned_terms(noisy, layout.columns[:, 0])
    for index in np.unique(layout.columns[drowned]):
        levels = layout.terms[drowned & (layout.columns[:, 0] == index), 0]
        federation.notes.add(_too_rare(columns[index], levels.tolist()))
    layout, noisy, means = layout.keeping(~drowned), noisy.keeping(~drowned), means[~drowned]
    with one_blas_thread():
        scatter = denoising.scatter_from(noisy, layout.starts(len(columns)), len(federation.roster))
    caveats += [
        _about_noise(purchase, scatter, presence, federation.schema.names),
        *about_gaps(federation, scatter, presence),
    ]
    privacy = Privacy(
        purchase.epsilon, purchase.delta, noisy.deviation, noisy.pair_rows, tuple(histograms)
    )
    return Summary(scatter, means, layout, presence, True, tuple(caveats), privacy)


def _lay_out(
    federation: Federation, histograms: list[Histogram], rho: float
) -> tuple[Layout, Presence, tuple[queries.Baseline, ...]]:
    schema, deviation = federation.schema, histograms[0].deviation
    counts = [np.array(histogram.counts) for histogram in histograms]
    # The cells of a time to an event do not add up to the rows.
    weights = [1e-9 if schema.is_survival(c) else 1 / len(bins) for c, bins in enumerate(counts)]
    rows = max(round(np.average([bins.sum() for bins in counts], weights=weights)), 2)
    gaps = np.array([bins[-1] * (bins[-1] > CLEAR * deviation) for bins in counts])
    blocks: dict[int, list[Term]] = {}
    baselines = []
    for index, (column, histogram) in enumerate(zip(schema.columns, histograms, strict=True)):
        if column.levels:
            blocks[index] = _level_terms(column, counts[index][:-1], deviation, federation)
        elif schema.is_survival(index):
            baseline, events = baseline_of(schema, index, histogram)
            baselines.append(baseline)
            blocks[index] = [(1, 0.0, math.sqrt(events.sum() / rows))]
        else:
            window = np.array(histogram.window)
            blocks[index] = [(1, *denoising.centre_and_scale(counts[index], window, deviation))]
    layout = layout_of(blocks, schema.columns)
    slack = forecast.slack(max(len(layout.columns), 1), rows, rho)
    present = np.rint(rows - gaps).clip(0).astype(np.int64)
    sites = np.full(len(counts), len(federation.roster))
    layout = layout._replace(scales=layout.scales * slack)
    return layout, Presence(rows, present, sites), tuple(baselines)


def _level_terms(
    column: Column, counts: Reals, deviation: float, federation: Federation
) -> list[Term]:
    shares = np.maximum(counts, 0) + 1e-9
    shares /= shares.sum()
    # A rare level on its own scale would make its rows so long that clipping erased them.
    least_scale = min(math.sqrt(1 / len(federation.schema.columns)), 0.4)
    if column.ordered:
        return [ordinal_term(shares, least_scale)]
    others = [level for level in range(len(shares)) if level != shares.argmax()]
    # A column of two levels always keeps its term: the products say more than its histogram.
    rare = [level for level in others if counts[level] < deviation and len(shares) > 2]
    rare = rare[1:] if len(rare) == len(others) else rare
    if rare:
        federation.notes.add(_too_rare(column, rare))
    return [indicator_term(level, shares, least_scale) for level in others if level not in rare]


def _too_rare(column: Column, levels: list[int]) -> Caveat:
    text = (
        f"In column {column.name!r}, level {listed(column.levels[level] for level in levels)} is "
        "too rare to be seen through the noise, and is read as the commonest. Merge it with a "
        "like level in the codebook."
    )
    return catalogue.RARE_LEVELS.of(column.name, text)


def _products(
    federation: Federation,
    purchase: Purchase,
    layout: Layout,
    presence: Presence,
    baselines: tuple[queries.Baseline, ...],
) -> tuple[Noisy, Reals]:
    """A column with gaps gets one more term that marks them, to count each pair's rows."""
    gappy = np.flatnonzero(presence.present < presence.rows)
    marks = [queries.Term(column, queries.GAP, 0.0, 1.0) for column in gappy.tolist()]
    rows = queries.Rows(
        (*layout.rows(federation.schema.columns).terms, *marks), baselines=baselines
    )
    items = queries.one_each(np.union1d(layout.columns, gappy))
    total = purchase.products(
        lambda rho: queries.Products(items, rows, queries.Noise(rho, purchase.cost.whole)),
        presence.rows,
    )
    values, width = len(layout.columns), len(rows.terms)
    upper, sums, between = np.split(total, np.cumsum([width * (width + 1) // 2, width]))
    weights = np.where(np.eye(width), DIAGONAL_WEIGHT, OTHER_WEIGHT)
    products = symmetric(upper, width) / weights / UNIT**2
    means = sums[:values] / UNIT / presence.rows
    between_sites = symmetric(between, width)[:values, :values] / UNIT
    between_sites -= presence.rows * np.outer(means, means)
    deviation = forecast.product_deviation(values, purchase.cost.products, len(federation.roster))
    pair_rows = _pair_rows(products[values:, values:], gappy, presence, deviation)
    within = products[:values, :values]
    return Noisy(within, between_sites, presence.rows, pair_rows, deviation), means


def _pair_rows(both_missing: Reals, gappy: Integers, presence: Presence, deviation: float) -> Reals:
    missing = (presence.rows - presence.present).astype(float)
    both = np.zeros((len(missing),) * 2)
    most = np.minimum.outer(missing[gappy], missing[gappy])
    both[np.ix_(gappy, gappy)] = both_missing.clip(0, most)
    np.fill_diagonal(both, missing)
    rows = presence.rows - np.add.outer(missing, missing) + both
    return np.where((rows > CLEAR * deviation) | (rows > presence.rows / 4), rows, 0)


def _about_noise(
    purchase: Purchase, scatter: Scatter, presence: Presence, names: list[str]
) -> Caveat:
    worths = scatter.rows_of_pairs()
    worth = float(np.median(worths))
    text = (
        f"The summary is differentially private, at epsilon {purchase.epsilon:g} and delta "
        f"{purchase.delta:g}. Its {presence.rows:,} or so rows are worth about {worth:,.0f} "
        "without noise, so an edge weaker than a partial correlation of about "
        f"{forecast.weakest_edge(worth, scatter.n_variables):.2f} could not have been seen. Only "
        "straight-line effects are sought, and values are taken to be missing completely at "
        "random. Fewer columns or a larger budget would show more."
    )
    if faint := [names[index] for index in np.flatnonzero(np.median(worths, axis=0) < worth / 3)]:
        text += f" The edges of {listed(faint)} are harder still to see."
    return catalogue.PRIVACY_NOISE(text)
