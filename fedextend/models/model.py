"""A regression as it was asked for, checked against the schema before any site is asked."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from fedextend import catalogue, options
from fedextend.errors import OptionError, SchemaError, listed
from fedextend.federation.federation import Federation
from fedextend.protocol import queries
from fedextend.protocol.schema import Column, Schema
from fedextend.protocol.spelling import label_key
from fedextend.stats.families import (
    FAMILIES,
    Conditional,
    Cox,
    Family,
    Linear,
    Logistic,
    Ordinal,
    Poisson,
)


@dataclass(frozen=True)
class Model:
    """Columns are indices of the schema."""

    outcome: int
    predictors: tuple[int, ...]
    family: type[Family]
    site_intercepts: bool = True
    # Whether the first predictor is an exposure, for which the others are adjusted.
    has_exposure: bool = False
    curved: frozenset[int] = frozenset()
    # For some predictors, the code of the level that the others are compared with.
    references: Mapping[int, int] = field(default_factory=dict)
    person_time: int | None = None
    # A column and the code of a level, if only those rows count.
    subgroup: tuple[int, int] | None = None
    # Whether a straight line that clearly misfits is refitted as a curve.
    seeks_curves: bool = False
    # Whether incomplete rows were meant to count, and how their values are drawn if they can be.
    wants_all_rows: bool = False
    imputation: queries.Imputation | None = None

    @property
    def columns(self) -> tuple[int, ...]:
        """The item of its queries."""
        time = () if self.person_time is None else (self.person_time,)
        return (self.outcome, *self.predictors, *time, *(self.subgroup or ())[:1])


def model_of(
    federation: Federation,
    outcome: object,
    predictors: Sequence[object],
    family: str = "auto",
    *,
    site_intercepts: bool = True,
    has_exposure: bool = False,
    curved: object = None,
    reference: Mapping[str, object] | None = None,
    person_time: object = None,
) -> Model:
    # Matched sets choose the conditional model, and nothing else does.
    options.one_of(
        "family", family, ("auto", *(n for n, f in FAMILIES.items() if not f.is_matched))
    )
    schema = federation.schema
    timed = [] if person_time is None else [person_time]
    first, *others = columns_named(federation, [outcome, *predictors, *timed])
    check_predictors(schema, others)
    time = others.pop() if timed else None
    chosen = _family_of(schema, first, "poisson" if timed and family == "auto" else family)
    if schema.roles.matched:
        if chosen is not Logistic or not site_intercepts:
            raise OptionError(
                "Matched sets give a conditional logistic regression. Its outcome has two levels, "
                "for cases and controls, and it takes no other family or intercept. For another "
                "model, give the set as the cluster (--cluster)."
            )
        chosen = Conditional
    if time is not None:
        _check_person_time(schema, first, schema.columns[time], chosen)
    if family == "auto" and chosen.is_least_squares and schema.levels[first]:
        text = (
            f"The levels of the outcome {schema.names[first]!r} are read as numbers, in a linear "
            'model. If they are grades, use family="ordinal". If they are only codes, merge them '
            "into two in a codebook."
        )
        federation.notes.add(catalogue.LEVELS_AS_NUMBERS.of(schema.names[first], text))
    if chosen.has_baseline and not site_intercepts:
        raise OptionError(
            "A Cox model has a baseline hazard for each site, since no risk set may leave one. "
            'Keep site_intercepts, or use family="poisson" for a constant rate.'
        )
    bent = frozenset(map(federation.index_of, as_names("curved", () if curved is None else curved)))
    check_curved(schema, bent, others)
    references = {}
    for name, level in (reference or {}).items():
        column = federation.index_of(name)
        if column not in others:
            raise OptionError(f"reference names {name!r}, which is not among the predictors.")
        references[column] = _code_of(schema.columns[column], level)
    return Model(
        first,
        tuple(others),
        chosen,
        site_intercepts,
        has_exposure,
        bent,
        references,
        time,
        seeks_curves=curved is None or bool(bent),
    )


def check_predictors(schema: Schema, columns: Iterable[int]) -> None:
    if late := [schema.names[column] for column in columns if schema.is_survival(column)]:
        raise OptionError(f"{listed(late)} is a time to an event, which can only be the outcome.")


def check_curved(schema: Schema, curved: Iterable[int], predictors: Collection[int]) -> None:
    if wrong := sorted(schema.names[c] for c in curved if c not in predictors or schema.levels[c]):
        raise OptionError(
            f"curved names {listed(wrong)}, which is not a continuous predictor of this model. Add "
            "it to the model, or declare it continuous."
        )


def event_of(schema: Schema, model: Model) -> str | None:
    """The value of the outcome whose risk, rate or hazard is meant."""
    column = schema.columns[model.outcome]
    if survival := schema.outcomes.get(model.outcome):
        return f"{survival.event.name!r} being {survival.event.levels[survival.event_level]!r}"
    counts_words = model.family.is_count and _has_words(column)
    is_binary = model.family.gives_risks or model.family.is_matched
    return repr(column.levels[1]) if is_binary or counts_words else None


def as_names(parameter: str, given: object) -> list[object]:
    """One name, or several. A set is sorted, so that the hash seed does not order the terms."""
    if isinstance(given, str):
        return [given]
    if not isinstance(given, Iterable):
        raise OptionError(f"{parameter} must be a list of column names; got {given!r}.")
    return sorted(given, key=str) if isinstance(given, set | frozenset) else list(given)


def columns_named(federation: Federation, variables: Sequence[object]) -> tuple[int, ...]:
    columns = tuple(map(federation.index_of, variables))
    if repeated := sorted({federation.schema.names[c] for c in columns if columns.count(c) > 1}):
        raise OptionError(f"The model names {listed(repeated)} twice. Give each column one role.")
    federation.suitability.require_usable(columns)
    return columns


def _family_of(schema: Schema, outcome: int, asked: str) -> type[Family]:
    """The family that was asked for, if the outcome suits it, or else the one that does."""
    column, family = schema.columns[outcome], FAMILIES.get(asked)
    name, levels = column.name, column.levels
    if schema.is_survival(outcome):
        if family not in (None, Cox, Poisson):
            raise SchemaError(f'{name!r} is a time to an event. Use family="cox" or "poisson".')
        return family or Cox
    if family is Cox:
        raise SchemaError(
            f"A Cox model needs a time to an event, and {name!r} is none. Declare one with "
            'survival={"name": ("time", "event")} (--survival).'
        )
    in_words = len(levels) > 2 and not queries.level_numbers(levels)
    in_order = (column.ordered or not in_words) and not column.gap_level
    family = family or (Logistic if len(levels) == 2 else Ordinal if in_words else Linear)
    if not levels and (family.gives_risks or family.has_thresholds):
        raise SchemaError(
            f"The {asked} model needs an outcome with levels, and {name!r} is continuous. Use "
            'family="linear".'
        )
    suits = in_order if family.has_thresholds else not in_words
    if levels and (not suits or len(levels) < 2 or (family.gives_risks and len(levels) > 2)):
        others = "" if family.gives_risks else " or be a number"
        raise SchemaError(
            f"The outcome {name!r} has the levels {listed(levels)}, and must have two{others}. In "
            "a codebook, merge them, or list them in order as ordinal for a proportional-odds "
            "model."
        )
    return family


def _check_person_time(schema: Schema, outcome: int, time: Column, family: type[Family]) -> None:
    if schema.is_survival(outcome):
        raise OptionError(
            f"{schema.names[outcome]!r} has its own follow-up. For a rate, leave out person_time "
            'and use family="poisson".'
        )
    if not family.is_count:
        raise OptionError(f"person_time is for rates, and does not go with a {family.name} model.")
    if time.cuts is not None or _has_words(time):
        raise SchemaError(
            f"The person-time {time.name!r} must be a number. Declare it continuous, without bins."
        )


def _has_words(column: Column) -> bool:
    return any(isinstance(level, str) for level in column.levels)


def _code_of(column: Column, level: object) -> int:
    for spelt in (str, label_key):
        keys = list(map(spelt, column.levels))
        if spelt(str(level)) in keys:
            return keys.index(spelt(str(level)))
    has = f"has the levels {listed(column.levels)}" if column.levels else "is continuous"
    raise OptionError(f"The reference {level!r} is no level of {column.name!r}, which {has}.")
