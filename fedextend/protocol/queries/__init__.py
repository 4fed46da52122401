"""The questions whose answers are summed. Each answer is a vector of int64.

A query is rows × statistic × release. Its class is the statistic, `Rows` describes the rows, and
with `Noise` the release is private.

What each method asks for:

- FedCSL, votes: `NeighbourVotes`, `OrientationVotes`. `weighting="equal"` keeps the weights from
  showing who voted.
- FedCSL on counts: `NeighbourVotes`, then thousands of `Counts`. Narrow tables are joined into
  wider ones of up to 128 cells, within the policy, and those have more small cells.
- Pooled G² and chi-square, FedBDeu, `fit_parameters`: `Counts`. Each column's likelihood goes with
  the first tables, to compare the sites.
- Stratified tests, FedCopula: `SiteTests`.
- FedCMH: `Deviations`. In the clear, `min_cell` applies to the whole table behind them.
- FedPC, votes: `SeparationVotes`.
- Pooled Fisher's z: `Spreads`, `Moments`.
- FedITCS: `RankMoments`. M, MB and "-F" ask by site. M under Paillier, with at most 10 sites, asks
  by subset, and for `Correlate`.
- FUIT: `Bandwidths`, `FeatureCovariances`.
- FedBOSS, FedLRT, FedBIC, `surrogate_rows`: `Shapes`, `Margins`, `Products`; `SiteSlopes` if
  covariances differ by site. With missing values, the cross-products again for each step of EM.
  Probabilities and hidden causes ask for nothing more.
- The private summary: `Histograms` and `Products`, with noise.
- Private models and tables: `Scores`; `Histograms` and `Groups`; all with noise.
- `regress`, `estimate_effect`: `Shapes`, and the kind `regression`. `OwnEffects` gives the effect
  at each site. The interval over graphs uses the summary.
- `bins=`: `Spreads`, `Histograms`. The final cut lies next to one patient's value.
- `n_resamples=`: The method's sums again, on 80% of the rows. About as many resamples as rows give
  whole records. So at guarded sites resamples are drawn from the summary, and no site is asked.
- `check`, and searches with many missing values: `Inspect`, `Strays`, `Shapes`, `Presence`.
- Any fit of numbers, to look for stops: `Inspect`, `Strays`, `Shapes`.

To add to a query, first look for a field of `Rows`, or a part of a statistic that exists.

1. Give the size of the answer, the roles that it honours, and `steps_per_row` if an item takes far
   more than a nanosecond a row. Check the fields in `is_sound`, since kernels do not check indices.
   A statistic takes only the fields of `Rows` that it lists there.
2. Name what it gives away as a `part`: its policy kind, what it sends, and what a curious analyst
   can learn from one answer and from many. The report, the audit and the dry run print those words.
   A part that is retired moves to `protocol/retired.toml`.
3. Answer it in `site/answers/`. The `@answers` decorator gives the rules for one statistic and
   kind, and without it nothing is answered. New rules and rounding go in `site/gate/`, and kernels
   in `site/compute/`. A new kind stays off at strict and guarded sites until their presets list it.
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
