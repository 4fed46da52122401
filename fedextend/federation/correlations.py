"""Totals of rank moments that the key holder opens, so that only correlations come back.

This is appendix D of the FedIT-CS paper.

Under `aggregation="paillier"`, M and M-F follow the FedIT-CS paper's appendix D. The coordinator
adds the sites' encrypted moments for each subset, and the key holder opens the totals, in a
shuffled order, and returns only their correlations. The test itself is opened in the same way, with
its number of rows. The result is that of the other modes.

Each subset costs a decryption, so this serves up to 10 sites.
"""

import functools
import itertools
import secrets
from typing import cast

import numpy as np

from fedextend.arrays import Array, Integers, Reals
from fedextend.federation.federation import Federation
from fedextend.federation.sums import PaillierSums
from fedextend.protocol import queries
from fedextend.protocol.messages import Correlate
from fedextend.secure import paillier

# Each subset costs a decryption, and these sites have 1,023.
MOST_SITES = 10


def can_hide_moments(federation: Federation) -> bool:
    return federation.aggregation == "paillier" and len(federation.roster) <= MOST_SITES


def subset_correlations(
    federation: Federation, query: queries.RankMoments, subsets: Array
) -> Reals:
    """Shaped [item, subset, draw]. A subset is a zero or a one for each site of the roster."""
    # The key holder is not told which sites are in a total.
    order = secrets.SystemRandom().sample(range(len(subsets)), len(subsets))
    opened = _opened(federation, query, subsets[order], with_rows=False)
    return opened[:, np.argsort(order)].view(np.float64)


def total_correlations(
    federation: Federation, query: queries.RankMoments
) -> tuple[Reals, Integers]:
    """Over all sites: the correlations, shaped [item, draw], and each item's rows."""
    everyone = np.ones((1, len(federation.roster)), int)
    opened = _opened(federation, query, everyone, with_rows=True)[:, 0]
    return opened[:, :-1].view(np.float64), opened[:, -1]


def _opened(
    federation: Federation, query: queries.RankMoments, subsets: Array, with_rows: bool
) -> Integers:
    sums, draws = cast(PaillierSums, federation.sender.sums), query.n_permutations + 1
    parts = []
    for part in federation.sender.split(query):
        request, (size,) = federation.sender.request_for(part)
        shares = dict(sums.shares(request, size, heavy=True))
        in_order = [shares[site] for site in federation.roster]
        items = len(part.columns)
        step = paillier.MAX_CIPHERTEXTS // sums.packing.encryptions(size)
        answers = []
        for first in range(0, len(subsets), step):
            chosen = (itertools.compress(in_order, each) for each in subsets[first : first + step])
            totals = [functools.reduce(sums.packing.add, each) for each in chosen]
            asked = Correlate(b"".join(totals), items, draws, with_rows)
            answers.append(sums.ask_holder(asked, len(totals) * items * (draws + with_rows)))
        parts.append(np.concatenate(answers).reshape(len(subsets), items, -1).swapaxes(0, 1))
    return np.concatenate(parts)
