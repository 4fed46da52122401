"""Sums over random features of ranks and values, for tests that assume no straight line."""

from typing import Annotated, Literal

from msgspec import Meta

from fedextend import limits
from fedextend.arrays import Reals
from fedextend.protocol.parts import Part, part
from fedextend.protocol.queries.base import Query, Seed
from fedextend.protocol.schema import Schema

MOMENTS = 6

_BANDWIDTHS = part(
    "Bandwidths",
    "features",
    "typical distances between a column's values",
    "Each column's scale, and its rows. In the clear, the distance between two patients' values.",
    "With other values read as missing, more such distances.",
)
_FEATURE_COVARIANCES = part(
    "FeatureCovariances",
    "features",
    "covariances of random features of the values",
    "The joint distribution of the columns, in some detail.",
    "The analyst chooses the features, so enough of them can give patients' values.",
)
_RANK_MOMENTS = part(
    "RankMoments",
    "ranks",
    "moments of ranks, perhaps under a weight that each site learns",
    "How strongly columns are related, and in how many rows. To learn their weights, the sites are "
    "sent the total of each step.",
    "Each seed weights the same rows anew, so very many can narrow down patients' ranks. With few "
    "sites, the steps can be solved for each site's own moments.",
)
_BY_SITE = part(
    "RankMoments.by_site",
    "per_site",
    "each site's own moments of ranks, or their total under weights that the analyst chooses",
    "How strongly columns are related at each site. A secure sum cannot hide it.",
    "Each seed weights the same rows anew, so very many can narrow down patients' ranks.",
)
_BY_SUBSET = part(
    "RankMoments.by_subset",
    "per_site",
    "moments of ranks, summed over each subset of the sites",
    "Each site's own correlation and relative size. The key holder sees each site's moments, and "
    "so can an analyst who has the totals opened.",
    _BY_SITE.together,
)


class Bandwidths(Query, frozen=True):
    """For each column: n times the log of the median distance between its values, and n."""

    item_length = 2
    parts = (_BANDWIDTHS,)

    def steps_per_row(self) -> float:
        return 25


class RandomFeatures(Query, frozen=True):
    """Tests on random Fourier features. An item is `side` columns each of X and Y, then Z."""

    side: Annotated[int, Meta(ge=1, le=limits.MAX_TEST_COLUMNS)]
    n_features: Annotated[int, Meta(ge=1, le=limits.MAX_FEATURES)]
    seed: Seed
    max_items = 2**10
    min_width = 2

    def steps_per_row(self) -> float:
        return 35 * self.n_features


class FeatureCovariances(RandomFeatures, frozen=True):
    """FUIT: the centred cross-products of the features of X and Y together, then the rows."""

    bandwidths: Reals
    per_item = ("columns", "bandwidths")
    heavy = True
    parts = (_FEATURE_COVARIANCES,)

    def item_size(self, n_sites: int) -> int:
        return (2 * self.n_features) ** 2 + 1

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        return self.bandwidths.shape == self.columns.shape


class RankMoments(RandomFeatures, frozen=True):
    """FedIT-CS: the six moment sums of the second copula, observed and for each permutation.

    They are times the site's weight, which is 1 by default, and the rows follow. A share
    `train_fraction` of the rows is the training part, and the rest the test part.
    """

    frequency_scale: Annotated[float, Meta(gt=0, le=1e6)]
    train_fraction: Annotated[float, Meta(ge=0, lt=1)]
    part: Literal["train", "test"]
    n_permutations: Annotated[int, Meta(ge=0, le=limits.MAX_PERMUTATIONS)]
    # Past totals, from which each site reaches its weight by gradient steps of this size.
    history: Reals | None = None
    step_size: Annotated[float, Meta(gt=0, le=1e6)] = 1.0
    # Or the weight that the coordinator gives each site.
    weights: Reals | None = None
    # "site" gives each a slot of its own. By "subset", Paillier shares are added up in each.
    by: Literal["site", "subset"] | None = None
    per_item = ("columns", "history", "weights")

    @property
    def parts(self) -> tuple[Part, ...]:
        if self.by == "subset":
            return (_BY_SUBSET,)
        return (_BY_SITE if self.by or self.weights is not None else _RANK_MOMENTS,)

    @property
    def heavy(self) -> bool | None:
        return self.history is None or None

    def item_size(self, n_sites: int) -> int:
        slots = n_sites if self.by == "site" else 1
        return slots * (MOMENTS * (self.n_permutations + 1) + 1)

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        if self.history is None:
            return self.weights is None or self.weights.shape[1] == n_sites
        steps, rest = divmod(self.history.shape[1], MOMENTS)
        return self.weights is None and not rest and steps <= limits.MAX_ITERATIONS

    def steps_per_row(self) -> float:
        share = self.train_fraction if self.part == "train" else 1 - self.train_fraction
        return share * (super().steps_per_row() + 55 * self.n_permutations)
