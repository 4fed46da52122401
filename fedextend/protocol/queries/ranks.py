"""Sums over ranks and random features, for tests that assume no straight line."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from fedextend import limits
from fedextend.arrays import Reals
from fedextend.protocol.queries.base import Disclosure, Query, Seed
from fedextend.protocol.queries.counts import TableTests
from fedextend.protocol.schema import Schema

MOMENTS = 6
COPULA_ORDERS = (1, 2, 3, 5, 7, 10)
CONDITIONAL_COPULA_ORDERS = (1, 2, 4)
Features = Annotated[int, Meta(ge=1, le=limits.MAX_FEATURES)]
Permutations = Annotated[int, Meta(ge=0, le=limits.MAX_PERMUTATIONS)]


class CopulaTests(Query, frozen=True):
    """For each (x, y, *given): a statistic and degrees of freedom at each order, then the rows."""

    max_items = 2**13
    min_width = 2
    item_length = 2 * len(COPULA_ORDERS) + 1
    discloses = TableTests.discloses._replace(sends="test statistics of ranks")

    def steps_per_row(self) -> float:
        return 140 + 600 * (self.columns.shape[1] - 2)


class Bandwidths(Query, frozen=True):
    """For each column: n times the log of the median distance between its values, and n."""

    item_length = 2
    discloses = Disclosure(
        "typical distances between a column's values",
        "Each column's scale, and its rows. In the clear, the distance between two patients' "
        "values.",
        "With other values read as missing, more such distances.",
    )

    def steps_per_row(self) -> float:
        return 25


class RandomFeatures(Query, frozen=True):
    """Tests on random Fourier features. An item is `side` columns each of X and Y, then Z."""

    side: Annotated[int, Meta(ge=1, le=limits.MAX_TEST_COLUMNS)]
    n_features: Features
    seed: Seed
    heavy: ClassVar[bool | None] = True
    max_items = 2**10
    min_width = 2

    def steps_per_row(self) -> float:
        return 35 * self.n_features


class FeatureCovariances(RandomFeatures, frozen=True):
    """FUIT: the centred cross-products of the features of X and Y together, then the rows."""

    bandwidths: Reals
    per_item = ("columns", "bandwidths")
    discloses = Disclosure(
        "covariances of random features of the values",
        "The joint distribution of the columns, in some detail.",
        "The analyst chooses the features, so enough of them can give patients' values.",
    )

    def item_size(self, n_sites: int) -> int:
        return (2 * self.n_features) ** 2 + 1

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        return self.bandwidths.shape == self.columns.shape


class CanonicalMoments(RandomFeatures, frozen=True):
    """FedIT-CS: the six moment sums of the second copula, observed and for each permutation.

    A share `train_fraction` of the rows is the training part, and the rest the test part.
    """

    frequency_scale: Annotated[float, Meta(gt=0, le=1e6)]
    train_fraction: Annotated[float, Meta(ge=0, lt=1)]
    part: Literal["train", "test"]
    n_permutations: Permutations
    discloses = Disclosure(
        "moments of ranks",
        "How strongly columns are related, and in how many rows.",
        "Each seed weights the same rows anew, so very many can narrow down patients' ranks.",
    )

    def item_size(self, n_sites: int) -> int:
        return MOMENTS * (self.n_permutations + 1) + 1

    def steps_per_row(self) -> float:
        share = self.train_fraction if self.part == "train" else 1 - self.train_fraction
        return share * (super().steps_per_row() + 55 * self.n_permutations)


class LearnedMoments(CanonicalMoments, frozen=True):
    """The moments times the weight that the site reaches by gradient steps on past totals."""

    history: Reals
    step_size: Annotated[float, Meta(gt=0, le=1e6)]
    heavy = None
    per_item = ("columns", "history")
    discloses = Disclosure(
        "moments of ranks, under a weight that each site learns",
        "How strongly columns are related. The sites are sent the total of each step.",
        "With few sites, the steps can be solved for each site's own moments.",
    )

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        steps, rest = divmod(self.history.shape[1], MOMENTS)
        return not rest and steps <= limits.MAX_ITERATIONS


class WeightedMoments(CanonicalMoments, frozen=True):
    """The moments times a weight that the coordinator gives each site."""

    weights: Reals
    per_item = ("columns", "weights")
    discloses = Disclosure(
        "moments of ranks, under weights that the analyst chooses",
        "One site's own moments, if the others get no weight. A secure sum cannot hide them.",
        CanonicalMoments.discloses.together,
    )

    def is_sound(self, schema: Schema, n_sites: int) -> bool:
        return self.weights.shape[1] == n_sites


class SiteMoments(CanonicalMoments, frozen=True):
    """The moments in a slot of the site's own, so that the total shows every site's."""

    discloses = Disclosure(
        "each site's own moments of ranks",
        "How strongly columns are related at each site. A secure sum cannot hide it.",
        CanonicalMoments.discloses.together,
    )

    def item_size(self, n_sites: int) -> int:
        return n_sites * super().item_size(n_sites)


class SubsetMoments(CanonicalMoments, frozen=True):
    """The moments, to be added under Paillier over each subset of the sites."""

    discloses = Disclosure(
        "moments of ranks, summed over each subset of the sites",
        "Each site's own correlation and relative size. The key holder sees each site's moments, "
        "and so can an analyst who has the totals opened.",
        CanonicalMoments.discloses.together,
    )
