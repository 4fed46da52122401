"""Which caveats go with a regression or an effect."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from fedextend import catalogue
from fedextend.caveats import Caveat, of_kind, warn_of
from fedextend.errors import warn
from fedextend.federation.federation import Federation
from fedextend.federation.quality.shapes import about_extremes, shapes_of
from fedextend.federation.quality.stops import require_settled
from fedextend.opening.federating import Tables, as_federation


@contextmanager
def collecting_caveats(source: Federation | Tables) -> Iterator[tuple[Federation, list[Caveat]]]:
    """The federation, and the list of its caveats. The new ones are warned of at the end."""
    federation = as_federation(source)
    caveats = list(federation.caveats)
    federation = federation.noting(caveats)
    yield federation, caveats
    warn_of([caveat for caveat in caveats if caveat not in federation.caveats])
    if left := federation.traffic.weightings_left.values():
        warn(
            f"The study has {min(left):,} weightings left, and an effect takes about 10 to 40. "
            "What was asked before stays free. For more, have the stewards raise max_weightings "
            "in the plan."
        )


def keep_caveats_on(
    federation: Federation, caveats: list[Caveat], columns: Collection[int]
) -> None:
    """Of what was noticed while the sites agreed their columns, keep what bears on these.

    Stops for what would harm a model of them, and notes any whose spread lies in a few rows.
    """
    require_settled(federation, "values", sorted(columns))
    schema = federation.schema
    used = {schema.names[column] for column in columns}
    for survival in filter(None, map(schema.outcomes.get, columns)):
        used |= {column.name for column in survival.columns}
    for caveat in of_kind(caveats, catalogue.READING):
        if caveat.variables and used.isdisjoint(caveat.variables):
            caveats.remove(caveat)
    federation.notes.add(*about_extremes(schema.names, shapes_of(federation, sorted(columns))))
