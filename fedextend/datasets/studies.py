"""Random studies with a known graph, whose sites may differ."""

from collections.abc import Callable
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from fedextend import options
from fedextend.arrays import Array, Integers, Reals
from fedextend.errors import OptionError

_SHAPES: list[Callable[[Reals], Reals]] = [np.positive, np.tanh, np.abs, lambda x: np.sin(1.5 * x)]
_LEVELS = np.array(["a", "b", "c"], dtype=object)
_SHARE_SHIFTED = 0.3
_WITH_GAPS = 6
_LACKED_BY_A_SITE = 3


class SimulatedStudy(NamedTuple):
    """The table of each site, the graph that made them, and the variables that differ by site."""

    sites: dict[str, pd.DataFrame]
    truth: nx.DiGraph
    site_effects: list[str]


def simulated_study(
    kind: str = "same",
    n_variables: int = 24,
    n_sites: int = 5,
    n_rows: int = 600,
    mean_degree: float = 4,
    gaps: bool = False,
    rng: options.Seed = 0,
) -> SimulatedStudy:
    """A random DAG, in which each variable is a weighted sum of its parents plus noise.

    Parameters
    ----------
    kind : "same", "shifted", "mixed" or "curved"
        In all but "same", 30% of the variables have their own intercept, weights and noise at each
        site. In "mixed", half the variables have 2 or 3 levels. In "curved", each parent acts
        through x, tanh x, |x| or sin 1.5x.
    n_variables, n_sites : int
    n_rows : int
        The rows of each site.
    mean_degree : float
        The mean number of edges at a variable, as far as the variables have room for them.
    gaps : bool
        Six variables are missing at random given the others, and each site lacks three columns.
    rng : int, numpy Generator or None

    Examples
    --------
    >>> study = simulated_study("shifted", n_variables=10, n_sites=2, n_rows=50)
    >>> study.sites["site1"].shape, study.truth.number_of_edges(), len(study.site_effects)
    ((50, 10), 20, 3)
    """
    options.one_of("kind", kind, ("same", "shifted", "mixed", "curved"))
    n_variables = options.whole_number("n_variables", n_variables, 2)
    n_sites = options.whole_number("n_sites", n_sites, 1)
    n_rows = options.whole_number("n_rows", n_rows, 2)
    mean_degree = options.positive("mean_degree", mean_degree)
    if gaps and (n_variables < 2 * _WITH_GAPS or n_sites < 2):
        raise OptionError(
            f"gaps=True needs at least {2 * _WITH_GAPS} variables and 2 sites; "
            f"got n_variables={n_variables} and n_sites={n_sites}."
        )
    generator = np.random.default_rng(options.seed_of(rng))
    names = [f"x{number:0{len(str(n_variables))}}" for number in range(1, n_variables + 1)]
    order = [names[index] for index in generator.permutation(n_variables)]
    truth = _random_dag(order, mean_degree, generator)

    def some(share: float) -> list[str]:
        return sorted(generator.permutation(names)[: round(share * n_variables)].tolist())

    shifted = some(_SHARE_SHIFTED if kind != "same" and n_sites > 1 else 0)
    categorical = some(0.5 if kind == "mixed" else 0)
    site = np.repeat(np.arange(n_sites), n_rows)
    standard: dict[str, Reals] = {}
    columns = {}
    for name in order:
        causes = [standard[parent] for parent in truth.predecessors(name)]
        if kind == "curved":
            causes = [_SHAPES[generator.integers(len(_SHAPES))](cause) for cause in causes]
        signal, spread = _mechanism(causes, site, name in shifted, generator)
        values: Array
        if name in categorical:
            values = _softmax_draw(signal / spread, generator)
            columns[name] = _LEVELS[values]
        else:
            columns[name] = values = signal + spread * generator.normal(size=len(site))
        standard[name] = (values - values.mean()) / (values.std() or 1)

    table = pd.DataFrame(columns)[names]
    tables = _with_gaps(table, standard, site, generator) if gaps else _by_site(table, site)
    return SimulatedStudy({f"site{k}": rows for k, rows in enumerate(tables, 1)}, truth, shifted)


def _random_dag(order: list[str], mean_degree: float, generator: np.random.Generator) -> nx.DiGraph:
    earlier, later = np.triu_indices(len(order), 1)
    chosen = generator.permutation(len(earlier))[: round(mean_degree * len(order) / 2)]
    dag = nx.empty_graph(sorted(order), nx.DiGraph)
    dag.add_edges_from(sorted((order[earlier[pair]], order[later[pair]]) for pair in chosen))
    return dag


def _mechanism(
    causes: list[Reals], site: Integers, shifted: bool, generator: np.random.Generator
) -> tuple[Reals, Reals]:
    """Each row's mean, and the spread of its noise."""
    n_sites = site[-1] + 1

    def factor(least: float) -> Reals:
        return generator.uniform(least, 1.5, n_sites)[site] if shifted else np.ones(len(site))

    signal = generator.normal(size=n_sites)[site] if shifted else np.zeros(len(site))
    for cause in causes:
        signal += generator.choice([-1, 1]) * generator.uniform(0.3, 0.8) * factor(0.5) * cause
    return signal, factor(0.6)


def _softmax_draw(signal: Reals, generator: np.random.Generator) -> Integers:
    logits = np.outer(signal, np.linspace(-1, 1, generator.integers(2, 4)))
    return np.argmax(logits + generator.gumbel(size=logits.shape), axis=1)


def _by_site(table: pd.DataFrame, site: Integers) -> list[pd.DataFrame]:
    return [rows.reset_index(drop=True) for _, rows in table.groupby(site)]


def _with_gaps(
    table: pd.DataFrame, standard: dict[str, Reals], site: Integers, generator: np.random.Generator
) -> list[pd.DataFrame]:
    """Gaps depend only on columns that every site has in full, so they are missing at random."""
    names = generator.permutation(table.columns).tolist()
    drivers, others = names[:_WITH_GAPS], names[_WITH_GAPS:]
    for name, driver in zip(others[:_WITH_GAPS], drivers, strict=True):
        # About three values in ten.
        table[name] = table[name].mask(standard[driver] + generator.logistic(size=len(site)) > 1)
    tables = _by_site(table, site)
    lacked = np.resize(generator.permutation(others), (len(tables), _LACKED_BY_A_SITE))
    return [rows.drop(columns=lack) for rows, lack in zip(tables, lacked, strict=True)]
