"""Curves against statsmodels' Kaplan–Meier and cumulative incidence, and who is counted."""

import msgspec
import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.survfunc import CumIncidenceRight, SurvfuncRight

import fedextend as fx
from fedextend.federation.rounds import alone
from fedextend.models.design import design_of
from fedextend.models.model import model_of
from fedextend.protocol import queries
from tests.effects.studies import STRICT

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")

DEATH = {"survival": {"y": ("stop", "event")}}
ENTERED = {"survival": {"y": ("start", "stop", "event")}}


def cohort(people=1200, hazard=0.3, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.integers(2, size=people)
    time, lost = rng.weibull(1.3, people) / (hazard * (1 + x)), rng.uniform(1, 6, people)
    rows = {"x": x, "stop": np.minimum(time, lost), "event": (time < lost) * 1}
    return pd.DataFrame(rows).assign(site=rng.choice(list("abc"), people))


def effect_of(rows, policy=None, **options):
    fed = fx.federate(rows, site_column="site", **(policy or {}), **options)
    return fx.estimate_effect(fed, "x", "y", adjust_for=[])


def at(times, peer_times, values, before=1.0):
    return np.append(before, values)[np.searchsorted(peer_times, times, "right")]


def gap_to_kaplan_meier(effect, rows):
    gaps, curves = [], effect.curves.groupby("level")
    assert len({tuple(curve.time) for _, curve in curves}) == 1
    for level, curve in curves:
        arm = rows[rows.x == level]
        start = arm.get("start", arm.stop * 0 - 1)
        times = np.unique(arm.stop[arm.event == 1])
        at_risk = [((start < t) & (arm.stop >= t)).sum() for t in (*times, *curve.time)]
        events = arm[arm.event == 1].groupby("stop").size().to_numpy()
        expected = at(curve.time, times, np.cumprod(1 - events / at_risk[: len(times)]))
        assert curve.at_risk.tolist() == at_risk[len(times) :]
        gaps.append(np.abs(curve.survival - expected).max())
    return max(gaps)


@pytest.mark.parametrize("policy", [None, STRICT], ids=["open", "strict"])
def test_late_entry_and_a_stray_time(policy):
    rows = cohort()
    rows["start"] = np.random.default_rng(1).uniform(0, 1, len(rows)) * rows.x
    rows = rows.query("stop > start").reset_index(drop=True)
    rows.loc[0, "stop"] = 1e7
    effect = effect_of(rows, policy, checked=["stop"], **ENTERED)
    assert gap_to_kaplan_meier(effect, rows) < 0.02
    assert 2.5 < effect.curves.time.max() < 6
    assert effect.curves.time.nunique() > 8


def test_intervals_are_greenwood_s():
    rows = cohort()
    for level, curve in effect_of(rows, **DEATH).curves.query("0.1 < risk < 0.8").groupby("level"):
        peer = SurvfuncRight(*rows[rows.x == level][["stop", "event"]].to_numpy().T)
        error = at(curve.time, peer.surv_times, peer.surv_prob_se)
        np.testing.assert_allclose(curve.high - curve.low, 2 * 1.96 * error, rtol=0.02)
        np.testing.assert_allclose(curve.risk, 1 - curve.survival, atol=1e-6)


def test_copies_in_a_cluster_make_no_interval_narrower():
    rows = cohort(300).rename_axis("ward").reset_index()
    alone_, copied = (
        effect_of(pd.concat([rows] * copies), cluster="ward", **DEATH).curves.query("time == 2")
        for copies in (1, 4)
    )
    np.testing.assert_allclose(copied.high - copied.low, alone_.high - alone_.low, rtol=0.1)


def test_competing_risks():
    rows = cohort()
    rows["event"] *= np.random.default_rng(1).choice([1, 2], len(rows))
    with pytest.raises(fx.SchemaError, match="--competing"):
        effect_of(rows, **DEATH)
    book = {"y": {"survival": ["stop", "event"], "event": 1, "competing": [2]}}
    effect = effect_of(rows, codebook=book)
    for level, curve in effect.curves.query("risk > 0.1").groupby("level"):
        peer = CumIncidenceRight(*rows[rows.x == level][["stop", "event"]].to_numpy().T)
        risk, error = (at(curve.time, peer.times, v[0], 0) for v in (peer.cinc, peer.cinc_se))
        np.testing.assert_allclose(curve.risk, risk, atol=0.003)
        np.testing.assert_allclose(curve.high - curve.low, 2 * 1.96 * error, rtol=0.03)
    censored = effect_of(rows.assign(event=(rows.event == 1) * 1), **DEATH)
    assert effect.ci == pytest.approx(censored.ci)
    assert "cause-specific hazard ratio" in str(effect)
    assert effect_of(rows, competing=["2"], **DEATH).curves.equals(effect.curves)
    for levels, message in (([3], "no level of 'event'"), ([1], "cannot compete")):
        with pytest.raises(fx.OptionError, match=message):
            effect_of(rows, survival={"y": ("stop", "event=1")}, competing=levels)


@pytest.mark.parametrize("hazard", [0.04, 0.1])
def test_people_are_counted_however_rows_are_split_or_clustered(hazard):
    rows = cohort(600, hazard).assign(start=0.0).rename_axis("id").reset_index()
    rows["ward"] = rows.id % 10
    pieces = [
        rows.assign(
            start=t, stop=rows.stop.clip(upper=t + 1), event=rows.event * (rows.stop <= t + 1)
        )
        for t in range(6)
    ]
    split = pd.concat(pieces).query("stop > start")
    for table, cluster in ((rows, "ward"), (split, "id"), (split, "ward"), (split, None)):
        table = table.drop(columns=[name for name in ("id", "ward") if name != cluster])
        effect = effect_of(table, cluster=cluster, checked=["start", "stop"], **ENTERED)
        assert effect.arms.n.tolist() == rows.groupby("x").size().tolist()
        assert effect.estimates[0].event_share == pytest.approx(rows.event.mean())
        assert gap_to_kaplan_meier(effect, table) < 0.005


@pytest.mark.parametrize("ends", [(1.0, 1.01), tuple(queries.ROUND_TIMES[900:921].tolist())])
def test_a_site_with_a_policy_refuses_a_fine_grid(ends):
    fed = fx.federate(cohort(), site_column="site", **STRICT, **DEATH)
    design = alone(design_of(fed, model_of(fed, "y", ["x"], has_exposure=True)))
    query = design.query(queries.LifeTable, design.start(), ends=(1.0, 1.1))
    fed.sender.sum(query)
    with pytest.raises(fx.PolicyError, match="round times"):
        fed.sender.sum(msgspec.structs.replace(query, ends=ends))


def guarded(**book):
    return {"aggregation": "masked", "policy": fx.Policy.guarded(book, methods=["effects"])}


def test_marrow(shared):
    rows = pd.read_csv(shared / "data/questions/marrow.csv")
    rows = rows.rename(columns={"cgvhd": "x", "ev": "event"}).drop(columns=["group", "age", "fab"])
    effect = effect_of(rows, cluster="id", **ENTERED)
    exposed = effect.curves.query("level == 1").set_index("time").survival
    assert exposed[[200, 400]].tolist() == pytest.approx([0.8987, 0.7324], abs=0.003)
    times, flag = {"range": [0, 3000]}, {"levels": [0, 1]}
    book = {"id": {"role": "cluster"}, "y": {"survival": ["start", "stop", "event"]}}
    pinned = effect_of(rows, guarded(x=flag, event=flag, start=times, stop=times, **book))
    assert gap_to_kaplan_meier(pinned, rows) < 0.02


def test_gammopathy(shared):
    rows = pd.read_csv(shared / "data/questions/gammopathy.csv").rename(columns={"sex": "x"})
    outcome = {"survival": ["etime", "event"], "event": 1, "competing": [2]}
    curves = effect_of(rows, codebook={"y": outcome}).curves
    assert curves.query("time == 240").risk.tolist() == pytest.approx([0.1049, 0.0957], abs=0.001)
    book = {"x": {"levels": ["F", "M"]}, "event": {"levels": [0, 1, 2]}}
    pinned = effect_of(rows, guarded(y=outcome, etime={"range": [0, 500]}, **book)).curves
    both = pinned.merge(curves, on=["level", "time"])
    assert len(both) > 10
    np.testing.assert_allclose(both.risk_x, both.risk_y, atol=0.005)
