import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pgmpy.structure_score import BDeu

import fedextend as fx
from benchmarks.accuracy import family_score, pruned
from fedextend.discovery.fedcsl import pooled_search
from fedextend.discovery.fedcsl.fetching import Fetcher
from fedextend.discovery.fedcsl.wide_tables import Limits, Wish, tables_for
from fedextend.protocol import queries
from fedextend.protocol.packing import pack, unpack
from fedextend.reporting.methods import paragraph
from fedextend.scores.terms import BDeuTerms
from fedextend.search.order.patching import patches, sorted_near
from tests.helpers import command, cut, discrete_table, fedcsl

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")


def fit(table, sites=3, knowledge=None, **settings):
    model = fedcsl(evidence="counts", expert_knowledge=knowledge)
    return model.fit(fx.federate(cut(table, sites), **settings))


def kinds(model):
    return set(model.caveats_.kind)


@given(st.integers(1, 48), st.integers(1, 1024), st.integers(1, 70), st.integers(0, 99))
def test_packed_shares_add_up_to_full_slots_within_the_headroom(bits, n_sites, cells, seed):
    slots = queries.Counts(queries.padded([[0]]), False, bits).slots(n_sites)
    first = np.random.default_rng(seed).integers(2**bits, size=cells)
    total = pack(first, bits, slots) + pack(2**bits - 1 - first, bits, slots)
    assert (unpack(pack(first, bits, slots), bits, slots, cells) == first).all()
    assert (unpack(total, bits, slots, cells) == 2**bits - 1).all()
    assert total.max() <= (2**63 - 1) // n_sites


def test_packed_counts_keep_the_rules_of_counts():
    sites, wide = cut(discrete_table(0, 600), 3), queries.padded([range(5)])
    with pytest.raises(fx.SiteError, match="too few bits"):
        fx.federate(sites).sender.sum(queries.Counts(wide, False, 7))
    for rule, value in {"min_cell": 3, "max_conditioning": 2, "max_cells_per_row": 0.1}.items():
        federation = fx.federate(sites, policy=fx.Policy(**{rule: value}))
        with pytest.raises(fx.PolicyError, match=rule):
            federation.sender.sum(queries.Counts(wide, False, 10))


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_margins_of_a_wide_table_score_as_their_own_tables(gaps):
    table = discrete_table(0, 900)
    holes = np.random.default_rng(0).random(table.shape) < gaps
    federation = fx.federate(cut(table.mask(holes) if gaps else table, 3))
    fetcher, single = Fetcher(federation, 900, 2.0), BDeuTerms(federation, 2.0)
    fetcher.fetch(queries.padded([[3, 1], [4, 0, 3, 1]]))
    for size in range(1, 5):
        for child, *parents in itertools.permutations([0, 1, 3, 4], size):
            found = fetcher.known.scores(queries.padded([[child, *parents]]))[0]
            assert found == pytest.approx(single.family_score(child, parents))
    assert np.isnan(fetcher.known.scores(queries.padded([[2, 0]]))[0])
    if not gaps:
        expected = BDeu(table, equivalent_sample_size=2).local_score("a", ("b", "e"))
        assert fetcher.known.scores(queries.padded([[0, 1, 4]]))[0] == pytest.approx(expected)


def test_the_chosen_tables_hold_every_wished_set_within_the_limits():
    federation = fx.federate([discrete_table(0, 200, (2, 3, 2, 4, 2, 3, 2))])
    sizes, families = federation.schema.levels, [[0], [1, 3], [2, 0, 5]]
    wish = Wish(queries.padded(families), 7 * np.arange(8), np.tile(np.arange(7), 7), 24)
    [tables] = tables_for(Fetcher(federation, 200, 2.0).known, sizes, [wish], Limits(4, 36, 36))
    chosen = [set(row) - {queries.PAD} for row in tables.tolist()]
    wished = [{*family, other} for family in families for other in range(7) if other not in family]
    assert len(chosen) < len(wished)
    assert all(len(table) <= 4 and sizes[list(table)].prod() <= 36 for table in chosen)
    for columns in wished:
        assert any(columns <= table for table in chosen) == (sizes[list(columns)].prod() <= 36)


@given(st.integers(0, 999))
def test_patches_never_lose_nor_close_a_cycle(seed):
    rng = np.random.default_rng(seed)
    old, new = (
        (rng.random((9, 9)) < 0.2) & (ranks < ranks[:, None])
        for ranks in (rng.permutation(9), rng.permutation(9))
    )
    gains = rng.normal(size=9) * (old != new).any(axis=1)
    taken = patches(old, new, gains)
    parents = np.where(taken[:, None], new, old)
    ranks = np.argsort(sorted_near(rng.permutation(9), parents))
    assert gains[taken].sum() > -1e-4
    assert not (parents & (ranks >= ranks[:, None])).any()


@pytest.mark.parametrize("seed", range(2))
def test_it_scores_no_lower_than_the_pruned_truth_with_many_parents(seed):
    network = fx.datasets.random_network(25, max_parents=4, mean_degree=4, rng=seed)
    table = fx.datasets.sample(network, 5000, seed)
    federation = fx.federate(cut(table, 4))
    model, score = fedcsl(evidence="counts").fit(federation), family_score(table)
    found, best = model.causal_graph_, pruned(network.graph, score)
    assert sum(score(v, found.pred[v]) - score(v, best.pred[v]) for v in table) > -1e-3
    assert federation.traffic.rounds <= 22
    assert not kinds(model)


def with_derived_columns(rows=4000):
    """u → code ← v, then code → fine, and code → coarse through its grouping alone."""
    rng = np.random.default_rng(0)

    def noisy(values, levels):
        return np.where(rng.random(rows) < 0.7, values, rng.integers(levels, size=rows))

    u, v = rng.integers(2, size=rows), rng.integers(3, size=rows)
    code = noisy(3 * u + v, 6)
    group = np.array([0, 1, 1, 0, 0, 1])[code]
    columns = {"u": u, "v": v, "code": code, "group": group, "twin": (code + 1) % 6}
    return pd.DataFrame(columns | {"fine": noisy(code, 6), "coarse": noisy(group, 2)}).astype(str)


@pytest.mark.parametrize("gaps", [0, 0.03])
def test_derived_columns_hang_from_their_source(gaps):
    table = with_derived_columns()
    model = fit(table.mask(np.random.default_rng(1).random(table.shape) < gaps))
    graph = model.causal_graph_
    assert set(graph.pred["group"]) == set(graph.pred["twin"]) == {"code"}
    assert not graph.succ["twin"]
    assert set(graph.pred["code"]) == {"u", "v"}
    assert set(graph.pred["fine"]) == {"code"}
    # In the rows that lack the grouping, its source explains more.
    assert set(graph.pred["coarse"]) in ([{"group"}, {"code"}] if gaps else [{"group"}])
    named = model.caveats_.query("kind == 'derived_column'").variables
    assert {"code", "group", "twin"} == set().union(*named)


def test_a_function_that_no_site_can_see_is_named():
    table = with_derived_columns(540)
    caveats = fit(table, sites=60, types="categorical").caveats_
    assert {"group", "twin"} < set().union(*caveats.query("kind == 'derived_column'").variables)


@pytest.mark.parametrize(
    "knowledge",
    [
        {"tiers": [["u", "v"], ["twin", "group"], ["code", "fine", "coarse"]]},
        {"required": [("twin", "code"), ("group", "fine"), ("u", "group")]},
        {"forbidden": [("code", "group"), ("code", "twin"), ("code", "fine")]},
    ],
)
def test_knowledge_wins_over_a_derived_column(knowledge):
    graph = fit(with_derived_columns(), knowledge=knowledge).causal_graph_
    tier = {name: rank for rank, names in enumerate(knowledge.get("tiers", ())) for name in names}
    assert nx.is_directed_acyclic_graph(graph)
    assert set(knowledge.get("required", ())) <= set(graph.edges)
    assert not set(knowledge.get("forbidden", ())) & set(graph.edges)
    assert all(tier.get(a, 0) <= tier.get(b, 0) for a, b in graph.edges)
    assert graph.degree("fine")


def test_a_family_that_a_policy_bars_is_a_caveat():
    table = with_derived_columns(3000)[["u", "v", "code"]]
    for rule in ({"max_cells_per_row": 0.03}, {"max_conditioning": 0}):
        assert "skipped_families" in kinds(fit(table, policy=fx.Policy(**rule)))
    assert not kinds(fit(table, policy=fx.Policy(max_cells_per_row=0.036)))


@pytest.mark.parametrize("seed", [0, 1])
def test_the_search_for_wide_tables_reaches_the_pruned_truth_and_keeps_knowledge(monkeypatch, seed):
    monkeypatch.setattr(pooled_search, "MOST_VARIABLES_FOR_PAIRS", 0)
    network = fx.datasets.random_network(15, rng=seed)
    table, required = fx.datasets.sample(network, 3000, seed), min(network.graph.edges)
    found, score = fit(table, knowledge={"required": [required]}).causal_graph_, family_score(table)
    best = pruned(network.graph, score)
    best.add_edge(*required)
    assert found.has_edge(*required)
    assert sum(score(v, found.pred[v]) - score(v, best.pred[v]) for v in table) > -1e-6


def test_a_pair_with_too_few_complete_rows_at_one_site_is_skipped_with_a_caveat():
    sites = cut(discrete_table(0, 3000), 3)
    a, b = sites[0].columns[:2]
    first = np.arange(len(sites[0])) < 500
    sites[0] = sites[0].assign(**{a: sites[0][a].mask(first), b: sites[0][b].mask(~first)})
    federation = fx.federate(sites, aggregation="masked", policy=fx.Policy.strict())
    model = fedcsl(evidence="counts").fit(federation)
    assert "skipped_families" in kinds(model)
    assert not model.skeleton_.has_edge(a, b)


@pytest.mark.parametrize("gaps", [False, True])
def test_sites_that_offer_counts_but_no_votes(study, gaps):
    sites = [table.astype(object) for table in study.sites.values()]
    if gaps:
        sites[0].iloc[::9, 1:] = None
    counts_only = fx.federate(sites, policy=fx.Policy(statistics=["counts"]))
    found, expected = (fedcsl(evidence="counts").fit(fed) for fed in (counts_only, sites))
    assert found.adjacency_matrix_.equals(expected.adjacency_matrix_)
    assert found.edges_.n.equals(expected.edges_.n)
    assert "support" not in found.edges_


@pytest.mark.parametrize("served", [False, True])
def test_discover_chooses_counts_where_there_are_no_votes(study, served):
    federation = fx.federate(study.sites, policy=fx.Policy(statistics=["counts"]))
    if served:
        federation.channel.rows_in_process = 0
    found = fx.discover(federation, show_progress=False)
    assert "FedCSL on counts" in found.settings_["choice"]
    assert fx.compare(found, study.truth).cpdag_shd == 0
    assert "neighbours" not in paragraph(found.learned, [])


@pytest.mark.parametrize(
    "flags", [[], ["--alpha", "0.05"], ["--method", "fedcsl", "--evidence", "counts"]], ids=str
)
def test_the_command_learns_on_counts_without_votes(study, tmp_path, flags):
    for name, table in study.sites.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "policy.toml").write_text('statistics = ["counts"]')
    files = sorted(tmp_path.glob("*.csv"))
    strict = "--policy", tmp_path / "policy.toml", "--aggregation", "masked"
    said = command("discover", *files, *strict, *flags)
    assert "smoking,lung_disease,directed" in said.stdout
