"""The rows of `edges_`, from what the search found."""

import math
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from fedextend.discovery.boss.hidden import Ancestral
from fedextend.discovery.boss.learning import BestDag
from fedextend.discovery.boss.weighing import weighed_arcs
from fedextend.discovery.result import EdgeRecord
from fedextend.graphs.draws import SURE
from fedextend.graphs.equivalence import compelled_arcs
from fedextend.graphs.knowledge import Arc, Knowledge
from fedextend.graphs.marked import MARKS, Edge
from fedextend.protocol.schema import Schema
from fedextend.summary.caveats import never_together
from fedextend.summary.summary import Summary

EdgesByPair = Mapping[frozenset[int], Edge]


def records_of(
    found: BestDag, summary: Summary, knowledge: Knowledge, names: list[str]
) -> Iterator[EdgeRecord]:
    """The graph alone, without the figures."""
    untested, from_site = never_together(summary.scatter), found.from_site
    arcs, known = found.dag + from_site, knowledge.directions(found.dag)
    compelled = compelled_arcs(arcs, from_site, untested)
    directed = compelled_arcs(arcs, from_site + known, untested) if known else compelled
    by_knowledge = knowledge.required.union(known, directed - compelled)
    for arc in found.dag:
        source, target = arc if arc in directed else sorted(arc)
        yield EdgeRecord(
            names[source],
            names[target],
            "directed" if arc in directed else "undirected",
            compelled=arc in compelled,
            by_knowledge=arc in by_knowledge,
        )


def with_figures(
    records: Iterable[EdgeRecord], found: BestDag, summary: Summary, schema: Schema
) -> Iterator[EdgeRecord]:
    names, signs = schema.names, summary.layout.signs(schema.columns)
    weighed = weighed_arcs(found, summary.scatter)
    arcs = {frozenset((names[arc.parent], names[arc.child])): arc for arc in weighed}
    for record in records:
        arc = arcs[record.edge.pair]
        yield replace(
            record,
            pvalue=None if math.isnan(arc.pvalue) else arc.pvalue,
            n=round(arc.rows),
            gain=float(arc.gain),
            sign=int(arc.sign * signs[arc.parent] * signs[arc.child]) or None,
        )


def with_if_hidden(
    records: Iterable[EdgeRecord], pag: EdgesByPair, names: list[str]
) -> Iterator[EdgeRecord]:
    """A kind is read from source to target, so an arrow that the PAG turns round is left open."""
    named = _by_name(pag, names)
    for record in records:
        edge = named.get(frozenset((record.source, record.target)))
        if edge is None:
            yield replace(record, if_hidden="absent")
        elif edge.source == record.source or _is_symmetric(edge.kind):
            yield replace(record, if_hidden=edge.kind)
        elif record.kind == "undirected":
            yield replace(record, source=edge.source, target=edge.target, if_hidden=edge.kind)
        else:
            yield replace(record, if_hidden="nondirected")


def without_unsure_causes(
    records: Iterable[EdgeRecord], knowledge: Knowledge, names: list[str]
) -> Iterator[EdgeRecord]:
    """Of an arrow that is not sure, `if_hidden` keeps only the head that knowledge gave."""
    index = {name: place for place, name in enumerate(names)}
    for record in records:
        is_sure = (record.direction_probability or 0) >= SURE
        if is_sure or record.if_hidden not in ("directed", "partially_directed"):
            yield record
        elif knowledge.allowed[index[record.target], index[record.source]]:
            yield replace(record, if_hidden="nondirected")
        else:
            yield replace(record, if_hidden="partially_directed")


def with_site_slopes(
    records: Iterable[EdgeRecord], gone: set[Arc], differing: set[Arc], names: list[str]
) -> Iterator[EdgeRecord]:
    for record in records:
        arc = names.index(record.source), names.index(record.target)
        if arc not in gone:
            yield replace(record, differs_by_site=bool(differing & {arc, arc[::-1]}))


def as_pag(
    records: Iterable[EdgeRecord],
    found: BestDag,
    summary: Summary,
    knowledge: Knowledge,
    schema: Schema,
    warily: bool = False,
) -> Iterator[EdgeRecord]:
    ancestral = Ancestral(found, knowledge, never_together(summary.scatter))
    ancestral.thin(warily=warily)
    named = _by_name(ancestral.edges(), schema.names)
    unaided = _by_name(ancestral.edges(informed=False), schema.names)
    for record in records:
        edge = named.get(frozenset((record.source, record.target)))
        if edge:
            is_unaided = edge.marks() == unaided[edge.pair].marks()
            yield replace(
                record,
                **edge._asdict(),
                compelled=edge.kind == "directed" and is_unaided,
                by_knowledge=not is_unaided,
                if_hidden=edge.kind,
            )


def _by_name(pag: EdgesByPair, names: list[str]) -> dict[frozenset[str], Edge]:
    named = {}
    for source, target, kind in pag.values():
        ends = sorted((source, target)) if _is_symmetric(kind) else (source, target)
        edge = Edge(names[ends[0]], names[ends[1]], kind)
        named[edge.pair] = edge
    return named


def _is_symmetric(kind: str) -> bool:
    return MARKS[kind][0] == MARKS[kind][1]
