"""Small analyses that run unchanged under a release and under today's code.

Released code imports this file, so what it takes from below `fedextend` must exist in each release.
"""

import contextlib
import dataclasses
import shutil
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from click.testing import CliRunner

import fedextend as fx
from fedextend.cli import main
from fedextend.secure.study import read_keys, read_study
from fedextend.site.site import Site
from fedextend.transports.in_process import InProcessTransport

COMMITS = {"0.1": "61178f5", "0.2": "e29a1da", "0.3": "b0f8707"}
STORED = Path(__file__).parent / "stored"
FILES = {name: str(STORED / f"{name}.csv") for name in ("north", "south", "west")}
CATEGORIES = {"exclude": ["x", "y", "z"]}
NUMBERS = {"exclude": ["a", "b", "c", "d"]}
# Levels that are declared and unused make a table too large to send whole.
WIDE = {**CATEGORIES, "codebook": {name: {"levels": list(range(260))} for name in "cd"}}
BOOK = {
    "a": {"levels": ["no", "yes"]},
    "b": {"type": "ordinal", "levels": [0, 1, 2]},
    "c": {"levels": [0, 1]},
    "d": {"levels": [0, 1, 2]},
    **{name: {"range": [-10, 10]} for name in "xyz"},
}
GUARDED = {"codebook": BOOK, "methods": ["effects", "fed_cmh"]}
# Noise is never seeded, so there must be too little of it to change an outcome.
PRIVATE = {"codebook": BOOK, "epsilon": 1000, "public_rows": 170}


def since(first):
    """The releases from `first` on."""
    return list(COMMITS)[list(COMMITS).index(first) :]


def command(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def private_copy(name, folder, release="0.1"):
    """A throw-away key of a stored study, with the mode that a key file must have."""
    path = Path(shutil.copy(STORED / release / f"{name}.test-key", Path(folder, f"{name}.key")))
    path.chmod(0o600)
    return path


def keyring_of(name):
    """Every release talks under the first one's keys."""
    with tempfile.TemporaryDirectory() as folder:
        return read_study(STORED / "0.1/study.toml").keyring(read_keys(private_copy(name, folder)))


def open_sites(folder, rules=None, files=FILES):
    """`handle(site, message)`. Sites with a codebook are guarded, and keep a state in `folder`."""
    sites = {}
    for name, file in files.items():
        if rules and "codebook" in rules:
            policy, own = fx.Policy.guarded(**rules), {"state": _state(folder, name)}
        else:
            policy, own = fx.Policy(**rules or {}), {}
        sites[name] = Site(file, policy, keyring=keyring_of(name), **own)
    return lambda name, message: sites[name].handle(message)


def _state(folder, name):
    try:
        from fedextend.site.gate.state import State
    except ImportError:
        from fedextend.site.state import State  # As in 0.2.
    return State(Path(folder, f"{name}.state.sqlite"))


@contextlib.contextmanager
def routed(handle):
    """The first federation made in this block talks to `handle(site, message)` instead."""
    original, transports = InProcessTransport.exchange, []

    def exchange(self, messages, *arguments, **keywords):
        if not transports:
            transports.append(self)
        if self is not transports[0]:
            return original(self, messages, *arguments, **keywords)
        return ((site, handle(site, message)) for site, message in messages.items())

    with mock.patch.object(InProcessTransport, "exchange", exchange):
        yield


def _graph(estimator, **settings):
    def analysis(fed):
        edges = getattr(fx, estimator)(show_progress=False, **settings).fit(fed).edges_
        records = edges.astype(object).where(edges.notna(), None).to_dict("records")
        return {
            f"{edge['source']} {edge['kind']} {edge['target']}": {
                name: edge[name] for name in ("support", "pvalue", "n") if name in edge
            }
            for edge in records
        }

    return analysis


def _test(name, x, y, given=(), **settings):
    def analysis(fed):
        result = dataclasses.asdict(getattr(fx, name)(fed, **settings).test(x, y, list(given)))
        return {field: result[field] for field in ("statistic", "pvalue", "dof", "n")}

    return analysis


def _itcs(variant):
    return _test("FedITCS", "x", "y", variant=variant, n_permutations=19, n_iterations=2)


def _refusal(*given):
    def analysis(fed):
        try:
            fx.FedFisherZ(fed).test("x", "z" if given else "y", list(given))
        except fx.PolicyError as error:
            return {"site": error.site, "rule": error.rule}

    return analysis


def _effect(exposure, outcome, adjust_for):
    def analysis(fed):
        effect = fx.estimate_effect(fed, exposure, outcome, adjust_for=list(adjust_for))
        ends = {"estimate": effect.estimate, "ci": list(effect.ci), "n": effect.n}
        if effect.per_site.empty:
            return ends
        return ends | {"sites": list(effect.per_site.estimate), "p": effect.heterogeneity_pvalue}

    return analysis


def _regression(fed):
    fit = fx.regress(fed, "z", ["x", "b"], errors="sandwich")
    return {"params": fit.params.to_dict(), "bse": fit.bse.to_dict()}


def _private_moments(fed):
    rows = fx.surrogate_rows(fed)
    return {"products": ((rows + 5).T @ (rows + 5) / len(rows)).tolist()}


def _private_graph(fed):
    return {edge: {} for edge in _graph("FedBOSS")(fed)}


def _check(fed):
    """The command opens a federation of its own, which is handed the routed one instead."""
    with mock.patch.object(fx, "federate", return_value=fed, create=True):
        printed = command("check", *FILES.values())
    return {"listed": sum(line.startswith(("a ", "z ")) for line in printed.splitlines())}


class Study(NamedTuple):
    options: dict  # Of `federate`.
    rules: dict
    analysis: Callable
    sums: tuple = ("plain", "masked")
    tolerance: float = 1e-6


_FIRST = {
    "votes": Study(CATEGORIES, {}, _graph("FedCSL")),
    "counts": Study(CATEGORIES, {}, _graph("FedCSL", evidence="counts")),
    "pc": Study(CATEGORIES, {}, _graph("FedPC")),
    "pc_votes": Study(CATEGORIES, {}, _graph("FedPC", evidence="votes")),
    "stratified": Study(CATEGORIES, {}, _test("FedChiSq", "a", "c", "b", sites="stratified")),
    "strata": Study(WIDE, {}, _test("FedGSq", "a", "b", "cd")),
    "bins": Study({"exclude": [*"bcdyz"], "bins": 2}, {}, _test("FedGSq", "a", "x")),
    "completeness": Study({}, {}, lambda fed: {k: list(v) for k, v in fed.completeness().items()}),
    "fisher_z": Study(NUMBERS, {}, _test("FedFisherZ", "x", "z", "y")),
    "fisher_z_by_site": Study(NUMBERS, {}, _test("FedFisherZ", "x", "z", "y", sites="stratified")),
    "copula": Study(NUMBERS, {}, _test("FedCopula", "x", "z", "y")),
    "fuit": Study(NUMBERS, {}, _test("FUIT", "x", "z")),
    "itcs_s": Study(NUMBERS, {}, _itcs("S")),
    "itcs_m": Study(NUMBERS, {}, _itcs("M")),
    "itcs_ml": Study(NUMBERS, {}, _itcs("ML")),
    "refusal": Study(NUMBERS, {"statistics": ["counts", "statistics"]}, _refusal()),
}
_FIRST["stratified"] = _FIRST["stratified"]._replace(sums=("plain", "masked", "paillier"))
_MASKED = ("masked",)
_SECOND = {
    "boss": Study({}, {}, _graph("FedBOSS")),
    "lrt": Study({}, {}, _test("FedLRT", "x", "z", "y")),
    "cmh": Study(CATEGORIES, {}, _test("FedCMH", "a", "c", "b")),
    "fci": Study(CATEGORIES, {}, _graph("FedFCI"), _MASKED),
    "overlaps": Study({"exclude": [*"xd"], "bins": {"y": 6, "z": 6}}, {}, _graph("FedCSL")),
    "subsets": Study(NUMBERS, {}, _itcs("M"), ("paillier",)),
    "check": Study({}, {}, _check, ("plain",)),
    "regression": Study({}, {}, _regression),
    "mean_difference": Study({}, {}, _effect("y", "z", "x")),
    "risk_difference": Study({}, {}, _effect("b", "a", "c")),
    "guarded_boss": Study({}, GUARDED, _graph("FedBOSS"), _MASKED),
    "guarded_cmh": Study(CATEGORIES, GUARDED, _test("FedCMH", "a", "c", "b"), _MASKED),
    "guarded_effect": Study({}, GUARDED, _effect("c", "y", "x"), _MASKED),
    "refusal_by_plan": Study(NUMBERS, GUARDED, _refusal("y"), _MASKED),
    "private_boss": Study(NUMBERS, PRIVATE, _private_graph, _MASKED),
    "private_moments": Study(NUMBERS, PRIVATE, _private_moments, _MASKED, 0.03),
}
STUDIES = _FIRST | _SECOND


def _runs(studies, *left_out):
    return [
        f"{name}-{sums}" for name in studies for sums in studies[name].sums if sums not in left_out
    ]


# The runs after which the sites' states were kept.
STATES = {
    "0.2": [f"{name}-masked" for name in ("guarded_cmh", "private_boss", "private_moments")],
}
STATES["0.3"] = [*STATES["0.2"], "guarded_boss-masked", "guarded_effect-masked"]
RUNS = {
    "0.1": _runs(_FIRST),
    "0.2": _runs(_FIRST, "plain") + _runs(_SECOND),
    "0.3": STATES["0.3"],
}


def study_of(run):
    return STUDIES[run.split("-")[0]]


def analyse(run, handle):
    """The outcome of one of `RUNS`, as plain data, with `handle` answering for the sites."""
    study, aggregation = study_of(run), run.split("-")[1]
    with routed(handle), warnings.catch_warnings():
        warnings.simplefilter("ignore", fx.FedExtendWarning)
        return study.analysis(fx.federate(FILES, aggregation=aggregation, **study.options))
