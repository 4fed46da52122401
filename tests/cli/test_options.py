"""An option is declared once, and means the same in Python, in a command and under Flower."""

import dataclasses
import inspect
import pydoc
import subprocess
import sys
import tomllib

import pytest

import fedextend as fx
from fedextend.adapters.flower_app import _options_of_node
from fedextend.adapters.flower_config import preparation_of
from fedextend.cli import main
from fedextend.discovery.settings import Settings
from fedextend.effects.effect_options import EffectOptions
from fedextend.federation.schema.study_options import StudyOptions
from fedextend.flags import flags_of, key_of, values_in_config
from fedextend.opening.site_options import SiteOptions
from tests.helpers import command, normal_sites

# For each class of options: a command that takes them, and how Flower reads them.
READERS = {
    StudyOptions: (["check"], lambda config: vars(preparation_of(config))),
    EffectOptions: (
        ["effect", "--exposure=a", "--outcome=b"],
        lambda config: values_in_config(EffectOptions, config),
    ),
    SiteOptions: (
        ["serve", __file__],
        lambda config: vars(_options_of_node({"data": "rows.csv", **config})),
    ),
}
LISTS = [
    pytest.param(group, flag.name, id=flag.name)
    for group in READERS
    for flag in flags_of(group)
    if flag.metavar in ("COLUMNS", "SITES")
]


def as_parsed(name, *arguments):
    return main.commands[name].make_context(name, list(arguments)).params


@pytest.mark.parametrize(("group", "name"), LISTS)
def test_a_comma_in_a_name_is_kept_by_commands_and_by_flower(group, name):
    arguments, read = READERS[group]
    text = r"x\,y, z"
    assert as_parsed(*arguments, f"--{key_of(name)}", text)[name] == ["x,y", "z"]
    assert read({key_of(name): text})[name] == ["x,y", "z"]


@pytest.mark.parametrize("kind", ["categorical", "ordinal", "continuous"])
def test_a_comma_is_kept_in_types(kind):
    assert as_parsed("check", f"--{kind}", r"x\,y, z")[kind] == ["x,y", "z"]
    assert preparation_of({"types": rf"x\,y:{kind}, z:{kind}"}).types == {"x,y": kind, "z": kind}


def test_a_comma_is_kept_in_a_survival_outcome():
    texts = [r"death=x\,y,died", r"days,a\,b"]
    expected = {"death": ["x,y", "died"], "a,b": ["days", "a,b"]}
    assert as_parsed("check", *(f"--survival={text}" for text in texts))["survival"] == expected
    assert preparation_of({"survival": "; ".join(texts)}).roles.survival == expected


def test_an_empty_adjustment_set_is_not_an_absent_one():
    arguments = READERS[EffectOptions][0]
    assert as_parsed(*arguments)["adjust_for"] is None
    assert as_parsed(*arguments, "--adjust-for", "")["adjust_for"] == []


def test_an_effect_needs_its_exposure():
    assert "Missing option '--exposure'" in command("effect", "--outcome=y", status=2).stderr


@pytest.mark.parametrize("function", [fx.federate, fx.connect])
def test_python_shows_and_explains_every_option(function):
    shown = pydoc.render_doc(function, renderer=pydoc.plaintext)
    parameters = inspect.signature(function).parameters
    for option in dataclasses.fields(StudyOptions):
        assert parameters[option.name].default == option.default
    for name, parameter in parameters.items():
        assert str(parameter) in shown
        assert f"\n{name} : " in inspect.getdoc(function)


@pytest.mark.parametrize("misspelt", ["exlude", "roles"])
def test_a_misspelt_keyword_is_refused(misspelt):
    with pytest.raises(TypeError, match=misspelt):
        fx.federate(normal_sites(), **{misspelt: ["x"]})
    with pytest.raises(TypeError, match=misspelt):
        fx.connect("study.toml", **{misspelt: ["x"]})


def test_a_flower_app_lists_every_flag_as_a_key(tmp_path):
    command("flower-app", tmp_path, "--sites", 3)
    app = tomllib.loads((tmp_path / "pyproject.toml").read_text())["tool"]["flwr"]["app"]
    flags = flags_of(StudyOptions, Settings, EffectOptions)
    assert {key_of(flag.name) for flag in flags} <= set(app["config"])


def test_the_commands_load_no_slow_library():
    program = "import sys, fedextend.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numpy", "pandas", "numba", "msgspec", "grpc"} & set(loaded)
