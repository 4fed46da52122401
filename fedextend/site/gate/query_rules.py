"""The rules on what a query asks: how many columns, levels and cells, over how many rows.

A curved term with a narrow scale picks out the rows near its centre. So a guarded site takes one
centre and scale for a column in a query. The centre must lie in the pinned range, and the scale
must be at least 1/32 of that range, or else about a fifth to a tenth of the site's own spread.
"""

import math

import numpy as np

from fedextend.arrays import Array, Flags
from fedextend.errors import PolicyError, SiteError
from fedextend.protocol import queries
from fedextend.protocol.queries import PAD
from fedextend.protocol.schema import Schema
from fedextend.protocol.spelling import label_key
from fedextend.site.gate import plan, rounding
from fedextend.site.gate.column_rules import check_levels
from fedextend.site.gate.policy import Policy
from fedextend.site.gate.seat import Seat
from fedextend.site.table.sample import Sample, columns_of
from fedextend.stats import curves

# The cuts with which `bins=` narrows one quantile in one round.
_CUTS_OF_A_BRACKET = 17
# A scale may be this share of the pinned range, or else this share of the site's own spread.
_SHARE_OF_RANGE = 1 / 32
_SHARE_OF_SPREAD = 1 / 4
# The spread of a level that one row in a million has.
_LEAST_SCALE_OF_LEVELS = 2.0**-10


def few_columns(sample: Sample, query: queries.Query, seat: Seat) -> None:
    if seat.policy.max_conditioning is not None:
        _check_conditioning(seat.policy, int((query.columns != PAD).sum(axis=1).max()) - 2)


def few_levels(sample: Sample, query: queries.Query, seat: Seat) -> None:
    check_widest(seat.policy, sample.schema, query.columns)


def models_allowed(sample: Sample, query: queries.Scores, seat: Seat) -> None:
    if not seat.policy.allows_models:
        raise PolicyError(
            'it gives no models. A study\'s plan allows them with "effects" among its methods.',
            "statistics",
        )


def enough_rows(sample: Sample, query: queries.Query, seat: Seat, share: float = 1) -> None:
    """`share` is the part of an item's rows that the answer rests on."""
    least = seat.policy.min_rows
    if least:
        broken = np.round(share * seat.policy.counted(sample.sizes(query.columns))) < least
        _refuse(sample, query, broken, "min_rows", f"leave fewer than {least} complete rows")


def enough_rows_in_each_part(sample: Sample, query: queries.RankMoments, seat: Seat) -> None:
    enough_rows(sample, query, seat, min(query.train_fraction, 1 - query.train_fraction) or 1)


def coarse_cells(sample: Sample, query: queries.Query, seat: Seat) -> None:
    reason = "make a table with too many cells for the site's rows"
    _refuse(sample, query, _too_fine(sample, query, seat.policy), "max_cells_per_row", reason)


ON_COLUMNS = (few_columns, few_levels)
ON_ROWS = (*ON_COLUMNS, enough_rows)
ON_TABLES = (*ON_ROWS, coarse_cells)


def allowed_tables(sample: Sample, query: queries.Tables, policy: Policy) -> Flags:
    """The items that keep to `enough_rows` and `coarse_cells`."""
    enough = policy.counted(sample.sizes(query.columns)) >= policy.min_rows
    return enough & ~_too_fine(sample, query, policy)


def bounded_search(
    sample: Sample, query: queries.NeighbourVotes | queries.OrientationVotes, seat: Seat
) -> None:
    """The site searches all its columns, whichever the items name."""
    _check_conditioning(seat.policy, query.max_conditioning)
    check_widest(seat.policy, sample.schema, np.arange(len(sample.schema.columns)))


def few_bins(sample: Sample, query: queries.Histograms, seat: Seat) -> None:
    """Each item seeks one cut point, so a column's items make its levels."""
    most = seat.policy.max_levels
    if most is None:
        return
    items = np.bincount(query.columns[:, 0])
    if items.max() * math.ceil(query.cuts.shape[1] / _CUTS_OF_A_BRACKET) >= most:
        raise PolicyError(
            f"column {sample.schema.names[items.argmax()]!r} would be cut into more than {most} "
            "levels. Ask for fewer bins.",
            "max_levels",
        )


def check_width(sample: Sample, query: queries.Query, policy: Policy) -> None:
    """The plan's limit, which holds for every query."""
    kind, name = query.kind, type(query).__name__
    most = policy.widest_table(kind, name)
    if most is None:
        return
    wide = query.columns[(query.columns != PAD).sum(axis=1) > most]
    if kind == "moments" and len(wide):
        # Without gaps, the moments of many columns are only those of their pairs.
        wide = wide[sample.complete_rows(wide) < sample.rows]
    if len(wide):
        raise PolicyError(
            f"the table over {sample.named(wide[0])} is wider than {most} columns. Use FedBOSS, "
            'votes, FedCopula or sites="stratified", or have the stewards add '
            f"{plan.methods_needing(kind, name)[0]!r} to the methods of the plan.",
            "max_table_columns",
        )


def sound_scales(sample: Sample, query: queries.Moments | queries.Products, seat: Seat) -> None:
    check_scales(sample, query.rows, seat)


def check_scales(sample: Sample, rows: queries.Rows, seat: Seat) -> None:
    """A narrow curve around one patient's value would pick that patient out."""
    if not seat.policy.codebook:
        return
    bends = {bend.column: bend for bend in rows.bends}
    scalings: dict[int, tuple[float, float]] = {}
    for term in rows.terms:
        column, scaling = term.column, (term.centre, term.scale)
        is_sound = is_sound_scale(sample, term)
        if column in bends:
            _, origin, unit = bends[column]
            spread = rounding.rough_spread(curves.bent(sample.numbers(column), origin, unit))
            # A bend is steep at its origin, so only zero may be that.
            is_sound = origin == 0 and term.scale >= _SHARE_OF_SPREAD * spread
        one_curve = sample.is_categorical(column) or scalings.setdefault(column, scaling) == scaling
        if not (is_sound and one_curve):
            raise PolicyError(
                f"the centre or scale of column {sample.schema.names[column]!r} could single out a "
                "row. Use one centre in its range and one scale near its spread. If this site "
                "varies far more than the others, check its units or pin a narrower range.",
                "codebook",
            )


def is_sound_scale(sample: Sample, term: queries.Term) -> bool:
    low, high, least = _bounds(sample, term.column)
    # Sums are rough, so an honest centre can lie a hair outside.
    hair = term.scale / 64
    return low - hair <= term.centre <= high + hair and term.scale >= least


def check_roles(sample: Sample, query: queries.Query) -> None:
    if unknown := [role for role in sample.schema.roles.in_use if role not in query.honours]:
        raise SiteError(f"{type(query).__name__} cannot honour {unknown[0]}=. Use FedBOSS.")


def _bounds(sample: Sample, index: int) -> tuple[float, float, float]:
    """The lowest and the highest centre, and the least scale."""
    column = sample.schema.columns[index]
    if column.levels:
        numbers = [key for key in map(label_key, column.levels) if not isinstance(key, str)]
        ends = [0, len(column.levels), *numbers]
        return min(ends), max(ends), _LEAST_SCALE_OF_LEVELS
    low, high = column.range or (-math.inf, math.inf)
    spread = sample.remember(
        ("spread", index), lambda: rounding.rough_spread(sample.numbers(index))
    )
    return low, high, min(_SHARE_OF_RANGE * (high - low), _SHARE_OF_SPREAD * spread)


def _check_conditioning(policy: Policy, asked: int) -> None:
    if policy.max_conditioning is not None and asked > policy.max_conditioning:
        raise PolicyError(
            f"the query conditions on {asked} variables and at most {policy.max_conditioning} are "
            "allowed. Bound the search (max_k= in pc, depth= in fci), or use FedPC, which keeps to "
            "the limit.",
            "max_conditioning",
        )


def check_widest(policy: Policy, schema: Schema, columns: Array) -> None:
    if policy.max_levels is not None:
        levels = np.append(schema.levels, 0)
        widest = columns.flat[levels[columns].argmax()]
        check_levels(policy, schema.names[widest], levels[widest])


def _too_fine(sample: Sample, query: queries.Query, policy: Policy) -> Flags:
    if policy.max_cells_per_row is None or not query.is_of_tables:
        return np.zeros(len(query.columns), bool)
    with_gaps = getattr(query, "with_gaps", False)
    sizes = policy.counted(sample.size() if with_gaps else sample.sizes(query.columns))
    return sample.schema.cells(query.columns, with_gaps) > policy.max_cells_per_row * sizes


def _refuse(sample: Sample, query: queries.Query, broken: Flags, rule: str, reason: str) -> None:
    if broken.any():
        raise PolicyError(
            f"columns {sample.named(query.columns[broken.argmax()])} {reason}. "
            "Use fewer variables, or ones with fewer levels and missing values.",
            rule,
            map(columns_of, query.columns[broken]),
        )
