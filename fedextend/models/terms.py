"""The terms by which a column enters a regression."""

from typing import NamedTuple

import numpy as np

from fedextend import catalogue
from fedextend.errors import SchemaError, listed
from fedextend.models.margins import ModelMargins
from fedextend.models.model import Model
from fedextend.protocol import queries
from fedextend.protocol.spelling import Label
from fedextend.stats.curves import CURVED_DEGREES

FEW_ROWS = 10


class Term(NamedTuple):
    """The indicator of a level against the `reference`, or a number with minus its degree."""

    variable: str
    place: int
    centre: float
    scale: float
    code: int = queries.NUMBER
    level: Label | None = None
    reference: Label | None = None

    @property
    def is_curved(self) -> bool:
        return self.code < queries.NUMBER

    @property
    def name(self) -> str:
        """As in a formula of statsmodels."""
        if self.is_curved:
            return f"{self.variable}[curve {-self.code}]"
        return self.variable if self.level is None else f"{self.variable}[T.{self.level}]"


def terms_of(model: Model, margins: ModelMargins, place: int) -> list[Term]:
    """Of the model's column at this place. None, and a caveat, if it does not vary."""
    margin, index = margins.of[place], model.columns[place]
    column, within = margin.column, model.site_intercepts
    if within and model.has_exposure and margin.is_set_by_site:
        # Adjusting for the site adjusts for this too.
        return []
    if column.levels:
        terms = _level_terms(margins, place, model.references.get(index))
    elif not margin.moments(within)[1]:
        terms = []
    else:
        # A curve is one for the whole study, so it must span the differences between sites.
        mean, spread = margin.moments(within and index not in model.curved)
        degrees = (1, *CURVED_DEGREES) if index in model.curved else (1,)
        terms = [Term(column.name, place, mean, spread, -degree) for degree in degrees]
    if not terms and not margin.merged:
        text = f"Column {does_not_vary(column.name, within and not column.levels)}"
        margins.federation.notes.add(
            catalogue.CONSTANT_COLUMN.of(column.name, f"{text} It is left out of the model.")
        )
    return terms


def does_not_vary(name: str, within: bool) -> str:
    return f"{name!r} does not vary among the complete rows{' of any site' if within else ''}."


def _level_terms(margins: ModelMargins, place: int, reference: int | None) -> list[Term]:
    """The row of an indicator is the total of its level's records, so policies bar a rare one."""
    margin, fewest = margins.of[place], margins.federation.policies.fewest_shown
    name, levels, people = margin.column.name, margin.column.levels, margin.people
    shown = np.flatnonzero(people).tolist()
    bound = max(fewest, FEW_ROWS)
    # Every comparison would share the doubt about a rare reference.
    first = int(np.argmax(people >= min(bound, people.max()))) if reference is None else reference
    counted = "people" if margins.people < margins.rows else "complete rows"
    if first not in shown:
        few = f"fewer than {fewest}" if first in margin.merged else "no"
        raise SchemaError(
            f"The reference {levels[first]!r} has {few} {counted}. Choose another for {name!r}."
        )
    rough = [code for code in shown if people[code] < bound and code != first]
    if rare := sorted([*rough, *margin.merged]):
        hidden = [levels[code] for code in margin.merged]
        fate = (
            f"It has no estimate of its own: {listed(hidden)} is counted with the commonest "
            f"level, {levels[margin.commonest]!r}."
            if hidden
            else "Intervals that involve it are rough."
        )
        text = (
            f"In column {name!r}, level {listed(levels[code] for code in rare)} has fewer than "
            f"{bound} {counted}. {fate} Merge it with a like level in a codebook."
        )
        margins.federation.notes.add(catalogue.RARE_LEVELS.of(name, text))
    shares = margin.sums / margin.rows
    spreads = np.sqrt(shares * (1 - shares)).tolist()
    others = [code for code in shown if code != first]
    return [Term(name, place, 0, spreads[c], c, levels[c], levels[first]) for c in others]
