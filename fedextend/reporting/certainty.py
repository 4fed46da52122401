"""The three groups into which the report sorts the edges, wherever it shows them."""

from typing import NamedTuple

from fedextend.discovery.result import EdgeRecord, Learned
from fedextend.discovery.trust import is_impossible
from fedextend.graphs.draws import SURE
from fedextend.graphs.knowledge import resolve_knowledge

# Without probabilities, a link is firm if no test of it gave more than this.
_FIRM_PVALUE = 0.001


class Group(NamedTuple):
    # As the page's styles and its script know it.
    key: str
    title: str
    short: str
    meaning: str


DIRECTED = Group(
    "sure",
    "Direction known or sure",
    "known or sure",
    "The link is firm, and background knowledge or the data settle its direction. A common cause "
    "that was not measured could still explain it.",
)
SUGGESTED = Group(
    "suggested",
    "Linked, direction only suggested",
    "only suggested",
    "The link is firm, but it may point either way. Do not read an arrow here as a cause.",
)
DOUBTFUL = Group(
    "doubtful",
    "Doubtful link",
    "doubtful link",
    "There may be no direct link. Among so many pairs a link needs strong evidence, so even a "
    "planned effect with a small p can be here.",
)
GROUPS = DIRECTED, SUGGESTED, DOUBTFUL


def groups_of(learned: Learned) -> list[Group]:
    """For each edge. Only knowledge or a probability can make a direction sure."""
    place = {name: at for at, name in enumerate(learned.variables)}
    types = learned.study.types if learned.study else ()
    outcomes = [at for at, kind in enumerate(types) if kind == "survival"]
    stated = learned.settings.get("expert_knowledge")
    knowledge = resolve_knowledge(stated, learned.variables, outcomes)
    chances = learned.draws.probabilities() if learned.draws else {}

    def group(edge: EdgeRecord) -> Group:
        a, b = place[edge.source], place[edge.target]
        if not (_is_firm(edge) or (a, b) in knowledge.required):
            return DOUBTFUL
        is_known = (a, b) in knowledge.required or not knowledge.allowed[b, a]
        if is_known and edge.kind in ("directed", "partially_directed"):
            return DIRECTED
        is_sure = edge.kind == "directed" and chances.get((edge.source, edge.target), 0) >= SURE
        return DIRECTED if is_sure and not is_impossible(edge.source, edge.target) else SUGGESTED

    return list(map(group, learned.edges))


def _is_firm(edge: EdgeRecord) -> bool:
    for share in (edge.probability, edge.stability, edge.support):
        if share is not None:
            return share >= SURE
    return edge.pvalue is not None and edge.pvalue <= _FIRM_PVALUE


def rule_for_links(learned: Learned) -> str:
    """What `_is_firm` goes by in this result."""
    rules = {
        "probability": f"its probability is {SURE:.0%} or more",
        "stability": f"{SURE:.0%} of the refits or more have it",
        "support": f"it has {SURE:.0%} of the vote or more",
        "pvalue": f"all its tests gave p of {_FIRM_PVALUE} or less",
    }
    for figure, rule in rules.items():
        if any(getattr(edge, figure) is not None for edge in learned.edges):
            sure = ", and a direction sure at the same level" if figure == "probability" else ""
            return f"A link is firm if {rule}{sure}."
    return "This graph has no figures for its edges, so only a required link counts as firm."
