"""The gate: that nothing goes round it, and that policies keep their meaning."""

import ast
import dataclasses
import json
import sqlite3
from pathlib import Path

import numpy as np
import pytest

import fedextend as fx
from fedextend.protocol import codec, queries
from fedextend.protocol import messages as wire
from fedextend.protocol.schema import Column, Schema
from fedextend.site.gate import policy as policies
from fedextend.site.gate.audit import AuditLog
from fedextend.site.gate.state import State
from fedextend.site.site import Site
from fedextend.site.table.sample import Sample
from fedextend.steward.audit_reading import read_log
from tests.helpers import normal_sites

FOLDER = Path(fx.__file__).parent / "site"
TABLE = normal_sites(sizes=[200])[0].assign(arm=["a", "b"] * 100)


def ask(site, request):
    envelope = codec.Envelope(codec.encode(request), 0, site.describe().fingerprint)
    return codec.decode_reply(site.handle(codec.frame(envelope)))


def schema(*missing):
    columns = Column("arm", "categorical", ("a", "b")), Column("x", "continuous", (), True)
    return codec.encode(Schema((*columns, Column("y", "continuous", missing_labels=missing))))


def summed(query):
    return wire.Sum(schema(), (query,), ("site",))


def names_in(file):
    nodes = ast.walk(ast.parse(file.read_bytes()))
    return [getattr(node, field, None) for node in nodes for field in ("id", "name", "attr")]


def test_only_the_gate_refuses():
    folders = {file.parent for file in FOLDER.rglob("*.py") if "PolicyError" in names_in(file)}
    assert folders == {FOLDER / "gate"}


def test_the_gate_is_short_enough_to_read():
    """In statements and expressions, so that comments, long names and line breaks are free."""
    nodes = (n for file in FOLDER.glob("gate/*.py") for n in ast.walk(ast.parse(file.read_bytes())))
    assert sum(isinstance(node, ast.stmt | ast.expr) for node in nodes) <= 12_500


@pytest.mark.parametrize(
    ("request_of", "reply"),
    [
        (lambda n: wire.Inspect(schema(n)), wire.Inspection),
        (lambda n: wire.ListLevels((), agreed=(Column("arm", "categorical", (n,)),)), wire.Levels),
    ],
)
def test_each_reading_of_the_analyst_counts_towards_the_cap(request_of, reply):
    site = Site(TABLE, fx.Policy(max_answers=2))
    assert [type(ask(site, request_of(n))) for n in (1, 2, 1)] == [reply] * 3
    assert ask(site, request_of(3)).rule == "max_answers"
    assert ask(site, summed(queries.Presence(queries.padded([[0]])))).rule == "max_answers"
    assert isinstance(ask(site, wire.ListLevels(("arm",))), wire.Levels)


def test_each_reading_of_the_analyst_is_logged(tmp_path):
    site = Site(TABLE, audit_log=AuditLog(log := tmp_path / "log"))
    ask(site, wire.Inspect(schema(71)))
    ask(site, wire.ListLevels((), agreed=(Column("arm", "categorical", ("a", "rare")),)))
    inspected, listed = map(json.loads, log.read_text().splitlines())
    assert inspected["schema"][2] == {"name": "y", "kind": "continuous", "missing_labels": [71]}
    assert listed["agreed"][0]["levels"] == ["a", "rare"]
    (brought,) = read_log(log).schemas.kept.values()
    assert "takes as missing 71" in brought.changes[0]


@pytest.mark.parametrize(
    ("rules", "request_"),
    [
        ({"min_rows": 10}, wire.Inspect(schema())),
        ({"min_rows": 10}, summed(queries.Presence(queries.padded([[0]])))),
        ({"max_cells_per_row": 0.1}, summed(queries.Counts(queries.padded([[0]])))),
        ({"max_cells_per_row": 0.1}, summed(queries.Counts(queries.padded([[0]]), True))),
        (
            {"max_cells_per_row": 0.1},
            summed(queries.ModelMargins(queries.padded([[1, 2]]), queries.Rows(), 0)),
        ),
    ],
)
def test_rules_go_by_the_size_that_the_sample_states(rules, request_, monkeypatch):
    site = Site(TABLE, fx.Policy(**rules))
    assert not isinstance(ask(site, request_), wire.Failure)
    monkeypatch.setattr(Sample, "size", lambda self, among=None: 5)
    monkeypatch.setattr(Sample, "sizes", lambda self, items: np.full(len(items), 5))
    assert ask(site, request_).rule in rules


def test_a_new_kind_is_off_in_the_presets(monkeypatch):
    monkeypatch.setattr(policies, "STATISTICS", (*policies.STATISTICS, "hazards"))
    withheld = [kind for kind in policies.STATISTICS if not fx.Policy.strict().offers(kind)]
    assert withheld == ["features", "per_site", "hazards"]
    assert not fx.Policy.guarded({"x": {"range": [0, 1]}}).offers("hazards")
    assert fx.Policy().offers("hazards")


def test_every_field_has_a_rule_for_merging():
    assert set(policies.STRICTER) == {field.name for field in dataclasses.fields(fx.Policy)}


def test_merging_keeps_the_stricter_of_each_rule():
    first = fx.Policy(min_rows=20, max_levels=9, methods=["fed_cmh", "counts"], max_table_columns=2)
    second = fx.Policy(min_rows=5, max_levels=4, require_secure=True, aggregations=["masked"])
    both = dataclasses.replace(first, max_levels=4, require_secure=True, aggregations=["masked"])
    assert first.within(second) == second.within(first) == both
    assert first.within(fx.Policy(max_table_columns=3, methods=["counts"])).methods == ("counts",)


def test_merging_matches_columns_as_a_site_does():
    planned, local = fx.Policy(columns=["Arm", "X", "y"]), fx.Policy(columns=["arm", "x", "z"])
    for both in planned.within(local), local.within(planned):
        assert sorted(Site(TABLE, both).real_names) == ["arm", "x"]


def test_max_conditioning_bounds_tests_and_not_regressions():
    federation = fx.federate([TABLE], policy=fx.Policy(max_conditioning=0))
    with pytest.raises(fx.PolicyError, match="max_conditioning"):
        fx.FedFisherZ(federation).test("x", "y", "z")
    assert {"y", "z", "w"} <= set(fx.regress(federation, "x", ["y", "z", "w"]).params.index)


def test_the_state_waits_its_turn_and_syncs_in_full(tmp_path, monkeypatch):
    connect = sqlite3.connect
    # As from Python 3.15, where all but the path go by keyword.
    monkeypatch.setattr(sqlite3, "connect", lambda path, **settings: connect(path, **settings))
    with State(tmp_path / "state").transaction() as database:
        assert database.execute("PRAGMA busy_timeout").fetchone() == (30_000,)
        assert database.execute("PRAGMA fullfsync").fetchone() == (1,)
