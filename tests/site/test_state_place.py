import os

import pytest

import fedextend as fx
from fedextend.opening.served_site import open_site
from fedextend.secure.keyring import deal_keyrings
from tests.helpers import discrete_table

NAME = "north.state.sqlite"


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts a site in a folder, and gives what its steward is told."""
    (tmp_path / "keys").mkdir()
    keyring = deal_keyrings(["north"], None)["north"]

    def start_in(folder, state=None, key=tmp_path / "keys/north.key"):
        (tmp_path / folder).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / folder)
        told, table = [], discrete_table(0)
        open_site("north", table, fx.Policy(), keyring, None, False, 1, state, key, told.append)
        return "\n".join(told)

    return start_in


def states(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*.sqlite"))


def test_the_state_is_beside_the_key_from_any_folder(start, tmp_path):
    assert start("one") == f"Its state is kept in {tmp_path / 'keys' / NAME}, which is new."
    assert start("two") == f"Its state is kept in {tmp_path / 'keys' / NAME}."
    assert states(tmp_path) == [f"keys/{NAME}"]


def test_a_state_beside_the_log_is_found_and_then_also_from_elsewhere(start, tmp_path):
    start("old", key=None)
    assert str(tmp_path / "old" / NAME) in start("old") == start("elsewhere")
    assert states(tmp_path) == [f"old/{NAME}"]


def test_a_chosen_state_is_remembered_and_missed(start, tmp_path):
    start("one", "mine.sqlite")
    assert start("two") == f"Its state is kept in {tmp_path / 'one/mine.sqlite'}."
    (tmp_path / "one/mine.sqlite").rename(tmp_path / "moved.sqlite")
    with pytest.raises(fx.OptionError, match=r"mine\.sqlite.*is gone.*--state"):
        start("two")
    assert start("two", tmp_path / "moved.sqlite") == start("three")
    assert states(tmp_path) == ["moved.sqlite"]


def test_of_two_states_the_steward_must_choose(start, tmp_path):
    start("old", key=None)
    start("new")
    with pytest.raises(fx.OptionError, match=r"more than one state file: .*keys.* and .*old"):
        start("old")
    assert f"Warning: {tmp_path / 'keys' / NAME} also holds" in start("old", NAME)
    assert str(tmp_path / "keys" / NAME) in start("new")


def test_a_key_in_a_read_only_folder_still_serves(start, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: path != tmp_path / "keys")
    assert "Always name it with --state" in start("one")
    assert "Warning" not in start("one", NAME)
    assert states(tmp_path) == [f"one/{NAME}"]
    assert not list((tmp_path / "keys").iterdir())
