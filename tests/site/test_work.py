"""The limit on a request's estimated work."""

import numpy as np
import pytest

import fedextend as fx
from fedextend import limits
from fedextend.protocol import queries
from fedextend.protocol.work import check_work, items_per_batch
from tests.helpers import fedpc, normal_sites


def items(count, width=5):
    return np.zeros((count, width), np.int32)


def permuted(count, permutations):
    return queries.RankMoments(items(count), 1, 10, 0, 1.0, 0.0, "test", permutations)


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        (queries.Counts(items(2**18)), 10**7),
        (queries.SiteTests(items(2**18), "fisher_z"), 10**5),
        (queries.NeighbourVotes(items(5000, 1), 0.01, 3, "size"), 10**7),
        (queries.SiteTests(items(2**13), "copula"), 10**5),
        (permuted(2**10, 999), 5 * 10**4),
        (permuted(1, 999), 10**7),
    ],
)
def test_the_largest_ordinary_batches_pass_unsplit(query, rows):
    check_work([query], rows)


@pytest.mark.parametrize("query", [queries.Spreads(items(2**18)), permuted(2**10, 999)])
def test_a_batch_that_is_refused_whole_passes_in_parts(query):
    with pytest.raises(fx.LimitError, match="about an hour"):
        check_work([query], 5 * 10**7)
    check_work([query.take(slice(items_per_batch(query, 5 * 10**7)))], 5 * 10**7)


def test_the_analyst_splits_to_fit_and_the_site_refuses_what_cannot(monkeypatch):
    def fit():
        federation = fx.federate(normal_sites())
        model = fedpc(fx.FedITCS(federation, "S", n_permutations=199)).fit(federation)
        return model.edges_, federation.traffic.rounds

    whole, rounds = fit()
    monkeypatch.setattr(limits, "MAX_WORK", 6e6)
    monkeypatch.setattr(limits, "BATCH_WORK", 2e6)
    split, more_rounds = fit()
    assert split.equals(whole)
    assert more_rounds > rounds
    with pytest.raises(fx.LimitError, match=r"Site .*fewer permutations"):
        fx.FedITCS(fx.federate(normal_sites()), "S", n_permutations=999).test("x", "y")
