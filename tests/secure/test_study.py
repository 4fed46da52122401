import os
from pathlib import Path

import msgspec
import pytest

import fedextend as fx
from fedextend.secure.study import assemble_study, read_keys, read_study, write_identity

VERSION_1 = Path(__file__).parent / "version1"
# Filled in by the test, so that no private key is kept in the repository.
KEY_FILE_VERSION_1 = '''version = 1
name = "{0.name}"
certificate = """{0.certificate}"""
tls_key = """{0.tls_key}"""
mask_key = "{0.mask_key}"
paillier_primes = ["{0.paillier_primes[0]}", "{0.paillier_primes[1]}"]
'''


@pytest.fixture
def key_and_card(tmp_path):
    return write_identity("north", "site", "127.0.0.1:7001", tmp_path, 2048)


def test_files_of_version_1_open_whole(key_and_card):
    study = read_study(VERSION_1 / "study.toml")
    assert study.sites == assemble_study([VERSION_1 / "north.card"]).sites
    assert (study.sites[0].address, study.analysts[0].name) == ("127.0.0.1:7001", "alice")
    assert msgspec.toml.encode(study).decode() == (VERSION_1 / "study.toml").read_text()
    keys = read_keys(key_and_card[0])
    key_and_card[0].write_text(KEY_FILE_VERSION_1.format(keys))
    assert read_keys(key_and_card[0]) == keys


def test_a_later_version_asks_for_an_upgrade(tmp_path):
    (tmp_path / "study.toml").write_text("version = 3")
    with pytest.raises(fx.OptionError, match=r"version 3.*Upgrade"):
        read_study(tmp_path / "study.toml")


def test_a_key_that_others_can_read_is_refused(key_and_card):
    os.chmod(key_and_card[0], 0o640)
    with pytest.raises(fx.OptionError, match="chmod 600"):
        read_keys(key_and_card[0])


@pytest.mark.parametrize("swapped", ["certificate", "mask_key", "paillier_modulus"])
def test_a_site_refuses_a_study_that_changed_its_card(key_and_card, swapped):
    keys, study = read_keys(key_and_card[0]), assemble_study(key_and_card[1:])
    assert study.keyring(keys).roster == ("north",)
    other = getattr(read_study(VERSION_1 / "study.toml").sites[0], swapped)
    card = msgspec.structs.replace(study.sites[0], **{swapped: other})
    with pytest.raises(fx.OptionError, match="'north'"):
        msgspec.structs.replace(study, sites=(card,)).keyring(keys)


def test_a_key_file_is_not_taken_for_a_card(key_and_card):
    with pytest.raises(fx.OptionError, match="not valid") as refusal:
        assemble_study(key_and_card)
    assert "PRIVATE" not in str(refusal.value)


def test_two_cards_cannot_share_a_name(key_and_card):
    with pytest.raises(fx.OptionError, match="More than one card has 'north'"):
        assemble_study([key_and_card[1], VERSION_1 / "north.card"])
