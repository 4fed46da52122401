import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

import fedextend as fx
from fedextend.federation.quality.values import hints_of
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import from_fixed
from fedextend.protocol.queries import Filling
from fedextend.site.compute import filling
from fedextend.summary.fetching import summary_of
from fedextend.summary.rounds import fetch_scatter
from tests.helpers import cut, normal_sites, record_messages

STRICT = {"aggregation": "masked", "policy": fx.Policy.strict()}


def linear(federation):
    """The scatters of the straight terms, in the columns' own units."""
    summary = summary_of(federation)
    kept = ~summary.layout.curved
    scatter, units = summary.scatter.keeping(kept), summary.layout.scales[kept]
    return scatter.total * units * units.T, scatter.within * units * units.T


@given(st.integers(-120, 120), st.sampled_from([0, 1e3, -1e8]), st.integers(0, 99))
def test_both_scatters_are_those_of_the_rows_at_any_scale(exponent, offset, seed):
    sites = [
        (site + k + offset) * 10.0**exponent
        for k, site in enumerate(normal_sites(seed, (2, 90, 150), "abc"))
    ]
    total, within = linear(fx.federate(sites))
    pooled, unit = pd.concat(sites), 10.0 ** (2 * exponent)
    assert total / unit == pytest.approx(pooled.cov().to_numpy() * 241 / unit, abs=1e-3)
    of_sites = sum(site.cov().to_numpy() * (len(site) - 1) for site in sites)
    assert within / unit == pytest.approx(of_sites / unit, abs=0.1)


@pytest.mark.parametrize("gaps", [False, True])
def test_every_mode_and_order_gives_the_same_summary(gaps):
    sites = fx.datasets.simulated_study("mixed", 3, 3, 200, 1).sites
    if gaps:
        sites = {
            name: rows.assign(x1=rows.x1.mask(rows.index % 7 == 0)) for name, rows in sites.items()
        }
    turned = {name: rows.iloc[:, ::-1] for name, rows in reversed(sites.items())}
    plain = summary_of(fx.federate(sites)).scatter
    for aggregation in ("masked", "paillier"):
        other = summary_of(fx.federate(turned, aggregation=aggregation)).scatter
        assert np.array_equal([plain.total, plain.within], [other.total, other.within])


def test_it_is_fetched_once_in_two_rounds_and_its_size_ignores_the_rows():
    sizes = []
    for rows in (300, 3000):
        federation = fx.federate(
            fx.datasets.simulated_study(n_variables=5, n_rows=rows).sites, **STRICT
        )
        # The hints that every fit starts with take a round of their own.
        hints_of(federation)
        rounds, sent = federation.traffic.rounds, federation.traffic.bytes
        for penalty in (1, 2):
            fx.FedBOSS(penalty, show_progress=False).fit(federation)
        fx.FedLRT(federation).test("x1", "x2", "x3")
        fx.FedBIC(federation).local_score("x1", ["x2"])
        fx.surrogate_rows(federation)
        assert federation.traffic.rounds - rounds == 2
        sizes.append(federation.traffic.bytes - sent)
    assert sizes[0] == sizes[1]


def test_strict_sites_give_it_only_in_secure_sums():
    federation = fx.federate(normal_sites(), policy=fx.Policy.strict())
    with pytest.raises(fx.PolicyError, match=r"min_cell.*masked"):
        summary_of(federation)


def test_a_rare_level_has_no_term_even_as_the_remainder():
    sites = [site.assign(kind=np.resize(["b", "c", "c"], len(site))) for site in normal_sites()]
    sites[0].loc[0, "kind"] = "a"
    summary = summary_of(fx.federate(sites))
    assert summary.layout.terms[summary.layout.columns == 0].tolist() == [1]
    (caveat,) = summary.caveats
    assert (caveat.kind, caveat.variables) == ("rare_levels", ("kind",))


def test_a_sites_own_products_leave_in_coarse_steps_whatever_the_scale_asked(monkeypatch):
    table = pd.DataFrame({"a": [0, 1, 1] * 33 + [0, 0]})
    federation, log = fx.federate([table]), record_messages(monkeypatch)
    for scale in (1.0, 2.0**-8):
        rows = queries.Rows((queries.Term(0, 1, 0.5, scale),))
        query = queries.Products(queries.one_each([0]), rows)
        within = from_fixed(federation.sender.sum(query)[0][-1]) * scale**2
        assert within == round(66 * 35 / 101 * 256) / 256
    assert len(log) == 2


def test_collinear_and_constant_columns_leave_a_sound_scatter():
    sites = [
        s.assign(sum=s.x + s.y, twin=3 * s.z, flat=1.5, site=k + 0.5)
        for k, s in enumerate(normal_sites())
    ]
    total, within = linear(fx.federate(sites))
    assert np.linalg.matrix_rank(total, tol=1e-3) == 5
    assert np.linalg.matrix_rank(within, tol=1e-3) == 4
    assert np.linalg.eigvalsh(within).min() > -1e-5


def test_em_reaches_the_maximum_of_the_likelihood():
    rng = np.random.default_rng(0)
    rows = rng.multivariate_normal([1, 2], [[1, 0.7], [0.7, 2]], 600)
    rows[(rows[:, 0] > 1.5) & (rng.random(600) < 0.7), 1] = np.nan
    rows[rng.random(600) < 0.1, 0] = np.nan
    seen = ~np.isnan(rows)

    def loss(p):
        factor = np.array([[p[2], 0], [p[3], p[4]]])
        cov = factor @ factor.T
        return -sum(
            multivariate_normal(p[:2][has], cov[np.ix_(has, has)])
            .logpdf(rows[(seen == has).all(axis=1)][:, has])
            .sum()
            for has in np.array([[True, True], [True, False], [False, True]])
        )

    best = minimize(loss, [1, 2, 1, 0.5, 1]).x
    groups, covariance = (
        filling.grouped(
            filling.Incomplete.of(rows.__getitem__, *rows.shape), 0, np.ones(len(rows)), None
        ),
        np.eye(2),
    )
    for _ in range(60):
        mean, scatter = filling.expected(groups, covariance)
        covariance = scatter / 600
    assert [*mean, *np.linalg.cholesky(covariance)[np.tril_indices(2)]] == pytest.approx(
        best, abs=1e-3
    )


@pytest.mark.parametrize("others", ["complete", "gappy"])
@pytest.mark.parametrize("policy", [fx.Policy(), fx.Policy.strict()], ids=["open", "strict"])
def test_no_covariance_singles_out_a_row_with_gaps_of_its_own(policy, others):
    """Only the first row lacks x. Making y predict x fills that gap with the row's own y."""
    sites = normal_sites(names="wxyz")
    sites[0].loc[0, ["x", "y"]] = np.nan, 3.0
    if others == "gappy":
        sites[0].loc[1:, "w"] = np.where(np.arange(119) < 60, np.nan, sites[0].w[1:])
        sites[0].loc[61:, "z"] = np.nan
    federation = fx.federate(sites, aggregation="masked", policy=policy)
    summary = summary_of(federation)
    layout = summary.layout.keeping(~summary.layout.curved)

    def mean_of_x(correlation):
        covariance = np.eye(4)
        covariance[1, 2] = covariance[2, 1] = correlation
        model = Filling(covariance, np.zeros(4), np.eye(4))
        return fetch_scatter(federation, layout, summary.presence, model)[1][1] * 470

    read_off = (mean_of_x(0.9) - mean_of_x(0)) / 0.9
    assert read_off == (
        pytest.approx(0, abs=1e-6) if policy.min_rows else pytest.approx(3, abs=0.4)
    )


def test_all_columns_reads_a_lacking_column_as_gaps(pooled):
    north, south, west = cut(pooled, 3)
    sites = [north.drop(columns="cough"), south.drop(columns="age"), west]
    with pytest.raises(fx.SchemaError, match="all_columns=True"):
        fx.federate(sites)
    federation = fx.federate(sites, all_columns=True)
    assert federation.completeness()["cough"] == (4000, 2000)
    expected = fx.FedGSq(fx.federate([west])).test("age", "cough")
    assert fx.FedGSq(federation).test("age", "cough") == expected
    with pytest.raises(fx.PolicyError, match=r"'site1'.*'age', 'cough'"):
        fx.FedGSq(fx.federate(sites, all_columns=True, **STRICT)).test("age", "cough")


def test_votes_say_when_most_sites_lack_a_column(pooled):
    *lacking, having = cut(pooled, 3)
    federation = fx.federate(
        [having, *(s.drop(columns="cough") for s in lacking)], all_columns=True
    )
    with pytest.warns(fx.FedExtendWarning, match="'cough' with 'admitted'"):
        fx.FedCSL(show_progress=False).fit(federation)
