"""The first round of a regression, which settles its sites and sizes up its complete rows."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fedextend.arrays import Integers
from fedextend.errors import listed
from fedextend.federation.federation import Federation
from fedextend.federation.refusals import among_the_large_enough
from fedextend.federation.rounds import Task
from fedextend.federation.spreads import wide_root
from fedextend.models.model import Model
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import from_wide, from_wides
from fedextend.protocol.schema import Column
from fedextend.stats.curves import CURVED_DEGREES


class Margin(NamedTuple):
    """One column over the complete rows."""

    column: Column
    rows: int
    # The rows at each level, or else the wide sums of a number.
    sums: Integers
    # At each level.
    people: Integers
    # The sites within which it varies.
    varies_at: int
    # The levels that are too rare for a term, which are counted with the commonest.
    merged: tuple[int, ...] = ()

    @property
    def commonest(self) -> int:
        return int(self.people.argmax())

    def merging(self, fewest: int) -> "Margin":
        """As in the summary, and whatever the reference: a patient who moved with it would show."""
        is_rare = (self.people > 0) & (self.people < min(fewest, self.people.max()))
        sums, people = (np.where(is_rare, 0, counts) for counts in (self.sums, self.people))
        sums[self.commonest] += self.sums[is_rare].sum()
        people[self.commonest] += self.people[is_rare].sum()
        merged = tuple(np.flatnonzero(is_rare).tolist())
        return self._replace(sums=sums, people=people, merged=merged)

    def moments(self, within: bool = False) -> tuple[float, float]:
        """The mean, and the spread in the study or within its sites."""
        if self.column.levels:
            numbers = np.array(queries.level_numbers(self.column.levels))
            mean = float(self.sums @ numbers / self.rows)
            return mean, float(np.sqrt(self.sums @ (numbers - mean) ** 2 / self.rows))
        total, of_means, squares = from_wides(self.sums)
        if not within:
            squares += max(of_means - total**2 / self.rows, Fraction(0))
        # Less than the square of any double is what the wide numbers' own rounding leaves.
        variance = squares / self.rows if squares > Fraction(1, 2**2180) else Fraction(0)
        return float(total / self.rows), wide_root(variance)

    @property
    def is_set_by_site(self) -> bool:
        """Whether it differs between the sites, and within none."""
        if self.varies_at:
            return False
        return bool(np.count_nonzero(self.sums) > 1 if self.column.levels else self.moments()[1])


class FollowUp(NamedTuple):
    """Of a survival outcome. Its people are the same however their rows are split or clustered."""

    people: int
    events: int
    # Roughly: the median event, and a time late in the follow-up.
    middle: float
    late: float


class ModelMargins(NamedTuple):
    """`federation` has only the sites that take part. `of` follows the model's columns."""

    federation: Federation
    of: list[Margin]
    rows: int
    dropped: int
    people: int
    # The people with an event of a survival outcome.
    events: int
    mean_weight: float
    # Of the rows, those that are complete only by imputation.
    imputed: int
    follow_up: FollowUp | None = None


def margins_of(federation: Federation, model: Model) -> Task[ModelMargins]:
    """One round, and one more if sites must be left out."""
    schema, extra_terms = federation.schema, len(CURVED_DEGREES) * len(model.curved)
    if model.family.has_thresholds:
        extra_terms += max(int(schema.levels[model.outcome]) - 2, 0)
    rows = queries.Rows(subgroup=model.subgroup, imputation=model.imputation)
    query = queries.ModelMargins(queries.padded([model.columns]), rows, extra_terms)
    names = listed(schema.names[column] for column in (model.outcome, *model.predictors))
    advice = (
        f"First check for missing values: only rows that have all of {names} count. If a site "
        "lacks one of those, choose a model without it (for an effect, with adjust_for)."
    )
    federation, (answer,) = yield from among_the_large_enough(federation, [query], lambda _: advice)
    sizes = [query.head_size(schema), *query.column_sizes(schema)]
    head, *of_columns, mass = np.split(answer, np.cumsum(sizes))
    eligible, complete, people, events, imputed, *timed = head.tolist()
    follow_up = None
    if timed:
        middle, late = (float(queries.ROUND_TIMES[total // complete]) for total in timed[2:])
        follow_up = FollowUp(timed[0], timed[1], middle, late)
    margins = []
    for index, total in zip(model.columns, of_columns, strict=True):
        column = schema.columns[index]
        sums, of_levels = np.split(total[1:], [len(column.levels) or len(total)])
        margin = Margin(column, complete, sums, of_levels, int(total[0]))
        has_terms = column.levels and index in model.predictors
        margins.append(margin.merging(federation.policies.fewest_shown) if has_terms else margin)
    mean_weight = float(from_wide(mass) / complete) if len(mass) else 1.0
    dropped = eligible - complete
    return ModelMargins(
        federation, margins, complete, dropped, people, events, mean_weight, imputed, follow_up
    )
