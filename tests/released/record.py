"""Wrote the files in stored/. They are evidence of the release: never record them from later code.

mkdir release && git archive 61178f5 fedextend | tar -x -C release
cd release && PYTHONPATH=.. python -m tests.released.record
"""

import contextlib
import gzip
import json
import shutil
import tempfile
from pathlib import Path
from typing import Literal, get_args, get_origin

import msgspec
import numpy as np
import pandas as pd

import fedextend as fx
from tests.helpers import command
from tests.released import studies, surface
from tests.released.studies import FILES, STORED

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


def write_json(name, content):
    """One entry a line."""
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
    (STORED / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_tables():
    rng = np.random.default_rng(0)
    for file, n in zip(FILES.values(), (150, 170, 190), strict=True):
        a, c = rng.integers(2, size=(2, n))
        b = np.where(rng.random(n) < 0.85, a + c, rng.integers(3, size=n))
        d = np.where(rng.random(n) < 0.7, b, rng.integers(3, size=n))
        x, y, z = rng.normal(size=(3, n)).cumsum(axis=0).round(3)
        z[:3] = np.nan
        columns = {"a": np.array(["no", "yes"])[a], "b": b, "c": c, "d": d, "x": x, "y": y, "z": z}
        pd.DataFrame(columns).to_csv(file, index=False)


def write_study():
    for port, name in enumerate(FILES, 7001):
        command("keys", name, "--address", f"127.0.0.1:{port}")
    command("keys", "analyst", "--analyst")
    names = [*FILES, "analyst"]
    command("study", *(f"{name}.card" for name in names), "--out", STORED / "study.toml")
    for name in names:
        shutil.copyfile(f"{name}.key", STORED / f"{name}.test-key")
        shutil.copyfile(f"{name}.card", STORED / f"{name}.card")


def write_wire():
    from fedextend.protocol import messages, queries

    def recorded(run):
        handle, exchanges = studies.open_sites(".", studies.rules_of(run)), []

        def recording(site, message):
            exchanges.append((site, message, handle(site, message)))
            return exchanges[-1][2]

        return {"outcome": studies.analyse(run, recording), "exchanges": exchanges}

    runs = msgspec.msgpack.encode({run: recorded(run) for run in studies.RUNS})
    (STORED / "wire.msgpack.gz").write_bytes(gzip.compress(runs, mtime=0))
    grammar = {
        form.__name__: {
            field.name: get_args(field.type) if get_origin(field.type) is Literal else None
            for field in msgspec.structs.fields(form)
        }
        for form in (*get_args(messages.Request), *get_args(queries.AnyQuery))
    }
    write_json("requests.json", grammar)


def write_results():
    common = [*FILES.values(), "--exclude", "x,y,z"]
    knowledge = ["--knowledge", STORED / "knowledge.toml"]
    methods = {"fedcsl": ["--resamples", 3], "pc": knowledge, "fci": []}
    for method, flags in methods.items():
        command("discover", *common, "--method", method, *flags, "--out", method)
        shutil.copyfile(f"{method}/result.json", STORED / f"{method}.json")
        shutil.copyfile(f"{method}/edges.csv", STORED / f"{method}.edges.csv")


def write_flower_app():
    command("flower-app", "app", "--sites", 3, "--out", "/result")
    shutil.copytree("app", STORED / "flower_app")


if __name__ == "__main__":
    STORED.mkdir()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name, text in HANDWRITTEN.items():
            (STORED / name).write_text(text)
        write_json("signatures.json", surface.signatures())
        write_json("errors.json", surface.error_bases())
        write_json("commands.json", surface.commands())
        write_tables()
        write_study()
        write_wire()
        write_results()
        write_flower_app()
        fx.federate(FILES, audit_dir=".").completeness()
        shutil.copyfile(Path("north.jsonl"), STORED / "audit.jsonl")
