"""Whole methods under plain, masked and Paillier sums."""

import gc
import pickle
import types
from typing import get_args

import pytest
from phe import PaillierPrivateKey

import fedextend as fx
from fedextend.protocol import queries
from fedextend.protocol.messages import Decrypt, Sum
from fedextend.protocol.queries.rows import NUMBER, Rows, Term
from fedextend.secure.keyring import Keyring
from fedextend.transports.in_process import InProcessTransport
from tests.helpers import cut, discrete_table, fedcsl, fedpc, normal_sites, record_messages


def mixed_sites(rows):
    categories = cut(discrete_table(0, 3 * rows, (2, 2, 3)), 3)
    numbers = normal_sites(sizes=[rows] * 3, names="xyz")
    return [c.reset_index(drop=True).join(n) for c, n in zip(categories, numbers, strict=True)]


def everything(sites, aggregation):
    """The outcome of every test and estimator."""
    mixed = fx.federate(sites, aggregation=aggregation)
    discrete = fx.federate(sites, aggregation=aggregation, exclude=list("xyz"))
    binned = fx.federate(sites, aggregation=aggregation, exclude=list("yz"), bins=2)
    timed = [site.assign(x=site.x.abs(), c=site.index % 2, z=site.index // 2) for site in sites]
    roles = {"cluster": "z", "survival": {"end": ("x", "c")}}
    with_roles = fx.federate(timed, aggregation=aggregation, **roles)
    forms = ("pooled", "stratified")
    on_levels = [test(mixed, form) for test in (fx.FedGSq, fx.FedChiSq) for form in forms]
    on_numbers = [fx.FedFisherZ(mixed, form) for form in forms] + [fx.FedCopula(mixed)]
    on_numbers += [fx.FedITCS(mixed, v, 19, n_iterations=3) for v in ("S", "M", "ML", "MB")]
    models = [fedcsl(), fedcsl(evidence="counts"), fedpc(n_resamples=1), fedpc(evidence="votes")]
    pair = queries.padded([[3, 4]])
    by_subset = queries.RankMoments(pair, 1, 3, 0, 1.0, 0.3, "train", 0, by="subset")
    slopes = queries.SiteSlopes(pair, Rows((Term(3, NUMBER, 0.0, 1.0), Term(4, NUMBER, 0.0, 1.0))))
    return [
        *(test.test("a", "c", "b") for test in on_levels),
        fx.FedCMH(mixed).test("a", "c", "b"),
        mixed.sender.sum_rows(queries.SiteTests(queries.padded([[0, 2]]), "gsq")).tolist(),
        *(test.test("x", "y", "z") for test in on_numbers),
        fx.FUIT(mixed, n_features=3).test("x", "y"),
        discrete.sender.sum(queries.Counts(queries.padded([[0, 2], [1]]), False, 16))[0].tolist(),
        *(model.fit(discrete).edges_.to_dict() for model in models),
        fx.FedBDeu(discrete).local_score("a", ["b"]),
        fx.fit_parameters([("a", "b")], discrete).get_cpds("b").values.tolist(),
        fx.FedLRT(mixed).test("x", "a", "c"),
        fx.estimate_effect(mixed, "x", "a", adjust_for=["y"]),
        fx.estimate_effect(with_roles, "a", "end", adjust_for=["y"], per_site=False),
        fx.FedLRT(with_roles).test("y", "end"),
        mixed.completeness(),
        fx.describe(mixed, "a").to_csv(),
        mixed.sender.sum_rows(slopes).tolist(),
        mixed.sender.sum_rows(by_subset).tolist(),
        mixed.sender.sum_rows(queries.Presence(queries.padded([[0, 4]]))).tolist(),
        binned.schema,
    ]


@pytest.mark.parametrize("aggregation", ["masked", "paillier"])
@pytest.mark.slow
def test_results_are_identical(aggregation):
    sites = mixed_sites(300)
    assert everything(sites, aggregation) == everything(sites, "plain")


def test_masks_work_for_64_sites():
    sites = cut(discrete_table(0, 3200), 64)
    plain, masked = (fx.federate(sites, aggregation=mode) for mode in ("plain", "masked"))
    assert fedpc().fit(masked).edges_.equals(fedpc().fit(plain).edges_)


def test_answers_do_not_grow_with_the_rows(monkeypatch):
    log, sizes = record_messages(monkeypatch), []
    for rows in (300, 1500):
        sites = mixed_sites(rows)
        everything(sites, "plain")
        with monkeypatch.context() as patch:
            patch.setattr("fedextend.federation.tables.DENSE_CELLS", 4)
            fx.FedGSq(fx.federate(sites)).test("a", "b", "c")
        first = {}
        for _, request, _, reply in log:
            asked = getattr(request, "queries", ())
            tables = [query for query in asked if isinstance(query, queries.LifeTable)]
            for query in tables or asked:
                first.setdefault((type(query), *(part.name for part in query.parts)), len(reply))
        sizes.append(first)
        log.clear()
    assert {query for query, *_ in sizes[0]} == set(get_args(queries.AnyQuery))
    # A life table has more intervals where there are more events.
    grown = {asked[0] for asked in sizes[0] if sizes[0][asked] != sizes[1][asked]}
    assert grown <= {queries.LifeTable}


@pytest.mark.parametrize("aggregation", ["masked", "paillier"])
def test_no_message_holds_a_share_and_none_repeats(monkeypatch, aggregation):
    log, sites = record_messages(monkeypatch), cut(discrete_table(0, 900), 3)
    sent = {}
    for mode in ("plain", aggregation):
        federation = fx.federate(sites, aggregation=mode)
        log.clear()
        for _ in range(2):
            fx.FedGSq(federation).test("a", "b")
        sent[mode] = [reply.values for _, request, reply, _ in log if isinstance(request, Sum)]
    assert len(set(sent["plain"])) == 3
    assert len(set(sent[aggregation])) == 6
    plain_numbers = {share[i : i + 8] for share in sent["plain"] for i in range(0, len(share), 8)}
    assert not any(number in share for number in plain_numbers for share in sent[aggregation])


def test_only_totals_are_decrypted_and_by_one_site(monkeypatch):
    log = record_messages(monkeypatch)
    federation = fx.federate(cut(discrete_table(0), 3), aggregation="paillier")
    fx.FedGSq(federation).test("a", "b")
    shares = {reply.values for _, request, reply, _ in log if isinstance(request, Sum)}
    ((site, request),) = [entry[:2] for entry in log if isinstance(entry[1], Decrypt)]
    assert site == "site1"
    assert request.ciphertexts not in shares


def reachable(root, barrier):
    seen, waiting = {}, [root]
    while waiting:
        item = waiting.pop()
        if id(item) not in seen and not isinstance(item, (type, types.ModuleType, *barrier)):
            seen[id(item)] = item
            if not isinstance(item, types.FunctionType):
                waiting += gc.get_referents(item)
    return {type(item) for item in seen.values()}


def test_the_coordinator_holds_no_private_key():
    test = fx.FedGSq(fx.federate(cut(discrete_table(0), 3), aggregation="paillier"))
    test.test("a", "b")
    secrets = {PaillierPrivateKey, Keyring}
    assert secrets <= reachable(test, barrier=())
    assert not secrets & reachable(test, barrier=(InProcessTransport,))
    assert not secrets & reachable(pickle.loads(pickle.dumps(test)), barrier=())


@pytest.mark.parametrize("shown", [True, False])
def test_a_long_paillier_job_says_so_first(shown, monkeypatch, capsys):
    federation = fx.federate(cut(discrete_table(0), 3), aggregation="paillier")
    monkeypatch.setattr("fedextend.federation.sums.LONG_JOB_SECONDS", 0.001)
    with pytest.raises(fx.FedExtendWarning, match=r"minutes.*masked"):
        fedcsl().fit(federation)
    assert federation.traffic.encryptions == 0
    federation = fx.federate(cut(discrete_table(0, 600), 3), aggregation="paillier")
    with pytest.warns(fx.FedExtendWarning) as said:
        fx.FedCSL(show_progress=shown).fit(federation)
    assert len(said) == 1
    assert ("encryptions" in capsys.readouterr().err) == shown


@pytest.mark.parametrize("aggregation", ["plain", "masked", "paillier"])
def test_a_sum_that_could_overflow_names_the_site(aggregation):
    federation = fx.federate(normal_sites(sizes=[100] * 3), aggregation=aggregation)
    # Each site's sum of squares is about 2³⁰·⁵: it fits in fixed point, and three of them do not.
    query = queries.Moments(queries.padded([[0]]), Rows((Term(0, NUMBER, -3900.0, 1.0),)))
    with pytest.raises(fx.LimitError, match=r"Site 'site1'.*overflow"):
        federation.sender.sum(query)


def test_short_paillier_keys_are_refused():
    with pytest.raises(fx.OptionError, match="key_bits"):
        fx.federate(normal_sites(), aggregation="paillier", key_bits=1024)
