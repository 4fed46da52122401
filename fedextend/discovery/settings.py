"""The flags that choose a test or an estimator, which are also keys of a Flower run's config."""

from dataclasses import dataclass
from typing import Any

from fedextend.citests.registry import TESTS
from fedextend.discovery.registry import METHODS
from fedextend.flags import choice, option


@dataclass(kw_only=True)
class SettingsOfTest:
    """None leaves the choice to the test."""

    test: str | None = choice(None, "[default: by the column types]", TESTS)
    sites: str | None = choice(
        None, "For G², chi-square, Fisher's z, fed_lrt and boss.", ("auto", "pooled", "stratified")
    )
    variant: str | None = choice(None, "For fedit_cs.", ("S", "M", "ML", "MB"))
    permutations: int | None = option(None, "For fedit_cs.  [default: 999]", type=int)
    seed: int | None = option(
        None, "Seeds fedit_cs, fuit and the resamples.  [default: 0]", type=int
    )


@dataclass(kw_only=True)
class Settings(SettingsOfTest):
    """None leaves the choice to the method."""

    method: str | None = choice(None, "[default: the best for the study]", METHODS)
    evidence: str | None = choice(
        None, "Votes, or sums of counts or tests.", ("votes", "counts", "tests")
    )
    alpha: float | None = option(None, "The level of each test.  [default: 0.01]", type=float)
    max_cond_vars: int | None = option(None, "The largest conditioning set.", type=int)
    knowledge: Any = option(None, "Tiers and forbidden and required edges, as TOML.", "FILE")
    resamples: int = option(0, "Refit this many times, to add each edge's stability.")
    hidden_causes: bool = option(False, "Allow for unmeasured common causes.")
    epsilon: float | None = option(
        None, "At private sites, the most to spend.  [default: all]", type=float
    )
    force: bool = option(False, "Spend a privacy budget that is too small to show much.")
    n_jobs: int | None = None
    show_progress: bool = False
