"""Saved files that are given to the wrong reader, or edited by hand."""

import contextlib
import copy
import itertools
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fedextend as fx
from benchmarks.generators import weak_linear_study
from fedextend.effects.saving import save_effect

pytestmark = pytest.mark.slow

STORED = Path(__file__).parent / "released/stored/0.2"
KINDS = {
    "a learned graph": (fx.load, STORED / "boss.json"),
    "an effect": (fx.load_effect, STORED / "risk.effect.json"),
    "a private summary": (fx.load_summary, STORED / "summary.json"),
}


@pytest.mark.parametrize(("wanted", "held"), itertools.permutations(KINDS, 2))
def test_a_file_of_another_kind_is_named_for_what_it_is(wanted, held):
    with pytest.raises(fx.OptionError, match=f"holds {held}, not {wanted}. It opens with fx.load"):
        KINDS[wanted][0](KINDS[held][1])


def places(content, path=()):
    """Of a long list, only its ends."""
    yield path
    if isinstance(content, dict):
        for key, own in content.items():
            yield from places(own, (*path, key))
    elif isinstance(content, list):
        for at in sorted({0, 1, len(content) - 1} & set(range(len(content)))):
            yield from places(content[at], (*path, at))


def edited(content, path, value):
    changed = parent = copy.deepcopy(content)
    for key in path[:-1]:
        parent = parent[key]
    if value == "deleted":
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return changed


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """For each kind, its content and what a user then does with it."""
    folder, sites = tmp_path_factory.mktemp("saved"), weak_linear_study(3000, 3)[0]
    sites = [own.iloc[:, :5].set_axis(list("abcde"), axis=1).eval("b = a + b > 0") for own in sites]
    federation = fx.federate(sites)
    model = fx.discover(federation, {"tiers": [["a"], ["b"]]}, show_progress=False)
    fx.save(model, folder / "result.json")
    save_effect(fx.estimate_effect(federation, "a", "b", model, by=None), folder)

    def use_result(path):
        result = fx.load(path)
        fx.report(result, folder / "page.html", fx.estimate_effect(federation, "a", "b", result))
        return result.adjacency_matrix_, fx.to_dagitty(result), result.separating_sets_

    def use_effect(path):
        fx.report(model, folder / "page.html", effect := fx.load_effect(path))
        return str(effect), effect.ci, effect.possible, effect.leans_on, effect.arms, effect.e_value

    def use_summary(path):
        loaded = fx.load_summary(path)
        fx.report(fx.FedBOSS(n_restarts=0, show_progress=False).fit(loaded), folder / "page.html")
        return fx.estimate_effect(loaded, *loaded.variables[:2])

    uses = {"result": use_result, "effect": use_effect, "summary": use_summary}
    files = {kind: (STORED if kind == "summary" else folder) / f"{kind}.json" for kind in uses}
    return {kind: (json.loads(files[kind].read_text()), use) for kind, use in uses.items()}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["result", "effect", "summary"])
@settings(max_examples=80)
@given(data=st.data())
def test_a_file_with_one_field_changed_works_or_is_refused_in_words(
    saved, tmp_path_factory, kind, data
):
    content, use = saved[kind]
    path = data.draw(st.sampled_from(list(places(content))[1:]))
    value = data.draw(
        st.sampled_from(["deleted", None, [], {}, "", "a", "b", 0, -1, 99, 0.5, True])
    )
    file = tmp_path_factory.getbasetemp() / "edited.json"
    file.write_text(json.dumps(edited(content, path, value)))
    with contextlib.suppress(fx.FedExtendError):
        assert use(file) is not None


@pytest.mark.parametrize(
    "path", [("reference",), ("patients", 0, "group"), ("estimates", 0, "contrasts", 0, "level")]
)
def test_a_level_given_to_a_numeric_exposure_does_not_break_the_report(saved, tmp_path, path):
    content, use = saved["effect"]
    (tmp_path / "edited.json").write_text(json.dumps(edited(content, path, True)))
    assert use(tmp_path / "edited.json") is not None
