import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from flwr.common.config import flatten_dict, fuse_dicts, parse_config_args

import fedextend as fx
from fedextend import storage
from fedextend.adapters import flower_app
from fedextend.adapters.flower_config import preparation_of, settings_of
from tests.flower_grid import Grid, as_under_flower
from tests.helpers import command, normal_sites
from tests.served_study import set_up_study

FILES = ["a.csv", "b.csv", "c.csv"]


@pytest.fixture(scope="module")
def study_file(tmp_path_factory):
    tables = dict(zip("abc", normal_sites(), strict=True))
    return set_up_study(tmp_path_factory.mktemp("keys"), tables, [1, 2, 3])


@pytest.fixture
def run(study_file, tmp_path, monkeypatch):
    """As `flwr run --run-config` would. It writes to the folder "result"."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fedextend.transports.flower.time.sleep", lambda seconds: None)
    as_under_flower(monkeypatch)

    def run(tables, method, overrides="", **node):
        for file, table in zip(FILES, tables, strict=True):
            table.to_csv(file, index=False)
        command("flower-app", "app", "--sites", 3, "--method", method)
        app = tomllib.loads(Path("app/pyproject.toml").read_text())["tool"]["flwr"]["app"]
        config = fuse_dicts(app["config"], parse_config_args([overrides] if overrides else None))
        node = {"study": str(study_file), "policy": "strict"} | node
        nodes = {
            number: {"data": f"{name}.csv", "key": str(study_file.with_name(f"{name}.key"))}
            | {"state": f"{name}.sqlite", **node}
            for number, name in enumerate("abc")
        }
        grid = Grid(flower_app.client_app, nodes)
        flower_app.coordinate(grid, SimpleNamespace(run_config=config))

    return run


def collider(sizes=(120, 150, 200)):
    return [site.assign(y=site.x + site.y + site.z) for site in normal_sites(sizes=sizes)]


@pytest.mark.parametrize(
    ("method", "estimator"), [("auto", fx.FedBOSS), ("boss", fx.FedBOSS), ("fci", fx.FedFCI)]
)
def test_an_app_runs_any_estimator(method, estimator, run):
    run(collider(), method)
    strict = fx.federate(FILES, None, "masked", fx.Policy.strict())
    expected = estimator(show_progress=False).fit(strict).edges_
    assert len(expected) == 2
    assert fx.load("result/result.json").edges_.equals(expected)


@pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")
def test_a_run_takes_types_and_missing(run):
    tables = [
        site.assign(x=site.x.round().clip(-1, 1), w=np.where(site.w > 0, "yes", "no"))
        for site in collider()
    ]
    tables = [site.assign(w=site.w.mask(site.index % 3 == 0)) for site in tables]
    effect = "exposure='x' outcome='y' adjust-for='w'"
    run(tables, "auto", f"{effect} types='x:continuous' missing='category'")

    def expected(**choices):
        strict = fx.federate(FILES, aggregation="masked", policy=fx.Policy.strict(), **choices)
        return fx.estimate_effect(strict, "x", "y", adjust_for=["w"]).estimates

    found = fx.load_effect("result/effect.json").estimates
    assert found == expected(types={"x": "continuous"}, missing="category")
    assert found not in (expected(types={"x": "continuous"}), expected(missing="category"))


@pytest.mark.filterwarnings("ignore::fedextend.FedExtendWarning")
@pytest.mark.parametrize("asked", ["", "exposure='x' outcome='y' adjust-for='z'"])
def test_a_run_spends_only_its_epsilon_and_keeps_the_summary(run, asked):
    columns = {name: {"range": [-9, 9]} for name in "xyzw"}
    rules = {"preset": "guarded", "codebook": columns, "epsilon": 9, "delta": 1e-6}
    storage.write_toml("policy.toml", rules)
    run(collider([2000] * 3), "auto", f"{asked} epsilon=4", policy="policy.toml")
    kept = fx.FedBOSS(show_progress=False).fit(fx.load_summary("result/summary.json"))
    assert kept.settings_["epsilon"] == 4
    assert Path("result", "effect.json" if asked else "result.json").exists()


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("epsilon=1", "would answer without noise"),
        ("epsilon=1 exposure='x' outcome='y'", "would answer without noise"),
        ("epsilon=0", "epsilon must"),
        ("force='perhaps'", "force .*not a valid boolean"),
        ("all-columns=2", "all-columns .*not a valid boolean"),
        ("bins=2.5", "bins .*not a valid integer"),
        ("without='d'", "not a site"),
        ("by='x'", "both exposure and outcome"),
        ("missing='zero'", "'drop', 'category'"),
        ("types='x=ordinal'", "stage:ordinal"),
        ("types='x:ordinal, x:continuous'", "one kind"),
        ("types='x:ranked'", "'ordinal'"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused(run, overrides, words):
    with pytest.raises(fx.OptionError, match=words):
        run(collider(), "auto", overrides)


def test_the_forms_of_types():
    assert preparation_of({"types": "categorical"}).types == "categorical"
    assert preparation_of({"types": "dose: mg : ordinal"}).types == {"dose: mg": "ordinal"}
    assert preparation_of(flatten_dict({"types": {"x": "ordinal"}})).types == {"x": "ordinal"}


@pytest.mark.parametrize(("given", "meant"), [("false", False), ("true", True), (True, True)])
def test_a_switch_in_quotes_means_what_it_says(given, meant):
    settings = settings_of({"force": given, "hidden-causes": given})
    assert (settings.force, settings.hidden_causes) == (meant, meant)
    assert preparation_of({"all-columns": given}).all_columns is meant


def test_a_run_leaves_a_site_out(run):
    run(collider(), "boss", "without='b' aggregation='plain'", policy="open")
    expected = fx.FedBOSS(show_progress=False).fit(fx.federate(FILES, without=["b"])).edges_
    assert fx.load("result/result.json").edges_.equals(expected)
    assert not Path("b.audit.jsonl").exists()
