"""Writes the folder that `flwr run` takes."""

from pathlib import Path

from fedextend import storage
from fedextend.adapters.flower_config import DEFAULTS
from fedextend.discovery.registry import METHODS, method_named, parameters_of
from fedextend.errors import OptionError

_MODULE = '''"""Runs a fedextend study. fedextend must be installed on every host."""

from fedextend.adapters.flower_app import client_app, server_app

__all__ = ["client_app", "server_app"]
'''


def write_app(
    folder: storage.FilePath, n_sites: int, method: str, aggregation: str, out: storage.FilePath
) -> None:
    files = [Path(folder, "pyproject.toml"), Path(folder, "fedextend_study.py")]
    if any(file.exists() for file in files):
        raise OptionError(f"{folder} already holds an app, which is kept. Choose another folder.")
    config = {
        "sites": n_sites,
        "method": method,
        "aggregation": aggregation,
        "out": str(Path(out).absolute()),
        **DEFAULTS,
    }
    if method in METHODS and "alpha" in parameters_of(method_named(method)):
        config["alpha"] = 0.01
    components = {
        "serverapp": "fedextend_study:server_app",
        "clientapp": "fedextend_study:client_app",
    }
    # No dependency is listed: Flower would look for fedextend on a public index.
    project = {
        "project": {
            "name": "fedextend-study",
            "version": "1.0.0",
            "description": "A fedextend study",
            "dependencies": [],
        },
        "tool": {
            "flwr": {"app": {"publisher": "fedextend", "components": components, "config": config}}
        },
    }
    storage.make_folder(folder)
    storage.write_toml(files[0], project)
    storage.write_atomically(files[1], _MODULE.encode())
