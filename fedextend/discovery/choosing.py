"""Which estimator suits a study. Nothing else makes that choice."""

from typing import NamedTuple

import numpy as np

from fedextend.discovery.ballots import are_too_small
from fedextend.discovery.registry import method_named
from fedextend.errors import listed
from fedextend.federation.federation import Federation
from fedextend.federation.participation import sizes_of
from fedextend.federation.tables import columns_that_differ
from fedextend.limits import ROWS_PER_CELL
from fedextend.summary.fetching import fits_one_round

_CATEGORICAL = "all columns are categorical"


class Choice(NamedTuple):
    method: str
    reason: str
    evidence: str | None = None
    # Columns that `edges_` is to have, even if the method leaves them empty.
    kept_columns: tuple[str, ...] = ()

    def sentence(self) -> str:
        title, flags = method_named(self.method).__name__, f"--method {self.method}"
        if self.evidence:
            title, flags = f"{title} on {self.evidence}", f"{flags} --evidence {self.evidence}"
        return f"Using {title} ({flags}), since {self.reason}."


def choose(federation: Federation, evidence: str | None, names_test: bool, tuned: bool) -> Choice:
    """Given evidence, a test, or a `tuned` level or depth, only among the methods that test."""
    if names_test or evidence == "tests":
        return Choice("pc", "a test was chosen", evidence)
    roles = federation.schema.roles.in_use
    if roles and not evidence:
        return Choice("pc" if tuned else "boss", f"it can allow for {listed(roles)}")
    categorical = federation.schema.levels.all()
    choice = Choice("pc", "some columns are continuous", evidence)
    if categorical:
        choice = Choice("fedcsl", _CATEGORICAL, evidence)
    if not (evidence or tuned):
        choice = _most_accurate(federation, choice)
    on_votes = choice.method == "fedcsl" and not evidence and choice.evidence != "counts"
    if on_votes and federation.policies.offer("counts") and not federation.policies.offer("votes"):
        choice = Choice("fedcsl", f"{_CATEGORICAL} and a site offers counts but no votes", "counts")
    # Whichever method is chosen, a categorical study's table has the columns of the votes.
    voted = ("support", "direction_support") if categorical and not evidence else ()
    return choice._replace(kept_columns=voted)


def _most_accurate(federation: Federation, by_types: Choice) -> Choice:
    """Of the methods that suit the columns and that the sites offer."""
    policies = federation.policies
    if policies.are_private:
        return Choice("boss", "private sites give only the summary")
    method, types = by_types[:2]
    no_summary = _against_the_summary(federation)
    if not federation.schema.levels.all():
        return Choice(method, f"{types} and {no_summary}") if no_summary else Choice("boss", types)
    on_counts = (
        not (federation.channel.is_remote or policies.bar_small_cells)
        and policies.offer("counts")
        and policies.give_tables(len(federation.profiles))
    )
    no_tables = "" if no_summary else _against_tables(federation, on_counts)
    if no_tables:
        return Choice("boss", no_tables)
    if on_counts:
        return Choice(method, f"{types} and the tables are on this machine", "counts")
    return Choice(method, f"{types}, and votes keep the counts at the sites", "votes")


def _against_the_summary(federation: Federation) -> str:
    if not federation.policies.offer("summary"):
        return "a site does not offer the summary"
    if federation.policies.bar_small_cells:
        return 'the sites give the summary only in secure sums, as with aggregation="masked"'
    terms = int(np.maximum(federation.schema.levels - 1, 1).sum())
    if not fits_one_round(federation, terms, federation.schema.has_gaps):
        return "there are too many columns for one summary"
    return ""


def _against_tables(federation: Federation, on_counts: bool) -> str:
    """Why a categorical study is better learned from the summary, or nothing."""
    if any(column.ordered and len(column.levels) > 2 for column in federation.schema.columns):
        return "some columns are ordinal"
    if not federation.policies.offer("votes"):
        return "a site does not offer votes"
    # A family of three typical columns, as a search meets at once.
    cells = np.exp(3 * np.log(federation.schema.levels).mean())
    rows = sizes_of(federation).rows
    if rows.sum() < ROWS_PER_CELL * cells:
        return "there are too few rows for tables over so many levels"
    if not on_counts and are_too_small(rows):
        return "most sites are too small to learn alone, as votes need"
    if differing := columns_that_differ(federation):
        return f"the sites clearly differ in {listed(differing, 3)}"
    return ""
