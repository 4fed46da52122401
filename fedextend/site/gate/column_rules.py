"""What a site says of its columns outside any sum: their names, their labels, and hints.

Under any policy but the open one:

- A rare label is counted if another site or the codebook names it, and is otherwise read as
  missing, with a caveat. An analyst who guesses a rare label can confirm the guess.
- A column that the site reads as IDs, dates or text is never categorical, unless its levels are
  pinned.
- A first row of which a cell comes again in its own column is not taken for a header, unless the
  policy lists the `columns`. A first row whose cells are all unique can still pass for one.
- An error about a cell names its column. The row number goes only to the site's own log.
"""

import contextlib
import math

import numpy as np
from msgspec.structs import replace

from fedextend.arrays import Integers, Reals, where_true
from fedextend.errors import LimitError, PolicyError, SchemaError, SiteError
from fedextend.limits import MAX_INFERRED_LEVELS, MAX_LEVELS
from fedextend.protocol import messages as wire
from fedextend.protocol.schema import Column, Schema
from fedextend.protocol.spelling import Label, label_key
from fedextend.site.gate import request_rules, rounding
from fedextend.site.gate.policy import Policy
from fedextend.site.quality import hints
from fedextend.site.table import decoding, people
from fedextend.site.table.raw_table import RawTable
from fedextend.site.table.reading.column import RawColumn
from fedextend.site.table.sample import Sample

_WITNESSES_FOR_EACH = 3
# A range may clip this share of a column, or a few stray values.
_MOST_CLIPPED, _FEW_STRAYS = 0.1, 2


def check_header(raw: RawTable) -> None:
    """Names leave the site, so one that is also a value of its column is taken for a cell."""
    names = raw.real_names
    counted = [int(name) for name in names if name.isdecimal()]
    numbered = len(counted) >= max(len(names) - 1, 1) and counted == sorted(set(counted))
    if not counted and _most_names_are_no_cells(raw):
        return
    for column in raw.columns.values():
        if not (numbered and column.name.isdecimal()) and column.holds(column.name):
            raise SchemaError(
                f"its first row looks like data: the name of column {names.index(column.name) + 1} "
                "comes again among its values. Add a header row. If there is one, rename that "
                "column, or list the names under 'columns' in the policy."
            )


def _most_names_are_no_cells(raw: RawTable) -> bool:
    """As where a column "urban" has the levels urban and rural, beside columns that are plain."""
    columns = raw.columns.values()
    if not all(isinstance(label_key(column.name), str) for column in columns):
        return False
    # In a column of numbers, or of a few common labels, a first cell would be like the rest.
    telling = (
        c
        for c in columns
        if c.is_measured
        or (len(c.values) and (np.isfinite(c.numbers).all() or c.rows_of_values.min() > 1))
    )
    unlike = sum(not column.holds(column.name) for column in telling)
    return unlike >= _WITNESSES_FOR_EACH * max(sum(each.holds(each.name) for each in columns), 1)


def _offered(raw: RawTable, name: str, or_empty: bool) -> RawColumn:
    if raw.withholds_columns and not or_empty and not raw.find(name):
        raise PolicyError(f"column {name!r} is not offered. Leave it out.", "columns")
    return raw.column(name, or_empty)


def check_levels(policy: Policy, name: str, levels: int, size: float = math.inf) -> None:
    remedy = "Exclude it, merge its levels, or read it as continuous."
    if policy.max_levels is not None and levels > policy.max_levels:
        raise PolicyError(
            f"column {name!r} has more than {policy.max_levels} levels. {remedy}", "max_levels"
        )
    if policy.max_cells_per_row is not None and levels > policy.max_cells_per_row * size:
        raise PolicyError(
            f"column {name!r} has too many levels for the site's rows. {remedy}",
            "max_cells_per_row",
        )
    if levels > MAX_LEVELS:
        raise LimitError(f"column {name!r} has more than {MAX_LEVELS:,} levels. {remedy}")


def _check_is_category(raw: RawTable, policy: Policy, name: str) -> None:
    if not policy.is_open and raw.column(name, or_empty=True).identifies:
        raise PolicyError(
            f"column {name!r} looks like IDs, dates or free text, which never leave as labels. "
            "Exclude it, or have the steward recode it or pin its levels.",
            "columns",
        )


def check_schema(raw: RawTable, policy: Policy, schema: Schema) -> None:
    """The analyst's own levels and cuts are held to the same rules as the site's."""
    if schema.roles.count:
        raise PolicyError(
            "its rules count people, so only its steward can say that a row stands for several. "
            'Ask the steward to pin role = "count" in a codebook, or to give each person a row.',
            "columns",
        )
    for column in decoding.columns_to_read(schema):
        _offered(raw, column.name, column.partial)
        if column.cuts is not None:
            check_levels(policy, column.name, len(column.cuts) + 1)
        elif column.levels:
            _check_is_category(raw, policy, column.name)


def list_levels(raw: RawTable, policy: Policy, request: wire.ListLevels) -> wire.Levels:
    if policy.codebook:
        raise PolicyError(
            "it sends no labels of its own. Use its pinned codebook, without types=.", "codebook"
        )
    clusters = (
        people.clusters_of(_offered(raw, request.cluster, False)) if request.cluster else None
    )
    size = raw.rows if clusters is None else int(clusters.max()) + 1
    request_rules.check_size(policy, size)

    def named(name: str, column: RawColumn) -> tuple[Label, ...]:
        check_levels(policy, name, column.n_labels, size)
        _check_is_category(raw, policy, name)
        if policy.min_cell <= 1:
            return tuple(column.used_labels())
        return tuple(
            column.used_labels(people.people_of_values(column, clusters) >= policy.min_cell)
        )

    if len(set(request.names)) < len(request.names):
        raise SiteError("the request names a column twice.")
    if request.agreed:
        unnamed = [
            column.name for column in request.agreed if _loses_rows(raw, policy, column, clusters)
        ]
        return wire.Levels((), withheld=tuple(unnamed))
    labels, withheld, spellings = [], [], {}
    places: dict[str, tuple[int, ...]] = {}
    sequences: dict[str, tuple[int, ...]] = {}
    for name in request.names:
        column = _offered(raw, name, request.partial)
        shown = named(name, column)
        labels.append(shown)
        if order := column.places(shown):
            (places if column.ordered else sequences)[name] = order
        if name in request.spelt and column.as_written is not column:
            column = column.as_written
            shown = spellings[name] = named(name, column)
        if len(shown) < column.n_labels:
            withheld.append(name)
    return wire.Levels(tuple(labels), places, tuple(withheld), spellings, sequences)


def _loses_rows(raw: RawTable, policy: Policy, column: Column, clusters: Integers | None) -> bool:
    _check_is_category(raw, policy, column.name)
    held = decoding.as_needed(_offered(raw, column.name, column.partial), column)
    return bool(decoding.too_rare_to_name(held, column, clusters, policy.min_cell).any())


def inspect(sample: Sample, policy: Policy) -> wire.Inspection:
    request_rules.check_size(policy, sample.size())
    found, roles = {}, sample.schema.roles
    for column in decoding.columns_to_read(sample.schema):
        # A cell that cannot be read stops only the fits that use its column.
        with contextlib.suppress(SchemaError):
            if hints.holds_numbers(column) and column not in (
                roles.cluster,
                roles.count,
                roles.matched,
            ):
                numbers = sample.numbers_in(column)
                if sample.size(np.isfinite(numbers)) >= max(policy.fewest_rows, 2):
                    found[column.name] = _hints(sample, column, numbers, policy)
    for outcome in roles.survival:
        with contextlib.suppress(SchemaError):
            levels, name = sample.levels_in(outcome.event), outcome.stop.name
            times = sample.numbers_in(outcome.stop)[levels >= 0]
            if hints.lacks_times(times, levels[levels >= 0] == outcome.event_level):
                found[name] = replace(found.get(name, wire.Hints()), lacks_times=True)
    return wire.Inspection(found)


def _hints(sample: Sample, column: Column, numbers: Reals, policy: Policy) -> wire.Hints:
    finite = np.sort(where_true(numbers, np.isfinite(numbers)))
    is_measured = not column.levels or column.cuts is not None
    codes = hints.gap_codes(finite, is_measured)
    named = tuple(code for code in codes if sample.size(numbers == code) >= policy.min_cell)
    # A code that is too rare to name stays in, or the mean would give it away.
    rest = finite[~np.isin(finite, named)] if named else finite
    values = hints.distinct(rest)
    clipped = sample.clipped_rows(column) > max(_MOST_CLIPPED * len(finite), _FEW_STRAYS)
    if not is_measured or not len(values):
        return wire.Hints(named, clipped=clipped)
    in_clear = not policy.require_secure and "plain" in (policy.aggregations or ["plain"])
    varied = policy.min_cell <= 1 or len(values) > MAX_INFERRED_LEVELS
    # One value that all hold would be each person's, unless it is their weight.
    varied &= len(values) > 1 or column == sample.schema.roles.weights
    shown = (
        rounding.mean_and_spread(rest) if in_clear and varied and policy.offers("moments") else ()
    )
    coded = len(values) > 1 and hints.looks_like_codes(column.name, values, len(rest))
    mean, spread = shown or (None, None)
    return wire.Hints(named, coded, mean, spread, hints.strays(values), clipped)
