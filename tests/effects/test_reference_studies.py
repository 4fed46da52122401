"""Nine public studies, against R's survival::coxph and glm on the pooled rows."""

import functools
import math

import pandas as pd
import pytest

import fedextend as fx
from tests.effects.studies import AS_R

pytestmark = pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")

SITES = {"lung": "inst", "cgd": "center", "respiratory": "center", "star": "sch"}
SITES |= {"schools": "school", "election": "province", "melanoma": "nation"}
SITES |= {"contraception": "district", "indomethacin": "site"}


@pytest.fixture
def study(shared):
    def federation(name, columns, change=lambda rows: rows, **options):
        rows = change(pd.read_csv(shared / f"data/designs/{name}.csv"))
        rows = rows[[SITES[name], *columns.split()]]
        return fx.federate(rows, site_column=SITES[name], **options)

    return federation


as_r = functools.partial(fx.regress, errors="model", **AS_R)


def assert_gives(fit, term, coefficient, error):
    assert fit.params[term] == pytest.approx(coefficient, abs=1e-5)
    assert fit.bse[term] == pytest.approx(error, rel=1e-3)


def test_lung(study):
    fed = study("lung", "time status sex age", survival={"death": ("time", "status=2")})
    assert_gives(as_r(fed, "death", ["sex", "age"]), "sex[T.2]", -0.49235, 0.18156)
    robust = as_r(fed, "death", ["sex", "age"], errors="sandwich")
    assert_gives(robust, "sex[T.2]", -0.49235, 0.16605)
    effect = fx.estimate_effect(fed, "sex", "death", adjust_for=["age"], **AS_R)
    expected = [math.exp(-0.49235 + z * 0.18156) for z in (0, -1.95996, 1.95996)]
    assert [effect.estimate, *effect.ci] == pytest.approx(expected, rel=1e-4)
    assert (effect.measure, effect.event) == ("hazard ratio", "'status' being 2")


def test_cgd(study):
    first = study(
        "cgd",
        "tstop status treat",
        lambda rows: rows.query("tstart == 0"),
        survival={"infection": ("tstop", "status")},
    )
    assert_gives(as_r(first, "infection", "treat"), "treat[T.rIFN-g]", -1.14040, 0.34112)
    roles = {"survival": {"infection": ("tstart", "tstop", "status")}, "cluster": "id"}
    every = study("cgd", "id tstart tstop status treat", **roles)
    assert_gives(as_r(every, "infection", "treat"), "treat[T.rIFN-g]", -1.21317, 0.30003)


def test_respiratory(study):
    fed = study("respiratory", "id outcome treat baseline age sex", cluster="id")
    fit = as_r(fed, "outcome", ["treat", "baseline", "age", "sex"])
    assert_gives(fit, "treat[T.P]", -1.26536, 0.34668)
    assert (fit.errors, fit.n_clusters) == ("clustered", 111)


def test_star(study):
    fed = study("star", "tch cltype math", cluster="tch", types={"math": "continuous"})
    fit = as_r(fed, "math", "cltype", reference={"cltype": "reg"})
    assert_gives(fit, "cltype[T.small]", 8.93212, 2.37646)


def test_schools(study):
    fed = study("schools", "mAch sector ses minrty")
    fit = as_r(fed, "mAch", ["sector", "ses", "minrty"])
    assert_gives(fit, "sector[T.Public]", -2.22537, 0.28476)


def test_election(study):
    fed = study("election", "weight abortion importance gender", weights="weight")
    fit = as_r(fed, "abortion", ["importance", "gender"])
    assert_gives(fit, "importance[T.very]", 3.18054, 0.26861)


def test_melanoma(study):
    fed = study("melanoma", "deaths expected uvb", types="continuous")
    fit = as_r(fed, "deaths", "uvb", person_time="expected", errors="sandwich")
    assert_gives(fit, "uvb", -0.02511, 0.00932)


def test_contraception(study):
    fed = study("contraception", "use livch age square", lambda rows: rows.eval("square = age**2"))
    fit = as_r(fed, "use", ["livch", "age", "square"], errors="sandwich")
    assert_gives(fit, "livch[T.3+]", 0.88934, 0.18757)
    straight, curved = (fx.regress(fed, "use", ["livch", "age"], curved=c) for c in ([], None))
    assert straight.params["livch[T.3+]"] == pytest.approx(1.34377, abs=1e-5)
    assert curved.params["livch[T.3+]"] == pytest.approx(0.88934, abs=0.05)


def test_indomethacin(study):
    fit = as_r(study("indomethacin", "outcome rx"), "outcome", "rx", errors="sandwich")
    assert_gives(fit, "rx[T.1_indomethacin]", -0.69649, 0.25662)
