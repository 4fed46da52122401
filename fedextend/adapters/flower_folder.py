"""Writes the folder that `flwr run` takes."""

from pathlib import Path

from fedextend import storage
from fedextend.discovery.settings import Settings
from fedextend.effects.effect_options import EffectOptions
from fedextend.errors import OptionError
from fedextend.federation.schema.study_options import StudyOptions
from fedextend.flags import flags_of, key_of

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
    # Flower lets a run override only the keys that its app lists. "" leaves one at its default.
    keys = [key_of(flag.name) for flag in flags_of(StudyOptions, Settings, EffectOptions)]
    config = dict.fromkeys(["types", *keys], "") | {
        "sites": n_sites,
        "method": method,
        "aggregation": aggregation,
        "out": str(Path(out).absolute()),
        "timeout": 600,
    }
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
