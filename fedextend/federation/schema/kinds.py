"""Decides from the sites' profiles whether a column is categorical, continuous or unusable."""

from collections.abc import Mapping

from fedextend.errors import listed
from fedextend.federation.quality.findings import Finding, how_to_exclude
from fedextend.protocol.messages import Profile
from fedextend.protocol.schema import Kind

_UNUSABLE = {
    "identifier": "looks like an ID",
    "date": "holds dates",
    "text": "holds free text",
    "mixed": "mixes numbers and text",
}


def agree_kind(
    name: str, profiles: Mapping[str, Profile], declared: str | None, findings: list[Finding]
) -> Kind:
    filled = {site: profile for site, profile in profiles.items() if profile.reading != "empty"}
    exclude = how_to_exclude(name)
    if not filled:
        findings.append(
            Finding("blocks", name, f"Column {name!r} is empty at every site. {exclude}.")
        )
        return "unusable"
    if empty := [site for site in profiles if site not in filled]:
        findings.append(
            Finding("warning", name, f"Column {name!r} is empty at site {listed(empty)}.")
        )
    if declared:
        return "continuous" if declared == "continuous" else "categorical"
    for site, profile in filled.items():
        if profile.reading in _UNUSABLE:
            is_mixed = profile.reading == "mixed"
            remedy = "mend it, list its text under 'missing' in a codebook, " if is_mixed else ""
            text = (
                f"Column {name!r} {_UNUSABLE[profile.reading]} at site {site!r}. "
                f"{exclude}, {remedy}or declare its type."
            )
            findings.append(Finding("blocks", name, text))
            return "unusable"
    continuous = [site for site, profile in filled.items() if profile.reading == "continuous"]
    if not continuous:
        return "categorical"
    if worded := [site for site, profile in filled.items() if not profile.numeric]:
        text = (
            f"Column {name!r} is continuous at site {continuous[0]!r} but has text at site "
            f"{worded[0]!r}. {exclude}, mend it, or list its text under 'missing' in a codebook."
        )
        findings.append(Finding("blocks", name, text))
        return "unusable"
    if all(filled[site].serial for site in continuous):
        text = (
            f"Column {name!r} looks like an ID at site {continuous[0]!r}. "
            f"{exclude}, or declare it continuous."
        )
        findings.append(Finding("blocks", name, text))
    return "continuous"
