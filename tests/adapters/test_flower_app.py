import tomllib
from types import SimpleNamespace

import pytest

import fedextend as fx
from fedextend.adapters import flower_app
from tests.flower_grid import Grid, as_under_flower
from tests.helpers import command, normal_sites
from tests.served_study import set_up_study


@pytest.mark.parametrize(
    ("method", "estimator"), [("auto", fx.FedBOSS), ("boss", fx.FedBOSS), ("fci", fx.FedFCI)]
)
def test_an_app_runs_any_estimator(method, estimator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fedextend.transports.flower.time.sleep", lambda seconds: None)
    as_under_flower(monkeypatch)
    tables = [site.assign(y=site.x + site.y + site.z) for site in normal_sites()]
    study = set_up_study(tmp_path, dict(zip("abc", tables, strict=True)), [1, 2, 3])
    command("flower-app", "app", "--sites", 3, "--method", method)
    config = tomllib.loads((tmp_path / "app/pyproject.toml").read_text())["tool"]["flwr"]["app"]
    nodes = {
        k: {"data": f"{n}.csv", "key": f"{n}.key", "study": str(study)} for k, n in enumerate("abc")
    }
    flower_app.coordinate(
        Grid(flower_app.client_app, nodes), SimpleNamespace(run_config=config["config"])
    )
    strict = fx.federate(["a.csv", "b.csv", "c.csv"], None, "masked", fx.Policy.strict())
    expected = estimator(show_progress=False).fit(strict).edges_
    assert len(expected) == 2
    assert fx.load("result/result.json").edges_.equals(expected)
