import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fedextend as fx
from fedextend.errors import OptionError


def test_a_variable_is_a_weighted_sum_of_its_standardised_parents_plus_unit_noise():
    study = fx.datasets.simulated_study(n_rows=4000)
    rows = pd.concat(study.sites.values())
    assert nx.is_directed_acyclic_graph(study.truth)
    assert (study.truth.number_of_edges(), study.site_effects) == (48, [])
    for child in study.truth:
        parents = stats.zscore(rows.to_numpy())[:, rows.columns.isin(study.truth.pred[child])]
        weights = np.linalg.lstsq(parents, rows[child], rcond=None)[0]
        assert np.all((abs(weights) > 0.25) & (abs(weights) < 0.85))
        assert np.std(rows[child] - parents @ weights) == pytest.approx(1, abs=0.03)


def test_half_the_variables_of_a_mixed_study_have_levels():
    rows = pd.concat(fx.datasets.simulated_study("mixed").sites.values())
    levels = rows.select_dtypes(exclude="number").nunique()
    assert (len(levels), set(levels)) == (12, {2, 3})


def test_a_study_with_gaps_has_no_complete_row():
    study = fx.datasets.simulated_study("mixed", 20, 6, gaps=True)
    assert {rows.shape for rows in study.sites.values()} == {(600, 17)}
    assert len({name for rows in study.sites.values() for name in rows if rows[name].hasnans}) == 6
    pooled = pd.concat(study.sites.values())
    assert pooled.dropna().shape == (0, 20)


def test_the_seed_fixes_the_study():
    first, again, other = (fx.datasets.simulated_study("curved", rng=rng) for rng in (1, 1, 2))
    assert first.sites["site3"].equals(again.sites["site3"])
    assert not first.sites["site3"].equals(other.sites["site3"])


@pytest.mark.parametrize("bad", [{"kind": "bent"}, {"n_rows": 1}, {"gaps": True, "n_sites": 1}])
def test_bad_settings_are_named(bad):
    with pytest.raises(OptionError, match=next(iter(bad))):
        fx.datasets.simulated_study(**bad)
