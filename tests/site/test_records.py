import re
from pathlib import Path
from typing import get_args

import pytest

import fedextend as fx
from fedextend.protocol import messages, queries
from fedextend.site.answers import registry
from fedextend.site.gate.policy import STATISTICS

PAGE = (Path(__file__).parents[2] / "docs/privacy.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("query", get_args(queries.AnyQuery), ids=lambda query: query.__name__)
def test_a_query_has_a_whole_record(query):
    record = registry.all_records()[query]
    assert record.kind in STATISTICS
    assert record.rules


@pytest.mark.parametrize("name", messages.DISCLOSURES)
def test_the_words_fit_the_sentences_that_hold_them(name):
    sends, alone, together, _ = messages.DISCLOSURES[name]
    assert re.fullmatch(r"\w.+[^.]", sends)
    assert all(re.fullmatch(r"[A-Z].+\.", text) for text in (alone, together))


def test_a_query_cannot_go_without_words_of_its_own():
    class Family:
        discloses = queries.Counts.discloses

    class Silent(Family):
        pass

    with pytest.raises(TypeError, match="Silent must say"):
        list(queries.members_of(Family))


def privacy_table():
    """Run this file to print the table for the privacy page."""
    kinds = {query.__name__: f"`{own.kind}`" for query, own in registry.all_records().items()}
    rows = ["| Query | Policy kind | Sends | From one answer | From many |", "|---" * 5 + "|"]
    for own, names in messages.disclosures_of(messages.DISCLOSURES).items():
        (kind,) = {kinds.get(name, "not a sum") for name in names}
        cells = ", ".join(f"`{name}`" for name in names), kind, own.sends, own.alone, own.together
        rows.append(f"| {' | '.join(cells)} |")
    return "\n".join(rows)


def test_the_privacy_page_has_the_records_words():
    assert re.search(r"\| Query \|.*?(?=\n\n)", PAGE, re.S)[0] == privacy_table()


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


if __name__ == "__main__":
    print(privacy_table())
