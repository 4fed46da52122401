"""FedCSL on summed counts: the tables of pairs propose edges, and one search settles them.

A table's prior sample is 1.4 times the root of its cells, and an edge has prior odds of 1 to 10.
Equivalent DAGs still score the same. Both constants lie in a flat optimum on the published
networks. With `equivalent_sample_size=s` the score is BDeu, with odds of 1 to s + 1. Past 2,500
pairs of variables the odds fall in step with the pairs, or chance edges would multiply with them.

One round fetches the table of every pair; past 1,000 variables, of the pairs that any site
proposed, if the sites give votes. Then come up to 14 passes, each of one round and one search,
until three in a row gain nothing.

- The search treats a family whose table it lacks as barred. The next round fetches what it lacked,
  in a few wider tables whose margins the coordinator derives. Families of more than 8,192 cells, or
  that a site's policy forbids, stay barred.
- Parents come from candidates: in each pass, the six others that pay best as an added parent. Each
  variable tries its 20 most dependent others and 20 within two edges. Up to 1,000 variables it
  later tries all the rest, as far as a fixed number of cells goes.
- A restart shuffles many small neighbourhoods at once, and each part of the outcome is kept if it
  gains. It also tries a few families that single steps do not reach: two more parents, one parent
  for another, or a parent and its child in each other's roles.
- Past 1,000 variables, each pass is instead a tabu search on the candidate arcs, with 200 restarts,
  first at the corners of triangles.
"""

import itertools
from collections.abc import Collection, Iterable

import networkx as nx
import numpy as np

from fedextend import catalogue
from fedextend.arrays import Indices, Reals
from fedextend.citests.base import PVALUE, ROWS
from fedextend.citests.cautious import CautiousTest
from fedextend.citests.contingency import FedGSq
from fedextend.discovery.ballots import beyond_most_sites
from fedextend.discovery.constraint.skeleton import UNTESTED, PValueJudge, learn_skeleton
from fedextend.discovery.fedcsl import functions
from fedextend.discovery.fedcsl.fetching import MOST_CELLS, Fetcher
from fedextend.discovery.fedcsl.pairs import MOST_VARIABLES_FOR_PAIRS, screen
from fedextend.discovery.fedcsl.pooled_search import MAX_PASSES, search_counts
from fedextend.discovery.fedcsl.score import known_score, score_known
from fedextend.discovery.fedcsl.sparse_search import climb_arcs
from fedextend.discovery.fedcsl.votes import Ballot, Evidence, LearnedDag, NeighbourTally
from fedextend.discovery.progress import Progress
from fedextend.discovery.trust import against_tiers, judged
from fedextend.errors import listed
from fedextend.federation.federation import Federation
from fedextend.federation.refusals import without_refused
from fedextend.graphs.equivalence import central_member
from fedextend.graphs.knowledge import Arc, Knowledge
from fedextend.protocol.queries import PAD, Counts, padded
from fedextend.protocol.schema import Schema
from fedextend.search.posterior.sampling import Sampled, sample_dags
from fedextend.search.scorer import scorer
from fedextend.stats.bdeu import pooled_edge_prior

# The tests of fit: how many pairs are tried, and how full a table must be for its p-value to hold.
_MOST_IMPLIED = 300
_ROWS_PER_CELL = 10
# A table costs so many parameters that even a sound search leaves out some clear links.
_LEAST_PVALUE = 0.05


def learn_by_counts(
    federation: Federation,
    tally: NeighbourTally | None,
    knowledge: Knowledge,
    ballot: Ballot,
    ess: float,
    bar: Progress,
) -> LearnedDag:
    """Without a `tally`, as where the sites give no votes, every pair's table is asked for."""
    schema, size = federation.schema, len(federation.schema.columns)
    proposed = set(map(_pair, tally.votes if tally else ()))
    if tally and size > MOST_VARIABLES_FOR_PAIRS:
        unseen = beyond_most_sites(federation, tally.rows)
        asked = padded(sorted(proposed.union(unseen, map(_pair, knowledge.required))), 2)
    else:
        asked = np.column_stack(np.triu_indices(size, 1)).astype(np.int32)
    fetcher = Fetcher(federation, tally.rows if tally else _rows_of(federation), ess)
    fetcher.compare_sites()
    pairs = screen(fetcher, schema, asked)
    derived = functions.choose_sources(pairs.functions, schema.levels, knowledge)
    functions.note_derived(federation, derived)

    test = FedGSq(federation, "pooled").without_site_comparison()
    space, untested = knowledge, set[Arc]()
    if schema.has_gaps:
        space, untested = _without_stand_ins(test, asked, knowledge, derived, ballot)
    space = functions.with_sources(space, derived)
    on_pass = bar.begin("FedCSL: search", MAX_PASSES)
    edge_prior = pooled_edge_prior(ess, size)
    dag, candidates = search_counts(fetcher, space, pairs, edge_prior, on_pass)
    _note_barred(federation, fetcher, dag, asked, {*candidates, *space.arcs_among(proposed)})

    def sample(seed: int) -> Sampled:
        """Among the families whose tables the search has fetched."""
        score = known_score(fetcher.known, edge_prior)._replace(barred=-np.inf)
        sampled = sample_dags(
            scorer(score_known, score), dag, space.allowed, space.required, seed=seed
        )
        arcs = list(map(tuple, sampled.arcs.tolist()))
        held = functions.without_echoes(arcs, sampled.held, derived, space.required)
        return Sampled(sampled.arcs, held)

    left = functions.without_echoes(dag, np.ones(len(dag), bool), derived, space.required)
    shown = central_member(itertools.compress(dag, left), lambda arc: space.allowed[arc[::-1]])
    implied = _implied_tests(fetcher, schema, dag, derived)
    # These tests settle no edge, so a sparse table among them is no caveat.
    quiet = FedGSq(federation.noting([]), "pooled").without_site_comparison()
    evidence, pvalues = _tested_dag(CautiousTest(quiet, federation, ballot.alpha), shown, implied)
    backwards = 0
    if knowledge.tiers is not None:
        # The tables in hand were chosen under the tiers, so only arrows against them are evidence.
        score = scorer(score_known, known_score(fetcher.known, edge_prior))
        unaided = climb_arcs(
            score, size, sorted({*dag, *(arc[::-1] for arc in dag)}), frozenset(), dag, 0
        )
        _, backwards = against_tiers(knowledge, unaided)
    trust = judged(pvalues.clip(_LEAST_PVALUE), 0, backwards)
    return LearnedDag(evidence, untested, sample=sample, trust=trust)


def _implied_tests(
    fetcher: Fetcher, schema: Schema, dag: list[Arc], derived: Collection[int]
) -> list[list[int]]:
    """Some tests of a variable against an earlier one given its parents, in well-filled tables."""
    graph = nx.DiGraph(dag)
    graph.add_nodes_from(range(len(schema.columns)))
    order = [node for node in nx.lexicographical_topological_sort(graph) if node not in derived]
    places = np.column_stack(np.triu_indices(len(order), 1))
    pairs = np.array(order)[np.random.default_rng(0).permutation(places)[:_MOST_IMPLIED]].tolist()
    tests = [[a, b, *sorted(graph.pred[b])] for a, b in pairs if a not in graph.pred[b]]
    most = min(fetcher.rows / _ROWS_PER_CELL, fetcher.most_cells)
    return [
        test
        for test in tests
        if 1 not in schema.levels[test[:2]] and schema.levels[test].prod(dtype=float) <= most
    ]


def _rows_of(federation: Federation) -> int:
    """From the first column whose counts no site refuses. With none, no table will come either."""

    def first_total(columns: Indices) -> int:
        return int(federation.sender.sum(Counts(columns[:1], True))[0].sum())

    by_levels = np.argsort(federation.schema.levels_with_gaps, kind="stable").astype(np.int32)
    return without_refused(by_levels[:, None], first_total, set())[1] or 1


def _pair(arc: Arc) -> Arc:
    return min(arc), max(arc)


def _without_stand_ins(
    test: FedGSq,
    pairs: Indices,
    knowledge: Knowledge,
    derived: dict[int, functions.Derived],
    ballot: Ballot,
) -> tuple[Knowledge, set[Arc]]:
    """Where values are missing, allow only the pairs that no pooled test separates.

    In the rows that lack B, A helps to predict C in A → B → C, so the score would add A → C.
    Also gives the pairs that could not be tested.
    """
    start = np.zeros_like(knowledge.allowed)
    start[pairs[:, 0], pairs[:, 1]] = start[pairs[:, 1], pairs[:, 0]] = True
    # A derived column and its source would separate each other from everything.
    start[list(derived)] = start[:, list(derived)] = False
    cautious = CautiousTest(test, test.federation, ballot.alpha)
    judge = PValueJudge(cautious.outcomes, ballot.alpha, knowledge.required)
    skeleton = learn_skeleton(judge, knowledge, ballot.max_conditioning, start=start)
    # The score, not a skipped conditional test, has the last word on an edge.
    test.federation.notes.add(*cautious.caveats(lambda pair: False, UNTESTED))
    adjacent = skeleton.adjacent.copy()
    for column in derived:
        *_, root = functions.sources_of(column, derived)
        adjacent[column] |= skeleton.adjacent[root]
    return Knowledge(knowledge.allowed & adjacent, knowledge.required), skeleton.untested


def _note_barred(
    federation: Federation, fetcher: Fetcher, dag: list[Arc], pairs: Indices, arcs: Iterable[Arc]
) -> None:
    """The pairs without an edge that the search would have tried, had it been allowed to."""
    schema, parents = federation.schema, nx.DiGraph(dag).pred
    too_many_cells = schema.cells(pairs, with_gaps=True) > fetcher.most_cells
    refused = pairs[too_many_cells | fetcher.holds_refused(pairs)].tolist()
    wider = [[a, b, *parents.get(b, ())] for a, b in sorted(set(arcs) - set(dag))]
    tables = padded([table for table in wider if len(table) > 2] + refused)
    if not len(tables):
        return
    cells = schema.cells(tables, with_gaps=True)
    widths = (tables != PAD).sum(axis=1)
    # No score would choose a table with far more cells than rows.
    matters = (cells <= max(MOST_CELLS, fetcher.rows)) | (widths == 2)
    too_fine = matters & (cells > min(MOST_CELLS, fetcher.most_cells))
    barred = too_fine | (matters & (widths > fetcher.most_columns)) | fetcher.holds_refused(tables)
    unjoined = {_pair((a, b)) for a, b in tables[barred, :2].tolist()} - set(map(_pair, dag))
    sites = sorted({*fetcher.refusers(cells[too_fine].max(initial=0)), *fetcher.other_refusers})
    cause = f"the policy of site {listed(sites)}" if sites else "the limits on a table"
    text = (
        f"Some families were too fine for {cause}, so their edges may be missing. Merge "
        "levels, or leave out the smallest sites."
    )
    federation.notes.add(*catalogue.SKIPPED_FAMILIES.of_pairs(unjoined, schema.names, text, sites))


def _tested_dag(
    cautious: CautiousTest, dag: list[Arc], implied: list[list[int]]
) -> tuple[Evidence, Reals]:
    """Each arc with its G² test given the child's other parents, and the p-values of `implied`."""
    if not dag:
        return {}, np.empty(0)
    parents = nx.DiGraph(dag).pred
    items = [[a, b, *(other for other in parents[b] if other != a)] for a, b in dag]
    of_arcs, of_implied = np.split(cautious.outcomes(padded(items + implied)), [len(dag)])
    evidence: Evidence = {
        arc: {} if np.isnan(row[PVALUE]) else {"pvalue": row[PVALUE], "n": int(row[ROWS])}
        for arc, row in zip(dag, of_arcs.tolist(), strict=True)
    }
    return evidence, of_implied[:, PVALUE]
