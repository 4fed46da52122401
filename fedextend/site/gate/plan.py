"""The methods that a plan can name, and what each adds to the guarded preset."""

from collections.abc import Iterable
from typing import NamedTuple


class Allowance(NamedTuple):
    """Queries of this kind are offered, over as many columns as `max_conditioning` allows."""

    kind: str
    # If given, the only queries of the kind that may be so wide.
    queries: tuple[str, ...] = ()


GUARDED_KINDS = ("counts", "statistics", "votes", "moments", "ranks", "resamples", "summary")
# The kinds whose answers are tables over the columns of an item, or give such tables away.
TABLE_KINDS = ("counts", "moments")
# The kinds whose answers are no totals of the rows' values. Only these come from any resample.
RESAMPLED_KINDS = {"statistics", "votes", "ranks"}

CHOICES_OF_TWO_SITES = (
    "With two sites, each can work out the other's share from a total. The stewards can accept "
    "that with min_sites = 2 in the plan or their policies, and add epsilon to protect the "
    "patients from it; or add a third site; or keep strict policies and use votes, stratified "
    "tests and FedCopula, which need no secure sum."
)

METHODS = {
    "counts": Allowance("counts"),
    "fed_gsq": Allowance("counts"),
    "fed_chisq": Allowance("counts"),
    "fed_bdeu": Allowance("counts"),
    "fit_parameters": Allowance("counts"),
    "fed_cmh": Allowance("counts", ("Deviations",)),
    "fed_fisherz": Allowance("moments"),
    "fuit": Allowance("features"),
    "effects": Allowance("regression"),
    "resamples": Allowance("resamples"),
    # The preset allows these already.
    "boss": Allowance("summary"),
    "fed_lrt": Allowance("summary"),
    "votes": Allowance("votes"),
    "fed_copula": Allowance("statistics"),
    "fedit_cs": Allowance("ranks"),
}


def kinds_for(methods: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*GUARDED_KINDS, *(METHODS[name].kind for name in methods)]))


def methods_needing(kind: str, query: str) -> list[str]:
    return [
        name
        for name, allowed in METHODS.items()
        if allowed.kind == kind and query in (allowed.queries or [query])
    ]
