"""What each level of an exposure saw: its people, their risk, mean or rate, and its curve."""

from collections.abc import Sequence

from fedextend.arrays import Integers, Reals
from fedextend.effects import curves
from fedextend.effects.parts import Arm
from fedextend.models.design import Design
from fedextend.protocol import queries


def read(
    design: Design,
    totals: Reals,
    population: float,
    asked: Sequence[queries.LifeTable],
    answers: Sequence[Integers],
) -> tuple[Arm, ...]:
    """The reference comes first. It also holds the levels that are too rare for a term."""
    terms = design.terms[: design.exposed]
    levels = [terms[0].reference, *(term.level for term in terms)]
    mass, observed, expected, people, clusters = totals.T
    sizes = people.astype(int).tolist()
    drawn = curves.read(design, asked[0], answers[0], sizes) if asked else [()] * len(levels)
    adjusted = [None if design.family.has_baseline else float(e / population) for e in expected]
    crude = (observed / mass).tolist()
    groups = [int(count) if design.federation.schema.is_clustered else None for count in clusters]
    return tuple(map(Arm, levels, sizes, crude, adjusted, drawn, groups))


def is_recurrent(design: Design) -> bool:
    """Whether each cluster is one person, and some have several events."""
    margins, follow_up = design.margins, design.margins.follow_up
    return bool(
        follow_up and follow_up.people == margins.people and follow_up.events > margins.events
    )
