"""Where causal paths may lead in a class of DAGs or a PAG."""

from typing import Any

from fedextend.graphs.marked import ARROW, MarkedGraph


def possible_children(graph: MarkedGraph, node: Any) -> list[Any]:
    return sorted(other for other in graph.marks[node] if graph.marks[other][node] != ARROW)


def possible_descendants(
    graph: MarkedGraph, start: Any, avoiding: Any = None, shielded: bool = True
) -> set[Any]:
    """With `start` itself.

    In an equivalence class every one is reached by a path that is not `shielded`, and other paths
    may be open in no member.
    """
    seen, waiting = {(None, start)}, [(None, start)]
    for last, node in waiting:
        for child in possible_children(graph, node):
            state = (None if shielded else node, child)
            near = last is not None and (child == last or child in graph.marks[last])
            if child not in (avoiding, start) and not near and state not in seen:
                seen.add(state)
                waiting.append(state)
    return {node for _, node in seen}


def is_visible(pag: MarkedGraph, source: Any, target: Any) -> bool:
    """Whether the edge is an arrow that cannot hide a common cause of its ends (Zhang, 2008)."""
    if not pag.has_arc(source, target):
        return False
    seen, waiting = {source, target}, [source]
    for node in waiting:
        for other in set(pag.into(node, ARROW)) - seen:
            if other not in pag.marks[target]:
                return True
            if pag.marks[node][other] == ARROW and pag.has_arc(other, target):
                seen.add(other)
                waiting.append(other)
    return False
