from pathlib import Path
from typing import get_args

import pytest

import fedextend as fx
from fedextend.protocol import queries
from fedextend.site.answers import registry
from fedextend.site.gate.policy import STATISTICS

PAGE = (Path(__file__).parents[2] / "docs/privacy.md").read_text()


@pytest.mark.parametrize("query", get_args(queries.AnyQuery), ids=lambda query: query.__name__)
def test_a_query_has_a_whole_record_and_a_row_in_the_privacy_page(query):
    record = registry.all_records()[query]
    assert record.kind in STATISTICS
    assert record.checks
    assert record.rules
    rows = [line for line in PAGE.splitlines() if line.startswith("|")]
    assert any(f"`{query.__name__}`" in row and f"`{record.kind}`" in row for row in rows)


def test_a_query_without_a_record_is_not_answered(fed, monkeypatch):
    monkeypatch.delitem(registry.all_records(), queries.Completeness)
    with pytest.raises(fx.SiteError, match="no statistic that answers Completeness"):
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
