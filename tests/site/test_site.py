"""A site's door: bad messages, errors that must not quote cells, and hidden names."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fedextend as fx
from fedextend.protocol import codec, queries
from fedextend.protocol.messages import Describe, Failure, Share, Sum
from fedextend.site.site import Site
from tests.helpers import cut, discrete_table, fedcsl, fedpc, marks, record_messages

TABLE = discrete_table(0, 300, [6] * 12)
SCHEMA = codec.encode(fx.federate([TABLE]).schema)
SITE = Site(TABLE)
DESCRIBE = codec.frame(codec.Envelope(codec.encode(Describe()), 0, b""))
FINGERPRINT = codec.decode_reply(SITE.handle(DESCRIBE)).fingerprint


def message(query):
    body = codec.encode(Sum(SCHEMA, (query,), ("site",)))
    return codec.frame(codec.Envelope(body, 0, FINGERPRINT))


def counts(*columns):
    return message(queries.Counts(queries.padded([columns])))


@pytest.mark.parametrize(
    ("sent", "said"),
    [
        (b"", "malformed"),
        (counts(0, 1)[:-5], "malformed"),
        (b"FXT\x03" + counts(0, 1)[4:], "steward must upgrade"),
        (counts(0, 12), "malformed"),
        (counts(0, -2), "malformed"),
        (counts(-1, 0), "malformed"),
        (counts(1, 1), "malformed"),
        (counts(*range(12)), "numbers"),
    ],
    ids=range(8),
)
def test_a_bad_message_is_refused(sent, said):
    assert said in codec.decode_reply(SITE.handle(sent)).text


@settings(max_examples=500)
@given(st.integers(0, len(counts(0, 1, 2)) - 1), st.integers(0, 255))
def test_a_damaged_message_gets_an_answer_or_a_reasoned_refusal(position, byte):
    damaged = bytearray(counts(0, 1, 2))
    damaged[position] = byte
    reply = codec.decode_reply(SITE.handle(bytes(damaged)))
    assert isinstance(reply, Share) or "failed with" not in reply.text


def test_an_unforeseen_error_quotes_nothing(monkeypatch, caplog):
    def broken(*_):
        raise ValueError(" ".join(["Jane", "Doe"]))

    monkeypatch.setattr("fedextend.site.compute.tables.count_tables", broken)
    reply = codec.decode_reply(SITE.handle(counts(0, 1)))
    assert reply == Failure("site", "it failed with ValueError. See its log.")
    assert "ValueError" in caplog.text
    assert "Jane Doe" not in caplog.text


@pytest.mark.parametrize(
    "settings", [{"types": {"a": "continuous"}}, {"codebook": {"a": {"levels": list(range(6))}}}]
)
def test_a_bad_cell_is_located_and_not_quoted(settings, monkeypatch):
    log, table = record_messages(monkeypatch), TABLE.astype({"a": object})
    table.loc[6, "a"] = "Jane Doe"
    with pytest.raises(fx.SchemaError, match=r"'north'.*'a'.*row 7"):
        fx.federate({"north": table}, **settings).completeness()
    assert not any(b"Jane" in reply for *_, reply in log)


@pytest.mark.parametrize("model", [fedcsl(), fedpc()], ids=repr)
@pytest.mark.parametrize("types", [None, {"age": "categorical"}])
def test_hidden_names_never_leave_and_can_be_put_back(study, model, types, monkeypatch):
    expected = model.fit(study.sites).edges_
    log = record_messages(monkeypatch)
    hidden = fx.federate(study.sites, types, hide_names=True)
    model.fit(hidden)
    assert hidden.variables == model.variables_ == [f"{rank:02}" for rank in range(1, 11)]
    assert not any(b"smoking" in reply for *_, reply in log)
    revealed = fx.reveal_names(model, study.sites["west"])
    assert revealed.edges_.equals(expected)
    assert marks(revealed) == marks(study.truth)
    with pytest.raises(fx.SchemaError, match="10 hidden names"):
        fx.reveal_names(model, ["age"])


def test_hidden_names_do_not_line_up_different_columns():
    first, second = cut(TABLE, 2)
    with pytest.raises(fx.SchemaError, match="'site1' and 'site2' do not hide the same column"):
        fx.federate([first, second.rename(columns={"l": "m"})], hide_names=True)


def test_hidden_names_stay_out_of_errors():
    table = TABLE.assign(secret=np.linspace(0, 1, len(TABLE)))
    with pytest.raises(fx.SchemaError, match="'13' is continuous"):
        fedcsl().fit(fx.federate([table], hide_names=True))
