"""The questions whose answers are summed. Each answer is a vector of int64."""

# ruff: noqa: F401
import functools
import operator
from typing import TYPE_CHECKING

from fedextend.protocol.queries.base import PAD, Disclosure, Query, Seed, members_of, padded
from fedextend.protocol.queries.counts import (
    Completeness,
    Counts,
    Deviations,
    Likelihoods,
    Overlaps,
    PackedCounts,
    StratumCounts,
    Tables,
    TableScores,
    TableTests,
    Thresholds,
)
from fedextend.protocol.queries.moments import CorrelationTests, Moments, Spreads
from fedextend.protocol.queries.ranks import (
    CONDITIONAL_COPULA_ORDERS,
    COPULA_ORDERS,
    MOMENTS,
    Bandwidths,
    CanonicalMoments,
    CopulaTests,
    FeatureCovariances,
    LearnedMoments,
    RandomFeatures,
    SiteMoments,
    SubsetMoments,
    WeightedMoments,
)
from fedextend.protocol.queries.regression import (
    MOST_INTERVALS,
    Arms,
    CompleteMargins,
    CompleteSizes,
    HazardDrift,
    Leverages,
    LifeTable,
    Misfit,
    NewtonStep,
    OnCompleteRows,
    OwnEffects,
    Regression,
    Sandwich,
    ScoreTests,
    SiteInteraction,
    level_numbers,
)
from fedextend.protocol.queries.shapes import Shapes
from fedextend.protocol.queries.summary import (
    MARGIN_HEAD,
    BlockMoments,
    Margins,
    Masses,
    NoisyHistograms,
    NoisyMoments,
    Spending,
)
from fedextend.protocol.queries.votes import (
    MAX_NEIGHBOURS,
    PVALUE_BINS,
    NeighbourVotes,
    OrientationVotes,
    SeparationVotes,
    Weighting,
)

if TYPE_CHECKING:
    AnyQuery = Query
else:
    # Every query of the modules above is on the wire, under its class name.
    AnyQuery = functools.reduce(operator.or_, members_of(Query))
