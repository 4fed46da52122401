"""FedIT-CS's variant M under Paillier."""

import numpy as np
import pytest

import fedextend as fx
from fedextend.protocol import messages
from tests.helpers import normal_sites, record_messages

PAIRS = [("x", "y"), ("x", "z"), ("y", "w"), ("z", "w"), ("y", "z")]


def sites(seed=0):
    # The last site is too small to take part.
    tables = normal_sites(seed, sizes=(150, 120, 200, 6))
    tables[1]["y"] += 2 * tables[1].x
    return dict(zip("dcba", tables, strict=True))


def results(aggregation, pairs=PAIRS, separate=False):
    training = fx.federate(sites(1), aggregation=aggregation) if separate else None
    federation = fx.federate(sites(), aggregation=aggregation)
    return fx.FedITCS(federation, "M", 19, training=training).test_many(pairs)


@pytest.mark.parametrize("separate", [False, True])
def test_the_result_is_that_of_plain_sums(separate):
    expected = results("plain", separate=separate)
    assert results("paillier", separate=separate) == expected
    assert len({tuple(result.site_weights.values()) for result in expected}) > 1


def test_work_that_is_split_over_requests_gives_the_same(monkeypatch):
    monkeypatch.setattr("fedextend.secure.paillier.MAX_CIPHERTEXTS", 5)
    assert results("paillier", PAIRS[:2]) == results("plain", PAIRS[:2])


def test_only_correlations_and_the_rows_of_the_test_are_opened(monkeypatch):
    log = record_messages(monkeypatch)
    (result,) = results("paillier", PAIRS[:1])
    assert not any(isinstance(request, messages.Decrypt) for _, request, _, _ in log)
    opened = [(s, reply) for s, request, reply, _ in log if isinstance(request, messages.Correlate)]
    assert [site for site, _ in opened] == ["a", "a"]
    subsets, final = (np.frombuffer(reply.values, "<f8") for _, reply in opened)
    assert len(subsets) == 2**4 - 1
    assert np.abs(subsets).max() <= 1
    assert (len(final), final[0], final.view("<i8")[-1]) == (21, result.statistic, result.n)


def test_the_coordinator_chooses_where_the_key_holder_cannot(monkeypatch):
    expected = results("plain", PAIRS[:1])
    monkeypatch.setattr("fedextend.federation.correlations.MOST_SITES", 3)
    log = record_messages(monkeypatch)
    assert results("paillier", PAIRS[:1]) == expected
    assert not any(isinstance(request, messages.Correlate) for _, request, _, _ in log)


def test_it_stays_a_per_site_statistic():
    policy = fx.Policy(statistics=["ranks"])
    federation = fx.federate(sites(), aggregation="paillier", policy=policy)
    with pytest.raises(fx.PolicyError, match="per_site"):
        fx.FedITCS(federation, "M", 19).test("x", "y")


def test_a_steward_who_refuses_paillier_opens_nothing():
    policy = fx.Policy(aggregations=["masked"])
    channel = fx.federate(sites(), aggregation="masked", policy=policy).channel
    with pytest.raises(fx.PolicyError, match="rule aggregations"):
        list(channel.ask(messages.Correlate(b"", 1, 1), messages.Share))


@pytest.mark.parametrize(("count", "items"), [(0, 1), (1, 5), (1, 0), (1, 2**62)])
def test_totals_of_the_wrong_length_are_refused(count, items):
    federation = fx.federate(sites(), aggregation="paillier")
    ciphertexts = federation.sender.sums.packing.encrypt(np.zeros(1, np.int64)) * count
    with pytest.raises(fx.SiteError, match="malformed"):
        federation.sender.sums.ask_holder(messages.Correlate(ciphertexts, items, 1), 1)
