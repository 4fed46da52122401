"""What only a person can settle. Every fit asks here before it starts, and so does `check`."""

from collections.abc import Iterable

from fedextend import catalogue
from fedextend.caveats import Caveat, Fit
from fedextend.federation.federation import Federation
from fedextend.federation.quality.values import about_values
from fedextend.federation.quality.wording import refuse
from fedextend.federation.schema.agreement import unsettled


def stops_for(
    federation: Federation, fit: Fit, columns: Iterable[int] | None = None
) -> list[Caveat]:
    """All that would harm such a fit of these columns, by default of all, as in a search."""
    schema, agreement = federation.schema, federation.agreement
    found = list(federation.suitability.blocking) if columns is None else []
    used = list(schema.roles.holders.values())
    for index in range(len(schema.columns)) if columns is None else columns:
        outcome = schema.outcomes.get(index)
        used += outcome.columns if outcome else [schema.columns[index]]
    names = {column.name for column in used}
    seen = about_values(federation.resampled(None), used, fit)
    # A code such as 0 says more than that a site's values are all the same.
    coded = {caveat.variables for caveat in seen if caveat.kind == catalogue.MISSING_CODE.name}
    for caveat in agreement.caveats + unsettled(seen, agreement.checked):
        kind = catalogue.KINDS.get(caveat.kind, catalogue.NOTE)
        is_explained = kind is catalogue.CONSTANT_AT_SITE and caveat.variables in coded
        is_used = kind.of_all_rows or names.intersection(caveat.variables)
        if fit in kind.harms and is_used and not is_explained:
            found.append(caveat)
    return found


def require_settled(federation: Federation, fit: Fit, columns: Iterable[int] | None = None) -> None:
    refuse(stops_for(federation, fit, columns))


def check_before_search(federation: Federation, fit: Fit) -> None:
    """Stop for what would harm a search over all the columns, and note what may mislead it."""
    require_settled(federation, fit)
    federation.notes.add(*federation.agreement.cautions)
