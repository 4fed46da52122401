"""A real SuperLink and three SuperNodes on loopback."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import fedextend as fx
from fedextend.adapters.flower_app import reply_of_node
from fedextend.protocol import codec
from tests.helpers import command, fedcsl
from tests.served_study import free_ports, set_up_study, wait_for_port

pytestmark = pytest.mark.slow


def environment(home):
    home.mkdir(exist_ok=True)
    return os.environ | {
        "FLWR_HOME": str(home),
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }


@contextlib.contextmanager
def started(home, *arguments):
    """A process in a group of its own, which ends with it, since Flower starts helpers."""
    variables = environment(home)
    with open(home / "log", "wb") as log:
        process = subprocess.Popen(
            [*map(str, arguments), "--insecure", "--host", "127.0.0.1"],
            env=variables,
            cwd=home,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="module")
def flower_run(tmp_path_factory, study):
    folder = tmp_path_factory.mktemp("flower")
    link_port, *node_ports = free_ports(4)
    study_file = set_up_study(folder, study.sites, node_ports)
    link = f"127.0.0.1:{link_port}"
    with contextlib.ExitStack() as stack:
        arguments = ["--port", link_port, "--disable-runtime-dependency-installation"]
        process = stack.enter_context(started(folder / "link", "flower-superlink", *arguments))
        wait_for_port(link_port, process)
        for name, port in zip(study.sites, node_ports, strict=True):
            config = f"data='{folder / name}.csv' key='{folder / name}.key' study='{study_file}'"
            config += " policy='strict'"
            arguments = ["--superlink", link, "--port", port, "--node-config", config]
            stack.enter_context(started(folder / name, "flower-supernode", *arguments))
        variables = environment(folder / "analyst")
        connection = f'[superlink.local]\naddress = "{link}"\ninsecure = true\n'
        (folder / "analyst/config.toml").write_text(connection)

        def run(name, method, config=""):
            app, out = folder / f"app-{name}", folder / f"out-{name}"
            command("flower-app", app, "--sites", 3, "--method", method, "--out", out)
            done = subprocess.run(
                [
                    "flwr",
                    "run",
                    app,
                    "local",
                    "--stream",
                    *(["--run-config", config] * bool(config)),
                ],
                env=variables,
                capture_output=True,
                text=True,
                timeout=400,
            )
            assert any(out.glob("*.json")), done.stdout + done.stderr
            return out

        yield run


def test_a_graph_equals_that_in_process(flower_run, fed):
    result = fx.load(flower_run("graph", "fedcsl") / "result.json")
    assert result.edges_.equals(fedcsl().fit(fed).edges_)
    assert result.settings_["aggregation"] == "masked"
    assert result.settings_["sites"] == ["north", "south", "west"]


def test_an_effect_equals_that_in_process(flower_run, study):
    config = "exposure='smoking' outcome='cough' adjust-for='age' types='categorical'"
    found = fx.load_effect(flower_run("effect", "auto", config) / "effect.json")
    strict = fx.federate(study.sites, "categorical", "masked", fx.Policy.strict())
    assert found == fx.estimate_effect(strict, "smoking", "cough", adjust_for=["age"])
    assert found.ci[0] < found.estimate < found.ci[1]


def test_a_node_keeps_its_paths_to_itself(tmp_path):
    reply = reply_of_node(
        b"request", {"data": str(tmp_path / "absent.csv"), "policy": "open"}, "node", "run"
    )
    assert "node config" in codec.decode_reply(reply).text
    assert tmp_path.name.encode() not in reply
