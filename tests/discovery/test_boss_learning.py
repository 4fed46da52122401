import functools
import itertools
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fedextend as fx
from fedextend.discovery.boss.filling import implied_covariance, implied_covariance_of_means
from fedextend.discovery.boss.learning import learn
from fedextend.discovery.boss.weighing import weighed_arcs
from fedextend.errors import OptionError
from fedextend.graphs.equivalence import compelled_arcs
from fedextend.graphs.knowledge import resolve_knowledge
from fedextend.scores.gaussian import block_score, family_score, score_blocks
from fedextend.stats.blocks import FORMS, whitened
from tests.scatters import local_score, scatter_of

simulated = fx.datasets.simulated_study


def plain_score(scatter, sites, child, parents, **costs):
    forms = FORMS[sites]
    return max(local_score(scatter, child, sorted(parents), by_site=f, **costs) for f in forms)


def total_score(found):
    parents = nx.DiGraph(found.dag).pred
    return sum(family_score(found.block_score, v, list(parents.get(v, ()))) for v in found.order)


def check_score_and_gains(scatter, sites, child, parents):
    plain = functools.partial(plain_score, scatter, sites, child, penalty=0.5, edge_prior=1.0)
    score = block_score(whitened(scatter), FORMS[sites], 0.5, 1.0)
    others = np.delete(np.arange(scatter.n_variables, dtype=np.int32), child)
    gains = np.full(len(others), -np.inf)
    value = score_blocks(score, child, np.array(list(parents), np.int32), others, gains)
    assert value == pytest.approx(plain(parents), abs=1e-6)
    expected = [max(plain(parents ^ {other}) - value, 0) for other in others]
    assert gains.clip(0) == pytest.approx(expected, abs=1e-4)
    return score


def marks(arcs, directed):
    return {frozenset(arc): arc if arc in directed else None for arc in arcs}


def compelled_in(found):
    return compelled_arcs(found.dag + found.from_site, found.from_site)


def named_marks(found, names):
    arcs = {(names[a], names[b]): (a, b) in compelled_in(found) for a, b in found.dag}
    return marks(arcs, {arc for arc, compelled in arcs.items() if compelled})


def errors(first, second):
    return sum(first.get(pair, 0) != second.get(pair, 0) for pair in first | second)


def table(n=1500, seed=0, **mechanisms):
    generator, columns = np.random.default_rng(seed), {}
    for name, mechanism in mechanisms.items():
        columns[name] = mechanism(columns, generator.normal(size=n))
    return pd.DataFrame(columns)


@given(st.integers(0, 99), st.sampled_from(list(FORMS)), st.sets(st.integers(1, 6)))
def test_the_kernel_gives_the_plain_score_and_every_gain(seed, sites, parents):
    scatter = scatter_of(simulated("mixed", 7, 3, 100, rng=seed).sites)
    seen = np.random.default_rng(seed).uniform(150, 300, 7)
    scatter = replace(scatter, pair_rows=np.minimum.outer(seen, seen))
    check_score_and_gains(scatter, sites, 0, parents)


@pytest.mark.parametrize("sites", FORMS)
@pytest.mark.parametrize("seed", range(6))
def test_the_search_finds_the_best_of_all_dags(seed, sites):
    scatter = scatter_of(simulated(("mixed", "curved")[seed % 2], 5, 3, 300, 2.8, rng=seed).sites)
    allowed, required = ~np.eye(5, dtype=bool), []
    if seed >= 2:
        allowed &= np.random.default_rng(seed).random((5, 5)) < 0.7
    if seed >= 4:
        required, allowed[3, 1], allowed[1, 3] = [(3, 1)], True, False

    @functools.cache
    def family(child, parents):
        fits = all(allowed[parent, child] for parent in parents)
        fits &= all(parent in parents for parent, own in required if own == child)
        return plain_score(scatter, sites, child, parents) if fits else -np.inf

    @functools.cache
    def best_family(child, earlier):
        subsets = (itertools.combinations(sorted(earlier), size) for size in range(5))
        return max(family(child, parents) for parents in itertools.chain(*subsets))

    best = max(
        sum(best_family(child, frozenset(order[:rank])) for rank, child in enumerate(order))
        for order in itertools.permutations(range(5))
    )
    found = learn(scatter, allowed, required, basis=3, sites=sites)
    own = sum(family(c, tuple(p for p, child in found.dag if child == c)) for c in range(5))
    assert (total_score(found), own) == pytest.approx((best, best), abs=1e-3)
    ranks = np.argsort(found.order)
    assert all(ranks[parent] < ranks[child] for parent, child in found.dag)


@pytest.mark.parametrize("kind", ["same", "shifted", "mixed", "curved"])
def test_a_study_gives_its_class_with_the_site_as_a_root(kind):
    wrong = wrong_sites = 0
    for seed in range(3):
        study = simulated(kind, rng=seed)
        names, found = sorted(study.truth), learn(scatter_of(study.sites), n_restarts=16)
        from_site = [("site", name) for name in study.site_effects]
        directed = compelled_arcs([*study.truth.edges, *from_site], from_site)
        wrong += errors(named_marks(found, names), marks(study.truth.edges, directed))
        wrong_sites += len(set(np.compress(found.by_site, names)) ^ set(study.site_effects))
    assert wrong <= 6
    assert wrong_sites <= 1


def test_threads_and_the_order_of_columns_change_nothing():
    # So few rows that the search has many local optima.
    tables = list(simulated("mixed", 30, 3, 100, 8).sites.values())
    names = list(tables[0])
    first, threaded = (learn(scatter_of(tables), n_restarts=14, threads=n) for n in (1, 3))
    assert (first.dag, *first.order) == (threaded.dag, *threaded.order)
    shuffled = np.random.default_rng(0).permutation(names).tolist()
    second = learn(scatter_of([rows[shuffled] for rows in tables]), n_restarts=14)
    assert named_marks(second, shuffled) == named_marks(first, names)
    assert [shuffled[v] for v in second.order] == [names[v] for v in first.order]


@pytest.mark.parametrize("sites", FORMS)
def test_only_a_chosen_site_effect_directs_an_edge(sites):
    tables = [table(seed=k, x=lambda _, e: e, y=lambda c, e, k=k: e - c["x"] + k) for k in range(3)]
    scatter = scatter_of(tables)
    found = learn(scatter, sites=sites, start_order=np.arange(2))
    [arc] = weighed_arcs(found, scatter)
    assert (arc.parent, (0, 1) in compelled_in(found), arc.sign, arc.rows) == (
        0,
        sites == "auto",
        -1,
        4500,
    )
    assert found.by_site.tolist() == [sites == "stratified", sites != "pooled"]
    assert found.site_gains[0] < 0 < found.site_gains[1]
    plain = functools.partial(plain_score, scatter_of(tables, basis=1), sites, 1)
    assert arc.gain == pytest.approx(plain([0]) - plain([]))
    assert arc.pvalue < 1e-100


def test_curved_terms_go_where_they_are_needed_and_only_monotone_effects_have_a_sign():
    rows = table(
        x=lambda _, e: e,
        u_shaped=lambda c, e: 2 * abs(c["x"]) + e,
        falling=lambda c, e: e - 2 * np.tanh(c["x"]),
    )
    found = learn(scatter_of([rows]))
    assert found.curved[:2].tolist() == [True, False]
    assert {max(arc[:2]): arc.sign for arc in weighed_arcs(found, scatter_of([rows]))} == {
        1: 0,
        2: -1,
    }
    assert len(learn(scatter_of([rows]), basis=1).dag) == 1


def test_skewed_noise_does_not_pass_for_a_curve():
    rows = table(
        x=lambda _, e: np.exp(e),
        y=lambda c, e: c["x"] + np.exp(e),
        z=lambda c, e: c["y"] + 3 * e**2,
    )
    found = learn(scatter_of([rows]))
    assert not found.curved.any()
    assert {frozenset(arc) for arc in found.dag} == {frozenset((0, 1)), frozenset((1, 2))}


@pytest.mark.parametrize("basis", ["auto", 1, 3])
def test_copies_and_constants_leave_the_rest_of_the_graph_alone(basis):
    study = simulated("shifted", 8, 3, 600, 2, rng=1)
    tables = [
        rows.assign(copy=3 - 2 * rows.x1, constant=1.0, one_level="a", of_site=float(k))
        for k, rows in enumerate(study.sites.values())
    ]
    names, found = list(tables[0]), learn(scatter_of(tables), basis=basis, sites="stratified")
    merged = [name.replace("copy", "x1") for name in names]
    expected = {frozenset(edge) for edge in [*study.truth.edges, ("x1",)]}
    assert {frozenset((merged[a], merged[b])) for a, b in found.dag} == expected
    found = learn(scatter_of(tables), basis=basis)
    assert np.isfinite(total_score(found))
    assert found.by_site[-3:].tolist() == [False, False, True]


@pytest.mark.parametrize(("n_variables", "n_sites"), [(1, 2), (30, 1), (30, 10)])
def test_sites_of_two_rows_give_a_dag_that_the_rows_can_bear(n_variables, n_sites):
    tables = [
        rows.iloc[:, :n_variables] for rows in simulated("same", 30, n_sites, 2).sites.values()
    ]
    found = learn(scatter_of(tables), n_restarts=4)
    dag = nx.DiGraph(found.dag)
    assert np.isfinite(total_score(found))
    assert nx.is_directed_acyclic_graph(dag)
    assert all(count <= n_sites / 2 for _, count in dag.in_degree)


def test_the_implied_covariance_fits_each_family_and_has_the_zeros_of_the_dag():
    scatter = scatter_of(simulated("mixed", 4, 3, 50).sites)
    implied = implied_covariance(scatter, [(2, 0), (0, 3)])
    for family in ([2, 0], [0, 3], [1]):
        grid = np.ix_(*[scatter.columns(family)] * 2)
        assert implied[grid] == pytest.approx(scatter.within[grid] / 150)
    apart = np.ix_(scatter.columns([2, 1]), scatter.columns([3]))
    assert np.linalg.inv(implied)[apart] == pytest.approx(0, abs=1e-8)


def test_a_shift_passes_to_the_means_of_children_but_not_of_parents():
    steps = {"x": lambda _, e: e, "y": None, "z": lambda c, e: 2 * c["y"] + e}
    tables = [table(seed=k, **steps | {"y": lambda c, e, k=k: c["x"] + e + k}) for k in range(3)]
    means = implied_covariance_of_means(scatter_of(tables, basis=1), [(0, 1), (1, 2)])
    spreads = pd.concat(tables).std().to_numpy()
    assert means[1] / means[1, 1] * spreads / spreads[1] == pytest.approx([0, 1, 2], abs=0.05)


@pytest.mark.parametrize(
    "bad",
    [{"penalty": 0}, {"basis": 2}, {"sites": "all"}, {"n_restarts": -1}],
)
def test_bad_settings_are_named(bad):
    with pytest.raises(OptionError, match=next(iter(bad))):
        fx.FedBOSS(**bad).fit(simulated(n_variables=3, n_rows=9).sites)


def parents_in(tables, numbers, tiers):
    tables = [rows.astype({name: str for name in rows if name not in numbers}) for rows in tables]
    names = list(tables[0])
    knowledge = resolve_knowledge({"tiers": [tier.split() for tier in tiers]}, names)
    arcs = learn(scatter_of(tables), knowledge.allowed).dag
    return {name: {names[p] for p, c in arcs if names[c] == name} for name in names}


def test_the_stroke_trial(shared):
    tables = [pd.read_csv(path).dropna() for path in sorted(shared.glob("data/stroke/*.csv"))]
    entry = "RSBP RATRIAL RASP3 RCONSC STYPE RVISINF RDELAY"
    tiers = ["AGE SEX", entry, "RXASP RXHEP", "H14 ISC14 NCB14", "ID14", "DEADDEP"]
    parents = parents_in([rows for rows in tables if len(rows)], {"AGE", "RSBP", "RDELAY"}, tiers)
    assert parents["RXASP"] == parents["RXHEP"] == set()
    assert "RXHEP" in parents["H14"] & parents["NCB14"]
    assert parents["DEADDEP"] >= {"AGE", "STYPE", "RCONSC"}


def test_the_heart_study(shared):
    tiers = ["age sex", "trestbps", "num", "cp restecg thalach exang oldpeak"]
    paths, names = sorted(shared.glob("data/heart/*.csv")), " ".join(tiers).split()
    tables = [pd.read_csv(path, usecols=names, dtype=float).dropna() for path in paths]
    parents = parents_in(tables, {"age", "trestbps", "thalach", "oldpeak"}, tiers)
    assert parents["num"] >= {"age", "sex"}


@pytest.mark.parametrize("seed", range(4))
def test_wide_blocks_score_as_any_others_do(seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(20, size=(2, 900))
    rows = pd.DataFrame({"u": codes[0], "v": np.where(codes[1] < 5, codes[0], codes[1])}).astype(
        str
    )
    rows = rows.assign(x=codes[0] / 9 + rng.normal(size=900), k=rng.choice(list("abc"), 900))
    rows["y"] = rows.x + rng.normal(size=900) + (rows.index >= 400)
    scatter = scatter_of([rows[:400], rows[400:]])
    for child in range(5):
        parents = set(np.flatnonzero(rng.random(5) < 0.5).tolist()) - {child}
        score = check_score_and_gains(scatter, "auto", child, parents)
    assert np.count_nonzero(score.bits) == 2
