"""Decides from the sites' profiles whether a column is categorical, continuous or unusable."""

from collections.abc import Mapping

from fedextend import catalogue
from fedextend.caveats import Caveat, how_to_exclude
from fedextend.errors import listed
from fedextend.federation.schema.levels import Labels, sites_per_label
from fedextend.federation.schema.matching import Sites
from fedextend.limits import MAX_INFERRED_LEVELS
from fedextend.protocol.messages import Profile
from fedextend.protocol.schema import Kind

_UNUSABLE = {
    "identifier": "looks like an ID",
    "date": "holds dates",
    "text": "holds free text",
    "mixed": "mixes numbers and text",
}
_MEND_MIXED = (
    ", mend it, list its text under 'missing' in a codebook, as in missing = [\"not done\"], or "
    'declare type = "categorical" there if each value is a level. A bound such as <5 is not '
    "missing: replace it with a number, or put all the values into groups"
)


def agree_kind(
    name: str, profiles: Mapping[str, Profile], declared: str | None, found: list[Caveat]
) -> Kind:
    def block(fault: str, remedy: str, *sites: str) -> Kind:
        text = f"Column {name!r} {fault}. {how_to_exclude(name)}{remedy}."
        found.append(catalogue.UNUSABLE_COLUMN.of(name, text, sites))
        return "unusable"

    filled = {site: profile for site, profile in profiles.items() if profile.reading != "empty"}
    if not filled:
        return block("is empty at every site", "", *profiles)
    if empty := [site for site in profiles if site not in filled]:
        text = f"Column {name!r} is empty at site {listed(empty)}."
        found.append(catalogue.READING.of(name, text, empty))
    if declared:
        return "continuous" if declared == "continuous" else "categorical"
    mend = "list its text under 'missing' in a codebook"
    for site, profile in filled.items():
        if fault := _UNUSABLE.get(profile.reading):
            remedy = _MEND_MIXED if profile.reading == "mixed" else ", or declare its type"
            return block(f"{fault} at site {site!r}", remedy, site)
    continuous = [site for site, profile in filled.items() if profile.reading == "continuous"]
    if not continuous:
        return "categorical"
    site = continuous[0]
    if worded := [other for other, profile in filled.items() if not profile.numeric]:
        fault = f"is continuous at site {site!r} but has text at site {worded[0]!r}"
        return block(fault, f", mend it, or {mend}", site, worded[0])
    # It stops a search over all columns, but still serves where it is named.
    if all(filled[other].serial for other in continuous):
        remedy = ", give it as cluster= if it repeats, or declare it continuous"
        block(f"looks like an ID at site {site!r}", remedy, site)
    return "continuous"


def may_be_counts(profiles: Mapping[str, Profile], sites: Sites) -> bool:
    """Whether the whole numbers seldom repeat at the sites that hold half the rows."""
    rows = {site: max(sites[site].capacity.rows, 1) for site in profiles}
    seldom = sum(rows[site] for site, profile in profiles.items() if profile.like_counts)
    return 2 * seldom >= sum(rows.values()) and all(
        profile.numeric for profile in profiles.values()
    )


def are_counts(labels: Labels, sites: Sites) -> bool:
    """Codes come again from site to site, and counts go on taking new values."""
    holders = sites_per_label(labels)
    at_one_site = list(holders.values()).count(1)
    rows = sum(site.capacity.rows for site in sites.values())
    rows_per_value = 4 if 3 * at_one_site >= len(holders) else 3
    return len(holders) > min(MAX_INFERRED_LEVELS, rows / rows_per_value)
