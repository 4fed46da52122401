"""Names, parameters, flags and choices may be added. None that the manual showed may change."""

import functools

import pytest

import fedextend as fx
from tests.released import studies, surface
from tests.released.comparing import stored_json

VARIADIC = ("VAR_POSITIONAL", "VAR_KEYWORD")
# Defaults that changed on purpose. The changelog has the upgrade step of each.
NEW_DEFAULTS = {
    "regress": ["errors"],
    # Only where the earlier default was refused.
    "federate": ["aggregation"],
    "FedGSq": ["sites"],
    "FedChiSq": ["sites"],
    "FedFisherZ": ["sites"],
}


def each(file):
    """Runs a test for every entry of this file, in every release."""
    entries = [
        pytest.param(name, entry, id=f"{release}-{name}")
        for release in studies.COMMITS
        for name, entry in stored_json(release, file).items()
    ]
    return pytest.mark.parametrize(("name", "released"), entries)


def broken_parameters(released, today):
    """The parameters through which a call that the release took would fail or change."""
    broken, by_name = [], {name: (kind, default) for name, kind, default in today}
    for position, (name, kind, default) in enumerate(released):
        if kind in VARIADIC:
            kept = any(own == kind for _, own, _ in today)
        elif kind == "KEYWORD_ONLY":
            kept = name in by_name
        else:
            kept = [p[:2] for p in today[position : position + 1]] == [[name, kind]]
        if not kept or (default is not None and by_name[name][1] != default):
            broken.append(name)
    known = {name for name, _, _ in released}
    required = [name for name, kind, default in today if default is None and kind not in VARIADIC]
    return broken + [name for name in required if name not in known]


@pytest.mark.parametrize(
    ("today", "broken"),
    [
        (lambda a, b=1, d=3, *, e=4, c=2: 0, []),
        (lambda a, b=1: 0, ["c"]),
        (lambda a, d=3, b=1, *, c=2: 0, ["b"]),
        (lambda a, b=2, *, c=2: 0, ["b"]),
        (lambda a, *, b=1, c=2: 0, ["b"]),
        (lambda a, b=1, *, c=2, d: 0, ["d"]),
    ],
)
def test_the_comparison_allows_additions_only(today, broken):
    released = surface.parameters(lambda a, b=1, *, c=2: 0)
    assert broken_parameters(released, surface.parameters(today)) == broken


@each("signatures")
def test_a_released_name_takes_the_same_calls(name, released):
    *owners, last = name.split(".")
    owner = functools.reduce(getattr, owners, fx)
    value = getattr(owner, last)
    assert isinstance(owner, type) or last in owner.__all__
    if released is not None:
        assert broken_parameters(released, surface.parameters(value)) == NEW_DEFAULTS.get(name, [])


@each("errors")
def test_an_error_is_caught_as_before(name, released):
    assert set(released) <= set(surface.error_bases()[name])


@each("commands")
def test_a_released_command_takes_the_same_flags(name, released):
    today = surface.commands()[name]
    for flag, was in released.items():
        now = today[flag]
        assert (now["type"], now["switch"]) == (was["type"], was["switch"]), flag
        assert set(was["choices"]) <= set(now["choices"]), flag
        assert now["repeats"] or not was["repeats"], flag
    for flag, now in today.items():
        assert not now["required"] or (flag in released and released[flag]["required"]), flag


@pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")
def test_documented_attributes_remain(study):
    fed = fx.federate(studies.FILES, **studies.CATEGORIES)
    methods = fx.FedCSL, fx.FedPC, fx.FedBOSS
    csl, pc, boss = (method(show_progress=False).fit(fed) for method in methods)
    views = "causal_graph_ general_graph_ skeleton_ adjacency_matrix_ settings_ edges_ caveats_"
    for owner, names in [
        (fed, "variables sites types levels findings max_conditioning budget"),
        (fed.traffic, "rounds bytes encryptions"),
        (fx.FedGSq(fed).test("a", "b"), "statistic pvalue n dof site_weights"),
        (csl, views),
        (pc, f"{views} separating_sets_"),
        (fx.load(studies.STORED / "0.1/pc.json"), f"{views} separating_sets_"),
        (fx.compare(csl, csl), "shd cpdag_shd f1 fdr tpr reversed missing extra unoriented"),
        (boss, f"{views} site_effects_"),
        (fx.regress(fed, "a", ["c"]), "params bse pvalues n caveats_"),
        (study, "sites truth"),
        (fx.datasets.simulated_study(n_variables=4), "sites truth site_effects"),
        (fx.datasets.random_network(3), "graph"),
        (fx, "__version__"),
    ]:
        assert [name for name in names.split() if not hasattr(owner, name)] == []
