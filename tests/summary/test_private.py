import math
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import norm

import fedextend as fx
from fedextend import storage
from fedextend.protocol import codec, queries, sensitivity
from fedextend.protocol.messages import Describe, Share, Sum
from fedextend.protocol.sensitivity import UNIT
from fedextend.secure import noise
from fedextend.secure.keyring import deal_keyrings
from fedextend.site.compute import clipping
from fedextend.site.compute.personal import histogram
from fedextend.site.site import Site
from fedextend.site.table.raw_table import RawTable
from fedextend.site.table.sample import Sample
from fedextend.summary.fetching import summary_of
from fedextend.summary.private import denoising
from fedextend.summary.private.margins import histograms_of
from tests.helpers import command, cut, fedcsl, fedpc, marks
from tests.served_study import ServedStudy

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*differentially private, at")

BOOK = {
    "x": {"range": [-100, 100]},
    "y": {"range": [-100, 100]},
    "z": {"range": [-100, 100]},
    "g": {"levels": ["a", "b", "c"]},
    "o": {"type": "ordinal", "levels": ["low", "mid", "high"]},
}
TRUTH = marks([(a, b, "undirected") for a, b in ("xy", "zy", "gz", "yo")])
ANY_NUMBER = st.floats() | st.floats(-3, 3)


def rows_of(n=12_000, seed=0):
    rng = np.random.default_rng(seed)
    g, (x, e, f, h) = rng.integers(3, size=n), rng.normal(size=(4, n))
    z = (g == 1) + e
    y = 0.6 * x + 0.6 * z + f
    o = np.array(["low", "mid", "high"])[np.digitize(0.5 * y + h, [-0.5, 0.5])]
    return pd.DataFrame({"x": 20 + x, "y": y, "z": z, "g": np.array(list("abc"))[g], "o": o})


def private(epsilon=3, table=None, **options):
    sites = cut(rows_of() if table is None else table, 3)
    policy = fx.Policy.guarded(BOOK, epsilon=epsilon, delta=1e-6)
    return fx.federate(sites, codebook=BOOK, aggregation="masked", policy=policy, **options)


def fedboss(**settings):
    return fx.FedBOSS(show_progress=False, **settings)


@given(
    arrays(float, st.tuples(st.integers(1, 6), st.integers(1, 7)), elements=ANY_NUMBER),
    st.integers(1, 7),
)
def test_one_row_moves_no_sum_by_more_than_its_sensitivity(rows, n_values):
    def length(vector):
        return sum(int(value) ** 2 for value in vector)

    longest, both = sensitivity.longest_row(n_values), np.vstack([rows, np.ones(rows.shape[1])])
    moved = clipping.products(both, longest, None) - clipping.products(both[1:], longest, None)
    assert length(moved) <= int(sensitivity.of_products(n_values)) ** 2
    (with_row, _, stated), (without, *_) = (
        clipping.mean_sums(each, np.ones(len(each)), None, n_values) for each in (both, both[1:])
    )
    assert math.sqrt(length(with_row - without)) <= stated


def test_the_stated_sensitivity_is_nearly_reached():
    moved = np.linalg.norm(
        clipping.products(np.full((1, 9), 1e300), sensitivity.longest_row(9), None)
    )
    assert 0.98 < moved / sensitivity.of_products(9) <= 1


@given(ANY_NUMBER, st.tuples(st.floats(-1e300, 0), st.floats(1e-300, 1e300)))
def test_one_row_moves_one_bin_of_each_histogram(value, window):
    schema, table = SCHEMA, rows_of(5)
    query = histograms_of(range(5), np.tile(window, (5, 1)), queries.Noise(1, 1))
    table.loc[0, "x"] = value
    with_row, without = (
        np.concatenate([histogram(Sample(RawTable(t), schema), c, query.cuts[c]) for c in range(5)])
        for t in (table, table[1:])
    )
    assert np.linalg.norm(with_row - without) == pytest.approx(sensitivity.of_histograms(5))


SCHEMA = fx.federate([rows_of(5)], codebook=BOOK).schema


def test_the_budget_is_never_above_that_of_the_exact_gaussian_mechanism():
    """Balle and Wang (2018), theorem 8."""
    for epsilon in (0.1, 1, 3, 10):
        shift = math.sqrt(2 * noise.rho_of(epsilon, 1e-6))
        delta = norm.cdf(shift / 2 - epsilon / shift) - math.exp(epsilon) * norm.cdf(
            -shift / 2 - epsilon / shift
        )
        assert 1e-8 < delta <= 1e-6


@pytest.mark.parametrize("n_sites", [3, 6])
def test_the_summed_noise_is_enough_without_any_one_site(n_sites):
    book = {"a": {"levels": list(range(999))}, "b": {"levels": list(range(999))}}
    sites = [pd.DataFrame({"a": [0], "b": [0]})] * n_sites
    federation = fx.federate(sites, aggregation="masked", policy=fx.Policy.guarded(book, 10))
    query = histograms_of([0, 1], np.array([[0.0, 1]] * 2), queries.Noise(0.01, 0))
    variance = np.var(federation.sender.sum(query)[0].reshape(2, -1)[:, 1:] / UNIT)
    assert variance * (n_sites - 1) / n_sites == pytest.approx(2 / (2 * 0.01), rel=0.17)


def test_neighbouring_tables_get_the_same_replies_but_for_the_noisy_sums():
    keyring = deal_keyrings(list("abc"), None)["a"]
    policy, table = fx.Policy.guarded(BOOK, epsilon=1), rows_of(8)
    odd = pd.DataFrame({"x": [np.inf], "y": ["Jane Doe"], "z": [1e300], "g": ["?!"], "o": [None]})
    sites = [Site(t, policy, keyring=keyring) for t in (table, pd.concat([table, odd]), table[:1])]

    def replies(request, fingerprint=b""):
        message = codec.frame(codec.Envelope(codec.encode(request), 0, fingerprint))
        return {site.handle(message) for site in sites}

    study = keyring.masker.study_digest
    (described,) = replies(Describe())
    fingerprint, schema = (
        codec.decode_reply(described).fingerprint,
        codec.encode(private().schema),
    )
    one, two, window = queries.padded([[2]]), queries.padded([[0, 1]]), np.array([[0.0, 1]])
    exact = [
        queries.Presence(one),
        queries.Margins(one),
        queries.Counts(two),
        queries.SiteTests(two, "copula"),
    ]
    for query in [*exact, histograms_of([2], window, queries.Noise(5, 5))]:
        (refusal,) = replies(
            Sum(schema, (query,), tuple("abc"), "masked", b"1", None, study), fingerprint
        )
        assert codec.decode_reply(refusal).rule == "epsilon"
    for column in range(5):
        read = codec.decode_schema(schema).columns[column]
        term = queries.Term(column, 1 if read.levels and not read.ordered else -1, 1.0, 1e-300)
        for query in (
            histograms_of([column], window, queries.Noise(0.001, 0)),
            queries.Products(
                queries.one_each([column]), queries.Rows((term,)), queries.Noise(0.001, 0)
            ),
        ):
            shares = replies(
                Sum(schema, (query,), tuple("abc"), "masked", b"2", None, study), fingerprint
            )
            assert {(type(codec.decode_reply(s)), len(s)) for s in shares} == {
                (Share, len(min(shares)))
            }
    assert len(replies(Describe())) == 1


def test_discover_spends_all_once_and_the_rest_is_free(capsys):
    federation = private()
    model = fx.discover(federation)
    assert "With about 12,000 rows and 5 columns" in capsys.readouterr().err
    assert marks(model.skeleton_) >= TRUTH
    assert len(model.edges_) <= 5
    assert (model.settings_["epsilon"], model.settings_["delta"]) == (3, 1e-6)
    assert "weaker than a partial correlation" in model.caveats_.message.iloc[0]
    assert federation.budget.loc["site1"].tolist() == [3, 1e-6, 3, 0]
    rounds = federation.traffic.rounds
    fedboss(expert_knowledge={"tiers": [["x"], ["y"]]}).fit(federation)
    assert fx.FedLRT(federation).test("x", "y").pvalue < 1e-9
    assert fx.FedBIC(federation).local_score("y", ["x"]) > 100
    assert federation.traffic.rounds == rounds


def test_surrogate_rows_come_near_the_real_moments_despite_gaps():
    table = rows_of(30_000)
    gappy = table.assign(x=table.x.mask(table.index % 4 == 0), y=table.y.mask(table.index % 8 == 0))
    rows = pd.DataFrame(fx.surrogate_rows(private(10, gappy, exclude=["g", "o"])))
    assert rows.mean().to_numpy() == pytest.approx(table[list("xyz")].mean().to_numpy(), abs=0.1)
    assert rows.cov().to_numpy() == pytest.approx(table[list("xyz")].cov().to_numpy(), abs=0.12)


def test_a_part_of_the_budget_leaves_the_rest():
    federation = private()
    assert fedboss(epsilon=1).fit(federation).settings_["epsilon"] == 1
    assert federation.budget.spent.tolist() == [1] * 3
    with pytest.raises(fx.PolicyError, match=r"2\.\d+ left"):
        fedboss(epsilon=3).fit(federation)
    assert federation.budget.spent.tolist() == [1] * 3
    assert fedboss(epsilon=2).fit(federation).settings_["epsilon"] == 2


def test_too_small_a_budget_is_spent_only_if_asked():
    federation = private(0.1, rows_of(300))
    with pytest.raises(fx.OptionError, match=r"too little.*needs about.*force=True"):
        fedboss().fit(federation)
    with pytest.raises(fx.OptionError, match="n_resamples"):
        fedboss(n_resamples=5).fit(federation)
    assert not federation.budget.spent.any()
    with pytest.warns(fx.FedExtendWarning):
        fedboss(force=True).fit(federation)
    assert not federation.budget.left.any()


@pytest.mark.parametrize(
    "ask", [fedpc().fit, lambda f: fedcsl().fit(f), lambda f: f.completeness()]
)
def test_what_has_no_private_form_is_refused_with_what_works(ask):
    with pytest.raises(fx.PolicyError, match=r"rule epsilon.*FedBOSS"):
        ask(private(exclude=list("xyz")))


def test_a_private_policy_needs_ranges_and_loads_from_a_file(tmp_path):
    with pytest.raises(fx.OptionError, match="'x' needs a range"):
        fx.Policy.guarded({"x": {"type": "continuous"}}, epsilon=1)
    (tmp_path / "policy.toml").write_text("epsilon = 2\n[codebook.x]\nrange = [0, 1]")
    assert fx.Policy.load(tmp_path / "policy.toml") == fx.Policy.guarded(
        {"x": {"range": [0, 1]}}, 2, 1e-6
    )
    with pytest.raises(fx.OptionError, match="without noise"):
        fedboss(epsilon=1).fit(cut(rows_of(300), 3))


def test_the_ledger_outlasts_a_restart_and_repeats_its_answers(tmp_path):
    first = summary_of(private(audit_dir=tmp_path))
    again = private(audit_dir=tmp_path)
    assert not again.budget.left.any()
    second = summary_of(again)
    assert np.array_equal(first.scatter.total, second.scatter.total)
    assert second.caveats[0].kind == "repeated_summary"
    with pytest.raises(fx.PolicyError, match="0 left"):
        summary_of(private(audit_dir=tmp_path, exclude=["g"]))


def test_analysts_at_once_cannot_overspend(tmp_path):
    federations = [private(1, rows_of(30), audit_dir=tmp_path) for _ in range(4)]
    third = noise.rho_of(1, 1e-6) / 3.01

    def ask(number):
        query = histograms_of([2], np.array([[0.0, number + 1]]), queries.Noise(third, 0))
        try:
            return federations[number % 4].sender.sum(query)
        except fx.PolicyError:
            return None

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(ask, range(8)))
    for path in tmp_path.glob("*.sqlite"):
        with sqlite3.connect(path) as database:
            assert database.execute("SELECT count(*) FROM released").fetchone() == (3,)
    assert federations[0].budget.spent.tolist() == pytest.approx([1] * 3, abs=0.01)


def test_nothing_leaves_if_the_ledger_cannot_be_written(tmp_path):
    federation = private(audit_dir=tmp_path)
    with sqlite3.connect(tmp_path / "site2.state.sqlite") as database:
        database.execute(
            "CREATE TRIGGER full BEFORE INSERT ON released BEGIN SELECT raise(FAIL, 'full'); END"
        )
    with pytest.raises(fx.SiteError, match=r"'site2'.*releases nothing"):
        summary_of(federation)
    with sqlite3.connect(tmp_path / "site2.state.sqlite") as database:
        database.execute("DROP TRIGGER full")
    assert summary_of(federation).privacy.epsilon == 3


@pytest.mark.parametrize("model", [fedboss(), fedpc(ci_test="fed_lrt")], ids=repr)
def test_a_fit_without_progress_prints_nothing(model, capsys):
    federation = private()
    federation.channel.rows_in_process = 0
    model.fit(federation)
    assert not federation.budget.left.any()
    assert capsys.readouterr() == ("", "")


def test_discover_without_progress_prints_nothing(capsys):
    federation = private()
    federation.channel.rows_in_process = 0
    assert fx.discover(federation, show_progress=False).settings_["epsilon"] > 2.9
    assert capsys.readouterr() == ("", "")


def test_sites_that_hide_their_size_are_counted_for_a_sliver(capsys):
    federation = private()
    federation.channel.rows_in_process = 0
    assert 2.98 < summary_of(federation).privacy.epsilon < 3
    assert "noisy count" in capsys.readouterr().err
    assert not federation.budget.left.any()


def test_a_site_without_a_budget_can_join():
    policies = {f"site{k}": fx.Policy.guarded(BOOK, epsilon=2 * k or None) for k in (0, 1, 2)}
    federation = fx.federate(
        dict(zip(policies, cut(rows_of(), 3), strict=True)), None, "masked", policies
    )
    assert fedboss().fit(federation).settings_["epsilon"] == 2
    assert federation.budget.spent.to_dict() == {"site1": 2, "site2": 2}


def test_a_saved_summary_gives_the_same_graph_with_no_site(tmp_path):
    federation = private()
    with pytest.raises(fx.OptionError, match="no private summary"):
        fx.save_summary(federation, tmp_path / "summary.json")
    model = fedboss().fit(federation)
    fx.save_summary(federation, tmp_path / "summary.json")
    loaded = fx.load_summary(tmp_path / "summary.json")
    assert fx.discover(loaded, show_progress=False).edges_.equals(model.edges_)
    assert "epsilon 3" in command("discover", "--summary", tmp_path / "summary.json").stderr
    with pytest.raises(fx.SiteError, match="loaded summary"):
        loaded.completeness()


@pytest.mark.slow
def test_served_sites_show_their_budget_and_keep_it_when_killed(tmp_path):
    tables = dict(zip("abc", cut(rows_of(), 3), strict=True))
    storage.write_toml(
        tmp_path / "policy.toml", {"epsilon": 3, "public_rows": 4000, "codebook": BOOK}
    )
    with ServedStudy(tmp_path, tables, "--policy", "policy.toml") as served:
        command("discover", "--study", served.path, "--epsilon", 1, "--out", tmp_path / "out")
        served.kill("a")
        served.start("a")
        assert command("status", "--study", served.path).stdout.count("epsilon 1 spent of 3") == 3
    assert "1 spent of 3" in command("audit", tmp_path / "a.audit.jsonl").stdout
    assert fx.load_summary(tmp_path / "out/summary.json").variables == list(BOOK)
    assert fx.load(tmp_path / "out/result.json").settings_["epsilon"] == 1


@pytest.mark.filterwarnings("ignore:.*straight-line fit")
def test_a_linear_effect_is_free_and_its_interval_counts_the_noise():
    widths = []
    for epsilon in (0.5, 1000):
        federation = private(epsilon)
        summary_of(federation)
        rounds = federation.traffic.rounds
        effect = fx.estimate_effect(federation, "x", "y", adjust_for=["z"])
        widths.append(effect.ci[1] - effect.ci[0])
        assert effect.estimate == pytest.approx(0.6, abs=1.3 * widths[-1])
        assert federation.traffic.rounds == rounds
    # Without noise, the standard error is 1 / √n.
    assert widths[0] / 1.4 > widths[1] == pytest.approx(3.92 / math.sqrt(12_000), rel=0.15)
    by_level = fx.estimate_effect(federation, "g", "z", adjust_for=[]).contrasts
    assert by_level.estimate.abs().max() == pytest.approx(1, abs=0.1)


def test_a_rare_level_is_dropped_where_its_noise_would_hide_its_variable():
    within = np.diag([10_000, 100, 100, 5_000])
    noisy = denoising.Noisy(within, 0 * within, 10_000, np.full((3, 3), 10_000), 50)
    owners = np.array([0, 0, 1, 2])
    assert denoising.drowned_terms(noisy, owners).tolist() == [False, True, False, False]
    assert not denoising.drowned_terms(noisy._replace(deviation=1), owners).any()
