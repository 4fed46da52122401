"""Conditional probability tables from summed counts."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

from fedextend import catalogue, options
from fedextend.arrays import Indices, Integers
from fedextend.caveats import Caveat, of_kind
from fedextend.discovery.result import GraphViews
from fedextend.errors import LimitError, PolicyError, listed
from fedextend.federation.federation import Federation
from fedextend.federation.refusals import among_the_large_enough
from fedextend.federation.rounds import alone
from fedextend.graphs.convert import to_networkx
from fedextend.opening.federating import Tables, as_federation
from fedextend.protocol.queries import Counts, padded


def fit_parameters(
    dag: Any, federation: Federation | Tables, equivalent_sample_size: float | None = None
) -> DiscreteBayesianNetwork:
    """A pgmpy network with the tables that the pooled rows would give, in one round.

    Each table uses the rows that are complete for its family. Parent levels that no row has get a
    uniform distribution, as in pgmpy. A site that is too small for some table is left out of all,
    with a warning.

    With counts N, r levels, q configurations of the parents and a prior of strength a,
    P(level | parents) = (N[level, parents] + a / rq) / (N[parents] + a / q).

    Parameters
    ----------
    dag : fitted estimator that gives a DAG, or any other graph whose edges are all directed
    federation : Federation, or anything that `federate` takes
    equivalent_sample_size : float, optional
        Smooth with a BDeu prior of this strength. By default, maximum likelihood.
    """
    prior = 0.0
    if equivalent_sample_size is not None:
        prior = options.positive("equivalent_sample_size", equivalent_sample_size)
    # Equivalent graphs describe the same distributions, so any one of them will do.
    has_member = isinstance(dag, GraphViews) and dag.learned.settings.get("return_type") == "dag"
    graph = to_networkx(dag.causal_graph_ if has_member else dag, equivalence_class=False)
    federation = as_federation(federation)
    network = DiscreteBayesianNetwork()
    network.add_nodes_from(graph.nodes)
    network.add_edges_from(graph.edges)
    if not graph:
        return network
    index = {node: federation.index_of(node) for node in graph}
    federation.suitability.require_categorical(index.values(), "fit_parameters")
    states = {node: list(federation.schema.columns[index[node]].levels) for node in graph}
    families = [[node, *sorted(graph.predecessors(node), key=str)] for node in graph]
    for family in families:
        if math.prod(len(states[node]) for node in family) > federation.sender.capacity:
            raise LimitError(f"The table of {family[0]!r} is too large. Give it fewer parents.")
    # The first column of a table varies fastest, and in pgmpy the last does.
    items = padded([[index[node] for node in reversed(family)] for family in families])
    searched = dag.learned.caveats if isinstance(dag, GraphViews) else ()
    tables = _family_tables(_among_the_searched(federation, searched), items)
    for (node, *parents), table in zip(families, tables, strict=True):
        counts = table.reshape(len(states[node]), -1) + prior / table.size
        counts[:, counts.sum(axis=0) == 0] = 1
        network.add_cpds(
            TabularCPD(
                node,
                len(states[node]),
                counts / counts.sum(axis=0),
                parents or None,
                [len(states[parent]) for parent in parents] or None,
                {member: states[member] for member in (node, *parents)},
            )
        )
    return network


def _among_the_searched(federation: Federation, searched: Sequence[Caveat]) -> Federation:
    """A site that the search left out stays out, or the two sets of totals would give it away."""
    left_out = [
        caveat
        for caveat in of_kind(searched, catalogue.SITE_LEFT_OUT)
        if caveat not in federation.caveats
    ]
    staying = set(federation.sites) - {site for caveat in left_out for site in caveat.sites}
    if not 0 < len(staying) < len(federation.sites):
        return federation
    federation.notes.add(*left_out)
    return federation.among(staying)


def _family_tables(federation: Federation, items: Indices) -> list[Integers]:
    """Every table comes from the same sites: all but those that are too small for one of them."""
    advice = functools.partial(_about_missing_values, federation)
    totals: list[Integers] = []
    for batch in federation.sender.split(Counts(items)):
        able, counts = alone(among_the_large_enough(federation, [batch], advice))
        if totals and able.sites != federation.sites:
            # The earlier tables hold the rows of a site that is now left out.
            return _family_tables(able, items)
        federation = able
        totals += counts
    ends = federation.schema.cells(items).cumsum(dtype=int)
    return np.split(np.concatenate(totals), ends[:-1])


def _about_missing_values(federation: Federation, refusal: PolicyError) -> str:
    columns = federation.schema.columns
    emptied = sorted({c for table in refusal.refused for c in table if columns[c].has_gaps})
    if not emptied:
        return ""
    return (
        f"First check for missing values in {listed(columns[c].name for c in emptied)}: a table "
        'counts only complete rows. Leave those out, or federate with missing="category".'
    )
