"""What no site with a policy gives away."""

import sqlite3

import numpy as np
import pandas as pd
import pytest

import fedextend as fx
from fedextend.federation.rounds import alone
from fedextend.federation.spreads import fetch_spreads
from fedextend.protocol import codec, messages, queries
from fedextend.protocol.fixed_point import from_fixed
from fedextend.secure.keyring import deal_keyrings
from fedextend.site.gate.state import State
from fedextend.site.site import Site
from tests.helpers import cut, discrete_table, normal_sites, record_messages

TABLE = discrete_table(0, 600)
FIRST = queries.padded([[0]])


def strict(tables, aggregation="masked", **options):
    return fx.federate(tables, aggregation=aggregation, policy=fx.Policy.strict(), **options)


def with_wards(**rows):
    wards = np.array(["east", "west"] * 300, object)
    for label, where in rows.items():
        wards[where] = label
    return cut(TABLE.assign(ward=wards), 3)


def test_a_rare_label_stays_and_is_read_as_missing(monkeypatch):
    log = record_messages(monkeypatch)
    with pytest.warns(fx.FedExtendWarning, match="'site1' has labels in column 'ward'"):
        federation = strict(with_wards(Jones=[0, 3]))
    assert federation.completeness()["ward"] == (598, 2)
    assert fx.FedGSq(federation).test("a", "ward").n == 598
    assert "read as missing" in federation.caveats[0].message
    assert not any(b"Jones" in sent for *_, sent in log)


@pytest.mark.parametrize("listed", [False, True])
def test_a_rare_label_is_counted_if_another_site_or_the_codebook_names_it(listed):
    book = {"ward": {"levels": ["east", "icu", "west"]}} if listed else None
    federation = strict(with_wards(icu=[0] if listed else [0, 1, 4, 7]), codebook=book)
    assert federation.levels["ward"] == ["east", "icu", "west"]
    assert federation.completeness()["ward"] == (600, 0)
    assert not federation.caveats


def test_a_mostly_empty_column_of_remarks_stays(tmp_path, monkeypatch):
    log = record_messages(monkeypatch)
    remarks = [f"call Mr Jones {row}" if row < 24 else "" for row in range(600)]
    for number, table in enumerate(cut(TABLE.assign(remarks=remarks), 3)):
        table.to_csv(tmp_path / f"{number}.csv", index=False)
    with pytest.warns(fx.FedExtendWarning, match="'remarks' is left out"):
        assert strict(sorted(tmp_path.iterdir())).variables == list(TABLE)
    assert not any(b"Jones" in sent for *_, sent in log)


@pytest.mark.parametrize("form", ["2021-03-{:02}", "P{}", "seen by Dr {}"])
@pytest.mark.parametrize("declared", ["types", "codebook"])
def test_ids_dates_and_text_are_never_labels(form, declared):
    cells = [form.format(row + 1) for row in range(28)]
    options = {"types": "categorical", "codebook": {"x": {"levels": cells}}}
    with pytest.raises(fx.PolicyError, match="never leave as labels"):
        fx.federate(
            [pd.DataFrame({"x": cells})],
            policy=fx.Policy(min_rows=5),
            **{declared: options[declared]},
        )


@pytest.mark.parametrize("as_frame", [False, True])
def test_a_first_row_of_data_is_no_header(tmp_path, as_frame):
    path = tmp_path / "north.csv"
    path.write_text("".join(f"Jones {n},Town {n},{'FM'[n % 2]}\n" for n in range(40)))
    with pytest.raises(fx.SchemaError, match="first row looks like data") as error:
        strict([pd.read_csv(path) if as_frame else path], "plain")
    assert "Jones" not in str(error.value)


def test_a_true_header_that_recurs_can_be_vouched_for():
    table = pd.DataFrame({"smoker": ["smoker", "never"] * 20})
    assert Site(table, fx.Policy.strict(columns=["smoker"])).real_names == ["smoker"]
    assert Site(pd.DataFrame(TABLE.to_numpy()), fx.Policy.strict()).real_names == list("01234")


def test_a_row_number_goes_only_to_the_sites_own_log(caplog):
    with pytest.raises(fx.SchemaError, match="'ward' has a label") as error:
        strict(with_wards(icu=[48, 51, 54]), codebook={"ward": {"levels": ["east", "west"]}})
    assert "17" not in str(error.value)
    assert "data row 17" in caplog.text


@pytest.mark.parametrize(
    ("query", "step"),
    [
        (queries.SiteTests(FIRST, "likelihood"), 0.5),
        (queries.SiteTests(queries.padded([[0, 1]]), "gsq"), 1 / 64),
    ],
)
def test_a_total_has_no_fraction_to_solve_for_the_shares(query, step):
    sites = cut(TABLE, 3)
    exact, masked, plain = (
        from_fixed(federation.sender.sum(query)[0])[0]
        for federation in (fx.federate(sites), strict(sites), strict(sites, "plain"))
    )
    assert masked == plain == pytest.approx(exact, abs=1.5 * step)
    assert masked % step == 0 != exact % step


def test_rounding_the_sites_means_leaves_the_pooled_spread_exact():
    sites = [table + shift for shift, table in enumerate(normal_sites())]
    ((exact,), (rounded,)) = (alone(fetch_spreads(f(sites), [0])) for f in (fx.federate, strict))
    assert rounded[:3] == exact[:3]
    assert exact.between_sites != rounded.between_sites == pytest.approx(exact[3], abs=1e-3)


@pytest.mark.parametrize("bins", [1000, 41, {"x": list(range(40))}])
def test_bins_keep_to_max_levels(bins):
    with pytest.raises(fx.PolicyError, match="max_levels"):
        strict(normal_sites(), bins=bins)
    assert len(strict(normal_sites(), bins=40).levels["x"]) == 40


@pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")
def test_a_score_does_not_rest_on_two_complete_rows():
    table = TABLE.assign(a=TABLE.a.where(TABLE.index < 306), b=TABLE.b.where(TABLE.index >= 300))
    with pytest.raises(fx.PolicyError, match="min_rows"):
        fx.FedBDeu(strict(cut(table, 3))).local_score("a", ["b"])


def test_no_small_count_goes_in_the_clear():
    table = TABLE.assign(a=(TABLE.index == 5) * 1, b=TABLE.b.where(TABLE.index != 7))
    federation = strict([table], "plain", codebook={"a": {"levels": [0, 1]}})
    assert federation.completeness()["b"] == (597, 3)
    assert federation.sender.sum(queries.Presence(queries.padded([[1, 2]])))[0][0] == 597
    with pytest.raises(fx.PolicyError, match="min_cell"):
        federation.sender.sum(queries.SiteTests(FIRST, "likelihood"))
    clipped = strict(normal_sites(), "plain", codebook={"x": {"range": [2.2, 9]}})
    with pytest.raises(fx.PolicyError, match="min_cell"):
        alone(fetch_spreads(clipped, [clipped.index_of("x")]))


def test_one_mask_never_hides_two_answers(tmp_path):
    keyring, schema = deal_keyrings("abc", None)["a"], fx.federate([TABLE]).schema
    asked = (queries.SiteTests(FIRST, "likelihood"),)
    secure = "masked", b"once", None, keyring.masker.study_digest
    body = codec.encode(messages.Sum(codec.encode(schema), asked, tuple("abc"), *secure))

    def after_restart(table, policy, fingerprint=None):
        site = Site(table, policy, keyring=keyring, state=State(tmp_path / "state"))
        envelope = codec.Envelope(body, 0, fingerprint or site.describe().fingerprint)
        return codec.decode_reply(site.handle(codec.frame(envelope))), envelope.fingerprint

    first, fingerprint = after_restart(TABLE, fx.Policy.strict())
    assert isinstance(first, messages.Share)
    assert after_restart(TABLE, fx.Policy.strict(), fingerprint)[0] == first
    assert "policy did" in after_restart(TABLE, fx.Policy(), fingerprint)[0].text
    assert "answered this very request" in after_restart(TABLE, fx.Policy())[0].text
    assert "answered this very request" in after_restart(TABLE[9:], fx.Policy.strict())[0].text


def test_the_cap_is_for_each_analyst_and_a_retry_is_free(tmp_path):
    schema = codec.encode(fx.federate([TABLE]).schema)

    def answered(asker, column):
        site = Site(TABLE, fx.Policy(max_answers=1), state=State(tmp_path / "state"))
        request = messages.Sum(schema, (queries.Counts(queries.padded([[column]])),), ("a",))
        envelope = codec.Envelope(codec.encode(request), 0, site.describe().fingerprint)
        return isinstance(
            codec.decode_reply(site.handle(codec.frame(envelope), asker)), messages.Share
        )

    assert [answered("alice", column) for column in (0, 1, 1, 0)] == [True, False, False, True]
    assert [answered(f"flower run {run}", run) for run in (1, 2)] == [True, False]
    later = sqlite3.connect(tmp_path / "state")
    later.execute("PRAGMA user_version = 2")
    later.close()
    assert not answered("bob", 0)
    (tmp_path / "state").write_text("damaged" * 100)
    assert not answered("bob", 0)


def test_a_steward_can_refuse_to_decrypt():
    policy = fx.Policy.strict(aggregations=["plain", "masked"])
    channel = fx.federate(cut(TABLE, 3), aggregation="masked", policy=policy).channel
    with pytest.raises(fx.PolicyError, match="rule aggregations"):
        list(channel.ask(messages.Decrypt(b""), messages.Share))
