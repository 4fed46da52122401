"""With Yates's correction, the tests give what pgmpy's give on the pooled rows."""

import itertools

import numpy as np
import pytest
from causallearn.search.ConstraintBased.PC import pc
from pgmpy.causal_discovery import PC
from pgmpy.ci_tests import ChiSquare, GSq
from scipy.stats import chi2, chi2_contingency

import fedextend as fx
from fedextend.federation import tables
from tests.helpers import cut, discrete_table, fedpc, marks

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*too sparse")


@pytest.mark.parametrize(("ours", "theirs"), [(fx.FedGSq, GSq), (fx.FedChiSq, ChiSquare)])
@pytest.mark.parametrize("most_cells", [tables.DENSE_CELLS, 12], ids=["whole", "by strata"])
def test_the_figures_are_pgmpys(ours, theirs, most_cells, monkeypatch):
    monkeypatch.setattr(tables, "DENSE_CELLS", most_cells)
    table = discrete_table(0, 600, (2, 2, 3, 2, 3))
    # Given a = 0, c lacks a level, so that a stratum of a 3×2 table is 2×2.
    table.loc[(table.a == 0) & (table.c == 2), "c"] = 1
    test = fx.pgmpy_test(ours(fx.federate(cut(table, 3), aggregation="masked"), yates=True))
    pooled = theirs(table)
    for x, y in itertools.combinations(table, 2):
        others = [name for name in table if name not in (x, y)]
        for given in ([], others[:1], others[-1:], [name for name in others if name != "c"]):
            assert test(x, y, given) == pooled(x, y, given)
            for figure in ("statistic_", "p_value_", "dof_", "effect_size_"):
                assert getattr(test, figure) == pytest.approx(getattr(pooled, figure), abs=1e-6)


def test_an_empty_stratum_adds_nothing_where_pgmpy_gives_nan():
    table = discrete_table(0, 600, (2, 2, 2, 2)).query("c + d < 2")
    assert np.isnan(GSq(table).run_test("a", "b", ["c", "d"])[1])
    statistic = sum(
        chi2_contingency(rows.value_counts(["a", "b"]).unstack(), lambda_=0).statistic
        for _, rows in table.groupby(["c", "d"])
    )
    found = fx.FedGSq(fx.federate(cut(table, 2)), yates=True).test("a", "b", ["c", "d"])
    assert found.pvalue == pytest.approx(chi2.sf(statistic, 3))


@pytest.mark.parametrize(("name", "ours"), [("g_sq", fx.FedGSq), ("chi_square", fx.FedChiSq)])
def test_every_search_finds_pgmpys_skeleton(name, ours):
    changed = 0
    for seed in range(6):
        table = discrete_table(seed, 120, (2,) * 6)
        fed = fx.federate(cut(table, 3))
        quiet = {"significance_level": 0.05, "show_progress": False, "n_jobs": 1}
        expected = marks(PC(ci_test=name, **quiet).fit(table).skeleton_)
        hosted = PC(ci_test=fx.pgmpy_test(ours(fed, yates=True)), **quiet)
        assert marks(hosted.fit(fx.placeholder_frame(fed)).skeleton_) == expected
        for model in (fedpc(name, 0.05), fedpc(ours.name, 0.05, test_options={"yates": True})):
            assert marks(model.fit(fed).skeleton_) == expected
        settings = {"federation": fed, "node_names": fed.variables, "show_progress": False}
        found = pc(fx.placeholder(fed), 0.05, ours.name, yates=True, **settings)
        assert {frozenset(dict(edge)) for edge in marks(found)} == {
            frozenset(dict(edge)) for edge in expected
        }
        changed += marks(fedpc(ours.name, 0.05).fit(fed).skeleton_) != expected
    assert changed


def test_the_correction_is_named_or_refused(fed):
    model = fx.FedFCI("g_sq", max_cond_vars=0, show_progress=False).fit(fed)
    assert "G² test (with Yates's correction)" in model.describe(model.learned).sentence
    with pytest.raises(fx.OptionError, match='needs sites="auto" or "pooled"'):
        fx.FedGSq(fed, "stratified", yates=True)
    with pytest.raises(fx.OptionError, match="yates must be"):
        fx.FedGSq(fed, yates="no")
