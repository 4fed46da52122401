"""Which estimator suits a study."""

from typing import NamedTuple

import numpy as np

from fedextend.arrays import Reals
from fedextend.discovery.ballots import are_too_small
from fedextend.errors import listed
from fedextend.federation.federation import Federation
from fedextend.federation.participation import sizes_of
from fedextend.federation.tables import columns_that_differ
from fedextend.limits import ROWS_PER_CELL
from fedextend.protocol import queries
from fedextend.summary.fetching import fits_one_round


class Choice(NamedTuple):
    method: str
    reason: str
    evidence: str | None = None


def by_column_types(federation: Federation, needs_test: bool = False) -> Choice:
    """The choice among the methods that test, which is all that the first release had."""
    if needs_test:
        return Choice("pc", "a test was chosen")
    if federation.schema.levels.all():
        return Choice("fedcsl", "all columns are categorical")
    return Choice("pc", "some columns are continuous")


def choose(federation: Federation) -> Choice:
    """The most accurate method that suits the columns and that the sites offer."""
    if federation.is_private:
        return Choice("boss", "private sites give only the summary")
    fallback, sizes = by_column_types(federation), sizes_of(federation)
    if sizes is None:
        return fallback._replace(reason=f"{fallback.reason} and a site runs an older release")
    no_summary = _against_the_summary(federation)
    if fallback.method == "pc":
        if no_summary:
            return fallback._replace(reason=f"{fallback.reason} and {no_summary}")
        return Choice("boss", fallback.reason)
    on_counts = not (federation.channel.is_remote or federation.bars_small_cells)
    on_counts &= federation.offers(queries.Counts) and federation.gives_tables(
        len(federation.profiles)
    )
    if not no_summary and (reason := _against_tables(federation, sizes.rows, on_counts)):
        return Choice("boss", reason)
    if on_counts:
        return Choice("fedcsl", f"{fallback.reason} and the tables are on this machine", "counts")
    return Choice("fedcsl", f"{fallback.reason}, and votes keep the counts at the sites", "votes")


def _against_the_summary(federation: Federation) -> str:
    if not federation.offers(queries.BlockMoments):
        return "a site does not offer the summary"
    if federation.bars_small_cells:
        return 'the sites give the summary only in secure sums, as with aggregation="masked"'
    terms = int(np.maximum(federation.schema.levels - 1, 1).sum())
    if not fits_one_round(federation, terms, federation.schema.has_gaps):
        return "there are too many columns for one summary"
    return ""


def _against_tables(federation: Federation, rows: Reals, on_counts: bool) -> str:
    if any(column.ordered and len(column.levels) > 2 for column in federation.schema.columns):
        return "some columns are ordinal"
    if not federation.offers(queries.NeighbourVotes):
        return "a site does not offer votes"
    # A family of three typical columns, as a search meets at once.
    cells = np.exp(3 * np.log(federation.schema.levels).mean())
    if rows.sum() < ROWS_PER_CELL * cells:
        return "there are too few rows for tables over so many levels"
    if not on_counts and are_too_small(rows):
        return "most sites are too small to learn alone, as votes need"
    if differing := columns_that_differ(federation):
        return f"the sites clearly differ in {listed(differing, 3)}"
    return ""
