"""Keeps a count that the sites call small out of an effect's arms."""

from fedextend import catalogue
from fedextend.effects.parts import Arm
from fedextend.models.design import Design


def fit_to_show(design: Design, arms: tuple[Arm, ...]) -> tuple[Arm, ...]:
    """All the arms or none, since the total less the others would give the one that is hidden."""
    least, is_share = design.federation.policies.smallest_cell, design.family.has_thresholds
    is_share |= len(design.margins.of[0].column.levels) == 2
    is_count = design.family.is_count and design.time_place is None
    events = [arm.n * (arm.observed or 0) for arm in arms if is_share or is_count]
    counts = events + [arm.n - ended for arm, ended in zip(arms, events, strict=False) if is_share]
    if least <= 1 or not any(1e-3 < count < least - 0.5 for count in counts):
        return arms
    text = (
        f"What each level of {design.terms[0].variable!r} saw is not shown, since it would give "
        f"away a count of {design.outcome!r} under {least}. The estimate rests on that count, and "
        "is rough."
    )
    design.federation.notes.add(catalogue.FEW_EVENTS.of(design.outcome, text))
    return ()
