"""Votes from each site's own tests and searches."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from fedextend.arrays import Indices, Reals
from fedextend.protocol.parts import part
from fedextend.protocol.queries.base import Count, Query
from fedextend.protocol.queries.counts import Tables
from fedextend.protocol.schema import Schema

PVALUE_BINS = 256
MAX_NEIGHBOURS = 255
Alpha = Annotated[float, Meta(gt=0, lt=1)]
Weighting = Literal["pvalues", "size", "equal"]


class SeparationVotes(Tables, frozen=True):
    """Votes from the largest G² p-value in each group of tests. `groups` numbers them from 0.

    - "kept": for each group, 1 if that p-value is at most `alpha`; then the site's rows.
    - "histogram": for each group, a 1 in the p-value's bin, of `PVALUE_BINS`.
    - "winner": a 1 at the test that gave it, if its bin is at least the test's entry in `bins`.
    """

    groups: Indices
    report: Literal["kept", "histogram", "winner"]
    alpha: Alpha
    bins: Indices
    min_width = 2
    per_item = ("columns", "groups", "bins")
    parts = (
        part(
            "SeparationVotes",
            "votes",
            "votes on edges and separating sets",
            "The sites' p-values, to 1/256, and the rows. A secure sum hides only whose they are.",
            "The strength of each relation that is tested.",
        ),
    )

    def size(self, schema: Schema, n_sites: int) -> float:
        groups = int(self.groups.max()) + 1
        sizes = {"kept": groups + 1, "histogram": groups * PVALUE_BINS, "winner": len(self.columns)}
        return sizes[self.report]

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        if self.groups.shape[1] != 1 or self.bins.shape[1] != 1:
            return False
        return self.groups[0, 0] == 0 and bool(np.isin(np.diff(self.groups[:, 0]), (0, 1)).all())


class NeighbourVotes(Query, frozen=True):
    """FedCSL's first round, for each target column.

    An item holds the site's weight at each of the target's HITON-PC neighbours, then the weight
    at the number of those neighbours, then the site's rows.
    """

    alpha: Alpha
    max_conditioning: Count
    weighting: Weighting
    heavy = True
    parts = (
        part(
            "NeighbourVotes",
            "votes",
            "votes on each variable's neighbours",
            "Which edges the sites found, and the rows. With few sites, unequal weights show each "
            "site's votes even in a secure sum.",
            "Votes at many levels of alpha give the sites' p-values.",
            width=False,
        ),
    )

    def item_sizes(self, schema: Schema, n_sites: int) -> Reals:
        n_columns = len(schema.columns)
        return np.full(len(self.columns), n_columns + min(n_columns, MAX_NEIGHBOURS + 1) + 1.0)

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        return bool(schema.levels.all())

    def steps_per_row(self) -> float:
        return 3


class OrientationVotes(Query, frozen=True):
    """FedCSL's second round: the site's weight at each (parent, child) that its search keeps."""

    required: Indices
    alpha: Alpha
    max_conditioning: Count
    weighting: Weighting
    equivalent_sample_size: Annotated[float, Meta(gt=0, le=1e12)]
    search: Literal["tabu", "pgmpy"]
    heavy = True
    min_width = 2
    per_item = ("columns", "required")
    item_length = 1
    parts = (
        part(
            "OrientationVotes",
            "votes",
            "votes on the directions of edges",
            "Which arrows the sites prefer. With few sites, unequal weights show each site's votes "
            "even in a secure sum.",
            "How the sites rank the graphs that the analyst proposes.",
            width=False,
        ),
    )

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        return bool(schema.levels.all()) and self.required.shape[1] == 1

    def steps_per_row(self) -> float:
        return 2
