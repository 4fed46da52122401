"""The sampler of graphs, against a sum over every DAG of five variables."""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest
from pgmpy.estimators import BDeu

import fedextend as fx
from fedextend.scores.gaussian import block_score, family_score, score_blocks
from fedextend.search.posterior.sampling import Effort, sample_dags
from fedextend.search.scorer import scorer
from fedextend.stats.bdeu import pooled_edge_prior
from fedextend.stats.blocks import FORMS, Scatter, whitened
from fedextend.summary.fetching import summary_of
from tests.scatters import local_score

EVERY_ARC = ~np.eye(5, dtype=bool)
# Trust in the form that FedBOSS gives it, so that no other kernel is compiled.
sample_long = functools.partial(sample_dags, trust=np.ones((5, 5)), effort=Effort(5, 1000, 10))


@functools.cache
def all_dags(size):
    """As `[dag, parent, child]`."""
    found, upper = set(), np.triu_indices(size, 1)
    forward = np.zeros((2 ** len(upper[0]), size, size), bool)
    forward[:, *upper] = list(itertools.product((False, True), repeat=len(upper[0])))
    for order in itertools.permutations(range(size)):
        found.update(map(bytes, forward[:, order][:, :, order].reshape(len(forward), -1)))
    return np.frombuffer(b"".join(sorted(found)), bool).reshape(-1, size, size)


def exact(score_of, allowed=EVERY_ARC, required=()):
    size = len(allowed)
    dags = all_dags(size)
    dags = dags[~(dags & ~allowed).any(axis=(1, 2))]
    for arc in required:
        dags = dags[dags[:, *arc]]
    totals, score_of = np.zeros(len(dags)), functools.cache(score_of)
    for child in range(size):
        families, which = np.unique(dags[:, :, child], axis=0, return_inverse=True)
        own = [score_of(child, tuple(np.flatnonzero(family).tolist())) for family in families]
        totals += np.array(own)[which.ravel()]
    weights = np.exp(totals - totals.max())
    return np.tensordot(weights / weights.sum(), dags, 1)


def matrix_of(sampled):
    matrix = np.zeros((5, 5))
    matrix[*sampled.arcs.T] = sampled.probabilities()
    return matrix


@functools.cache
def scored(kind, rows, seed):
    """The sampler's score, and the same by plain determinants."""
    study = fx.datasets.simulated_study(kind, 5, 2, rows, mean_degree=2.4, rng=seed)
    scatter = summary_of(fx.federate(study.sites)).scatter
    scatter = scatter.keeping(~scatter.curved)

    def plain(child, parents):
        forms = (local_score(scatter, child, parents, by_site=own) for own in FORMS["auto"])
        return max(forms)

    return scorer(score_blocks, block_score(whitened(scatter), FORMS["auto"], 1.0, 0.0)), plain


def test_there_are_as_many_dags_as_robinson_counted():
    assert len(all_dags(5)) == 29_281


@pytest.mark.parametrize("study", [("same", 25, 0), ("mixed", 100, 1), ("shifted", 1500, 2)])
def test_chains_from_the_empty_graph_match_enumeration(study):
    score, plain = scored(*study)
    found = matrix_of(sample_long(score, [], EVERY_ARC))
    np.testing.assert_allclose(found, exact(plain), atol=0.03)


def test_chains_from_a_full_graph_match_enumeration_under_knowledge():
    score, plain = scored("same", 25, 0)
    allowed = EVERY_ARC.copy()
    allowed[3:, :2] = allowed[2, 0] = False
    start, required = list(itertools.combinations(range(5), 2)), [(1, 2)]
    found = matrix_of(sample_long(score, start, allowed, required))
    np.testing.assert_allclose(found, exact(plain, allowed, required), atol=0.03)
    assert found[1, 2] == 1
    assert not found[~allowed].any()


def test_less_trust_in_all_pairs_tempers_the_posterior():
    score, plain = scored("mixed", 100, 1)
    found = sample_long(score, [], EVERY_ARC, trust=np.full((5, 5), 0.3))
    tempered = exact(lambda child, parents: 0.3 * plain(child, parents))
    np.testing.assert_allclose(matrix_of(found), tempered, atol=0.03)
    assert np.abs(tempered - exact(plain)).max() > 0.15


def test_less_trust_in_one_variable_tempers_only_its_edges():
    """Where no arc tells on another, each has about the log odds of its own cost: 27% or 2%."""
    costs = np.full((5, 5), 4.0)
    unrelated = Scatter(np.eye(5), np.eye(5), np.arange(6), np.zeros(5, bool), 100, 1)
    score = scorer(score_blocks, block_score(unrelated, (False,), penalty=0.0, edge_prior=4.0))
    trust = np.ones((5, 5))
    trust[0] = trust[:, 0] = 0.25
    forward = np.triu(EVERY_ARC)
    found = matrix_of(sample_long(score, [], forward, trust=trust))
    np.testing.assert_allclose(found, forward / (1 + np.exp(costs * trust)), atol=0.07)


def test_the_sampler_scores_a_family_as_the_search_does():
    study = fx.datasets.simulated_study("mixed", 8, 3, 100, rng=3)
    white = whitened(summary_of(fx.federate(study.sites)).scatter)
    score = block_score(white, FORMS["auto"], 1.0, 0.7)
    for trial, marks in enumerate(np.random.default_rng(0).random((40, 8)) < 0.4):
        child = trial % 8
        others = np.delete(np.arange(8, dtype=np.int32), child)
        parents = others[marks[others]]
        searched = score_blocks(score, child, parents, others, np.zeros(7))
        assert searched == pytest.approx(family_score(score, child, parents[::-1]), abs=1e-6)


def test_the_sampler_bars_a_family_with_more_columns_than_the_rows_can_bear():
    few_rows = Scatter(np.eye(5), np.eye(5), np.arange(6), np.zeros(5, bool), 7, 1)
    score = block_score(few_rows, (False,), 1.0)._replace(bars=True)
    assert family_score(score, 0, [1, 2]) > family_score(score, 0, [1, 2, 3]) == -np.inf


def test_fedcsl_on_counts_matches_enumeration_with_pgmpys_bdeu():
    generator = np.random.default_rng(0)
    a, b = generator.integers(2, size=(2, 300))
    c = (a | b) ^ (generator.random(300) < 0.3)
    rows = pd.DataFrame({"a": a, "b": b, "c": c, "d": c ^ (generator.random(300) < 0.4)})
    model = fx.FedCSL(evidence="counts", trust=1, show_progress=False).fit([rows[:150], rows[150:]])
    bdeu, names = BDeu(rows, equivalent_sample_size=2), list(rows)

    def plain(child, parents):
        own = bdeu.local_score(names[child], tuple(names[parent] for parent in parents))
        return own + pooled_edge_prior(2, 4) * len(parents)

    expected = exact(plain, ~np.eye(4, dtype=bool))
    assert ((expected > 0.2) & (expected < 0.8)).any()
    np.testing.assert_allclose(model.arrow_probabilities_, expected, atol=0.05)
