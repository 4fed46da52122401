"""The one call that takes tables to a graph."""

import sys
from typing import Any

from fedextend.discovery.estimator import FederatedEstimator
from fedextend.discovery.settings import Settings
from fedextend.federation.federation import Federation
from fedextend.opening.federating import Tables, as_federation


def discover(
    tables_or_fed: Federation | Tables,
    expert_knowledge: Any = None,
    n_resamples: int = 0,
    show_progress: bool = True,
) -> FederatedEstimator:
    """Fit the most accurate method that suits the columns and that the sites offer.

    That is FedBOSS, unless all columns are categorical, the sites are alike and there are rows
    enough for tables: then FedCSL, on counts in this process and on votes at served sites.

    Parameters
    ----------
    tables_or_fed : Federation, or anything that `federate` takes
    expert_knowledge : ExpertKnowledge, BackgroundKnowledge, dict or path, optional
        Tiers, forbidden edges and required edges.
    n_resamples : int
        Refit this many times on 80% of each site's rows, to add `stability` to `edges_`.
    show_progress : bool
        Also says on stderr what was chosen and why, as `settings_["choice"]` does.

    Examples
    --------
    >>> import fedextend as fx
    >>> model = discover(fx.datasets.simulated_study("mixed", 8).sites, show_progress=False)
    >>> model.settings_["choice"]
    'Using FedBOSS (--method boss), since some columns are continuous.'
    """

    def say(text: str) -> None:
        if show_progress:
            print(text, file=sys.stderr)

    chosen = Settings(
        knowledge=expert_knowledge, resamples=n_resamples, show_progress=show_progress
    )
    return chosen.fit(as_federation(tables_or_fed), say)
