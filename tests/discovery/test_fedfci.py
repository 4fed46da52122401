import itertools

import networkx as nx
import numpy as np
import pytest
from causallearn.search.ConstraintBased.FCI import fci

import fedextend as fx
from fedextend.discovery.constraint import possible_d_sep
from fedextend.discovery.constraint.colliders import RULES
from fedextend.discovery.constraint.skeleton import Skeleton
from fedextend.graphs.marked import ARROW, CIRCLE, TAIL
from tests.discovery.test_fedpc import Oracle, random_dag, separation_in, sites_over
from tests.helpers import caveats, codes, command, cut, marks

# Only {b, c, d} separates a and e, and c is beside neither (Spirtes, Glymour and Scheines).
NEEDS_D_SEP = nx.DiGraph(["Xa", "Xb", "Yd", "Ye", "cb", "cd", "be", "da"])


def fedfci(*arguments, **settings):
    return fx.FedFCI(*arguments, show_progress=False, **settings)


def with_hidden_causes(rng, names):
    dag = random_dag(rng, names)
    for hidden in "XYZ"[: rng.integers(4)]:
        dag.add_edges_from((hidden, str(child)) for child in rng.choice(list(names), 2, False))
    return dag


def inseparable(dag, names):
    """Two variables can be separated only if their observed ancestors do it."""

    def ancestors(a, b):
        return (nx.ancestors(dag, a) | nx.ancestors(dag, b)) & set(names) - {a, b}

    pairs = itertools.combinations(names, 2)
    return [(a, b) for a, b in pairs if not nx.is_d_separator(dag, {a}, {b}, ancestors(a, b))]


def assert_sound(model, dag, names):
    assert set(map(frozenset, model.skeleton_.edges)) == set(
        map(frozenset, inseparable(dag, names))
    )
    for edge in marks(model):
        for (node, mark), (other, _) in itertools.permutations(edge):
            assert mark in (CIRCLE, TAIL if nx.has_path(dag, node, other) else ARROW)
    assert not model.edges_.conflict.any()


def shared_marks(dag, names):
    """The marks common to all ancestral graphs with the same independences, by brute force."""
    pairs = inseparable(dag, names)
    questions = [
        ({a}, {b}, set(given))
        for a, b in itertools.combinations(names, 2)
        if (a, b) not in pairs
        for size in range(len(names) - 1)
        for given in itertools.combinations(set(names) - {a, b}, size)
    ]
    answers = [nx.is_d_separator(dag, *question) for question in questions]
    members = []
    for ends in itertools.product(
        [(TAIL, ARROW), (ARROW, TAIL), (ARROW, ARROW)], repeat=len(pairs)
    ):
        other = nx.empty_graph(names, nx.DiGraph)
        for (a, b), (at_a, at_b) in zip(pairs, ends, strict=True):
            hidden = [(a + b, a), (a + b, b)]
            other.add_edges_from(hidden if at_a == at_b else [(a, b) if at_a == TAIL else (b, a)])
        ancestral = not any(
            mark == ARROW and nx.has_path(other, *arc)
            for pair, own in zip(pairs, ends, strict=True)
            for arc, mark in zip((pair, pair[::-1]), own, strict=True)
        )
        replies = (nx.is_d_separator(other, *question) for question in questions)
        if ancestral and all(a == b for a, b in zip(replies, answers, strict=True)):
            members.append(ends)
    common = np.where(np.ptp(members, axis=0) == 0, members[0], CIRCLE).tolist()
    return {frozenset(zip(*edge, strict=True)) for edge in zip(pairs, common, strict=True)}


def test_an_oracle_gives_true_marks_and_knowledge_adds_nothing_false():
    rng, names = np.random.default_rng(0), "abcdefg"
    federation = sites_over(names)
    for _ in range(40):
        dag = with_hidden_causes(rng, names)
        model = fedfci(separation_in(dag)).fit(federation)
        assert_sound(model, dag, names)
        order = [node for node in nx.topological_sort(dag) if node in names and rng.random() < 0.7]
        knowledge = {
            "tiers": [order[:2], order[2:4], order[4:]],
            "required": [(a, b) for a, b in dag.edges if a in names and rng.random() < 0.15],
        }
        informed = fedfci(separation_in(dag), expert_knowledge=knowledge).fit(federation)
        assert_sound(informed, dag, names)


@pytest.mark.parametrize(
    "arcs",
    [
        pytest.param("ac bc cd Xb Xc", id="away from a collider"),
        pytest.param("ab cb da dc db", id="double triangle"),
        pytest.param("da ac ba bc", id="discriminated non-collider"),
        pytest.param("da ac Xa Xb Yb Yc", id="discriminated collider"),
        pytest.param("ab ac bd cd", id="uncovered path"),
        pytest.param("ab ad bc dc ac Xb Xe", id="two parents"),
    ],
)
def test_an_oracle_gives_every_mark_that_the_class_shares(arcs):
    dag = nx.DiGraph(arcs.split())
    names = sorted(node for node in dag if node.islower())
    expected, federation = shared_marks(dag, names), sites_over(names)
    for rule in RULES:
        assert marks(fedfci(separation_in(dag), collider_rule=rule).fit(federation)) == expected


def test_a_set_beyond_the_neighbours_removes_an_edge():
    federation, oracle = sites_over("abcde"), separation_in(NEEDS_D_SEP)
    assert fx.FedPC(oracle, show_progress=False).fit(federation).skeleton_.has_edge("a", "e")
    model = fedfci(oracle).fit(federation)
    assert model.separating_sets_[frozenset("ae")] == ("b", "c", "d")
    assert marks(model) == shared_marks(NEEDS_D_SEP, "abcde")
    assert fedfci(oracle, max_cond_vars=2).fit(federation).skeleton_.has_edge("a", "e")


@pytest.mark.parametrize("limit", ["work", "policy"])
def test_sets_that_are_left_out_are_a_caveat(monkeypatch, limit):
    federation = sites_over("abcde", fx.Policy(max_conditioning=2 if limit == "policy" else None))
    if limit == "work":
        monkeypatch.setattr("fedextend.discovery.constraint.search.MOST_D_SEP_TESTS", 0)
    model = fedfci(separation_in(NEEDS_D_SEP))
    assert "skipped_tests" in caveats(model, federation)
    assert model.caveats_.message.str.contains("Possible-d-sep.*'a' with .*'e'").any()


def test_untried_sets_are_counted_right_and_asked_once():
    rng = np.random.default_rng(0)
    for _ in range(20):
        skeleton = Skeleton(nx.to_numpy_array(random_dag(rng, "abcdefgh").to_undirected()) > 0)
        pools = {
            pair: tuple(frozenset(rng.choice(8, 6).tolist()) - set(pair) for _ in pair)
            for pair in skeleton.pairs()
        }
        tests = possible_d_sep.UntriedSets(skeleton, pools)
        asked = [tuple(row) for block in tests.blocks(range(2, 5)) for row in block.tolist()]
        assert len(asked) == len(set(asked)) == sum(map(tests.count, range(2, 5)))


# On the tables of some other seeds, causal-learn's own graph changes with the order of the columns.
@pytest.mark.parametrize("seed", range(1, 7))
def test_equals_causal_learn_under_its_rule_in_few_rounds(seed):
    network = fx.datasets.random_network(12, mean_degree=2.5, rng=seed)
    table = fx.datasets.sample(network, 4000, seed).iloc[:, 2:]
    expected, _ = fci(codes(table), "gsq", 0.01, show_progress=False, node_names=list(table))
    assert marks(fedfci(collider_rule="causal-learn").fit(cut(table, 3))) == marks(expected)
    federation = fx.federate(cut(table, 3))
    model = fedfci().fit(federation)
    assert federation.traffic.rounds <= 15
    assert fedfci().fit(cut(table.iloc[:, ::-1], 2)).edges_.equals(model.edges_)


def test_marks_do_not_depend_on_the_names_even_when_tests_contradict_each_other():
    rng, names = np.random.default_rng(1), "abcdef"
    federation = sites_over(names)
    for _ in range(15):
        chance = {}

        def independent(x, y, given, chance=chance):
            key = frozenset((x, y)), frozenset(given)
            return chance.setdefault(key, rng.random() * (rng.random() < 0.15))

        new = dict(zip(names, rng.permutation(list(names)).tolist(), strict=True))
        renamed = Oracle(
            lambda x, y, given, new=new: independent(new[x], new[y], map(new.get, given))
        )
        for estimator in (fx.FedPC, fx.FedFCI):
            first, second = (
                marks(estimator(oracle, show_progress=False).fit(federation))
                for oracle in (Oracle(independent), renamed)
            )
            assert first == {frozenset((new[n], mark) for n, mark in edge) for edge in second}


def test_knowledge_against_a_test_is_a_conflict():
    federation, chain = sites_over("abc"), separation_in(nx.DiGraph(["ab", "bc"]))
    edges = (
        fedfci(chain, expert_knowledge={"forbidden": [["b", "a"], ["b", "c"]]})
        .fit(federation)
        .edges_
    )
    assert edges.conflict.tolist() == edges.by_knowledge.tolist() == [True, True]
    collider = separation_in(nx.DiGraph(["ab", "cb"]))
    edges = fedfci(collider, expert_knowledge={"required": [["b", "a"]]}).fit(federation).edges_
    assert edges[edges.conflict][["source", "target"]].to_numpy().tolist() == [["b", "a"]]


def test_resamples_from_python_and_the_command_line(fed, study, tmp_path):
    model = fedfci(n_resamples=2).fit(fed)
    assert model.caveats_.empty
    assert (model.edges_.stability == 1).all()
    for name, table in study.sites.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    files, out = sorted(tmp_path.glob("*.csv")), tmp_path / "out"
    command("discover", *files, "--method", "fci", "--resamples", 2, "--out", out)
    saved = fx.load(out / "result.json")
    assert saved.method == "FCI"
    assert saved.edges_.equals(model.edges_)
