"""The questions whose answers are summed. Each answer is a vector of int64.

A query is rows × statistic × release. Its class is the statistic, `Rows` describes the rows, and
with `Noise` the release is private.
"""

# ruff: noqa: F401
from fedextend.protocol.queries.base import PAD, Noise, Query, Seed, one_each, padded
from fedextend.protocol.queries.bounds import Bounds
from fedextend.protocol.queries.counts import Counts, Deviations, Histograms, Presence, Tables
from fedextend.protocol.queries.groups import Groups, shape_of
from fedextend.protocol.queries.moments import Moments, Shapes, Spreads
from fedextend.protocol.queries.ranks import (
    MOMENTS,
    Bandwidths,
    FeatureCovariances,
    RandomFeatures,
    RankMoments,
)
from fedextend.protocol.queries.regression import (
    BETWEEN_VARIANCES,
    MOST_INTERVALS,
    ROUND_TIMES,
    LifeTable,
    ModelMargins,
    ModelQuery,
    OnCompleteRows,
    OwnEffects,
    Pair,
    Scores,
    level_numbers,
)
from fedextend.protocol.queries.rows import (
    GAP,
    NUMBER,
    Baseline,
    Bend,
    Filling,
    Imputation,
    Propensity,
    Rows,
    Target,
    Term,
)
from fedextend.protocol.queries.site_tests import (
    CONDITIONAL_COPULA_ORDERS,
    COPULA_ORDERS,
    SiteSlopes,
    SiteTests,
)
from fedextend.protocol.queries.summary import MARGIN_HEAD, Margins, Products
from fedextend.protocol.queries.votes import (
    MAX_NEIGHBOURS,
    PVALUE_BINS,
    NeighbourVotes,
    OrientationVotes,
    SeparationVotes,
    Weighting,
)

# Each is on the wire under its class name.
AnyQuery = (
    (Counts | Deviations | Presence | Histograms | SiteTests | SiteSlopes)
    | (Spreads | Moments | Shapes | Margins | Products | Groups)
    | (ModelMargins | Scores | OwnEffects | LifeTable)
    | (Bandwidths | FeatureCovariances | RankMoments)
    | (SeparationVotes | NeighbourVotes | OrientationVotes)
)
