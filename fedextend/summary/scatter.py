"""The summary as a test, a score or a table for the host libraries sees it."""

import numpy as np

from fedextend import options
from fedextend.caveats import Caveat
from fedextend.federation.federation import Federation
from fedextend.federation.tables import CLEAR_DIFFERENCE, note_pooling
from fedextend.stats.blocks import FORMS, Scatter
from fedextend.summary.caveats import differ_by_site
from fedextend.summary.fetching import summary_of


def check_settings(sites: str, basis: int) -> None:
    options.one_of("sites", sites, FORMS)
    options.one_of("basis", basis, (1, 3))


def scatter_for(federation: Federation, sites: str, basis: int) -> Scatter:
    """Notes the summary's caveats, and sites that differ if they are to be pooled."""
    summary = summary_of(federation)
    scatter = summary.scatter
    federation.note(*summary.caveats)
    if not summary.settled:
        text = (
            "There are so many gaps that filling them had not settled, so dependence may be "
            "misjudged. Use FedBOSS, which fills them from its graph, or leave out the emptiest "
            "columns."
        )
        federation.note(Caveat("unsettled", (), (), text))
    if sites == "pooled":
        note_differences(federation, scatter)
    return scatter if basis == 3 else scatter.keeping(~scatter.curved)


def note_differences(federation: Federation, scatter: Scatter) -> None:
    differing = differ_by_site(scatter, CLEAR_DIFFERENCE / scatter.n_variables)
    note_pooling(federation, np.flatnonzero(differing), 'Use sites="stratified".')
