"""From three files to a graph, a hazard ratio and a report, by the stewards' page."""

import contextlib
import re
import shlex
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fedextend as fx
from fedextend.opening.served_site import open_site
from tests.helpers import command, cut
from tests.served_study import eventually, free_ports
from tests.site.test_guarded import patients

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")]

NAMES = ("north", "south", "west")
SITES = dict(zip(NAMES, cut(patients(), 3), strict=True))
PAGE = (Path(__file__).parents[2] / "docs/stewards.md").read_text()
BOOK = {"smoker": {"levels": ["no", "yes"]}, "age": {"range": [0, 120]}}


def on_the_page(start):
    (line,) = re.findall(rf"^fedextend ({start}.*)", PAGE, re.M)
    return line


def followed_up(rows):
    """Smoking doubles the hazard."""
    rng = np.random.default_rng(0)
    death = rng.exponential(np.where(rows.smoker == "yes", 300, 600))
    loss = rng.uniform(200, 900, len(rows))
    return rows.assign(days=np.ceil(np.minimum(death, loss)), died=1 * (death < loss))


def lines_of(log):
    return Path(log).read_text().count("\n") if Path(log).exists() else 0


def test_sites_that_open_no_port_give_a_graph_and_an_effect_through_kills(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in zip(NAMES, cut(followed_up(patients(rows=9000)), 3), strict=True):
        rows.to_csv(f"{name}.csv", index=False)
        for start in ("check", "keys north"):
            command(*on_the_page(start).replace("north", name).split())
    address = f"127.0.0.1:{free_ports(1)[0]}"
    command(*on_the_page("keys alice").split()[:-1], address)
    command(*on_the_page("codebook").split())
    Path("plan.toml").write_text(re.findall(r"```toml\n(.*?)```", PAGE, re.S)[0])
    cards = " ".join(sorted(map(str, Path().glob("*.card"))))
    said = command(*on_the_page("study").replace("*.card", cards).split()).output
    assert said.index("regressions and effects") < said.index("It refuses")
    assert "epsilon 10" in command(*on_the_page("serve.*dry-run").split()).output

    with contextlib.ExitStack() as stack:

        def start(line):
            log = stack.enter_context(open("output.log", "ab"))
            arguments = [sys.executable, "-m", "fedextend", *shlex.split(line)]
            process = subprocess.Popen(arguments, stdout=log, stderr=log)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        def serve(name):
            return start(on_the_page("serve.*--key").replace("north", name))

        def kill_after_an_answer(process):
            before = lines_of("north.audit.jsonl")
            eventually(lambda: lines_of("north.audit.jsonl") > before, 90)
            process.kill()
            process.wait()

        north, *_ = map(serve, NAMES)
        kill_after_an_answer(start(on_the_page("discover")))
        with ThreadPoolExecutor(1) as pool:
            restarted = pool.submit(lambda: (kill_after_an_answer(north), serve("north")))
            command(*on_the_page("discover").split())
            restarted.result()
        command(*shlex.split(on_the_page("effect")))

    edges = fx.load("result/result.json").edges_
    assert "smoker" in set(edges.source[edges.target == "time to died"])
    effect = fx.load_effect("effect/effect.json")
    assert effect.measure == "hazard ratio"
    # Noise takes no seed. These ends are over five errors away.
    assert effect.possible.estimate.between(1.6, 2.5).all()
    assert "ε = 10 " in Path("effect/report.html").read_text()
    assert "opens no port" in Path("output.log").read_text()
    command("audit", "north.audit.jsonl")


def test_drafts_are_merged_and_their_differences_listed(tmp_path):
    rng = np.random.default_rng(0)
    tables = {
        "big": {
            "age": rng.integers(20, 90, 300),
            "arm": ["A", "B", "C"] * 100,
            "own": [0, 1] * 150,
        },
        "small": {"age": rng.integers(50, 66, 22), "arm": ["a", "b"] * 11},
        "months": {"age": rng.integers(240, 1000, 90), "arm": ["A", "B"] * 45},
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(tmp_path / f"{name}.csv", index=False)
        command("check", tmp_path / f"{name}.csv", "--write-codebook", tmp_path / f"{name}.toml")
    small = tomllib.loads((tmp_path / "small.toml").read_text())["columns"]
    assert small["age"]["type"] == "continuous"
    merge = ["codebook", *sorted(tmp_path.glob("*.toml")), "--out", tmp_path / "all.toml"]
    said = " ".join(command(*merge).output.split())
    merged = tomllib.loads((tmp_path / "all.toml").read_text())["columns"]
    assert merged["arm"]["levels"] == ["A", "B", "C"]
    assert merged["age"]["range"] == [10, 1000]
    for point in ("'age' has very different ranges", "'C' at 'big'", "'own' is left out"):
        assert point in said
    assert "is kept" in command(*merge, status=2).output


def test_ages_in_months_stop_a_site_and_then_stop_the_analyst(tmp_path):
    months = SITES["north"].assign(age=SITES["north"].age * 12)
    opening = "north", months, fx.Policy.guarded(BOOK), None, tmp_path / "log", False, 1
    with pytest.raises(fx.OptionError, match=r"'age', 300 value.*100% .* --accept-clipped"):
        open_site(*opening)
    assert open_site(*opening, checked=["Age"]).describe().clipped == ("age",)
    sites = SITES | {"north": months}
    with pytest.raises(fx.SchemaError, match="site 'north', many values of 'age' lie outside"):
        fx.discover(fx.federate(sites, None, "masked", fx.Policy.guarded(BOOK)))
    private = fx.federate(sites, None, "masked", fx.Policy.guarded(BOOK, epsilon=3))
    assert not private.descriptions["north"].clipped


def with_small_centres(**rules):
    sites = SITES | {"tiny": SITES["north"][:4], "small": SITES["south"][:30]}
    policy = fx.Policy.guarded(BOOK, methods=["effects"], **rules)
    return fx.federate(sites, None, "masked", policy)


def test_a_small_centre_is_refused_by_the_right_rule():
    with pytest.raises(fx.PolicyError, match=r"'tiny' has too few.*rule subsets.*study_rows") as no:
        with_small_centres()
    assert "Leave the site out" not in str(no.value)


def test_the_studys_stated_rows_let_small_centres_in():
    federation = with_small_centres(study_rows=900)
    assert fx.regress(federation, "age", ["smoker"]).nobs == 934
    assert not (fx.discover(federation).caveats_.kind == "site_left_out").any()
    with pytest.raises(fx.PolicyError, match="min_rows"):
        with_small_centres(study_rows=9)
    with pytest.raises(fx.OptionError, match="whole study"):
        with_small_centres(study_rows=900, subsets=[NAMES])
    plan = fx.Policy.guarded(BOOK, study_rows=900)
    assert plan.within(fx.Policy()).study_rows == 900
    assert plan.within(fx.Policy.strict(min_rows=50)).study_rows is None


def test_a_listed_subset_is_used_unasked():
    assert with_small_centres(subsets=[NAMES, [*NAMES, "small"]]).sites == [*NAMES, "small"]
    federation = with_small_centres(subsets=[NAMES])
    assert federation.sites == list(NAMES)
    assert {own.sites for own in federation.caveats} == {("tiny",), ("small",)}


def test_two_centres_are_told_what_they_can_choose():
    two = [SITES["north"], SITES["south"]]
    with pytest.raises(fx.PolicyError, match=r"min_sites = 2.*third site"):
        fx.federate(two, None, "masked", fx.Policy.guarded(BOOK))
    agreed = fx.federate(two, None, "masked", fx.Policy.guarded(BOOK, min_sites=2))
    assert agreed.completeness()["age"] == (600, 0)
