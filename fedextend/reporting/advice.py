"""What a reader should make of each kind of caveat."""

from collections.abc import Iterable
from typing import NamedTuple

from fedextend.caveats import Caveat

# By the kinds that share it: a title, and what to conclude or ask for.
_ADVICE = {
    "site_left_out": (
        "Sites left out",
        "The results describe only the sites that took part. Ask how the others differ.",
    ),
    "undeclared_cluster": (
        "Repeated visits or groups",
        "Do not rely on the edges or intervals. Ask for an analysis that allows for the repeats.",
    ),
    "undeclared_weights": (
        "Sampling weights",
        "The results describe the sample, not the population. Ask for a weighted analysis.",
    ),
    "undeclared_survival": (
        "Censored times",
        "Do not rely on results for these columns. Ask for a survival analysis.",
    ),
    "extreme_values clipped constant_column": (
        "Suspect values",
        "Results for these variables may be false. Ask the sites to check their values and units.",
    ),
    "reading rare_levels many_levels levels_as_numbers": (
        "How values were read",
        "Check that this is what was meant. Rare or merged levels have no result of their own.",
    ),
    "log_scale": ("Skewed variables", "Their edges show relative changes. No action is needed."),
    "derived_column duplicate_sites duplicate_rows collinear": (
        "Repeated information",
        "Copies hide true edges, or overstate the evidence. Ask for an analysis without them.",
    ),
    "mostly_missing seldom_together unsettled incomplete_rows": (
        "Missing values",
        "The results can be biased if the reason that a value is missing depends on that value or "
        "on the outcome. Ask why they are missing.",
    ),
    "untested_pairs skipped_families linear_only weak_votes": (
        "Edges that may be missing",
        "For these variables, the lack of an edge is no evidence that there is none.",
    ),
    "skipped_tests sparse_table sites_differ common_slopes few_rows": (
        "Edges that may be false",
        "Treat these edges as leads, to be checked in more data.",
    ),
    "chains_disagree rough_probabilities shaky_arrows": (
        "Rough probabilities",
        "Take these arrows as uncertain, whatever probability is shown.",
    ),
    "mishandled_knowledge": (
        "Background knowledge was mishandled",
        "Some edges or arrows may be false. Ask for a fit by the method that is named below.",
    ),
    "privacy_noise repeated_summary": (
        "Privacy noise",
        "Weak links cannot be seen, so the lack of an edge says little.",
    ),
    "unadjusted subgroup_after_exposure sites_compared": (
        "Confounding",
        "Read this as an association, unless the exposure was randomised.",
    ),
    "graph_assumed": (
        "The effect rests on the graph",
        "Check the variables that it adjusts for against what you know of their order in time.",
    ),
    "open not_identified no_subgroup": (
        "No single effect",
        "Do not quote one figure. Ask an expert to settle the arrows named with the effect.",
    ),
    "few_events few_clusters few_sites separation shared_clusters": (
        "Little information",
        "The estimate and its interval are rough. Do not rely on a borderline result.",
    ),
    "misfit overdispersed": (
        "The model fits badly",
        "The estimate or its interval may be off. Ask for the model that is named below.",
    ),
    "partial_curves": (
        "Curves from part of the study",
        "Where the curves and the hazard ratio disagree, go by the hazard ratio.",
    ),
    "not_proportional": (
        "Survival over time",
        "Read the hazard ratio together with the curves, and neither alone.",
    ),
}
_OTHER = "Other points", "Ask the analyst whether these bear on your question."
_BY_KIND = {kind: advice for kinds, advice in _ADVICE.items() for kind in kinds.split()}


class Advice(NamedTuple):
    title: str
    conclusion: str
    messages: list[str]


def advice_on(caveats: Iterable[Caveat]) -> list[Advice]:
    """Each message once, in the order of the table above."""
    groups: dict[tuple[str, str], dict[str, None]] = {
        own: {} for own in (*_ADVICE.values(), _OTHER)
    }
    for caveat in caveats:
        groups[_BY_KIND.get(caveat.kind, _OTHER)][caveat.message] = None
    return [Advice(*advice, list(messages)) for advice, messages in groups.items() if messages]
