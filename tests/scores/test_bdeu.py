import itertools

import numpy as np
import pytest
from pgmpy.base import DAG
from pgmpy.causal_discovery import GES, HillClimbSearch
from pgmpy.structure_score import BDeu

import fedextend as fx
from fedextend.site.compute.bdeu import KernelBDeu
from fedextend.site.compute.family_scores import score_rows
from fedextend.site.table.raw_table import RawTable
from fedextend.site.table.sample import Sample
from tests.helpers import cut, discrete_table, marks


@pytest.mark.parametrize("ess", [1, 10])
def test_equals_pgmpy_on_the_pooled_rows(ess):
    table = discrete_table(0)
    ours, theirs = fx.FedBDeu(fx.federate(cut(table, 3)), ess), BDeu(table, ess)
    for size in range(4):
        for parents in itertools.permutations("bcde", size):
            assert ours.local_score("a", parents) == pytest.approx(theirs.local_score("a", parents))
    dag = DAG([("a", "b"), ("c", "b"), ("d", "e")])
    assert ours.score(dag) == pytest.approx(theirs.score(dag))


def test_a_sparse_family_equals_pgmpy():
    table = discrete_table(0, 300, [6] * 8)
    found = fx.FedBDeu(fx.federate(cut(table, 2))).local_score("a", tuple("bcdefgh"))
    assert found == pytest.approx(BDeu(table).local_score("a", tuple("bcdefgh")), rel=1e-8)


def with_gaps(table):
    return table.mask(np.random.default_rng(1).random(table.shape) < 0.1)


def test_a_missing_category_equals_pgmpy_with_one_more_level():
    table = with_gaps(discrete_table(0))
    score = fx.FedBDeu(fx.federate(cut(table, 2), missing="category"))
    expected = BDeu(table.fillna(9)).local_score("a", ("b", "c"))
    assert score.local_score("a", ("b", "c")) == pytest.approx(expected)


@pytest.mark.parametrize("levels", [(2, 3, 4), [6] * 8])
def test_gaps_add_likelihood_but_no_penalty(levels):
    table = with_gaps(discrete_table(0, 300, levels))

    def fit(rows):
        counts = rows.fillna(9).value_counts()
        return (counts * np.log(counts / counts.sum()) - 0.5).sum()

    def joint(columns):
        complete = table[columns].dropna()
        chain = (BDeu(complete).local_score(c, tuple(columns[:i])) for i, c in enumerate(columns))
        return sum(chain) + fit(table[columns]) - fit(complete)

    child, *parents = table.columns
    federation = fx.federate(cut(table, 2))
    expected = pytest.approx(joint([child, *parents]) - joint(parents))
    assert fx.FedBDeu(federation).local_score(child, parents) == expected
    site = Sample(RawTable(table), federation.schema)
    at_site = KernelBDeu(site.coded_with_gaps, federation.schema.levels, 10)
    others = list(range(1, len(levels)))
    assert at_site.local_score(0, others) == expected
    columns, gains = np.array(others, np.int32), np.zeros(1)
    score_rows(at_site.scorer.data, 0, columns[:-1], columns[-1:], gains)
    assert gains[0] + at_site.local_score(0, others[:-1]) == expected


def test_works_in_unmodified_searches(fed, pooled):
    frame, score = fx.placeholder_frame(fed), fx.FedBDeu(fed)
    assert marks(GES(score).fit(frame)) == marks(GES(BDeu(pooled)).fit(pooled))
    dag = (
        HillClimbSearch(score, return_type="dag", tabu_length=0, show_progress=False)
        .fit(frame)
        .causal_graph_
    )
    again = HillClimbSearch(BDeu(pooled), dag, return_type="dag", show_progress=False).fit(pooled)
    assert marks(again) == marks(dag) != set()
