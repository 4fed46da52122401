"""Small analyses that run unchanged under the release and under today's code."""

import contextlib
import dataclasses
import shutil
import warnings
from pathlib import Path
from unittest import mock

import fedextend as fx
from fedextend.secure.study import read_keys, read_study
from fedextend.site.site import Site
from fedextend.transports.in_process import InProcessTransport

STORED = Path(__file__).parent / "stored"
FILES = {name: str(STORED / f"{name}.csv") for name in ("north", "south", "west")}
CATEGORIES = {"exclude": ["x", "y", "z"]}
NUMBERS = {"exclude": ["a", "b", "c", "d"]}
# Levels that are declared and unused make a table too large to send whole.
WIDE = {**CATEGORIES, "codebook": {name: {"levels": list(range(260))} for name in "cd"}}


def private_copy(name, folder):
    """A throw-away key of the stored study, with the mode that a key file must have."""
    path = Path(shutil.copy(STORED / f"{name}.test-key", Path(folder, f"{name}.key")))
    path.chmod(0o600)
    return path


def open_sites(folder, rules=None):
    """`handle(site, message)` for the stored study's sites."""
    study = read_study(STORED / "study.toml")
    sites = {
        name: Site(
            file,
            fx.Policy(**rules or {}),
            keyring=study.keyring(read_keys(private_copy(name, folder))),
        )
        for name, file in FILES.items()
    }
    return lambda name, message: sites[name].handle(message)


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


def _refusal(fed):
    try:
        fx.FedFisherZ(fed).test("x", "y")
    except fx.PolicyError as error:
        return {"site": error.site, "rule": error.rule}


# Each as the options of `federate`, the sites' rules, and the analysis.
STUDIES = {
    "votes": (CATEGORIES, {}, _graph("FedCSL")),
    "counts": (CATEGORIES, {}, _graph("FedCSL", evidence="counts")),
    "pc": (CATEGORIES, {}, _graph("FedPC")),
    "pc_votes": (CATEGORIES, {}, _graph("FedPC", evidence="votes")),
    "stratified": (CATEGORIES, {}, _test("FedChiSq", "a", "c", "b", sites="stratified")),
    "strata": (WIDE, {}, _test("FedGSq", "a", "b", "cd")),
    "bins": ({"exclude": [*"bcdyz"], "bins": 2}, {}, _test("FedGSq", "a", "x")),
    "completeness": ({}, {}, lambda fed: {k: list(v) for k, v in fed.completeness().items()}),
    "fisher_z": (NUMBERS, {}, _test("FedFisherZ", "x", "z", "y")),
    "fisher_z_by_site": (NUMBERS, {}, _test("FedFisherZ", "x", "z", "y", sites="stratified")),
    "copula": (NUMBERS, {}, _test("FedCopula", "x", "z", "y")),
    "fuit": (NUMBERS, {}, _test("FUIT", "x", "z")),
    "itcs_s": (NUMBERS, {}, _itcs("S")),
    "itcs_m": (NUMBERS, {}, _itcs("M")),
    "itcs_ml": (NUMBERS, {}, _itcs("ML")),
    "refusal": (NUMBERS, {"statistics": ["counts", "statistics"]}, _refusal),
}
RUNS = [f"{name}-{sums}" for name in STUDIES for sums in ("plain", "masked")]
RUNS.append("stratified-paillier")


def rules_of(run):
    return STUDIES[run.split("-")[0]][1]


def analyse(run, handle):
    """The outcome of one of `RUNS`, as plain data, with `handle` answering for the sites."""
    name, aggregation = run.split("-")
    options, _, analysis = STUDIES[name]
    with routed(handle), warnings.catch_warnings():
        warnings.simplefilter("ignore", fx.FedExtendWarning)
        return analysis(fx.federate(FILES, aggregation=aggregation, **options))
