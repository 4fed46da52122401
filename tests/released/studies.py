"""Small analyses that run unchanged under the last release and under today's code."""

import contextlib
import shutil
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import pandas as pd
from click.testing import CliRunner

import fedextend as fx
from fedextend.cli import main
from fedextend.secure.study import read_keys, read_study
from fedextend.site.gate.state import State
from fedextend.site.site import Site
from fedextend.transports.in_process import InProcessTransport

COMMITS = {"0.1": "61178f5", "0.2": "e29a1da", "0.3": "b0f8707"}
STORED = Path(__file__).parent / "stored"
FILES = {name: str(STORED / f"{name}.csv") for name in ("north", "south", "west")}
CATEGORIES = {"exclude": ["x", "y", "z"]}
NUMBERS = {"exclude": ["a", "b", "c", "d"]}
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


@contextlib.contextmanager
def with_states(folder, rules, files=FILES, **options):
    """A federation of guarded sites that have the stored keys, and their states in `folder`."""
    sites = {
        name: Site(
            file,
            fx.Policy.guarded(**rules),
            keyring=keyring_of(name),
            state=State(Path(folder, f"{name}.state.sqlite")),
        )
        for name, file in files.items()
    }

    def exchange(self, messages, heavy):
        return ((name, sites[name].handle(message)) for name, message in messages.items())

    with mock.patch.object(InProcessTransport, "exchange", exchange), warnings.catch_warnings():
        warnings.simplefilter("ignore", fx.FedExtendWarning)
        yield fx.federate(FILES, aggregation="masked", **options)


def _edges(fed):
    edges = fx.FedBOSS(show_progress=False).fit(fed).edges_
    return {f"{edge.source} {edge.kind} {edge.target}": {} for edge in edges.itertuples()}


def _moments(fed):
    rows = fx.surrogate_rows(fed)
    return {"products": ((rows + 5).T @ (rows + 5) / len(rows)).tolist()}


# The runs after which the sites' states were kept: their rules, their options and their analysis.
RUNS = {
    "guarded_cmh-masked": (GUARDED, CATEGORIES, lambda fed: fx.FedCMH(fed).test("a", "c", "b")),
    "guarded_boss-masked": (GUARDED, {}, _edges),
    "guarded_effect-masked": (GUARDED, {}, lambda f: fx.estimate_effect(f, "c", "y", None, "x")),
    "private_boss-masked": (PRIVATE, NUMBERS, _edges),
    "private_moments-masked": (PRIVATE, NUMBERS, _moments),
}


def analyse(run, folder):
    rules, options, analysis = RUNS[run]
    with with_states(folder, rules, **options) as fed:
        return analysis(fed)


def _test(name, *variables, **settings):
    return lambda fed: getattr(fx, name)(fed, **settings).test(*variables)


def _search(name, **settings):
    return lambda fed: getattr(fx, name)(show_progress=False, **settings).fit(fed)


def _by_site(fed):
    if fx.estimate_effect(fed, "y", "z", adjust_for=["x"]).per_site.empty:
        raise fx.PolicyError("", "statistics")


_FEW = {"n_permutations": 19, "n_iterations": 2}
# Between them they ask for every kind of answer, over narrow and wide sets of columns.
ANALYSES = {
    "completeness": ({}, lambda fed: fed.completeness()),
    "bins": ({"bins": 2, "exclude": [*"abcdyz"]}, lambda fed: fed.levels),
    "pair": (CATEGORIES, _test("FedGSq", "a", "c")),
    "table": (CATEGORIES, _test("FedGSq", "a", "c", ["b", "d"])),
    "stratified": (CATEGORIES, _test("FedChiSq", "a", "c", ["b", "d"], sites="stratified")),
    "cmh": (CATEGORIES, _test("FedCMH", "a", "c", ["b", "d"])),
    "votes": (CATEGORIES, _search("FedCSL")),
    "separation_votes": (CATEGORIES, _search("FedPC", evidence="votes")),
    "parameters": (CATEGORIES, lambda fed: fx.fit_parameters([("a", "b"), ("d", "b")], fed)),
    "correlation": (NUMBERS, _test("FedFisherZ", "x", "y")),
    "fisher_z": (NUMBERS, _test("FedFisherZ", "x", "z", "y")),
    "fisher_z_of_levels": ({}, _test("FedFisherZ", "c", "d")),
    "fisher_z_by_site": (NUMBERS, _test("FedFisherZ", "x", "z", "y", sites="stratified")),
    "copula": ({}, _test("FedCopula", "x", "a", "y")),
    "copula_given_many": ({}, _test("FedCopula", "x", "a", [*"ybcd"])),
    "fuit": (NUMBERS, _test("FUIT", "x", "z")),
    **{
        f"itcs_{variant}": (NUMBERS, _test("FedITCS", "x", "y", variant=variant, **_FEW))
        for variant in ("S", "M", "ML", "MB")
    },
    "summary": (NUMBERS, fx.surrogate_rows),
    "resampled_counts": (CATEGORIES, lambda fed: _test("FedGSq", "a", "c")(fed.resampled(1))),
    "linear": ({}, lambda fed: fx.regress(fed, "z", ["x", "y"])),
    "logistic": ({}, lambda fed: fx.regress(fed, "a", ["x", "d"])),
    "effect": ({}, lambda fed: fx.estimate_effect(fed, "c", "y", adjust_for=["x"])),
    "effect_by_site": ({}, _by_site),
}
POLICIES = {
    "open": ("plain", fx.Policy),
    "strict in the clear": ("plain", fx.Policy.strict),
    "strict": ("masked", fx.Policy.strict),
    "guarded in the clear": ("plain", lambda: fx.Policy.guarded(BOOK)),
    "guarded": ("masked", lambda: fx.Policy.guarded(BOOK)),
    **{
        f"guarded with {name}": ("masked", lambda n=name: fx.Policy.guarded(BOOK, methods=[n]))
        for name in ("effects", "counts", "fed_cmh", "fed_fisherz", "fuit", "resamples")
    },
    "private": ("masked", lambda: fx.Policy.guarded(**PRIVATE)),
}


def answered_under(policy):
    """The analyses that the sites answer under one of `POLICIES`."""
    aggregation, make = POLICIES[policy]
    tables, answered = {name: pd.read_csv(file) for name, file in FILES.items()}, []
    for name, (options, analysis) in ANALYSES.items():
        with warnings.catch_warnings(), contextlib.suppress(fx.FedExtendError):
            warnings.simplefilter("ignore", fx.FedExtendWarning)
            analysis(fx.federate(tables, None, aggregation, make(), **options))
            answered.append(name)
    return answered
