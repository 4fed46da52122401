"""`save` and `report` take what causal-learn's searches return."""

import pickle

import numpy as np
import pytest
from causallearn.search.ConstraintBased.FCI import fci
from causallearn.search.ConstraintBased.PC import pc

import fedextend as fx
from tests.adapters.test_causal_learn import knowing, run_fci, run_pc
from tests.helpers import codes, cut, discrete_table, fedpc, marks
from tests.reporting.pages import page_of, part, rows, text
from tests.summary.test_private import private


def reloaded(found, folder):
    fx.save(found, folder / "result.json")
    return fx.load(folder / "result.json")


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize(
    ("run", "take", "pooled_search"),
    [
        (run_pc, lambda found: found, pc),
        (run_pc, lambda found: found.G, pc),
        (run_fci, lambda found: found, fci),
        (run_fci, lambda found: found[0], fci),
        (run_fci, lambda found: pickle.loads(pickle.dumps(found)), fci),
    ],
    ids=["pc", "pc's graph", "fci", "fci's graph", "pickled"],
)
def test_a_result_keeps_its_graph_and_its_study(
    fed, pooled, tmp_path, run, take, pooled_search, named
):
    found = take(run(fed, node_names=fed.variables if named else None))
    asked = fed.traffic.so_far()
    fed.completeness()
    rounds = fed.traffic.rounds
    result = reloaded(found, tmp_path)
    test = {"indep_test" if pooled_search is pc else "independence_test_method": "gsq"}
    expected = pooled_search(
        codes(pooled), alpha=0.01, node_names=fed.variables, show_progress=False, **test
    )
    assert marks(result) == marks(expected)
    assert result.learned.graph_type == ("pdag" if pooled_search is pc else "pag")
    assert (result.settings_["sites"], result.learned.study.asked) == (fed.sites, asked)
    page = text(page_of(found, tmp_path))
    assert page == text(page_of(result, tmp_path))
    assert "rows at 3 sites" in page
    assert (
        f"causal-learn's {pooled_search.__name__.upper()}, with the G² test at level 0.01" in page
    )
    assert fed.traffic.rounds == rounds


def test_its_arrows_are_compelled_as_fedpcs_are(fed, tmp_path):
    columns = ["source", "target", "kind", "compelled", "by_knowledge"]
    found = reloaded(run_pc(fed), tmp_path).edges_.sort_values(columns[:2], ignore_index=True)
    assert found[columns].equals(fedpc().fit(fed).edges_[columns])


@pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")
def test_it_has_the_caveats_of_its_own_search_only(tmp_path):
    sites = [discrete_table(seed, rows) for seed, rows in enumerate((900, 900, 900, 25))]
    fed = fx.federate(sites, aggregation="masked", policy=fx.Policy.strict())
    found = run_fci(fed)
    misspelt = run_pc(fed, background_knowledge=knowing("az"), node_names=fed.variables)
    result = reloaded(found, tmp_path)
    assert set(result.caveats_.kind) == {"site_left_out"}
    assert result.settings_["sites"] == fed.sites[:3]
    assert "names 'z'" in text(part(page_of(reloaded(misspelt, tmp_path), tmp_path), "caveats"))


def test_no_arrow_that_may_rest_on_knowledge_is_put_down_to_the_data(tmp_path):
    fed = fx.federate(cut(discrete_table(0, 3000, (3, 3, 3)), 2))
    result = reloaded(run_pc(fed, background_knowledge=knowing(["X1", "X2"])), tmp_path)
    assert result.settings_["expert_knowledge"]["tiers"] == [["a"], ["b"]]
    table = rows(part(page_of(result, tmp_path), "edge-table"))
    assert {row[0]: row[-1] for row in table} == {"a": "knowledge", "b": "not recorded"}


@pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")
def test_a_search_on_a_private_summary_reports_its_budget(tmp_path):
    fed = private()
    for found in (run_pc(fed, "fed_lrt"), fedpc("fed_lrt").fit(fed)):
        assert "differentially private, within ε = 3 " in text(page_of(found, tmp_path))


def test_nothing_is_made_up_for_a_graph_without_a_federated_test(pooled, tmp_path):
    found = pc(codes(pooled), 0.01, "gsq", show_progress=False)
    result = reloaded(found, tmp_path)
    assert (marks(result), result.settings_, result.learned.study) == (marks(found), {}, None)
    page = text(page_of(found, tmp_path))
    assert "Caveats were not recorded" in page
    for claim in ("None was raised", "No background", "sites sent", "We analysed", "Fitted with"):
        assert claim not in page


def test_a_graph_with_a_cycle_or_a_clash_is_kept_as_it_is(fed, tmp_path):
    found = run_pc(fed)
    found.G.graph[:4, :4] = np.array([[0, -1, 1, 1], [1, 0, -1, 0], [-1, 1, 0, 0], [1, 0, 0, 0]])
    result = reloaded(found, tmp_path)
    assert list(result.edges_.query("conflict").kind) == ["bidirected"]
    assert len(rows(part(page_of(result, tmp_path), "edge-table"))) == found.G.get_num_edges()


@pytest.mark.parametrize("write", [fx.save, fx.report])
def test_anything_else_is_refused(write, tmp_path):
    with pytest.raises(fx.OptionError, match="pc or fci returned; got a list"):
        write([("a", "b")], tmp_path / "file")
    assert not list(tmp_path.iterdir())
