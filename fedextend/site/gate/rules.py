"""The disclosure rules. Messages name columns and rules, never values or counts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fedextend.arrays import Array, Flags, Indices, Integers
from fedextend.errors import LimitError, PolicyError, listed
from fedextend.limits import MAX_INFERRED_LEVELS, MAX_LEVELS
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import to_fixed
from fedextend.protocol.messages import Sum
from fedextend.site.gate.policy import Policy
from fedextend.site.table.sample import Table, columns_of

_USE_SECURE_SUMS = 'Use aggregation="masked" or "paillier"'
# A site's share of a test statistic is rounded to this.
STATISTIC_STEP = 2.0**-6


class Seat(NamedTuple):
    """What a site knows of its own place in a round."""

    position: int
    n_sites: int
    policy: Policy
    threads: int
    in_clear: bool

    def coarse(self, shares: ArrayLike, step: float = STATISTIC_STEP) -> Integers:
        """In fixed point, and rounded under a policy: a total's fraction could tell the shares."""
        return to_fixed(shares if self.policy.is_open else np.rint(np.divide(shares, step)) * step)


# Each raises PolicyError: the first kind before anything is computed, the second on the answer.
Rule = Callable[[Table, Any, Seat], None]
AnswerRule = Callable[[Table, Any, Seat, Integers], None]


def check_rows(policy: Policy, rows: int) -> None:
    if rows < policy.min_rows:
        raise PolicyError(
            f"it has fewer than {policy.min_rows} rows. Leave the site out.", "min_rows"
        )


def check_levels(policy: Policy, name: str, levels: int, rows: int) -> None:
    remedy = "Exclude it, merge its levels, or read it as continuous."
    if policy.max_levels is not None and levels > policy.max_levels:
        raise PolicyError(
            f"column {name!r} has more than {policy.max_levels} levels. {remedy}", "max_levels"
        )
    if policy.max_cells_per_row is not None and levels > policy.max_cells_per_row * rows:
        raise PolicyError(
            f"column {name!r} has too many levels for the site's rows. {remedy}",
            "max_cells_per_row",
        )
    if levels > MAX_LEVELS:
        raise LimitError(f"column {name!r} has more than {MAX_LEVELS:,} levels. {remedy}")


def check_aggregation(policy: Policy, aggregation: str) -> None:
    if policy.aggregations is not None and aggregation not in policy.aggregations:
        offered = " or ".join(f'aggregation="{mode}"' for mode in policy.aggregations)
        raise PolicyError(
            f"it takes no part in {aggregation} sums. Use {offered or 'other sites'}.",
            "aggregations",
        )


def check_request(policy: Policy, request: Sum, kinds: set[str]) -> None:
    """The rules that need no rows."""
    if policy.epsilon and (kinds != {"noisy"} or request.resample is not None):
        raise PolicyError(
            "it is differentially private, and this has no private form. Use discover or FedBOSS, "
            "and then FedLRT, FedBIC, surrogate_rows or a linear effect, which reuse their "
            "summary.",
            "epsilon",
        )
    check_aggregation(policy, request.aggregation)
    secure = request.aggregation != "plain"
    if policy.require_secure and not secure:
        raise PolicyError(f"it answers only in secure sums. {_USE_SECURE_SUMS}.", "require_secure")
    if secure and len(request.roster) < policy.min_sites:
        raise PolicyError(
            f"a secure sum needs at least {policy.min_sites} sites. Add sites to the study, "
            "or leave fewer out.",
            "min_sites",
        )
    asked = kinds if request.resample is None else kinds | {"resamples"}
    if withheld := sorted(kind for kind in asked if not policy.offers(kind)):
        remedy = 'Use variant "S" or "ML"' if "per_site" in withheld else "Choose another method"
        if withheld == ["regression"]:
            remedy = 'A study\'s plan allows it with "effects" among its methods. Add that'
        raise PolicyError(
            f"it does not offer {listed(withheld)}. {remedy}, or ask its steward.", "statistics"
        )
    if "per_site" in asked and (policy.require_secure or (secure and policy.min_sites > 1)):
        raise PolicyError(
            'this variant shows each site\'s own share. Use variant "S" or "ML".',
            "require_secure" if policy.require_secure else "min_sites",
        )


def check_conditioning(policy: Policy, asked: int) -> None:
    if policy.max_conditioning is not None and asked > policy.max_conditioning:
        raise PolicyError(
            f"the query conditions on {asked} variables and at most {policy.max_conditioning} are "
            "allowed. Bound the search (max_k= in pc, depth= in fci), or use FedPC, which keeps to "
            "the limit.",
            "max_conditioning",
        )


def check_widest(policy: Policy, table: Table, columns: Array) -> None:
    if policy.max_levels is not None:
        levels = np.append(table.schema.levels, 0)
        widest = columns.flat[levels[columns].argmax()]
        check_levels(policy, table.schema.names[widest], levels[widest], rows=2**40)


def few_columns(table: Table, query: queries.Query, seat: Seat) -> None:
    if seat.policy.max_conditioning is not None:
        check_conditioning(seat.policy, int((query.columns != queries.PAD).sum(axis=1).max()) - 2)


def few_levels(table: Table, query: queries.Query, seat: Seat) -> None:
    check_widest(seat.policy, table, query.columns)


def enough_rows(table: Table, query: queries.Query, seat: Seat, share: float = 1) -> None:
    """`share` is the part of an item's rows that the answer rests on."""
    if least := seat.policy.min_rows:
        broken = np.round(share * table.complete_rows(query.columns)) < least
        _refuse(table, query, broken, "min_rows", f"leave fewer than {least} complete rows")


def coarse_cells(table: Table, query: queries.Tables, seat: Seat) -> None:
    reason = "make a table with too many cells for the site's rows"
    _refuse(table, query, _too_fine(table, query, seat.policy), "max_cells_per_row", reason)


def no_disguised_table(table: Table, query: queries.Query, seat: Seat) -> None:
    if seat.in_clear and seat.policy.min_cell > 1:
        for column in np.unique(query.columns[query.columns != queries.PAD]).tolist():
            if table.distinct_values(column) <= MAX_INFERRED_LEVELS:
                raise PolicyError(
                    f"column {table.schema.names[column]!r} has so few values that its moments "
                    f"would give away a table. {_USE_SECURE_SUMS}.",
                    "min_cell",
                )


def no_small_cells(table: Table, query: queries.Query, seat: Seat, answer: Integers) -> None:
    least = seat.policy.min_cell
    if least > 1 and (small := (answer > 0) & (answer < least)).any():
        ends = np.cumsum(query.item_sizes(table.schema, 1))
        item = query.columns[np.searchsorted(ends, small.argmax(), side="right")]
        raise PolicyError(
            f"the table over {_names(table, item)} has a cell under {least}, and "
            f'would go in the clear. {_USE_SECURE_SUMS}, or sites="stratified".',
            "min_cell",
        )


ON_COLUMNS = (few_columns, few_levels)
ON_ROWS = (*ON_COLUMNS, enough_rows)
ON_TABLES = (*ON_ROWS, coarse_cells)
ON_VALUES = (*ON_ROWS, no_disguised_table)


def allowed_tables(table: Table, query: queries.Tables, policy: Policy) -> Flags:
    return (table.complete_rows(query.columns) >= policy.min_rows) & ~_too_fine(
        table, query, policy
    )


def _rows(table: Table, query: queries.Query) -> Integers:
    if getattr(query, "with_gaps", False):
        return np.full(len(query.columns), table.rows)
    return table.complete_rows(query.columns)


def _too_fine(table: Table, query: queries.Tables, policy: Policy) -> Flags:
    if policy.max_cells_per_row is None:
        return np.zeros(len(query.columns), bool)
    cells = table.schema.cells(query.columns, getattr(query, "with_gaps", False))
    return cells > policy.max_cells_per_row * _rows(table, query)


def _refuse(table: Table, query: queries.Query, broken: Flags, rule: str, reason: str) -> None:
    if broken.any():
        raise PolicyError(
            f"columns {_names(table, query.columns[broken.argmax()])} {reason}. "
            "Use fewer variables, or ones with fewer levels and gaps.",
            rule,
            map(columns_of, query.columns[broken]),
        )


def _names(table: Table, item: Indices) -> str:
    return listed(table.schema.names[column] for column in columns_of(item))
