"""Discrete Bayesian networks, and a fast sampler for them."""

import gzip
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from fedextend import options
from fedextend.arrays import Reals
from fedextend.errors import OptionError
from fedextend.storage import FilePath


@dataclass(frozen=True)
class Network:
    """For each variable: its states, its parents, and a table shaped [*parents, own state]."""

    states: dict[str, list[Any]]
    parents: dict[str, list[str]]
    tables: dict[str, Reals]

    @property
    def graph(self) -> nx.DiGraph:
        graph = nx.empty_graph(self.states, nx.DiGraph)
        graph.add_edges_from(
            (parent, child) for child in self.parents for parent in self.parents[child]
        )
        return graph


def sample(network: Any, n: int, rng: options.Seed = 0) -> pd.DataFrame:
    """Draw `n` rows from a `Network`, a pgmpy network or a BIF file, as categorical columns."""
    if isinstance(network, str | os.PathLike):
        network = read_bif(network)
    elif not isinstance(network, Network):
        network = _from_pgmpy(network)
    n = options.whole_number("n", n)
    generator = np.random.default_rng(rng)
    codes: dict[str, Any] = {}
    for name in nx.lexicographical_topological_sort(network.graph, key=str):
        cumulative = np.cumsum(network.tables[name], axis=-1)
        bounds = (cumulative / cumulative[..., -1:])[tuple(codes[p] for p in network.parents[name])]
        codes[name] = (generator.random((n, 1)) >= bounds[..., :-1]).sum(axis=1, dtype=np.int16)
    return pd.DataFrame(
        {
            name: pd.Categorical.from_codes(codes[name], states)
            for name, states in network.states.items()
        }
    )


def read_bif(path: FilePath) -> Network:
    """Read a BIF file, gzipped or not."""
    try:
        content = Path(path).read_bytes()
        text = (gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content).decode()
    except (OSError, EOFError, UnicodeDecodeError) as error:
        raise OptionError(f"Cannot read the BIF file {path}: {error}.") from error
    network = _read_plain_bif(text)
    if network:
        return network
    # pgmpy reads every dialect, but takes seconds to import and longer to parse.
    from pgmpy.readwrite import BIFReader

    try:
        return _from_pgmpy(BIFReader(string=text).get_model())
    except Exception as error:
        raise OptionError(f"{path} is not a BIF file of a discrete network.") from error


def _read_plain_bif(text: str) -> Network | None:
    """The dialect of the bnlearn repository, or None for any other."""

    def words(listing: str) -> list[str]:
        return [word.strip() for word in listing.split(",") if word.strip()]

    declared = re.findall(
        r"variable\s+(\S+)\s*\{\s*type\s+discrete\s*\[\s*\d+\s*\]\s*\{(.*?)\}", text
    )
    network = Network({name: words(states) for name, states in declared}, {}, {})
    try:
        for name, given, body in re.findall(
            r"probability\s*\(\s*(\S+)\s*(?:\|(.*?))?\)\s*\{([^}]*)\}", text
        ):
            parents = network.parents[name] = words(given)
            table = np.full([len(network.states[member]) for member in (*parents, name)], np.nan)
            pattern = r"\((.*)\)([^;]*);" if parents else r"table()([^;]*);"
            for labels, numbers in re.findall(pattern, body):
                place = [
                    network.states[p].index(s) for p, s in zip(parents, words(labels), strict=True)
                ]
                table[tuple(place)] = [float(number) for number in words(numbers)]
            network.tables[name] = table
    except (KeyError, ValueError):
        return None
    whole = declared and not any(np.isnan(table).any() for table in network.tables.values())
    return network if whole and network.tables.keys() == network.states.keys() else None


def _from_pgmpy(model: Any) -> Network:
    cpds = [model.get_cpds(node) for node in model.nodes()] if getattr(model, "cpds", None) else []
    if not cpds or not all(hasattr(cpd, "state_names") for cpd in cpds):
        raise OptionError(
            "Give a Network, a BIF file, or a pgmpy discrete network with all its CPDs."
        )
    return Network(
        {cpd.variable: list(cpd.state_names[cpd.variable]) for cpd in cpds},
        {cpd.variable: list(cpd.variables[1:]) for cpd in cpds},
        {cpd.variable: np.moveaxis(np.asarray(cpd.values), 0, -1) for cpd in cpds},
    )


def random_network(
    n_variables: int,
    max_parents: int = 3,
    mean_degree: float = 2.0,
    n_levels: int = 3,
    rng: options.Seed = 0,
) -> Network:
    """A random DAG whose tables are uniform draws from the simplex. Names do not give the order."""
    n_variables = options.whole_number("n_variables", n_variables, 1)
    max_parents = options.whole_number("max_parents", max_parents, 1)
    n_levels = options.whole_number("n_levels", n_levels, 2)
    chance = min(options.positive("mean_degree", mean_degree) / 2 / max_parents, 1)
    generator = np.random.default_rng(rng)
    names = [f"v{number:0{len(str(n_variables))}}" for number in range(n_variables)]
    order = [names[position] for position in generator.permutation(n_variables)]
    network = Network({name: list(range(n_levels)) for name in names}, {}, {})
    for position, name in enumerate(order):
        count = min(generator.binomial(max_parents, chance), position)
        network.parents[name] = [order[i] for i in generator.choice(position, count, replace=False)]
        network.tables[name] = generator.dirichlet(np.ones(n_levels), (n_levels,) * count)
    return network
