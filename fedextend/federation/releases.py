"""What a site can do, by its release. Nothing else on the analyst's side knows of old releases.

A site of 0.1 lists nothing, and one of 0.2 lists only its queries. Whatever came later is known to
a site only if it lists it.
"""

from collections.abc import Collection, Mapping
from enum import Enum, auto

from fedextend.caveats import Caveat
from fedextend.errors import SiteError, sites_named
from fedextend.limits import MAX_QUERIES
from fedextend.protocol.messages import Description
from fedextend.protocol.queries import Query


class Feature(Enum):
    """What a site may know, other than a query."""

    STATED_SIZE = auto()
    INSPECTION = auto()
    CLIPPING = auto()
    SPELT_CODES = auto()
    LACKING_COLUMNS = auto()
    PART_OF_THE_STUDY = auto()
    ROLES = auto()
    LEDGER_IDENTITY = auto()


Ability = Feature | type[Query]

_SINCE_0_1 = frozenset(
    """Counts StratumCounts TableTests Likelihoods SeparationVotes Completeness NeighbourVotes
    OrientationVotes Spreads Moments Thresholds CorrelationTests CopulaTests Bandwidths
    FeatureCovariances CanonicalMoments LearnedMoments WeightedMoments SiteMoments""".split()  # noqa: SIM905
)
_QUERIES_UP_TO_0_2 = 8
_SINCE_0_2 = {
    Feature.STATED_SIZE,
    Feature.INSPECTION,
    Feature.CLIPPING,
    Feature.SPELT_CODES,
    Feature.LACKING_COLUMNS,
    Feature.PART_OF_THE_STUDY,
}


def knows(site: Description, ability: Ability) -> bool:
    if isinstance(ability, Feature):
        return ability.name in site.queries or (bool(site.queries) and ability in _SINCE_0_2)
    return ability.__name__ in site.queries or ability.__name__ in _SINCE_0_1


def offers(site: Description, query: type[Query]) -> bool:
    """Whether the site knows the query, and its policy does not rule it out."""
    return site.queries.get(query.__name__, knows(site, query))


def most_queries(sites: Mapping[str, Description]) -> int:
    """In one request."""
    return _QUERIES_UP_TO_0_2 if too_old_for(Feature.ROLES, sites) else MAX_QUERIES


def too_old_for(ability: Ability, sites: Mapping[str, Description]) -> list[str]:
    return sorted(name for name, site in sites.items() if not knows(site, ability))


def too_old(sites: Collection[str], purpose: str) -> str:
    """`purpose` ends the sentence, as in "to clip a column"."""
    return f"{sites_named(sites, 'runs', 'run')} a release of fedextend that is too old {purpose}."


def require(
    ability: Ability, sites: Mapping[str, Description], purpose: str, other_way: str = ""
) -> None:
    if old := too_old_for(ability, sites):
        remedy = f"Ask for an upgrade, or {other_way}." if other_way else "Ask for an upgrade."
        raise SiteError(f"{too_old(old, purpose)} {remedy}")


def notes_of(name: str, site: Description) -> list[Caveat]:
    """How the site read its file. Up to 0.2 only a note's first word shows that nothing is lost."""
    harmless = [kind == "note" for kind in site.note_kinds]
    if len(harmless) != len(site.notes):
        harmless = [text.startswith("read ") for text in site.notes]
    return [
        Caveat("note" if is_note else "reading", (), (name,), f"Site {name!r}: {text}.")
        for is_note, text in zip(harmless, site.notes, strict=True)
    ]
