"""A layered layout from left to right (after Sugiyama), in points."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.optimize import isotonic_regression

from fedextend.arrays import Reals

Pair = tuple[int, int]

_NODE_HEIGHT = 20.0
_PORT_SPACING = 7.5
_ROW_GAP = 10.0
_LANE_HEIGHT = -3.0
_COLUMN_GAP = 54.0
_SWEEPS = 16


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class Placement(NamedTuple):
    boxes: dict[int, Box]
    # For each pair, a line from its first node to its second, in runs of two points that
    # are joined by curves.
    routes: dict[Pair, Reals]


def lay_out(
    widths: Sequence[float],
    arrows: Sequence[Pair],
    others: Sequence[Pair],
    tiers: Sequence[Sequence[int]] = (),
    height: float = _NODE_HEIGHT,
) -> Placement:
    """Arrows point to the right wherever that closes no cycle; `others` may lie either way.

    Each of the `tiers` lies to the right of those before it, in columns that hold no other node.
    """
    ordered = _acyclic(len(widths), arrows, others, [tier for tier in tiers if tier])
    parts = sorted(
        nx.weakly_connected_components(ordered), key=lambda part: (-len(part), min(part))
    )
    tiered = set(itertools.chain(*tiers))
    pieces = [
        _lay_out_connected(_ordered_subgraph(ordered, part), widths, height, tiered)
        for part in parts
    ]
    layout = _packed(pieces)
    routes = {
        pair: layout.routes[pair] if pair in layout.routes else layout.routes[pair[::-1]][::-1]
        for pair in (*arrows, *others)
    }
    return Placement(layout.boxes, routes)


def _ordered_subgraph(dag: nx.DiGraph, nodes: set[int]) -> nx.DiGraph:
    part = nx.empty_graph(sorted(nodes), nx.DiGraph)
    part.add_edges_from(sorted(dag.out_edges(nodes)))
    return part


def _acyclic(
    n_nodes: int, arrows: Sequence[Pair], others: Sequence[Pair], tiers: Sequence[Sequence[int]]
) -> nx.DiGraph:
    """A negative node stands after each tier, and before the next. It is not drawn."""
    dag = nx.empty_graph(n_nodes, nx.DiGraph)
    for number, tier in enumerate(tiers):
        dag.add_edges_from((node, -1 - number) for node in tier)
        dag.add_edges_from((-number, node) for node in tier if number)
    for a, b in (*arrows, *others):
        dag.add_edge(*((b, a) if nx.has_path(dag, b, a) else (a, b)))
    return dag


def _layers(dag: nx.DiGraph) -> dict[int, int]:
    """Longest paths first; then each node slides to where its edges are shortest."""
    layer: dict[int, int] = {}
    for node in nx.topological_sort(dag):
        layer[node] = max((layer[parent] + (node >= 0) for parent in dag.pred[node]), default=0)
    order = sorted((node for node in dag if node >= 0), key=lambda node: -layer[node])
    for _ in range(4):
        for node in order:
            if dag.out_degree(node) > dag.in_degree(node):
                layer[node] = min(layer[child] - (child >= 0) for child in dag.successors(node))
    return {node: layer[node] for node in sorted(order)}


def _lay_out_connected(
    dag: nx.DiGraph, widths: Sequence[float], height: float, tiered: Collection[int]
) -> Placement:
    depths = {node: (depth, node not in tiered) for node, depth in _layers(dag).items()}
    in_order = sorted(set(depths.values()))
    layer = {node: in_order.index(depth) for node, depth in depths.items()}
    # A long edge gets a lane, a node of no size, in each layer that it crosses.
    lanes = itertools.count(len(widths))
    dag.remove_nodes_from([node for node in dag if node < 0])
    chains, proper = {}, nx.create_empty_copy(dag)
    for a, b in dag.edges:
        chains[a, b] = [a, *itertools.islice(lanes, layer[b] - layer[a] - 1), b]
        layer |= {node: layer[a] + step for step, node in enumerate(chains[a, b])}
        nx.add_path(proper, chains[a, b])
    heights = {
        node: max(height, _PORT_SPACING * max(dag.in_degree(node), dag.out_degree(node)))
        if node in dag
        else _LANE_HEIGHT
        for node in proper
    }
    columns = _untangled(proper, layer)
    y = _vertical_positions(proper, columns, heights)
    boxes: dict[int, Box] = {}
    spans: dict[int, tuple[float, float]] = {}
    x = 0.0
    for column in columns:
        width = max((widths[node] for node in column if node in dag), default=0.0)
        spans |= dict.fromkeys(column, (x, x + width))
        boxes |= {
            n: Box(x + (width - widths[n]) / 2, y[n], widths[n], heights[n])
            for n in column
            if n in dag
        }
        climb = max((abs(y[a] - y[b]) for a, b in proper.out_edges(column)), default=0)
        x += width + _COLUMN_GAP + climb / 6

    def port(node: int, other: int, side: Mapping[int, object]) -> float:
        ordered = sorted(side, key=y.__getitem__)
        return y[node] + heights[node] * ((ordered.index(other) + 0.5) / len(ordered) - 0.5)

    routes = {}
    for (a, b), chain in chains.items():
        start, end = port(a, chain[1], proper.succ[a]), port(b, chain[-2], proper.pred[b])
        points = [(boxes[a].x + boxes[a].width, start), (spans[a][1] + 9, start)]
        points += [(edge, y[lane]) for lane in chain[1:-1] for edge in spans[lane]]
        routes[a, b] = np.array([*points, (spans[b][0] - 9, end), (boxes[b].x, end)])
    return Placement(boxes, routes)


def _untangled(graph: nx.DiGraph, layer: Mapping[int, int]) -> list[list[int]]:
    """Each layer's order, by sweeps of the barycentre rule from several starts."""
    undirected = graph.to_undirected(as_view=True)
    attempts = []
    starts = sorted(graph)[:: max(1, len(graph) // (12 if len(graph) < 300 else 2))]
    for start in starts:
        columns: list[list[int]] = [[] for _ in range(max(layer.values()) + 1)]
        # Tiers hold together parts that no edge joins.
        for node in dict.fromkeys([*nx.dfs_preorder_nodes(undirected, start), *graph]):
            columns[layer[node]].append(node)
        place = {node: i / len(column) for column in columns for i, node in enumerate(column)}
        for sweep in range(_SWEEPS):
            beside = (graph.pred, graph.succ, undirected.adj)[2 if sweep % 4 == 3 else sweep % 2]
            for column in columns[:: -1 if sweep % 2 else 1]:
                pull = {node: _mean_over(beside[node], place) for node in column if beside[node]}
                column.sort(key=(place | pull).__getitem__)
                place |= {node: i / len(column) for i, node in enumerate(column)}
            attempts.append(
                (_crossings(graph, columns, place), [list(column) for column in columns])
            )
    return [column for column in min(attempts, key=lambda attempt: attempt[0])[1] if column]


def _mean_over(nodes: Collection[int], places: Mapping[int, float]) -> float:
    return sum(map(places.__getitem__, nodes)) / len(nodes)


def _crossings(graph: nx.DiGraph, columns: list[list[int]], place: Mapping[int, float]) -> int:
    count = 0
    for column in columns:
        ends = np.array([(place[a], place[b]) for a, b in graph.out_edges(column)]).reshape(-1, 2)
        count += int(((ends[:, :1] < ends[:, 0]) & (ends[:, 1:] > ends[:, 1])).sum())
    return count


def _vertical_positions(
    graph: nx.DiGraph, columns: list[list[int]], heights: Mapping[int, float]
) -> dict[int, float]:
    """Each node as near to the mean of its neighbours as the order and the spacing allow."""
    y = dict.fromkeys(graph, 0.0)
    beside = {node: list(nx.all_neighbors(graph, node)) or [node] for node in graph}
    for sweep in range(2 * _SWEEPS):
        for column in columns[:: -1 if sweep % 2 else 1]:
            room = np.array([heights[node] + _ROW_GAP for node in column])
            offsets = np.cumsum(room) - room / 2
            wanted = [_mean_over(beside[node], y) for node in column]
            weights = [len(beside[node]) for node in column]
            fitted = isotonic_regression(wanted - offsets, weights=weights).x + offsets
            y |= dict(zip(column, fitted.tolist(), strict=True))
    return y


def extent(layout: Placement) -> tuple[Reals, Reals]:
    """The lowest and the highest (x, y)."""
    corners = [
        [(box.x, box.y - box.height / 2), (box.x + box.width, box.y + box.height / 2)]
        for box in layout.boxes.values()
    ]
    points = np.vstack([*corners, *layout.routes.values()] or [[0.0, 0.0]])
    return points.min(axis=0), points.max(axis=0)


def _packed(pieces: list[Placement]) -> Placement:
    """The connected parts on shelves, the largest first."""
    extents = [extent(piece) for piece in pieces]
    sizes = [high - low + 2.5 * _ROW_GAP for low, high in extents]
    shelf_width = max([1.3 * np.sqrt(sum(map(np.prod, sizes))), *(width for width, _ in sizes)])
    packed, x, y, shelf_height = Placement({}, {}), 0.0, 0.0, 0.0
    for piece, (low, _), (width, height) in zip(pieces, extents, sizes, strict=True):
        if x + width > shelf_width:
            x, y, shelf_height = 0.0, y + shelf_height, 0.0
        shift = np.array([x, y]) - low
        for node, box in piece.boxes.items():
            packed.boxes[node] = box._replace(x=box.x + shift[0], y=box.y + shift[1])
        for pair, route in piece.routes.items():
            packed.routes[pair] = route + shift
        x, shelf_height = x + width, max(shelf_height, height)
    return packed
