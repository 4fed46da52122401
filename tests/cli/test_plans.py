"""A steward's way from a file to a guarded site."""

import contextlib
import re
import tomllib

import pytest

import fedextend as fx
from fedextend.opening.served_site import open_site, policy_in_force
from fedextend.secure.study import read_keys, read_study
from fedextend.transports.grpc_server import Door, SiteServer
from tests.helpers import command, cut
from tests.served_study import free_ports, set_up_study
from tests.site.test_guarded import patients

SITES = dict(zip(("north", "south", "west"), cut(patients(), 3), strict=True))
PLAN = 'preset = "guarded"\ncodebook = "codebook.toml"\nmethods = ["effects"]'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plan")
    set_up_study(folder, SITES, free_ports(3))
    command("check", folder / "north.csv", "--write-codebook", folder / "codebook.toml")
    (folder / "plan.toml").write_text(PLAN)
    cards = sorted(folder.rglob("*.card"))
    said = command(
        "study", *cards, "--plan", folder / "plan.toml", "--out", folder / "planned.toml"
    )
    (folder / "said").write_text(said.output)
    return folder


def test_a_draft_holds_no_one_patients_value(folder):
    columns = tomllib.loads((folder / "codebook.toml").read_text())["columns"]
    assert list(columns) == ["smoker", "age", "pressure", "stage"]
    assert columns["smoker"]["levels"] == ["no", "yes"]
    low, high = columns["age"]["range"]
    assert low % 10 == high % 10 == 0
    assert low < SITES["north"].age.min() < SITES["north"].age.max() < high
    command("check", folder / "north.csv", "--write-codebook", folder / "codebook.toml", status=2)


def test_only_a_study_with_a_plan_has_the_new_version(folder):
    plain, planned = (read_study(folder / f"{name}.toml") for name in ("study", "planned"))
    assert (plain.version, plain.plan, planned.version) == (1, None, 2)
    usual = fx.Policy.guarded(folder / "codebook.toml", methods=["effects"])
    assert policy_in_force(None, planned.plan) == usual
    edited = (folder / "planned.toml").read_text().replace("min_cell = 3", "min_cell = 1")
    (folder / "edited.toml").write_text(edited)
    assert read_study(folder / "edited.toml").checksum != planned.checksum


def test_a_sites_own_policy_only_tightens_the_plan(folder):
    plan = fx.Policy.guarded(folder / "codebook.toml", methods=["counts"], min_rows=20)
    for source in (None, "open", "strict", "guarded"):
        assert policy_in_force(source, plan.rules()) == plan
    (folder / "own.toml").write_text('preset = "guarded"\nmin_rows = 5\nmax_answers = 7')
    both = policy_in_force(folder / "own.toml", plan.rules())
    assert (both.min_rows, both.max_answers, both.methods) == (20, 7, ())
    (folder / "own.toml").write_text("[codebook.age]\nrange = [0, 1]")
    with pytest.raises(fx.OptionError, match="different codebooks"):
        policy_in_force(folder / "own.toml", plan.rules())


def test_a_dry_run_shows_what_would_leave(folder):
    serve = ("serve", folder / "north.csv", "--dry-run")
    strict = command(*serve).output
    assert all(text in strict for text in ("does not prevent", "'no', 'yes'", "(text)"))
    guarded = command(*serve, "--study", folder / "planned.toml").output
    assert re.search(r"checksum is [\w-]+", (folder / "said").read_text())[0] in guarded
    assert "does not prevent" not in guarded
    assert "'name'" not in guarded
    assert "Histograms: counts of rows between" in strict
    assert "Histograms:" not in guarded
    assert ("Inspect:" in strict, "Inspect:" in guarded) == (True, False)
    assert "Products: the summary" in guarded
    assert "Patient" not in strict + guarded
    assert "needs a codebook" in command(*serve, "--policy", "guarded", status=2).output


def test_served_sites_enforce_the_plan(folder):
    study = read_study(folder / "planned.toml")
    with contextlib.ExitStack() as stack:
        for card in study.sites:
            keys, policy = read_keys(folder / f"{card.name}.key"), policy_in_force(None, study.plan)
            data, log = folder / f"{card.name}.csv", folder / f"{card.name}.jsonl"
            site = open_site(card.name, data, policy, study.keyring(keys), log, False, 1)
            port = int(card.address.partition(":")[2])
            stack.callback(SiteServer(site, Door(study, keys, ()), "127.0.0.1", port).stop)
        with fx.connect(folder / "planned.toml") as federation:
            assert federation.completeness()["age"] == (900, 0)
        with pytest.raises(fx.PolicyError, match="codebook"):
            fx.connect(folder / "planned.toml", bins={"age": [54.2, 54.3]})
    assert (folder / "north.state.sqlite").stat().st_mode & 0o777 == 0o600
