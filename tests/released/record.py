"""Wrote stored/RELEASE. The files are evidence of a release: never record them from later code.

mkdir release && git archive e29a1da fedextend | tar -x -C release
cd release && PYTHONPATH=.. python -m tests.released.record 0.2

To pin a new release, add it to `COMMITS` and `RUNS`, and what it first stores to this file.
"""

import contextlib
import gzip
import itertools
import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Literal, get_args, get_origin

import msgspec
import tomli_w

import fedextend as fx
from fedextend.protocol import messages, queries
from fedextend.secure.study import read_study
from tests.released import studies, surface
from tests.released.studies import FILES, STORED, command

RELEASE = sys.argv[1]
OUT = STORED / RELEASE
HANDWRITTEN = {
    "policy.toml": """version = 1
min_rows = 20
max_conditioning = 2
max_levels = 12
max_cells_per_row = 0.5
min_cell = 4
columns = ["a", "b", "c", "d"]
statistics = ["counts", "statistics", "votes", "moments", "ranks", "quantiles", "resamples",
    "features", "per_site"]
require_secure = true
min_sites = 2
""",
    "codebook.toml": """version = 1

[columns.a]
levels = ["low", "high", "unseen"]
aliases = { no = "low", yes = "high" }

[columns.c]
type = "continuous"

[columns.d]
type = "categorical"
missing = [2]
""",
    "knowledge.toml": """version = 1
tiers = [["c"], ["b"]]
forbidden = [["a", "b"]]
required = [["d", "a"]]
search_space = [["a", "b"], ["b", "a"], ["b", "c"], ["c", "b"], ["d", "a"]]
""",
}


RESULT_VIEWS = "edges_ caveats_ settings_ site_effects_ separating_sets_ adjacency_matrix_"
EFFECT_VIEWS = (
    "exposure outcome status reason measure comparison estimate ci pvalue n adjusted_for "
    "odds_ratio odds_ratio_ci risk_ratio risk_ratio_ci heterogeneity_pvalue i_squared contrasts "
    "possible per_site caveats_"
)


def write_json(name, content):
    """One entry a line."""
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
    (OUT / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_study():
    for port, name in enumerate(FILES, 7001):
        command("keys", name, "--address", f"127.0.0.1:{port}")
    command("keys", "analyst", "--analyst")
    names = [*FILES, "analyst"]
    command("study", *(f"{name}.card" for name in names), "--out", OUT / "study.toml")
    for name in names:
        shutil.copyfile(f"{name}.key", OUT / f"{name}.test-key")
        shutil.copyfile(f"{name}.card", OUT / f"{name}.card")


def write_wire():
    def recorded(run):
        Path(run).mkdir()
        handle, exchanges = studies.open_sites(run, studies.study_of(run).rules), []

        def recording(site, message):
            exchanges.append((site, message, handle(site, message)))
            return exchanges[-1][2]

        return {"outcome": studies.analyse(run, recording), "exchanges": exchanges}

    runs = msgspec.msgpack.encode({run: recorded(run) for run in studies.RUNS[RELEASE]})
    (OUT / "wire.msgpack.gz").write_bytes(gzip.compress(runs, mtime=0))
    grammar = {
        form.__name__: {
            field.name: get_args(field.type) if get_origin(field.type) is Literal else None
            for field in msgspec.structs.fields(form)
        }
        for form in (*get_args(messages.Request), *get_args(queries.AnyQuery))
    }
    write_json("requests.json", grammar)


def write_result(name, *arguments):
    command("discover", *arguments, "--out", name)
    shutil.copyfile(f"{name}/result.json", OUT / f"{name}.json")
    shutil.copyfile(f"{name}/edges.csv", OUT / f"{name}.edges.csv")


def write_results():
    common = [*FILES.values(), "--exclude", "x,y,z"]
    knowledge = ["--knowledge", OUT / "knowledge.toml"]
    for method, flags in {"fedcsl": ["--resamples", 3], "pc": knowledge, "fci": []}.items():
        write_result(method, *common, "--method", method, *flags)


def write_flower_app():
    command("flower-app", "app", "--sites", 3, "--out", "/result")
    shutil.copytree("app", OUT / "flower_app")


def write_plan():
    rules = {"version": 1, "preset": "guarded", "max_answers": 500, "subsets": [list(FILES)]}
    (OUT / "plan.toml").write_text(tomli_w.dumps(rules | studies.GUARDED))
    (OUT / "private.toml").write_text(tomli_w.dumps({"version": 1} | studies.PRIVATE))
    cards = [f"{name}.card" for name in (*FILES, "analyst")]
    command("study", *cards, "--plan", OUT / "plan.toml", "--out", OUT / "planned_study.toml")
    write_json("checksums.json", {"planned_study": read_study(OUT / "planned_study.toml").checksum})
    command("check", FILES["north"], "--write-codebook", OUT / "drafted_codebook.toml")
    policies = {name: fx.Policy.load(OUT / f"{name}.toml") for name in ("plan", "private")}
    write_json("policies.json", {name: policy.rules() for name, policy in policies.items()})


def write_private_study():
    """With real noise, which today's code can meet only by reading these files."""
    policy = fx.Policy.guarded(**studies.PRIVATE | {"epsilon": 50})
    fed = fx.federate(FILES, aggregation="masked", policy=policy, audit_dir="ledger")
    fx.FedBOSS(epsilon=40, force=True).fit(fed)
    fx.save_summary(fed, OUT / "summary.json")
    shutil.copyfile("ledger/north.jsonl", OUT / "private_audit.jsonl")
    write_result("private", "--summary", OUT / "summary.json")
    test = fx.FedLRT(fx.load_summary(OUT / "summary.json"))
    pairs = itertools.combinations(fed.variables, 2)
    write_json("summary_tests.json", {x + y: test.test(x, y).statistic for x, y in pairs})


def write_states():
    """What the sites remember of some recorded runs."""
    for run in ("guarded_cmh-masked", "private_boss-masked", "private_moments-masked"):
        shutil.copytree(run, OUT / "states" / run)


def write_effects():
    asked = {
        "mean": ["--exposure", "y", "--outcome", "z", "--adjust-for", "x"],
        "risk": ["--exposure", "b", "--outcome", "a", "--adjust-for", "c"],
        "open": ["--exposure", "y", "--outcome", "z", "--graph", OUT / "boss.json"],
    }
    for name, flags in asked.items():
        command("effect", *FILES.values(), *flags, "--out", name)
        shutil.copyfile(f"{name}/effect.json", OUT / f"{name}.effect.json")
    effects = {name: fx.load_effect(OUT / f"{name}.effect.json") for name in asked}
    write_json(
        "effects.json", {n: surface.views(e, EFFECT_VIEWS.split()) for n, e in effects.items()}
    )


def write_views():
    names = sorted(path.name.partition(".")[0] for path in OUT.glob("*.edges.csv"))
    results = {name: fx.load(OUT / f"{name}.json") for name in names}
    write_json(
        "results.json", {n: surface.views(r, RESULT_VIEWS.split()) for n, r in results.items()}
    )


if __name__ == "__main__":
    OUT.mkdir()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name, text in HANDWRITTEN.items():
            (OUT / name).write_text(text)
        write_json("signatures.json", surface.signatures())
        write_json("errors.json", surface.error_bases())
        write_json("commands.json", surface.commands())
        write_study()
        write_wire()
        write_results()
        write_flower_app()
        fx.federate(FILES, audit_dir=".").completeness()
        shutil.copyfile("north.jsonl", OUT / "audit.jsonl")
        if RELEASE in studies.since("0.2"):
            write_result("boss", *FILES.values(), "--resamples", 3, "--policy", "strict")
            write_plan()
            write_private_study()
            write_states()
            write_effects()
            write_views()
