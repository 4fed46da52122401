"""Typos and skew."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import fedextend as fx
from benchmarks.attempts import listening
from benchmarks.common import STRICT
from fedextend.federation.quality.shapes import shapes_of
from fedextend.site.quality.hints import strays
from tests.helpers import command, cut, marks

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")

CHAIN = marks([(*pair, "undirected") for pair in ("ab", "bc", "cd", "de")])
SKEWS = {
    "lognormal": lambda x: np.exp(1.5 * x),
    "with zeros": lambda x: np.exp(1.5 * x) * (x > -1.5),
    "shifted": lambda x: np.exp(1.5 * x) - 3,
    "negative": lambda x: -np.exp(1.5 * x),
    "both tails": lambda x: np.sinh(2 * x),
}


def chain(rows=3000):
    values = np.random.default_rng(0).normal(size=(5, rows))
    for k in range(1, 5):
        values[k] = 0.7 * values[k - 1] + 0.7 * values[k]
    return pd.DataFrame(values.T, columns=list("abcde"))


def with_a_typo():
    rng = np.random.default_rng(0)
    weight = rng.normal(78, 12, 900).round(1)
    treated = rng.random(900) < 1 / (1 + np.exp((78 - weight) / 8))
    rows = pd.DataFrame({"weight": weight, "treated": treated * 1})
    rows["bp"] = 80 + 0.6 * weight + rng.normal(0, 6, 900)
    rows.loc[417, "weight"] = 7031.0
    return rows


def said(result, kind):
    return result.caveats_.query("kind == @kind").variables.tolist()


def test_a_typo_is_named_by_check_the_search_and_the_effect(tmp_path):
    rows = with_a_typo()
    federation = fx.federate(cut(rows, 3), **STRICT)
    for fit in (
        lambda: fx.discover(federation),
        lambda: fx.FedPC("fed_fisherz").fit(federation),
        lambda: fx.estimate_effect(federation, "treated", "bp", adjust_for=["weight"]),
        lambda: fx.regress(federation, "bp", "weight"),
    ):
        with pytest.raises(fx.SchemaError, match=r"column 'weight'.*typos at site 'site1'"):
            fit()
    assert not said(fx.regress(federation, "bp", "treated"), "extreme_values")
    rows.assign(site=rows.index % 3).to_csv(tmp_path / "rows.csv", index=False)
    text = command("check", tmp_path / "rows.csv", "--site-column", "site", status=2).output
    assert not any(secret in text for secret in ("7031", "418", "Ready"))
    writing = "--site-column", "site", "--write-codebook", tmp_path / "book.toml"
    command("check", tmp_path / "rows.csv", *writing)
    mended = fx.federate(cut(rows, 3), codebook=tmp_path / "book.toml")
    low, high = fx.estimate_effect(mended, "treated", "bp", adjust_for=["weight"]).ci
    assert low < 0 < high


@given(st.integers(0, 999), st.sampled_from([1e-200, 1, 1e200]), st.integers(40, 2000))
def test_ordinary_columns_are_left_alone_at_any_magnitude(seed, unit, rows):
    rng = np.random.default_rng(seed)
    columns = {
        "n": rng.normal(5, 1, 3 * rows),
        "u": rng.random(3 * rows),
        "g": rng.gamma(4, 1, 3 * rows),
    }
    shapes = shapes_of(fx.federate(cut(unit * pd.DataFrame(columns), 3), "continuous"), range(3))
    assert [shape.is_skewed or shape.rests_on_few_rows for shape in shapes.values()] == [False] * 3
    expected = np.quantile(columns["n"], [0.06, 0.3, 0.7, 0.94])
    np.testing.assert_allclose(np.divide(shapes[1].percentiles, unit), expected, atol=0.4)


@pytest.mark.parametrize("skew", SKEWS)
def test_a_skewed_chain_is_found_on_a_log_like_scale(skew):
    rows = SKEWS[skew](chain())
    federation = fx.federate(cut(rows, 3), **STRICT)
    model = fx.discover(federation)
    assert marks(model.skeleton_) == CHAIN
    assert (said(model, "log_scale"), said(model, "extreme_values")) == ([tuple("abcde")], [])
    # Effects stay in the columns' own units. By default this line, which misfits, would be a curve.
    slope = fx.estimate_effect(fx.federate([rows]), "a", "b", nx.DiGraph([("a", "b")]), curved=[])
    assert slope.estimate == pytest.approx(np.polyfit(rows.a, rows.b, 1)[0], rel=1e-5)


def test_a_codebook_sets_the_scale():
    sites = cut(np.exp(chain() * [0.3, 1.5, 1.5, 1.5, 1.5]), 3)
    book = {"a": {"scale": "log"}, "b": {"scale": "linear"}}
    model = fx.discover(fx.federate(sites, codebook=book))
    assert model.settings_["log_scale"] == list("acde")
    assert (said(model, "log_scale"), said(model, "extreme_values")) == ([(*"cde",)], [("b",)])


def test_guarded_sites_bend_only_about_zero():
    policy = fx.Policy.guarded({name: {"range": [0, 1000]} for name in "abcde"})
    federation = fx.federate(cut(np.exp(1.5 * chain()), 3), None, "masked", policy)
    with listening() as totals:
        assert marks(fx.discover(federation).skeleton_) == CHAIN
    query = totals[-1][0]
    with pytest.raises(fx.PolicyError, match="could single out a row"):
        federation.sender.sum(replace(query, rows=replace(query.rows, bends=((0, 2.5, 1e-9),))))


def test_the_shared_cases(shared):
    costs, typo = (
        fx.federate(shared / f"cases/{name}.csv", site_column="site") for name in ("costs", "typo")
    )
    assert marks(fx.discover(costs).skeleton_) == CHAIN
    with pytest.raises(fx.SchemaError, match=r"column 'weight'.*typos at site 'north'"):
        fx.discover(typo)


@given(st.integers(0, 999), st.integers(3, 11), st.sampled_from([30, 300, 2000]))
def test_a_short_score_has_no_extreme_values_and_its_range_clips_only_a_typo(seed, steps, rows):
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet(np.full(steps, 10))
    table = pd.DataFrame({"score": rng.choice(steps, 5 * rows, p=shares), "z": 1})
    assert not shapes_of(fx.federate(cut(table, 5), "continuous"), [0])[0].rests_on_few_rows
    table.loc[0, "score"] = 999
    shape = shapes_of(fx.federate(cut(table, 5), "continuous"), [0])[0]
    assert shape.rests_on_few_rows
    assert list(table.index[~table.score.between(*shape.usual_range())]) == [0]


def test_a_fits_warning_points_at_its_caller():
    table = pd.DataFrame(np.exp(2 * np.random.default_rng(0).normal(size=(900, 2))))
    with pytest.warns(fx.FedExtendWarning, match="skewed") as warned:
        fx.discover(cut(table, 3), show_progress=False)
    assert {warning.filename for warning in warned} == {__file__}


def test_a_long_tail_is_seldom_taken_for_a_typo_and_a_typo_in_it_still_is():
    rng = np.random.default_rng(0)
    tails = np.sort(rng.lognormal(0, 2, (300, 600)))
    assert np.mean([strays(values) > 0 for values in tails]) < 0.02
    costs = np.sort(rng.lognormal(0, 1, 600))
    assert strays(np.append(costs, 1000 * np.median(costs)))
