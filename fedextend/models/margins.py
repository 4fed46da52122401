"""The first round of a regression, which settles its sites and sizes up its complete rows."""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from fedextend.arrays import Integers
from fedextend.errors import PolicyError, listed
from fedextend.federation import releases
from fedextend.federation.federation import Federation
from fedextend.federation.participation import without_refusers
from fedextend.federation.spreads import wide_root
from fedextend.models.model import Model
from fedextend.models.rounds import Ask, Task
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import WIDE_LIMBS, from_wide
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
    # The sites within which it varies. None if they are too old to say.
    varies_at: int | None

    def moments(self, within: bool = False) -> tuple[float, float]:
        """The mean, and the spread in the study or within its sites."""
        if self.column.levels:
            numbers = np.array(queries.level_numbers(self.column.levels))
            mean = float(self.sums @ numbers / self.rows)
            return mean, float(np.sqrt(self.sums @ (numbers - mean) ** 2 / self.rows))
        total, of_means, squares = map(from_wide, self.sums.reshape(3, WIDE_LIMBS))
        if not within:
            squares += max(of_means - total**2 / self.rows, Fraction(0))
        # Less than the square of any double is what the wide numbers' own rounding leaves.
        variance = squares / self.rows if squares > Fraction(1, 2**2180) else Fraction(0)
        return float(total / self.rows), wide_root(variance)

    @property
    def is_set_by_site(self) -> bool:
        """Whether it differs between the sites, and within none."""
        if self.varies_at != 0:
            return False
        return bool(np.count_nonzero(self.sums) > 1 if self.column.levels else self.moments()[1])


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

    @property
    def fewest_shown(self) -> int:
        """The smallest group whose own total the sites' policies would have shown."""
        capacities = [own.capacity for own in self.federation.descriptions.values()]
        return max([1, *(max(own.min_rows, own.min_cell) for own in capacities)])


def margins_of(federation: Federation, model: Model) -> Task[ModelMargins]:
    """One round, and one more if sites must be left out."""
    asked = _queries(federation, model)
    try:
        answers = yield Ask(federation, asked)
    except PolicyError as refusal:
        channel, caveats = without_refusers(
            federation.channel,
            federation.aggregation,
            refusal,
            _only_complete_rows(federation, model),
        )
        federation = federation.among(channel.sites)
        federation.note(*caveats)
        try:
            answers = yield Ask(federation, asked)
        except PolicyError as obstacle:
            refusal.args = (f"{refusal} It cannot be left out. {obstacle}",)
            raise refusal from None
    return _read(federation, model, *answers)


def _only_complete_rows(federation: Federation, model: Model) -> str:
    names = listed(federation.schema.names[own] for own in (model.outcome, *model.predictors))
    return (
        f"First check for missing values: only rows that have all of {names} count. If a site "
        "lacks one of those, choose a model without it (for an effect, with adjust_for)."
    )


def _queries(federation: Federation, model: Model) -> list[queries.Query]:
    family, extra = model.family, len(CURVED_DEGREES) * len(model.curved)
    extra += family.has_thresholds * max(int(federation.schema.levels[model.outcome]) - 2, 0)
    needs = {
        "for curved terms": bool(model.curved),
        "for person-time": model.person_time is not None,
        "for subgroups": model.subgroup is not None,
        "for a proportional-odds model": family.has_thresholds,
    }
    for purpose in filter(needs.get, needs):
        releases.require(queries.CompleteSizes, federation.descriptions, purpose)
    kinds: list[Any] = [queries.CompleteMargins]
    if not releases.too_old_for(queries.CompleteSizes, federation.descriptions):
        kinds.append(queries.CompleteSizes)
    item, level = queries.padded([model.columns]), model.subgroup and model.subgroup[1]
    return [kind(item, subgroup=level, extra_terms=extra) for kind in kinds]


def _read(
    federation: Federation, model: Model, answer: Integers, sizes: Integers | None = None
) -> ModelMargins:
    columns = [federation.schema.columns[column] for column in model.columns]
    ends = np.cumsum([len(column.levels) or 3 * WIDE_LIMBS for column in columns])
    (everyone, rows), sums = answer[:2].tolist(), np.split(answer[2:], ends[:-1])
    found = [
        Margin(column, rows, own, own, None) for column, own in zip(columns, sums, strict=True)
    ]
    if sizes is None:
        return ModelMargins(federation, found, rows, everyone - rows, rows, 0, 1.0)
    *parts, mass = np.split(sizes[2:], np.cumsum([1 + len(column.levels) for column in columns]))
    found = [
        margin._replace(varies_at=int(own[0]), people=own[1:])
        for margin, own in zip(found, parts, strict=True)
    ]
    mean_weight = float(from_wide(mass) / rows) if len(mass) else 1.0
    people, events = sizes[:2].tolist()
    return ModelMargins(federation, found, rows, everyone - rows, people, events, mean_weight)
