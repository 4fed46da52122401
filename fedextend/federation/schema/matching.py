"""Lines up the sites' columns by name."""

from collections import Counter
from collections.abc import Mapping

from fedextend import catalogue, options
from fedextend.caveats import Caveat
from fedextend.errors import SchemaError, listed
from fedextend.protocol.messages import Description, Profile
from fedextend.protocol.spelling import name_key

# For each study column, its profile at each site that has it.
Matched = dict[str, dict[str, Profile]]
# What each site says of itself.
Sites = Mapping[str, Description]


def match_columns(descriptions: Sites, found: list[Caveat]) -> Matched:
    """Columns in the first site's order, under the spelling that most sites use."""
    _check_hidden_names(descriptions)
    # Where one site has both "x" and "X", the spelling is what tells them apart.
    exact = {
        key
        for description in descriptions.values()
        for key, count in Counter(name_key(column.name) for column in description.columns).items()
        if count > 1
    }
    groups: dict[tuple[str, str], dict[str, Profile]] = {}
    for site, description in descriptions.items():
        for column in description.columns:
            key = name_key(column.name)
            groups.setdefault((key, column.name if key in exact else ""), {})[site] = column
    matched = {}
    for profiles in groups.values():
        spellings = Counter(profile.name for profile in profiles.values())
        name = spellings.most_common(1)[0][0]
        if len(spellings) > 1:
            text = f"Columns {listed(spellings)} were read as one, {name!r}."
            found.append(catalogue.READING.of(name, text))
        matched[name] = profiles
    return matched


def _lacking_columns(matched: Matched, sites: Sites) -> dict[str, list[str]]:
    lacking = {site: [name for name in matched if site not in matched[name]] for site in sites}
    return {site: names for site, names in lacking.items() if names}


def keep_all(matched: Matched, sites: Sites, found: list[Caveat]) -> Matched:
    """The union of the columns."""
    for site, names in _lacking_columns(matched, sites).items():
        text = f"Site {site!r} lacks column {listed(names)}"
        if all(set(matched[name]) == {site} for name in matched.keys() - names):
            raise SchemaError(f"{text}, and shares none with another site: check its header.")
        found.append(catalogue.NOTE(f"{text}, which is read as missing there.", sites=[site]))
    return matched


def keep_common(matched: Matched, sites: Sites, allowed: bool, found: list[Caveat]) -> Matched:
    """The columns that every site has. Any other is an error, unless `allowed`."""
    lacking = _lacking_columns(matched, sites)
    partial = {name for names in lacking.values() for name in names}
    if lacking:
        text = " ".join(
            f"Site {site!r} lacks column {listed(names)}." for site, names in lacking.items()
        )
        if len(partial) == len(matched):
            raise SchemaError(f"{text} The sites have no column in common: check their headers.")
        kind, ending = catalogue.READING, "Only the columns in common are used."
        if not allowed:
            kind = catalogue.DISAGREEMENT
            ending = (
                "Rename or add columns, or pass common_columns=True (--common-columns) or "
                "all_columns=True (--all-columns)."
            )
        found.append(kind(f"{text} {ending}", sites=sorted(lacking)))
    return {name: profiles for name, profiles in matched.items() if name not in partial}


def is_unpinned(name: object, matched: Matched, sites: Sites) -> bool:
    """Whether a column is absent because guarded sites keep only what their codebook lists."""
    pinned = any(site.codebook for site in sites.values())
    return pinned and name_key(str(name)) not in map(name_key, matched)


def study_name(name: object, names: Mapping[str, object], where: str) -> str:
    """The study's spelling of a column name that the user gave."""
    text = str(name)
    alike = [text] if text in names else [n for n in names if name_key(n) == name_key(text)]
    if len(alike) != 1:
        raise SchemaError(
            f"{where} names {name!r}, which is not a column.{options.suggestion(name, names)} "
            f"The columns are {listed(names)}."
        )
    return alike[0]


def _check_hidden_names(descriptions: Sites) -> None:
    first, *others = descriptions
    for site in others:
        if descriptions[site].names_digest != descriptions[first].names_digest:
            raise SchemaError(
                f"Sites {first!r} and {site!r} do not hide the same column names. With hidden "
                "names, every site must hide its names and offer the same columns."
            )
