"""Which of its labels a site names."""

from fedextend.errors import PolicyError, SiteError
from fedextend.protocol.messages import Levels, ListLevels
from fedextend.protocol.schema import Column, Schema
from fedextend.site.gate import rules
from fedextend.site.gate.policy import Policy
from fedextend.site.table import decoding
from fedextend.site.table.raw_table import RawTable


def list_levels(raw: RawTable, policy: Policy, request: ListLevels) -> Levels:
    if policy.codebook:
        raise PolicyError(
            "it sends no labels of its own. Use its pinned codebook, without types=.", "codebook"
        )
    rules.check_rows(policy, raw.rows)
    if len(set(request.names)) < len(request.names):
        raise SiteError("the request names a column twice.")
    if request.agreed:
        unnamed = [column.name for column in request.agreed if _loses_rows(raw, policy, column)]
        return Levels((), withheld=tuple(unnamed))
    labels, places, withheld, spellings = [], {}, [], {}
    for name in request.names:
        column = raw.column(name, request.partial)
        held = len(column.used_labels())
        rules.check_levels(policy, name, held, raw.rows)
        _check_is_category(raw, policy, name)
        labels.append(own := column.used_labels(policy.min_cell))
        if order := column.places(own):
            places[name] = order
        written = column.as_written if name in request.spelt else column
        if written is not column:
            rules.check_levels(policy, name, held := len(written.used_labels()), raw.rows)
            spellings[name] = tuple(own := written.used_labels(policy.min_cell))
        if len(own) < held:
            withheld.append(name)
    return Levels(tuple(map(tuple, labels)), places, tuple(withheld), spellings)


def check_schema(raw: RawTable, policy: Policy, schema: Schema) -> None:
    """The analyst's own levels and cuts are held to the same rules as the site's."""
    for column in schema.columns:
        if column.cuts is not None:
            rules.check_levels(policy, column.name, len(column.cuts) + 1, rows=2**40)
        elif column.levels:
            _check_is_category(raw, policy, column.name)


def _check_is_category(raw: RawTable, policy: Policy, name: str) -> None:
    if not policy.is_open and raw.column(name, or_empty=True).identifies:
        raise PolicyError(
            f"column {name!r} looks like IDs, dates or free text, which never leave as labels. "
            "Exclude it, or have the steward recode it or pin its levels.",
            "columns",
        )


def _loses_rows(raw: RawTable, policy: Policy, column: Column) -> bool:
    _check_is_category(raw, policy, column.name)
    own = decoding.as_needed(raw.column(column.name, column.partial), column)
    unlisted = decoding.levels_of(own, column) == decoding.UNLISTED
    return bool((unlisted & (own.rows_of_values < policy.min_cell)).any())
