"""Applies a site's policy. Messages name columns and rules, never values or counts."""

import numpy as np

from fedextend.arrays import Flags, Indices, Integers
from fedextend.errors import LimitError, PolicyError, listed
from fedextend.limits import MAX_INFERRED_LEVELS, MAX_LEVELS
from fedextend.protocol import queries
from fedextend.protocol.messages import Sum
from fedextend.site.policy import Policy
from fedextend.site.table import Table, columns_of

_USE_SECURE_SUMS = 'Use aggregation="masked" or "paillier"'
_FEDCSL_VOTES = (queries.NeighbourVotes, queries.OrientationVotes)
_SUMS_OF_VALUES = (queries.Spreads, queries.Moments, queries.FeatureCovariances)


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


def check_request(policy: Policy, request: Sum) -> None:
    """The rules that need no rows."""
    secure = request.aggregation != "plain"
    if policy.require_secure and not secure:
        raise PolicyError(f"it answers only in secure sums. {_USE_SECURE_SUMS}.", "require_secure")
    if secure and len(request.roster) < policy.min_sites:
        raise PolicyError(
            f"a secure sum needs at least {policy.min_sites} sites. Add sites to the study.",
            "min_sites",
        )
    asked = {query.statistic for query in request.queries}
    if request.resample is not None:
        asked.add("resamples")
    if policy.statistics is not None and (withheld := sorted(asked - set(policy.statistics))):
        remedy = 'Use variant "S" or "ML"' if "per_site" in withheld else "Choose another method"
        raise PolicyError(
            f"it does not offer {listed(withheld)}. {remedy}, or ask its steward.", "statistics"
        )
    if "per_site" in asked and (policy.require_secure or (secure and policy.min_sites > 1)):
        raise PolicyError(
            'this variant shows each site\'s own share. Use variant "S" or "ML".',
            "require_secure" if policy.require_secure else "min_sites",
        )


def check_query(policy: Policy, table: Table, query: queries.Query, in_clear: bool) -> None:
    """The rules that are checked before anything is computed."""
    check_rows(policy, table.rows)
    _check_conditioning(policy, query)
    if policy.max_levels is not None:
        levels = np.append(table.schema.levels, 0)
        used = np.arange(len(levels)) if isinstance(query, _FEDCSL_VOTES) else query.columns
        widest = used.flat[levels[used].argmax()]
        check_levels(policy, table.schema.names[widest], levels[widest], rows=2**40)
    if isinstance(query, (*_FEDCSL_VOTES, queries.SeparationVotes, queries.Completeness)):
        return
    for rule, broken in _too_fine(policy, table, query).items():
        if broken.any():
            reason = {
                "min_rows": f"leave fewer than {policy.min_rows} complete rows",
                "max_cells_per_row": "make a table with too many cells for the site's rows",
            }[rule]
            raise PolicyError(
                f"columns {_names(table, query.columns[broken.argmax()])} {reason}. "
                "Use fewer variables, or ones with fewer levels and gaps.",
                rule,
                map(columns_of, query.columns[broken]),
            )
    if in_clear and policy.min_cell > 1 and isinstance(query, _SUMS_OF_VALUES):
        for column in np.unique(query.columns[query.columns != queries.PAD]).tolist():
            if table.distinct_values(column) <= MAX_INFERRED_LEVELS:
                raise PolicyError(
                    f"column {table.schema.names[column]!r} has so few values that its moments "
                    f"would give away a table. {_USE_SECURE_SUMS}.",
                    "min_cell",
                )


def allowed_items(policy: Policy, table: Table, query: queries.Query) -> Flags:
    allowed = np.ones(len(query.columns), bool)
    for broken in _too_fine(policy, table, query).values():
        allowed &= ~broken
    return allowed


def check_clear_answer(
    policy: Policy, table: Table, query: queries.Query, answer: Integers
) -> None:
    """The rule on small cells, which only the counts themselves can settle."""
    if policy.min_cell > 1 and query.statistic in ("counts", "quantiles"):
        small = (answer > 0) & (answer < policy.min_cell)
        if small.any():
            ends = np.cumsum(query.item_sizes(table.schema, 1))
            item = query.columns[np.searchsorted(ends, small.argmax(), side="right")]
            raise PolicyError(
                f"the table over {_names(table, item)} has a cell under {policy.min_cell}, and "
                f'would go in the clear. {_USE_SECURE_SUMS}, or sites="stratified".',
                "min_cell",
            )


def _check_conditioning(policy: Policy, query: queries.Query) -> None:
    if policy.max_conditioning is None:
        return
    used = query.columns != queries.PAD
    asked = int(used.sum(axis=1).max()) - 2
    if isinstance(query, _FEDCSL_VOTES):
        asked = query.max_conditioning
    if asked > policy.max_conditioning:
        raise PolicyError(
            f"the query conditions on {asked} variables and at most {policy.max_conditioning} are "
            "allowed. Bound the search (max_k= in pc, depth= in fci), or use FedPC, which keeps to "
            "the limit.",
            "max_conditioning",
        )


def _too_fine(policy: Policy, table: Table, query: queries.Query) -> dict[str, Flags]:
    """For each rule on single items, the items that break it."""
    if not policy.min_rows and policy.max_cells_per_row is None:
        return {}
    with_gaps = getattr(query, "with_gaps", False)
    rows = np.full(len(query.columns), table.rows)
    if not with_gaps:
        rows = table.complete_rows(query.columns)
    if isinstance(query, queries.CanonicalMoments) and query.train_fraction:
        rows = np.round(rows * min(query.train_fraction, 1 - query.train_fraction))
    broken = {"min_rows": rows < policy.min_rows}
    if policy.max_cells_per_row is not None and isinstance(query, queries.Tables):
        cells = table.schema.cells(query.columns, with_gaps)
        broken["max_cells_per_row"] = cells > policy.max_cells_per_row * rows
    return broken


def _names(table: Table, item: Indices) -> str:
    return listed(table.schema.names[column] for column in columns_of(item))
