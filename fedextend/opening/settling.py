"""What a guarded site's steward settles before it serves, since no analyst can see it."""

from collections.abc import Collection

from fedextend import catalogue
from fedextend.errors import OptionError
from fedextend.federation.quality.stops import stops_for
from fedextend.federation.quality.wording import with_remedies
from fedextend.federation.schema.preparation import Preparation
from fedextend.federation.setup import open_federation
from fedextend.protocol.codebook import Entry
from fedextend.protocol.spelling import name_key
from fedextend.site.gate.pinning import pinned_table
from fedextend.site.site import Site
from fedextend.site.table.reading.loading import TableSource
from fedextend.transports.in_process import InProcessTransport


def require_fit_to_serve(
    name: str, site: Site, data: TableSource, checked: Collection[str]
) -> None:
    """Looks for the stops of a search in the pinned table. Nothing leaves the process."""
    book = site.policy.codebook or {}
    keys = set(map(name_key, [*checked, *(n for n, entry in book.items() if entry.checked)]))
    lines = [
        f"The codebook does not fit its file. {misfit} Look for other units or codes, and mend "
        "the file or the codebook. If the values are right, pass --checked (or --accept-clipped) "
        "with the column's name."
        for misfit in site.misfits
        if misfit.is_serious and name_key(misfit.column) not in keys
    ]
    lines += [
        f"Column {column!r} looks like an ID that repeats, and the codebook leaves it out. List it "
        'with role = "cluster", or pass --checked with its name if the rows are independent.'
        for column in site.repeating_ids
    ]
    table, _ = pinned_table(data, site.policy)
    held = {n: e for n, e in book.items() if set(e.survival or [n]) <= set(table.columns)}
    preparation = Preparation(
        codebook={column: entry.design() for column, entry in held.items()},
        types={column: "continuous" for column, entry in held.items() if _is_measured(entry)},
        checked=[column for column in (name, *table.columns) if name_key(column) in keys],
        tolerant=True,
    )
    with open_federation(InProcessTransport({name: Site(table)}, 1), "plain", preparation) as alone:
        stops = [
            stop
            for stop in stops_for(alone, "values")
            if stop.kind != catalogue.UNUSABLE_COLUMN.name
        ]
    lines += map(with_remedies, stops)
    if lines:
        raise OptionError("\n- ".join([f"Site {name!r} does not serve:", *lines]))


def _is_measured(entry: Entry) -> bool:
    return entry.type == "continuous" and not entry.role
