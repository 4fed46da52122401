"""The flags of `fedextend effect`, which are also keys of a Flower run's config."""

from collections.abc import Sequence
from dataclasses import dataclass

from fedextend.flags import choice, option, several


@dataclass(kw_only=True)
class EffectOptions:
    """Each goes to the parameter of `estimate_effect` that has its name."""

    exposure: str | None = option(None, "The cause.", "COLUMN", required=True)
    outcome: str | None = option(None, "What it may change.", "COLUMN", required=True)
    graph: str | None = option(None, "A result.json, to take the adjustment set from.", "FILE")
    adjust_for: Sequence[str] | None = several(None, "Your own adjustment set.")
    reference: str | None = option(None, "The level of the exposure to compare with.", "LEVEL")
    by: str | None = option(None, "Also give the effect within each of its levels.", "COLUMN")
    curved: Sequence[str] | None = several(None, "Numbers that act along a curve. '' allows none.")
    person_time: str | None = option(None, "What a count is a rate of.", "COLUMN")
    family: str = choice(
        "auto",
        "The model, if not the one that suits the outcome.",
        ("auto", "linear", "logistic", "poisson", "ordinal", "cox"),
    )
    target: str = choice(
        "auto",
        "Whose effect it is. By default everyone's, unless some could not have had either level.",
        ("auto", "all", "exposed", "overlap"),
    )
    doubly_robust: bool = option(True, "Also weight the rows by their propensity.")
    complete_rows: bool = option(False, "Leave out rows with a missing value, and impute none.")
    per_site: bool = option(True, "Ask for the sites' own estimates.")
