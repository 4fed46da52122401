import numpy as np
import pandas as pd
import polars
import pyreadstat
import pytest
import statsmodels.api as sm

import fedextend as fx
from fedextend.protocol.codebook import Caption

HEALTH = ["Poor", "Fair", "Good", "Excellent"]
LABELS = {"arm": {0: "Placebo", 1: "Drug"}, "dead": {0: "Survived", 1: "Died"}}
LABELS["health"] = dict(enumerate(HEALTH, 1))
RNG = np.random.default_rng(0)
CODES = pd.DataFrame({"arm": RNG.integers(0, 2, 300), "health": RNG.integers(1, 5, 300)})
CODES["dead"] = (RNG.random(300) < 0.6 - 0.3 * CODES.arm).astype(int)


def categories(order, held=None):
    return pd.DataFrame({"c": pd.Categorical((held or order) * 40, order)})


@pytest.fixture(params=[pyreadstat.write_dta, pyreadstat.write_sav])
def files(request, tmp_path):
    paths = [tmp_path / name for name in "abc"]
    for start, path in enumerate(paths):
        titles = {"arm": "Allocated treatment"}
        request.param(CODES[start::3], path, variable_value_labels=LABELS, column_labels=titles)
    return paths


def test_the_codes_settle_the_event_and_the_reference(files):
    federation = fx.federate(files, aggregation="masked", policy=fx.Policy.strict())
    assert federation.levels["health"] == HEALTH
    assert federation.types["health"] == "categorical"
    sites = pd.get_dummies(CODES.index % 3).astype(float)
    expected = sm.Logit(CODES.dead, sites.assign(arm=CODES.arm)).fit(disp=0).params["arm"]
    assert fx.regress(federation, "dead", ["arm"]).params["arm[T.Drug]"] == pytest.approx(
        expected, abs=1e-4
    )


def test_labelled_codes_can_be_declared_ordinal(files):
    federation = fx.federate(files, types={"health": "ordinal"})
    assert (federation.levels["health"], federation.types["health"]) == (HEALTH, "ordinal")


def test_captions_come_from_the_file_and_the_codebook_and_are_saved(files, tmp_path):
    codebook = {"arm": {"labels": {"Drug": "Aspirin"}}, "health": {"label": "Self-rated health"}}
    fx.save(fx.discover(fx.federate(files, codebook=codebook), show_progress=False), tmp_path / "r")
    assert fx.load(tmp_path / "r").learned.study.captions == {
        0: Caption("Allocated treatment", labels={"Drug": "Aspirin"}),
        1: Caption("Self-rated health"),
    }
    assert not fx.federate(files, hide_names=True).agreement.captions


def test_a_guarded_site_sends_its_captions_apart_from_its_codebook():
    codebook = {"arm": {"levels": [0, 1], "label": "Arm"}, "health": {"range": [1, 4]}}
    tables = [CODES[start::3] for start in range(3)]
    federation = fx.federate(
        tables, None, "masked", fx.Policy.guarded(codebook), codebook={"health": {"unit": "stars"}}
    )
    assert federation.agreement.captions == {"arm": Caption("Arm"), "health": Caption(unit="stars")}
    assert all(not own.codebook["arm"].label for own in federation.descriptions.values())


def test_a_label_for_no_level_is_refused():
    with pytest.raises(fx.OptionError, match="label for '2'"):
        fx.federate([CODES], codebook={"arm": {"levels": [0, 1], "labels": {2: "other"}}})


def test_a_categorical_keeps_its_order_where_sites_hold_parts_of_it():
    tables = [categories(HEALTH, ["Poor", "Good"]), categories(HEALTH, HEALTH[1:])]
    assert fx.federate(tables).levels["c"] == fx.federate(tables[::-1]).levels["c"] == HEALTH


def test_sites_that_list_levels_differently_are_sorted_with_a_warning():
    with pytest.warns(fx.FedExtendWarning, match="different orders"):
        federation = fx.federate([categories(HEALTH), categories(HEALTH[::-1])])
    assert federation.levels["c"] == sorted(HEALTH)


def test_an_order_that_is_only_the_alphabet_is_questioned():
    with pytest.warns(fx.FedExtendWarning, match="'high', 'low', 'medium', which is alphabetical"):
        fx.federate([categories(["high", "low", "medium"])], types="ordinal")


def test_the_order_in_which_polars_met_the_labels_is_none():
    frame = polars.DataFrame({"c": polars.Series(HEALTH * 9, dtype=polars.Categorical)})
    assert fx.federate([frame]).levels["c"] == sorted(HEALTH)


def test_roman_numerals_sort_in_order_though_a_doubled_letter_keeps_its_case():
    table = pd.DataFrame({"stage": ["II", "IV", "I", "III"] * 9, "gene": ["aa", "AA", "Aa"] * 12})
    levels = fx.federate([table]).levels
    assert levels == {"stage": ["I", "II", "III", "IV"], "gene": ["AA", "Aa", "aa"]}
