"""The questions whose answers are summed. Each answer is a vector of int64."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Self

import msgspec
import numpy as np
from msgspec import Meta

from fedextend import limits
from fedextend.arrays import Array, Indices, Reals
from fedextend.protocol.fixed_point import WIDE_LIMBS
from fedextend.protocol.schema import Schema
from fedextend.protocol.sensitivity import BINS

PAD = -1
MOMENTS = 6
MARGIN_HEAD = 3
COPULA_ORDERS = (1, 2, 3, 5, 7, 10)
CONDITIONAL_COPULA_ORDERS = (1, 2, 4)
PVALUE_BINS = 256
MAX_NEIGHBOURS = 255

Alpha = Annotated[float, Meta(gt=0, lt=1)]
Count = Annotated[int, Meta(ge=0, le=limits.MAX_COLUMNS)]
Seed = Annotated[int, Meta(ge=0)]
Features = Annotated[int, Meta(ge=1, le=limits.MAX_FEATURES)]
Permutations = Annotated[int, Meta(ge=0, le=limits.MAX_PERMUTATIONS)]
Weighting = Literal["pvalues", "size", "equal"]


def padded(rows: Sequence[Sequence[int]], width: int | None = None) -> Indices:
    """Rows of column indices as one matrix, short rows filled with `PAD`."""
    width = max(map(len, rows), default=0) if width is None else width
    filler = [PAD] * width
    # One flat list: a list for each row would keep the garbage collector busy.
    flat = [index for row in rows for index in (*row, *filler[len(row) :])]
    return np.array(flat, dtype=np.int32).reshape(len(rows), width)


class Query(msgspec.Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    """A self-contained batch. Each row of `columns` is an item, and answers follow in order.

    Every array in a query has two dimensions.
    """

    columns: Indices

    # Whether answering is worth a thread for each site, however few the items.
    heavy: ClassVar[bool] = False
    # The fields that have one row for each item.
    per_item: ClassVar[tuple[str, ...]] = ("columns",)
    # Bounds the work in one request.
    max_items: ClassVar[int] = 2**18
    min_width: ClassVar[int] = 1

    def item_size(self, n_sites: int) -> int:
        raise NotImplementedError

    def item_sizes(self, schema: Schema, n_sites: int) -> Reals:
        return np.full(len(self.columns), float(self.item_size(n_sites)))

    def size(self, schema: Schema, n_sites: int) -> float:
        """The length of the answer."""
        return float(self.item_sizes(schema, n_sites).sum())

    def take(self, items: slice | Array) -> Self:
        """The same query over some of the items."""
        fields = {name: getattr(self, name)[items] for name in self.per_item}
        return msgspec.structs.replace(self, **fields)


class Tables(Query, frozen=True):
    """Items that are tables over categorical columns, the first column varying fastest."""


class Counts(Tables, frozen=True):
    """Whole count tables, of complete rows unless a missing value is to count as a level."""

    with_gaps: bool = False

    def item_sizes(self, schema: Schema, n_sites: int) -> Reals:
        return schema.cells(self.columns, self.with_gaps)


class StratumCounts(Tables, frozen=True):
    """Part of one table that is too large to send whole.

    Each row of `strata` gives levels for the table's last columns. The answer counts, within
    each such stratum, the `width` columns just before those.
    """

    strata: Indices
    width: Count
    with_gaps: bool = False
    max_items = 1

    def counted(self) -> Indices:
        end = self.columns.shape[1] - self.strata.shape[1]
        return self.columns[:, max(end - self.width, 0) : end]

    def item_sizes(self, schema: Schema, n_sites: int) -> Reals:
        return schema.cells(self.counted(), self.with_gaps) * len(self.strata)


class TableTests(Tables, frozen=True):
    """For each (x, y, *given): the site's own statistic, degrees of freedom and rows."""

    pearson: bool
    min_width = 2

    def item_size(self, n_sites: int) -> int:
        return 3


class TableScores(Tables, frozen=True):
    """As `TableTests`, then a score with its null mean, variance and third moment, in `step`s."""

    pearson: bool
    step: ClassVar[float] = 2.0**-16
    min_width = 2

    def item_size(self, n_sites: int) -> int:
        return 7


class Deviations(Tables, frozen=True):
    """For each (x, y, *given): observed less expected sums over the strata, the upper triangle of
    their covariance, both in `step`s, and the rows. `trend` has a 1 for a side that is scored.
    """

    trend: Indices
    step: ClassVar[float] = 2.0**-24
    per_item = ("columns", "trend")
    min_width = 2

    def widths(self, schema: Schema) -> Array:
        """For each item, the number of measures of x and of y."""
        return np.where(self.trend, 1, np.maximum(schema.levels[self.columns[:, :2]] - 1, 1))

    def item_sizes(self, schema: Schema, n_sites: int) -> Reals:
        contrasts = self.widths(schema).prod(axis=1)
        return contrasts * (contrasts + 3) / 2 + 1


class Likelihoods(Tables, frozen=True):
    """For each column: its log-likelihood under the site's own shares, and 1 if it has values."""

    def item_size(self, n_sites: int) -> int:
        return 2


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

    def size(self, schema: Schema, n_sites: int) -> float:
        groups = int(self.groups.max()) + 1
        sizes = {"kept": groups + 1, "histogram": groups * PVALUE_BINS, "winner": len(self.columns)}
        return sizes[self.report]


class Completeness(Query, frozen=True):
    """For each column: the rows that have a value, and those that have none."""

    def item_size(self, n_sites: int) -> int:
        return 2


class Overlaps(Query, frozen=True):
    """For each item: the rows that have a value in all its columns."""

    def item_size(self, n_sites: int) -> int:
        return 1


class NeighbourVotes(Query, frozen=True):
    """FedCSL's first round, for each target column.

    An item holds the site's weight at each of the target's HITON-PC neighbours, then the weight
    at the number of those neighbours, then the site's rows.
    """

    alpha: Alpha
    max_conditioning: Count
    weighting: Weighting
    heavy = True

    def item_sizes(self, schema: Schema, n_sites: int) -> Reals:
        n_columns = len(schema.columns)
        return np.full(len(self.columns), n_columns + min(n_columns, MAX_NEIGHBOURS + 1) + 1.0)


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

    def item_size(self, n_sites: int) -> int:
        return 1


class Spreads(Query, frozen=True):
    """For each column: n, then n·mean, n·mean² and the centred sum of squares as wide numbers."""

    def item_size(self, n_sites: int) -> int:
        return 1 + 3 * WIDE_LIMBS


class Moments(Query, frozen=True):
    """For each item: the upper triangle of AᵀA, where A is 1 beside the standardised columns."""

    centres: Reals
    scales: Reals
    per_item = ("columns", "centres", "scales")

    def item_size(self, n_sites: int) -> int:
        side = self.columns.shape[1] + 1
        return side * (side + 1) // 2


class Thresholds(Query, frozen=True):
    """For each column: the rows up to each of its ascending `cuts`, and those past the last."""

    cuts: Reals
    per_item = ("columns", "cuts")

    def item_size(self, n_sites: int) -> int:
        return self.cuts.shape[1] + 1


class CorrelationTests(Query, frozen=True):
    """For each (x, y, *given): the site's own squared Fisher z, 1 if it has one, and its rows."""

    min_width = 2

    def item_size(self, n_sites: int) -> int:
        return 3


class CopulaTests(Query, frozen=True):
    """For each (x, y, *given): a statistic and degrees of freedom at each order, then the rows."""

    max_items = 2**13
    min_width = 2

    def item_size(self, n_sites: int) -> int:
        return 2 * len(COPULA_ORDERS) + 1


class Bandwidths(Query, frozen=True):
    """For each column: n times the log of the median distance between its values, and n."""

    def item_size(self, n_sites: int) -> int:
        return 2


class RandomFeatures(Query, frozen=True):
    """Tests on random Fourier features. An item is `side` columns each of X and Y, then Z."""

    side: Annotated[int, Meta(ge=1, le=limits.MAX_TEST_COLUMNS)]
    n_features: Features
    seed: Seed
    heavy = True
    max_items = 2**10
    min_width = 2


class FeatureCovariances(RandomFeatures, frozen=True):
    """FUIT: the centred cross-products of the features of X and Y together, then the rows."""

    bandwidths: Reals
    per_item = ("columns", "bandwidths")

    def item_size(self, n_sites: int) -> int:
        return (2 * self.n_features) ** 2 + 1


class CanonicalMoments(RandomFeatures, frozen=True):
    """FedIT-CS: the six moment sums of the second copula, observed and for each permutation.

    A share `train_fraction` of the rows is the training part, and the rest the test part.
    """

    frequency_scale: Annotated[float, Meta(gt=0, le=1e6)]
    train_fraction: Annotated[float, Meta(ge=0, lt=1)]
    part: Literal["train", "test"]
    n_permutations: Permutations

    def item_size(self, n_sites: int) -> int:
        return MOMENTS * (self.n_permutations + 1) + 1


class LearnedMoments(CanonicalMoments, frozen=True):
    """The moments times the weight that the site reaches by gradient steps on past totals."""

    history: Reals
    step_size: Annotated[float, Meta(gt=0, le=1e6)]
    heavy = False
    per_item = ("columns", "history")


class WeightedMoments(CanonicalMoments, frozen=True):
    """The moments times a weight that the coordinator gives each site."""

    weights: Reals
    per_item = ("columns", "weights")


class SiteMoments(CanonicalMoments, frozen=True):
    """The moments in a slot of the site's own, so that the total shows every site's."""

    def item_size(self, n_sites: int) -> int:
        return n_sites * super().item_size(n_sites)


class SubsetMoments(CanonicalMoments, frozen=True):
    """The moments, to be added under Paillier over each subset of the sites."""


class Margins(Query, frozen=True):
    """For each column: the site's rows, those with a value, and 1 if there are any.

    Then the count of each level or, of a continuous column, Σx and Σx² as wide numbers.
    """

    def item_sizes(self, schema: Schema, n_sites: int) -> Reals:
        levels = schema.levels[self.columns[:, 0]]
        return MARGIN_HEAD + np.where(levels, levels, 2.0 * WIDE_LIMBS)


class BlockMoments(Query, frozen=True):
    """The summary. Each item is one term: a level's indicator, or a polynomial of a number.

    `terms` has the level or the degree. The answer is the rows, the terms' sums, and the upper
    triangles of their cross-products about zero and about the site's own means. With `covariance`,
    gaps are filled from it, and the rows that have each pair of columns follow. The mean of a
    column that the site lacks is predicted from `means` and `covariance_of_means`.
    """

    terms: Indices
    centres: Reals
    scales: Reals
    covariance: Reals
    means: Reals
    covariance_of_means: Reals
    heavy = True
    per_item = ("columns", "terms", "centres", "scales")

    def size(self, schema: Schema, n_sites: int) -> float:
        width = len(self.columns)
        paired = len(np.unique(self.columns)) if self.covariance.size else 0
        return 1.0 + width + width * (width + 1) + paired * (paired + 1) // 2


class Spending(Query, frozen=True):
    """A differentially private answer. It costs `rho`, towards a summary that costs `whole`."""

    rho: Annotated[float, Meta(ge=1e-14, le=1e9)]
    whole: Annotated[float, Meta(ge=0, le=1e9)]


class NoisyHistograms(Spending, frozen=True):
    """For each column: noisy counts of its levels, or of the bins of its window; then of gaps."""

    windows: Reals
    per_item = ("columns", "windows")

    def item_sizes(self, schema: Schema, n_sites: int) -> Reals:
        levels = schema.levels[self.columns[:, 0]]
        return np.where(levels, levels, BINS + 2.0) + 1


class NoisyMoments(Spending, frozen=True):
    """The private summary. Each item is a level's indicator, a number, or a mark of gaps.

    The answer is the noisy upper triangle of the clipped rows' products about the site's noisy
    mean; then that mean times the noisy rows, and the upper triangle of its products likewise.
    """

    terms: Indices
    centres: Reals
    scales: Reals
    heavy = True
    per_item = ("columns", "terms", "centres", "scales")

    def size(self, schema: Schema, n_sites: int) -> float:
        return float(len(self.columns) * (len(self.columns) + 2))


def level_numbers(levels: Sequence[object]) -> list[float]:
    """What the levels of an outcome count as: themselves if all are numbers, or else 0 and 1."""
    numbers = [float(level) for level in levels if isinstance(level, int | float)]
    return numbers if len(numbers) == len(levels) else [0.0, 1.0] * (len(levels) == 2)


class CompleteMargins(Query, frozen=True):
    """One item: the columns of a regression. The site's rows, and those that are complete.

    Then for each column, over the complete rows, the count of each level or, as wide numbers,
    the rows times the site's mean, times its square, and times the variance.
    """

    max_items = 1

    def size(self, schema: Schema, n_sites: int) -> float:
        levels = schema.levels[self.columns[0]]
        return 2.0 + np.where(levels, levels, 3 * WIDE_LIMBS).sum()


class Regression(Query, frozen=True):
    """A model of the item's first column, at `coefficients` on standardised terms.

    A row of `terms` is a position in the item, and a level or `PAD` for a number. A row of
    `scaling` is a centre and a scale: the outcome's, then each term's. The first `exposed` terms
    are an exposure's. Without site intercepts, a last coefficient is the constant's.
    """

    family: Literal["linear", "logistic", "poisson"]
    site_intercepts: bool
    terms: Indices
    scaling: Reals
    coefficients: Reals
    exposed: Count
    max_items = 1

    @property
    def jumps(self) -> Reals:
        """For each coefficient, the height of its indicator, or zero."""
        heights = np.divide(
            1, self.scaling[1:, 1], where=self.terms[:, 1] != PAD, out=np.zeros(len(self.terms))
        )
        return np.pad(heights, (0, int(not self.site_intercepts)))

    @property
    def n_risks(self) -> int:
        """A risk for each level of the exposure, or one slope of the risk if it is a number."""
        if self.family != "logistic" or not self.exposed:
            return 0
        return self.exposed + int(self.terms[0, 1] != PAD)


class NewtonStep(Regression, frozen=True):
    """The upper triangle of the information, bordered by the gradient and the deviance."""

    def item_size(self, n_sites: int) -> int:
        return (len(self.coefficients) + 1) * (len(self.coefficients) + 2) // 2


class Sandwich(Regression, frozen=True):
    """The triangle of the products of the rows' scores; then each risk's gradient and total."""

    def item_size(self, n_sites: int) -> int:
        side = len(self.coefficients) + self.n_risks
        return side * (side + 1) // 2 + self.n_risks * (len(self.coefficients) + 1)


class SiteInteraction(Regression, frozen=True):
    """For the test of exposure × site: its degrees of freedom, then two triangles.

    They are the bordered information, and the part of it that the site's own exposure explains.
    """

    def item_size(self, n_sites: int) -> int:
        return 1 + (len(self.coefficients) + 1) * (len(self.coefficients) + 2)


class OwnEffects(Regression, frozen=True):
    """In a slot of the site's own: its rows and its fit's degrees of freedom, then its contrasts.

    Each is a slope, a difference and a log risk ratio, with their errors; zeros if there is none.
    """

    def item_size(self, n_sites: int) -> int:
        return n_sites * (2 + 6 * self.exposed)


class PackedCounts(Tables, frozen=True):
    """`Counts`, with several cells in each number. The study must have under 2 ** `bits` rows."""

    with_gaps: bool
    bits: Annotated[int, Meta(ge=1, le=48)]

    def item_sizes(self, schema: Schema, n_sites: int) -> Reals:
        """In cells, which is what bounds the work."""
        return schema.cells(self.columns, self.with_gaps)

    def slots(self, n_sites: int) -> int:
        """The cells in a number. The top bits are the headroom that every share must leave."""
        return (63 - (n_sites - 1).bit_length()) // self.bits

    def size(self, schema: Schema, n_sites: int) -> float:
        return float(np.ceil(self.item_sizes(schema, n_sites).sum() / self.slots(n_sites)))


FirstRelease = (
    Counts
    | StratumCounts
    | TableTests
    | Likelihoods
    | SeparationVotes
    | Completeness
    | NeighbourVotes
    | OrientationVotes
    | Spreads
    | Moments
    | Thresholds
    | CorrelationTests
    | CopulaTests
    | Bandwidths
    | FeatureCovariances
    | CanonicalMoments
    | LearnedMoments
    | WeightedMoments
    | SiteMoments
)
Regressions = CompleteMargins | NewtonStep | Sandwich | SiteInteraction | OwnEffects
AnyQuery = (
    FirstRelease
    | Overlaps
    | Margins
    | BlockMoments
    | TableScores
    | Deviations
    | Regressions
    | NoisyHistograms
    | NoisyMoments
    | SubsetMoments
    | PackedCounts
)
