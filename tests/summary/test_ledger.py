"""The budget through lost ledgers, broken runs and rival analysts."""

import contextlib
import itertools
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pytest

import fedextend as fx
from fedextend import storage
from fedextend.opening.served_site import open_site, standing_of
from fedextend.protocol import codec, queries
from fedextend.protocol.messages import Describe, Sum
from fedextend.secure import noise
from fedextend.secure.keyring import deal_keyrings
from fedextend.site.gate.state import State
from fedextend.site.site import Site
from fedextend.summary.fetching import summary_of
from fedextend.summary.private.margins import histograms_of
from fedextend.transports.in_process import InProcessTransport
from tests.helpers import command, cut
from tests.released import studies
from tests.served_study import free_ports, set_up_study
from tests.summary.test_private import BOOK, rows_of

TABLE, POLICY = rows_of(3000), fx.Policy.guarded(BOOK, epsilon=3)
SITES = dict(zip("abc", cut(TABLE, 3), strict=True))


def private(folder, policy=POLICY, **options):
    return fx.federate(SITES, None, "masked", policy, audit_dir=folder, **options)


def lose(folder, site):
    for file in [*folder.glob(f"{site}.*"), *folder.glob(f".{site}.*")]:
        file.unlink()


@pytest.fixture
def before(monkeypatch):
    """Acts once, just before a query of some kind reaches a site."""
    exchange, waiting = InProcessTransport.exchange, {}

    def hooked(self, messages, heavy):
        for site, message in messages.items():
            for query in getattr(codec.decode_request(message)[1], "queries", ()):
                waiting.pop((type(query), site), lambda: None)()
            yield from exchange(self, {site: message}, heavy)

    monkeypatch.setattr(InProcessTransport, "exchange", hooked)
    return lambda query, site, act: waiting.update({(query, site): act})


def break_off(before, folder, site="a", epsilon=None):
    def fail():
        raise fx.SiteError("down")

    before(queries.Products, site, fail)
    with pytest.raises(fx.SiteError, match="down"):
        summary_of(private(folder), epsilon)


def test_after_one_ledger_is_lost_the_others_pay_again(tmp_path):
    summary_of(private(tmp_path), 1)
    lose(tmp_path, "b")
    again = private(tmp_path)
    assert "repeated_summary" not in [caveat.kind for caveat in summary_of(again, 1).caveats]
    twice = noise.epsilon_of(2 * noise.rho_of(1, 1e-6), 1e-6)
    assert again.budget.spent.tolist() == pytest.approx([twice, 1, twice], abs=1e-3)


def test_a_spent_study_gives_nothing_more_when_one_ledger_is_lost(tmp_path):
    summary_of(private(tmp_path))
    lose(tmp_path, "a")
    with pytest.raises(fx.PolicyError, match="'b', 'c' have epsilon 0 left"):
        summary_of(private(tmp_path))


def test_a_stored_answer_is_given_only_under_its_own_ledgers_or_study(tmp_path):
    keyring, schema = deal_keyrings("abc", None)["a"], codec.encode(private(None).schema)
    query = histograms_of([2], np.array([[0.0, 1]]), queries.Noise(0.01, 0))

    def ask(request, state="kept", keyring=keyring):
        site = Site(TABLE, POLICY, keyring=keyring, state=State(tmp_path / state))
        envelope = codec.Envelope(codec.encode(request), 0, site.describe().fingerprint)
        return codec.decode_reply(site.handle(codec.frame(envelope)))

    def summed(ledgers, keyring=keyring):
        study = keyring.masker.study_digest
        return Sum(schema, (query,), tuple("abc"), "masked", study=study, ledgers=ledgers)

    def answers_paid_after(ledgers, **options):
        ask(summed(ledgers, **options), **options)
        return round(ask(Describe()).budget.rho_spent / 0.01)

    identity = ask(Describe(ledger=True)).budget.identity
    asked = [(identity, b"b", b"c"), (identity, b"b", b"c"), (identity, b"new", b"c"), (), ()]
    assert [answers_paid_after(ledgers) for ledgers in asked] == [1, 1, 2, 3, 3]
    assert answers_paid_after((), keyring=deal_keyrings("abc", None)["a"]) == 4
    # The very same request would meet fresh noise under the same mask.
    old = summed(asked[0])
    assert "ledger is not the one" in ask(old, "fresh").text
    assert "ledger is not the one" in ask(msgspec.structs.replace(old, ledgers=(b"",))).text


def test_a_site_without_a_budget_keeps_its_ledger_too(tmp_path):
    policies = {"a": POLICY, "b": POLICY, "c": fx.Policy.guarded(BOOK)}
    first, second = (summary_of(private(tmp_path, policies)) for _ in range(2))
    assert np.array_equal(first.scatter.total, second.scatter.total)


def test_a_summary_of_release_0_2_is_repeated_unless_a_ledger_is_lost(tmp_path):
    run = "private_boss-masked"
    shutil.copytree(studies.STORED / "0.2/states" / run, tmp_path, dirs_exist_ok=True)

    def spent():
        with State(tmp_path / "north.state.sqlite").transaction() as database:
            return database.execute("SELECT sum(rho) FROM released").fetchone()[0]

    def repeat():
        studies.analyse(run, tmp_path)

    was = spent()
    repeat()
    assert spent() == was
    lose(tmp_path, "south")
    with contextlib.suppress(fx.PolicyError):
        repeat()
    with State(tmp_path / "south.state.sqlite").transaction() as database:
        assert database.execute("SELECT * FROM released").fetchall() == []


@pytest.mark.parametrize("site", "abc")
def test_a_broken_run_is_finished_at_no_more_cost(before, tmp_path, site):
    break_off(before, tmp_path, site)
    assert summary_of(private(tmp_path)).privacy.epsilon == 3


def test_a_broken_run_and_a_smaller_one_leave_the_rest_for_sale(before, tmp_path):
    break_off(before, tmp_path)
    small = summary_of(private(tmp_path), 1)
    left = private(tmp_path).budget.left.min()
    assert 2.5 < summary_of(private(tmp_path)).privacy.epsilon == left
    assert not private(tmp_path).budget.left.any()
    assert np.array_equal(summary_of(private(tmp_path), 1).scatter.total, small.scatter.total)


@pytest.mark.parametrize("counted", [False, True])
@pytest.mark.parametrize("first", [0.7, 1, 2.2])
def test_the_printed_remainder_can_be_asked_for_and_again(tmp_path, first, counted):
    summary_of(private(tmp_path), first)
    with pytest.raises(fx.PolicyError) as refusal:
        summary_of(private(tmp_path), 3)
    printed, bought = float(re.search(r"([\d.]+) left", str(refusal.value))[1]), []
    for _ in range(2):
        federation = private(tmp_path)
        federation.channel.rows_in_process *= not counted
        bought.append(summary_of(federation, printed).privacy.epsilon)
    assert bought[0] == bought[1] == pytest.approx(printed, abs=0.02)


@pytest.mark.parametrize(
    ("query", "site"), [*itertools.product([queries.Histograms, queries.Products], "ab")]
)
def test_of_two_analysts_at_once_one_gets_a_summary(before, tmp_path, query, site):
    bought = {}

    def buy(column):
        try:
            bought[column] = summary_of(private(tmp_path, exclude=[column]))
        except fx.PolicyError as refusal:
            assert refusal.rule == "epsilon"  # noqa: PT017

    before(query, site, lambda: buy("o"))
    buy("g")
    ((column, summary),) = bought.items()
    assert summary.privacy.epsilon > 2.8
    buy(column)
    assert np.array_equal(bought[column].scatter.total, summary.scatter.total)


def test_a_run_makes_do_with_what_a_rival_leaves(before, tmp_path):
    before(queries.Products, "a", lambda: summary_of(private(tmp_path, exclude=["g"]), 1))
    summary, again = (summary_of(private(tmp_path), 3) for _ in range(2))
    rest = noise.epsilon_of(noise.rho_of(3, 1e-6) - noise.rho_of(1, 1e-6), 1e-6)
    assert summary.privacy.epsilon == pytest.approx(rest, abs=1e-3)
    assert "planned at epsilon 3, but another run" in summary.caveats[0].message
    assert again.privacy.deviation == summary.privacy.deviation


def test_analysts_in_threads_buy_one_summary_and_leave_sound_logs(tmp_path):
    federations = [private(tmp_path, exclude=[column]) for column in "gox"]
    with ThreadPoolExecutor(3) as pool:
        runs = [pool.submit(summary_of, federation) for federation in federations]
    assert max(run.result().privacy.epsilon for run in runs if not run.exception()) > 2.5
    for log in tmp_path.glob("*.jsonl"):
        assert "3 spent of 3" in command("audit", log).output


@pytest.mark.parametrize("rolled_back", [False, True])
def test_a_site_whose_log_shows_more_than_its_ledger_does_not_start(tmp_path, rolled_back):
    state = tmp_path / "b.state.sqlite"
    summary_of(private(tmp_path), 1)
    copy = state.read_bytes()
    summary_of(private(tmp_path), 2)
    state.write_bytes(copy) if rolled_back else state.unlink()
    words = rf"shows epsilon 2\.2\d+ spent.* only {int(rolled_back)}\..*epsilon = 1\.79"
    with pytest.raises(fx.OptionError, match=words):
        private(tmp_path)
    with pytest.raises(fx.OptionError, match=words):
        open_site("b", TABLE, POLICY, None, tmp_path / "b.jsonl", False, 1)
    assert state.exists() == rolled_back


def test_serve_shows_the_ledger_beside_its_key_from_any_folder(tmp_path, monkeypatch):
    study = set_up_study(tmp_path, SITES, free_ports(3))
    summary_of(private(tmp_path), 1)
    storage.write_toml(tmp_path / "policy.toml", {"epsilon": 3, "codebook": BOOK})
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    serve = "serve", "../a.csv", "--study", study, "--key", "../a.key", "--policy", "../policy.toml"
    said = command(*serve, "--dry-run").stderr
    assert f"kept in {tmp_path / 'a.state.sqlite'}.\nIt has spent epsilon 1 of 3, and" in said
    assert not list((tmp_path / "elsewhere").iterdir())


def test_a_steward_who_adds_a_budget_is_told_what_has_left(tmp_path):
    summary_of(private(tmp_path, fx.Policy.guarded(BOOK).within(fx.Policy(max_answers=99))))
    with pytest.warns(fx.FedExtendWarning, match=r"already given \d answers without noise"):
        summary_of(private(tmp_path))
    assert "does not cover the" in command("audit", tmp_path / "a.jsonl").output
    told = standing_of("a", POLICY, tmp_path / "another log", None, None)
    assert "without noise, as its state file shows" in " ".join(told)


def test_a_site_that_was_always_private_is_told_of_no_exact_answer(tmp_path):
    federation = private(tmp_path)
    summary_of(federation)
    with pytest.raises(fx.PolicyError):
        federation.completeness()
    assert "Warning" not in " ".join(standing_of("a", POLICY, tmp_path / "a.jsonl", None, None))


@pytest.mark.parametrize("policy", [POLICY, fx.Policy(max_answers=5)], ids=["budget", "cap"])
def test_a_damaged_state_tells_the_steward_what_to_do(tmp_path, policy):
    (tmp_path / "a.state.sqlite").write_text("damaged" * 100)
    with pytest.raises(fx.OptionError, match=r"a\.state\.sqlite.*Put back the newest") as error:
        open_site("a", TABLE, policy, None, tmp_path / "log", False, 1)
    assert "steward" not in str(error.value).replace(str(tmp_path), "")
