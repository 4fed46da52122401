import json

import msgspec
import pytest

import fedextend as fx
from fedextend.protocol.messages import Capacity, Sum
from fedextend.site.table.raw_table import ranks_of
from tests.helpers import fedcsl, fedpc, record_messages


def test_the_tally_is_what_went_over_the_wire(study, monkeypatch):
    log = record_messages(monkeypatch)
    fed = fx.federate(study.sites)
    asked = fedpc().fit(fed).learned.study.asked
    assert sum(tally.bytes for tally in asked) == sum(len(message[3]) for message in log)
    assert sum(tally.rounds for tally in asked) == len(log) / 3 == fed.traffic.rounds
    sums = [message[1] for message in log[::3] if isinstance(message[1], Sum)]
    queries = [query for request in sums for query in request.queries]
    items = [[column for column in row if column >= 0] for q in queries for row in q.columns]
    assert sum(tally.items for tally in asked) == len(items)
    assert max(tally.widest for tally in asked) == max(map(len, items))
    names = {name.partition(".")[0] for tally in asked for name in tally.queries}
    assert names == {"Describe", "ListLevels"} | {type(query).__name__ for query in queries}


def test_a_refit_that_asks_nothing_still_shows_the_summary_that_it_used(fed):
    first = fx.FedBOSS(show_progress=False).fit(fed).learned.study
    assert ("Products", "Products.compared") in [tally.queries for tally in first.asked]
    assert fx.FedBOSS(penalty=2, show_progress=False).fit(fed).learned.study == first


def test_sizes_are_coarse_and_only_a_counted_total_is_exact(study, fed):
    record = fedcsl().fit(fed).learned.study
    assert record.rows == sum(map(len, study.sites.values()))
    for site in record.sites:
        assert 0.75 * len(study.sites[site.name]) < site.rows <= len(study.sites[site.name])
    assert fedpc().fit(fed).learned.study.rows is None


def test_a_site_that_gives_no_size_is_recorded_without_one(fed, monkeypatch):
    descriptions = fed.descriptions
    site = fed.roster[0]
    descriptions[site] = msgspec.structs.replace(descriptions[site], capacity=Capacity(0))
    monkeypatch.setattr(type(fed.channel), "descriptions", descriptions)
    first = fedpc().fit(fed).learned.study.sites[0]
    assert first.rows is None


@pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")
def test_revealed_names_reach_the_gaps_and_the_knowledge(study, pooled):
    sites = [
        table.assign(age=table.age.mask(table.index % 9 == 0)) for table in study.sites.values()
    ]
    hidden = ranks_of(pooled.columns)
    knowledge = {"tiers": [[hidden["age"]], [hidden["cough"]]]}
    model = fedpc(expert_knowledge=knowledge).fit(fx.federate(sites, hide_names=True))
    assert b"cough" not in msgspec.json.encode(model.learned)
    named = fx.reveal_names(model, pooled)
    filled = dict(zip(named.variables_, named.learned.study.sites[0].filled, strict=True))
    assert {name: mark for name, mark in filled.items() if mark != "."} == {"age": "e"}
    assert named.settings_["expert_knowledge"]["tiers"] == [["age"], ["cough"]]


def test_a_record_that_does_not_fit_its_result_is_refused(fed, tmp_path):
    stored = msgspec.to_builtins(fedcsl().fit(fed).learned)
    stored["study"]["types"] = stored["study"]["types"][1:]
    (tmp_path / "result.json").write_text(json.dumps(stored))
    with pytest.raises(fx.OptionError, match="record of its study"):
        fx.load(tmp_path / "result.json")
