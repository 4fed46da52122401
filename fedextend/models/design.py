"""Settles a regression before it is fitted: its sites, its family, its terms and their scales."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, TypeVar

import numpy as np

from fedextend.arrays import Integers, Reals
from fedextend.caveats import Caveat
from fedextend.errors import OptionError, PolicyError, SchemaError, listed
from fedextend.federation.federation import Federation
from fedextend.federation.participation import without_refusers
from fedextend.federation.spreads import wide_root
from fedextend.protocol import queries
from fedextend.protocol.fixed_point import WIDE_LIMBS, from_wide
from fedextend.protocol.schema import Column
from fedextend.protocol.spelling import Label
from fedextend.stats.families import FAMILIES, Family, Linear, Logistic

Asked = TypeVar("Asked", bound=queries.Regression)

_FEW_ROWS = 10
_NOTABLE_LOSS = 0.05


class Term(NamedTuple):
    """A number, or the indicator of a level against the `reference`."""

    variable: str
    place: int
    centre: float
    scale: float
    code: int = queries.PAD
    level: Label | None = None
    reference: Label | None = None

    @property
    def name(self) -> str:
        """As in a formula of statsmodels."""
        return self.variable if self.level is None else f"{self.variable}[T.{self.level}]"


@dataclass(frozen=True)
class Design:
    """`federation` has only the sites that take part. The outcome has a `centre` and a `scale`."""

    federation: Federation
    columns: tuple[int, ...]
    family: type[Family]
    site_intercepts: bool
    centre: float
    scale: float
    terms: tuple[Term, ...]
    rows: int
    dropped: int

    @property
    def outcome(self) -> str:
        return self.federation.schema.names[self.columns[0]]

    @property
    def width(self) -> int:
        return len(self.terms) + (not self.site_intercepts)

    @property
    def dof(self) -> int:
        return self.rows - self.width - self.site_intercepts * len(self.federation.roster)

    def query(self, kind: type[Asked], coefficients: Reals, exposed: int = 0) -> Asked:
        return kind(
            queries.padded([self.columns]),
            self.family.name,  # type: ignore[arg-type]
            self.site_intercepts,
            queries.padded([(term.place, term.code) for term in self.terms]),
            np.array([(self.centre, self.scale), *((t.centre, t.scale) for t in self.terms)]),
            coefficients[:, None],
            exposed,
        )


def family_of(column: Column, name: str = "auto") -> type[Family]:
    """The family that was asked for, if the outcome suits it, or else the one that does."""
    levels = column.levels
    family = FAMILIES.get(name, Logistic if len(levels) == 2 else Linear)
    if levels and len(levels) != 2 and (family.gives_risks or not queries.level_numbers(levels)):
        raise SchemaError(
            f"The outcome {column.name!r} has the levels {listed(levels)}, and must have two"
            f"{'' if family.gives_risks else ' or be a number'}. Merge levels in a codebook."
        )
    if family.gives_risks and not levels:
        raise SchemaError(
            f"A {name} model needs an outcome of two levels, and {column.name!r} is continuous. "
            'Use family="linear".'
        )
    return family


def columns_named(federation: Federation, variables: Sequence[object]) -> tuple[int, ...]:
    columns = tuple(map(federation.index_of, variables))
    if repeated := sorted({federation.schema.names[c] for c in columns if columns.count(c) > 1}):
        raise OptionError(f"The model names {listed(repeated)} twice. Give each column one role.")
    federation.suitability.require_usable(columns)
    return columns


def design_of(
    federation: Federation, columns: tuple[int, ...], asked: str, site_intercepts: bool = True
) -> Design:
    """One round, and one more if sites must be left out. The outcome is the first column."""
    described = [federation.schema.columns[column] for column in columns]
    outcome, family = described[0], family_of(described[0], asked)
    if asked == "auto" and family.is_least_squares and outcome.levels:
        text = (
            f"The levels of the outcome {outcome.name!r} are read as numbers, in a linear model. "
            "If they are only codes, merge them into two in a codebook."
        )
        federation.note(Caveat("levels_as_numbers", (outcome.name,), (), text))
    federation, answer = _margins(federation, columns)
    ends = np.cumsum([len(column.levels) or 3 * WIDE_LIMBS for column in described])
    (everyone, rows), margins = answer[:2].tolist(), np.split(answer[2:], ends[:-1])
    centre, scale = _outcome_scale(federation, outcome, margins[0], rows, family, site_intercepts)
    terms = [
        term
        for place in range(1, len(columns))
        for term in _terms(
            federation, described[place], place, margins[place], rows, site_intercepts
        )
    ]
    design = Design(
        federation,
        columns,
        family,
        site_intercepts,
        centre,
        scale,
        tuple(terms),
        rows,
        everyone - rows,
    )
    if not terms:
        raise SchemaError("No predictor varies among the complete rows. Choose others.")
    if design.dof < 1:
        raise SchemaError(
            f"The model has {rows - design.dof} parameters and only {rows} complete rows. Use "
            "fewer variables, or ones with fewer levels and gaps."
        )
    _note_few_rows(design, described, margins[0])
    return design


def _margins(federation: Federation, columns: tuple[int, ...]) -> tuple[Federation, Integers]:
    query = queries.CompleteMargins(queries.padded([columns]))
    try:
        return federation, federation.sum(query)[0]
    except PolicyError as refusal:
        channel, caveats = without_refusers(federation.channel, federation.aggregation, refusal)
        federation = federation.among(channel.sites)
        federation.note(*caveats)
        try:
            return federation, federation.sum(query)[0]
        except PolicyError as obstacle:
            refusal.args = (f"{refusal} It cannot be left out. {obstacle}",)
            raise refusal from None


def _fewest_shown(federation: Federation) -> int:
    """The smallest group whose own total the sites' policies would have shown."""
    capacities = [own.capacity for own in federation.descriptions.values()]
    return max([1, *(max(own.min_rows, own.min_cell) for own in capacities)])


def _moments(limbs: Integers, rows: int, within: bool) -> tuple[float, float]:
    """The mean, and the spread that bears on a slope."""
    total, of_means, squares = map(from_wide, limbs.reshape(3, WIDE_LIMBS))
    if not within:
        squares += max(of_means - total**2 / rows, Fraction(0))
    # Less than the square of any double is what the wide numbers' own rounding leaves.
    variance = squares / rows if squares > Fraction(1, 2**2180) else Fraction(0)
    return float(total / rows), wide_root(variance)


def _outcome_scale(
    federation: Federation,
    column: Column,
    margin: Integers,
    rows: int,
    family: type[Family],
    within: bool,
) -> tuple[float, float]:
    if column.levels:
        numbers = np.array([0, 1] if family.gives_risks else queries.level_numbers(column.levels))
        mean = float(margin @ numbers / rows)
        spread = float(np.sqrt(margin @ (numbers - mean) ** 2 / rows))
        if 0 < rows - margin.max() < (fewest := _fewest_shown(federation)):
            raise PolicyError(
                f"The outcome {column.name!r} differs from its commonest level in fewer than "
                f"{fewest} complete rows, whose records a fit would show. Choose another outcome.",
                "min_rows",
            )
    else:
        mean, spread = _moments(margin, rows, within)
    if not spread:
        raise SchemaError(f"The outcome {_does_not_vary(column, within)} Choose another.")
    return mean, family.outcome_scale(mean, spread)


def _does_not_vary(column: Column, within: bool) -> str:
    where = " of any site" if within and not column.levels else ""
    return f"{column.name!r} does not vary among the complete rows{where}."


def _terms(
    federation: Federation, column: Column, place: int, margin: Integers, rows: int, within: bool
) -> list[Term]:
    if not column.levels:
        mean, spread = _moments(margin, rows, within)
        terms = [Term(column.name, place, mean, spread)] if spread else []
    else:
        terms = _level_terms(federation, column, place, margin)
    if not terms:
        text = f"Column {_does_not_vary(column, within)} It is left out of the model."
        if np.count_nonzero(margin) < 2 or not column.levels:
            federation.note(Caveat("constant_column", (column.name,), (), text))
    return terms


def _level_terms(
    federation: Federation, column: Column, place: int, counts: Integers
) -> list[Term]:
    """The row of an indicator is the total of its level's records, so policies bar a rare one."""
    fewest, levels = _fewest_shown(federation), column.levels
    first, *others = np.flatnonzero(counts >= min(fewest, counts.max())).tolist()
    bound = max(fewest, _FEW_ROWS)
    if rare := [code for code, count in enumerate(counts) if 0 < count < bound and code != first]:
        hidden = [levels[code] for code in rare if code not in others]
        fate = (
            f"A fit would show the records of {listed(hidden)}, which is read as {levels[first]!r}."
            if hidden
            else "Intervals that involve it are rough."
        )
        text = (
            f"In column {column.name!r}, level {listed(levels[code] for code in rare)} has fewer "
            f"than {bound} complete rows. {fate} Merge it with a like level in a codebook."
        )
        federation.note(Caveat("rare_levels", (column.name,), (), text))
    spreads = np.sqrt(counts / counts.sum() * (1 - counts / counts.sum())).tolist()
    return [Term(column.name, place, 0, spreads[c], c, levels[c], levels[first]) for c in others]


def _note_few_rows(design: Design, described: list[Column], outcomes: Integers) -> None:
    federation, everyone = design.federation, design.rows + design.dropped
    if design.dropped > _NOTABLE_LOSS * everyone:
        gappy = tuple(column.name for column in described if column.has_gaps)
        text = (
            f"{design.dropped:,} of {everyone:,} rows have a gap in {listed(gappy)} and are not "
            "used. That biases the fit if the gaps depend on the outcome."
        )
        federation.note(Caveat("incomplete_rows", gappy, (), text))
    parameters = design.rows - design.dof
    if design.family.gives_risks and (
        outcomes.min() < 5 * len(design.terms) or design.rows < _FEW_ROWS * parameters
    ):
        text = (
            f"The rarer level of {design.outcome!r} has {outcomes.min():,} rows, which is few for "
            f"{parameters} parameters. Odds ratios lean away from 1 and intervals are rough. Use "
            "fewer variables, or merge small sites."
        )
        federation.note(Caveat("few_events", (design.outcome,), (), text))
