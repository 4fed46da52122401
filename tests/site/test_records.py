import re
from typing import get_args

import numpy as np
import pandas as pd
import pytest

import fedextend as fx
from fedextend.protocol import queries
from fedextend.protocol.parts import all_parts
from fedextend.site.answers import registry
from fedextend.site.gate.policy import STATISTICS

QUERIES = get_args(queries.AnyQuery)


def test_the_queries_are_few_and_each_has_its_rules():
    records = registry.all_records()
    assert len(QUERIES) <= 22
    assert {query for query, _ in records} == set(QUERIES)
    assert all(kind in STATISTICS and record.rules for (_, kind), record in records.items())


def test_each_query_and_kind_has_words_and_no_others_do():
    worded = {
        (name.partition(".")[0], part.kind) for name, part in all_parts().items() if part.kind
    }
    assert worded == {(query.__name__, kind) for query, kind in registry.all_records()}


@pytest.mark.parametrize("part", all_parts().values(), ids=all_parts())
def test_the_words_fit_the_sentences_that_hold_them(part):
    assert re.fullmatch(r"\w.+[^.]", part.sends)
    assert all(re.fullmatch(r"[A-Z].+\.", text) for text in (part.alone, part.together))


def test_a_statistic_refuses_rows_that_its_words_do_not_cover():
    federation = fx.federate([pd.DataFrame({"a": [0, 1] * 20, "x": np.arange(40.5, step=1.02)})])
    terms, both = (queries.Term(1, queries.NUMBER, 0.0, 1.0),), queries.padded([[0, 1]])
    filling = queries.Filling(*np.ones((3, 1, 1)))
    for query in (
        queries.Products(queries.one_each([1]), queries.Rows(terms, subgroup=(0, 1))),
        queries.Products(queries.one_each([1]), queries.Rows((terms[0]._replace(code=-4),))),
        queries.Products(queries.one_each([0]), queries.Rows(terms)),
        queries.Moments(queries.one_each([1]), queries.Rows(terms, weight_unit=2.0)),
        queries.Moments(queries.one_each([1]), queries.Rows((terms[0]._replace(code=-2),))),
        queries.ModelMargins(both, queries.Rows(terms, filling=filling), 0),
    ):
        with pytest.raises(fx.SiteError, match="malformed"):
            federation.sender.sum(query)
    assert federation.sender.sum(queries.ModelMargins(both, queries.Rows(terms), 0))[0][0] == 40


def test_a_query_without_a_record_is_not_answered(fed, monkeypatch):
    monkeypatch.delitem(registry.all_records(), (queries.Presence, "statistics"))
    with pytest.raises(fx.SiteError, match="no statistic that answers Presence"):
        fed.completeness()


@pytest.mark.parametrize(
    "make", [fx.FedGSq, fx.FedFisherZ, fx.FedCopula, fx.FedITCS, fx.FUIT, fx.FedBDeu]
)
def test_constructors_ask_the_sites_nothing(make):
    sites = fx.datasets.scenario("covariance")
    federation = fx.federate(sites, bins=2 if make is fx.FedBDeu else None)
    before = federation.traffic.rounds
    make(federation)
    assert federation.traffic.rounds == before
