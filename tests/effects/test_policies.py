import msgspec
import numpy as np
import pytest

import fedextend as fx
from fedextend.federation.rounds import alone
from fedextend.models.design import design_of
from fedextend.models.model import model_of
from fedextend.protocol import queries
from fedextend.protocol.messages import Inspect, Sum
from tests.effects.studies import STRICT, hospitals, with_terms
from tests.helpers import record_messages

AGE = queries.Term(fx.federate(hospitals()).index_of("age"), queries.NUMBER, 0.0, 1.0)


def step(federation, outcome, family, coefficient):
    design = alone(design_of(federation, model_of(federation, outcome, ["age"], family)))
    return design.query(queries.Scores, np.array([coefficient]))


def test_small_sites_are_left_out_of_every_round(monkeypatch):
    sites = hospitals(sizes=(150, 220, 300, 60, 14))
    sites["s3"].loc[5:, "age"] = np.nan
    federation, log = fx.federate(sites, **STRICT), record_messages(monkeypatch)
    with pytest.warns(fx.FedExtendWarning, match="left out"):
        found = fx.regress(
            federation, "died", ["treated", "arm", "age", "dose", "level"], complete_rows=True
        )
    assert found.caveats_.sites.tolist() == [("s3",), ("s4",)]
    sums = [request for _, request, *_ in log if not isinstance(request, Inspect)]
    rosters = {r.roster for r in sums if isinstance(r.queries[0], queries.ModelQuery)}
    assert (rosters, found.n) == ({("s0", "s1", "s2")}, 670)
    assert all(isinstance(request, Sum) for request in sums)


def test_counts_do_not_go_in_the_clear():
    federation = fx.federate(hospitals(), policy=fx.Policy.strict())
    assert fx.regress(federation, "level", ["age", "dose"]).n == 670
    with pytest.raises(fx.PolicyError, match=r"'treated'.*masked") as refusal:
        fx.regress(federation, "level", ["age", "treated"])
    assert refusal.value.rule == "min_cell"


def test_a_site_may_withhold_regression_or_its_own_estimate():
    with pytest.raises(fx.PolicyError, match="does not offer 'regression'"):
        fx.regress(
            fx.federate(hospitals(), policy=fx.Policy(statistics=["summary"])), "died", "age"
        )
    policies = [fx.Policy(), fx.Policy(statistics=["regression"]), fx.Policy(require_secure=True)]
    federation = fx.federate(
        hospitals(), None, "masked", dict(zip(hospitals(), policies, strict=True))
    )
    effect = fx.estimate_effect(federation, "treated", "died", adjust_for=[])
    assert (effect.per_site.site.tolist(), effect.n) == (["s0"], 670)


@pytest.mark.parametrize(("outcome", "family"), [("died", "logistic"), ("visits", "poisson")])
@pytest.mark.parametrize("coefficient", [100.0, -1e4, 1e12])
def test_a_step_that_rests_on_few_rows_is_refused(outcome, family, coefficient):
    federation = fx.federate(hospitals(), **STRICT)
    with pytest.raises(fx.PolicyError, match="effective rows"):
        federation.sender.sum(step(federation, outcome, family, coefficient))


@pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")
@pytest.mark.parametrize(("outcome", "family"), [("died", "logistic"), ("visits", "poisson")])
def test_sites_of_a_dozen_rows_answer_real_fits(outcome, family):
    sites = {n: r[[outcome, "age", "dose"]] for n, r in hospitals(sizes=[12] * 30).items()}
    federation = fx.federate(
        sites, {"visits": "continuous"} if family == "poisson" else None, **STRICT
    )
    assert fx.regress(federation, outcome, ["age", "dose"], family).n == 360


def test_a_rare_level_gets_no_term_under_a_policy():
    sites = hospitals()
    sites["s0"].loc[:4, "arm"] = "d"
    book = {"arm": {"levels": list("abcd")}}
    with pytest.warns(fx.FedExtendWarning, match="'d' is counted with the commonest level"):
        assert (
            len(fx.regress(fx.federate(sites, codebook=book, **STRICT), "level", "arm").params) == 2
        )
    with pytest.warns(fx.FedExtendWarning, match="rough"):
        assert len(fx.regress(fx.federate(sites, codebook=book), "level", "arm").params) == 3


def test_a_share_is_rounded_whatever_scale_is_asked_for():
    federation = fx.federate([hospitals()["s0"]])
    query = step(federation, "died", "logistic", 0.0)
    magnified = with_terms(query, [t._replace(scale=t.scale / 1024) for t in query.rows.terms])
    assert federation.sender.sum(magnified)[0][0] == federation.sender.sum(query)[0][0] * 1024**2


@pytest.mark.parametrize(
    "change",
    [
        {"rows": queries.Rows((queries.Term(99, queries.NUMBER, 0.0, 1.0),))},
        {"rows": queries.Rows((AGE._replace(code=0),))},
        {"rows": queries.Rows((AGE._replace(scale=0.0),))},
        {"coefficients": np.array([[np.nan]])},
        {"coefficients": np.zeros((2, 1))},
        {"exposed": 2},
        {"family": "logistic"},
    ],
)
def test_a_malformed_model_is_refused(change):
    federation = fx.federate(hospitals())
    query = msgspec.structs.replace(step(federation, "level", "linear", 0.0), **change)
    with pytest.raises(fx.SiteError, match="malformed"):
        federation.sender.sum(query)


def test_guarded_sites_answer_if_their_plan_names_effects():
    book = {"treated": {"levels": ["no", "yes"]}, "died": {"levels": [0, 1]}}
    book["age"] = {"range": [0, 120]}
    sites = {name: rows[list(book)] for name, rows in hospitals(sizes=(150, 220, 300, 40)).items()}

    def effect(complete_rows=False, **rules):
        policy = fx.Policy.guarded(book, **rules)
        federation = fx.federate(sites, aggregation="masked", policy=policy)
        return fx.estimate_effect(
            federation, "treated", "died", adjust_for=["age"], complete_rows=complete_rows
        )

    expected = fx.estimate_effect(sites, "treated", "died", adjust_for=["age"])
    assert effect(methods=["effects"]).ci == pytest.approx(expected.ci)
    with pytest.raises(fx.PolicyError, match="regression"):
        effect()
    sites["s3"] = sites["s3"].assign(age=sites["s3"].age.head(5))
    with pytest.raises(fx.PolicyError, match=r"'s3'.*too few rows.*cannot be left out"):
        effect(True, methods=["effects"])
