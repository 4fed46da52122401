"""The categorical networks of `networks/published.json.gz`."""

import gzip
import json

import numpy as np

from benchmarks.common import Run
from fedextend.datasets.networks import Network


def categorical_networks(run: Run) -> dict[str, Network]:
    content = json.loads(
        gzip.decompress(run.shared_file("networks/published.json.gz").read_bytes())
    )
    return {
        name: _network(own["nodes"]) for name, own in content.items() if own["type"] == "Discrete"
    }


def _network(nodes: dict[str, dict]) -> Network:
    tables = {name: np.array(node["prob"]) for name, node in nodes.items()}
    states = {name: [f"s{level}" for level in range(own.shape[-1])] for name, own in tables.items()}
    return Network(states, {name: node["parents"] for name, node in nodes.items()}, tables)
