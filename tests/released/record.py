"""Writes stored/RELEASE. The files are evidence of a release: never record them from later code.

To pin a new release, add it to `COMMITS`, and what it first stores to this file. Then run this
from the release's own commit:

python -m tests.released.record 0.4
"""

import contextlib
import gzip
import itertools
import json
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w

import fedextend as fx
from fedextend.protocol.parts import all_parts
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


RESULT_VIEWS = (
    "edges_ caveats_ settings_ site_effects_ separating_sets_ adjacency_matrix_ "
    "arrow_probabilities_"
)
EFFECT_VIEWS = (
    "exposure outcome status reason measure comparison estimate ci pvalue n adjusted_for "
    "odds_ratio odds_ratio_ci risk_ratio risk_ratio_ci heterogeneity_pvalue i_squared contrasts "
    "possible per_site caveats_ ci_over_graphs e_value robustness_value arms curves subgroups "
    "subgroup_pvalue leans_on event reference hazard_ratio rate_ratio"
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
    """What the sites remember of some runs, and the outcomes of those that were paid for."""
    outcomes = {}
    for run in studies.RUNS:
        (OUT / "states" / run).mkdir(parents=True)
        outcomes[run] = studies.analyse(run, OUT / "states" / run)
    write_json("outcomes.json", {run: outcomes[run] for run in outcomes if "private" in run})


def visits():
    """Files with every role: two visits of each patient, weights, a count and a time to death."""
    rng, files = np.random.default_rng(3), []
    for name, file in FILES.items():
        rows = pd.read_csv(file)
        rows["patient"] = np.arange(len(rows)) // 2
        rows["w"] = rng.uniform(0.5, 2, len(rows)).round(3)
        rows["days"] = np.ceil(rng.exponential(300 * np.exp(-0.7 * rows["c"])))
        rows["died"] = (rng.random(len(rows)) < 0.7) * 1
        rows["falls"] = rng.poisson(rows["days"] / 100)
        files.append(f"{name}_visits.csv")
        rows.to_csv(files[-1], index=False)
    return files


ROLES = ["--cluster", "patient", "--weights", "w", "--survival", "death=days,died"]


def design_questions():
    """What version 2 of the effect added."""
    plain = [*visits(), "--exclude", "patient,w,died", "--continuous", "falls"]
    designed = [*visits(), *ROLES, "--exclude", "falls"]
    write_result("roles", *designed, "--knowledge", OUT / "knowledge.toml")
    write_result("counts", *FILES.values(), "--exclude", "x,y,z", "--evidence", "counts")
    write_result("hidden", *FILES.values(), "--hidden-causes")
    of_c = ["--exposure", "c", "--outcome"]
    return {
        "hazard": [*designed, *of_c, "death", "--adjust-for", "x"],
        "over_graphs": [*designed, *of_c, "death", "--graph", OUT / "roles.json"],
        "rate": [*plain, *of_c, "falls", "--person-time", "days"],
        "grades": [*plain, *of_c, "b", "--ordinal", "b", "--family", "ordinal"],
        "subgroups": [*plain, *of_c, "y", "--adjust-for", "x", "--curved", "x", "--by", "a"],
        "curved": [*plain, "--exposure", "y", "--outcome", "z", "--curved", "y"],
        "noisy": ["--summary", OUT / "summary.json", *of_c, "y", "--adjust-for", "x"],
    }


def write_every_query():
    """A site's log after every analysis, and the words in which the release described each."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fx.FedExtendWarning)
        for options, analysis in studies.ANALYSES.values():
            analysis(fx.federate(FILES, aggregation="masked", audit_dir="every", **options))
        design = {"cluster": "patient", "survival": {"death": ("days", "died")}}
        fed = fx.federate(dict(zip(FILES, visits(), strict=True)), audit_dir="every", **design)
        fx.estimate_effect(fed, "c", "death", adjust_for=["x"])
        fx.FedBOSS(show_progress=False).fit(fed)
    log = Path("every/north.jsonl").read_bytes()
    (OUT / "every_query.jsonl.gz").write_bytes(gzip.compress(log, mtime=0))
    write_json("disclosures.json", {name: part[2:] for name, part in all_parts().items()})


def write_effects():
    asked = {
        "mean": ["--exposure", "y", "--outcome", "z", "--adjust-for", "x"],
        "risk": ["--exposure", "b", "--outcome", "a", "--adjust-for", "c"],
        "open": ["--exposure", "y", "--outcome", "z", "--graph", OUT / "boss.json"],
    }
    asked = {name: [*FILES.values(), *flags] for name, flags in asked.items()}
    asked |= design_questions()
    for name, flags in asked.items():
        command("effect", *flags, "--out", name)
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
        write_results()
        write_flower_app()
        fx.federate(FILES, audit_dir=".").completeness()
        shutil.copyfile("north.jsonl", OUT / "audit.jsonl")
        write_result("boss", *FILES.values(), "--resamples", 3, "--policy", "strict")
        write_plan()
        write_private_study()
        write_states()
        write_effects()
        write_views()
        write_every_query()
        write_json("answered.json", {p: studies.answered_under(p) for p in studies.POLICIES})
