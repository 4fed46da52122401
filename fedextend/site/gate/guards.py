"""The rules that a plan adds: on rosters, on wide tables, and on centres and scales."""

import math

import numpy as np

from fedextend.errors import PolicyError, listed
from fedextend.protocol import queries
from fedextend.protocol.spelling import label_key
from fedextend.site.gate import plan
from fedextend.site.gate.policy import Policy
from fedextend.site.gate.rules import Seat
from fedextend.site.table.sample import Table, columns_of

# A scale may be this share of the pinned range, or else this share of the site's own spread.
_SHARE_OF_RANGE = 1 / 32
_SHARE_OF_SPREAD = 1 / 4
# The spread of a level that one row in a million has.
_LEAST_SCALE_OF_LEVELS = 2.0**-10


def check_roster(policy: Policy, asked: tuple[str, ...], study: tuple[str, ...]) -> None:
    """The same total over two rosters differs by the share of the sites that only one has."""
    if policy.subsets is not None and set(asked) not in map(set, [study, *policy.subsets]):
        raise PolicyError(
            "it answers only in sums over the whole study, or over a subset that its plan lists. "
            "Count every site in, or agree a new plan with the stewards.",
            "subsets",
        )


def check_width(table: Table, query: queries.Query, kind: str, policy: Policy) -> None:
    name = type(query).__name__
    if (most := policy.widest_table(kind, name)) is None:
        return
    wide = query.columns[(query.columns != queries.PAD).sum(axis=1) > most]
    if kind == "moments" and len(wide):
        # Without gaps, the moments of many columns are only those of their pairs.
        wide = wide[table.complete_rows(wide) < table.rows]
    if len(wide):
        names = listed(table.schema.names[column] for column in columns_of(wide[0]))
        raise PolicyError(
            f"the table over {names} is wider than {most} columns. Use FedBOSS, votes, FedCopula "
            'or sites="stratified", or have the stewards add '
            f"{plan.methods_needing(kind, name)[0]!r} to the methods of the plan.",
            "max_table_columns",
        )


def sound_scales(table: Table, query: queries.Moments | queries.BlockMoments, seat: Seat) -> None:
    """A narrow curve around one patient's value would pick that patient out."""
    if not seat.policy.codebook:
        return
    for index in np.unique(query.columns[query.columns != queries.PAD]).tolist():
        own = query.columns == index
        centres, scales = query.centres[own], query.scales[own]
        low, high, least = _bounds(table, index)
        # Sums are rough, so an honest centre can lie a hair outside.
        sound = (scales >= least) & (centres >= low - scales / 64) & (centres <= high + scales / 64)
        one_curve = table.is_categorical(index) or np.ptp(centres) == np.ptp(scales) == 0
        if not (sound.all() and one_curve):
            raise PolicyError(
                f"the centre or scale of column {table.schema.names[index]!r} could single out a "
                "row. Use one centre in its range and one scale near its spread. If this site "
                "varies far more than the others, check its units or pin a narrower range.",
                "codebook",
            )


def _bounds(table: Table, index: int) -> tuple[float, float, float]:
    """The lowest and the highest centre, and the least scale."""
    column = table.schema.columns[index]
    if column.levels:
        numbers = [key for key in map(label_key, column.levels) if not isinstance(key, str)]
        ends = [0, len(column.levels), *numbers]
        return min(ends), max(ends), _LEAST_SCALE_OF_LEVELS
    low, high = column.range or (-math.inf, math.inf)
    spread = table.remember(("spread", index), lambda: _rough_spread(table, index))
    return low, high, min(_SHARE_OF_RANGE * (high - low), _SHARE_OF_SPREAD * spread)


def _rough_spread(table: Table, index: int) -> float:
    """Rounded down to a power of two, which is all that refusals can tell of it."""
    numbers = table.numbers(index)
    numbers = numbers[~np.isnan(numbers)]
    spread = np.abs(numbers - np.median(numbers)).mean() if len(numbers) else 0
    return math.ldexp(0.5, math.frexp(spread)[1]) if spread else 0.0
