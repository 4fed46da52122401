"""Regression over the sites."""

import html
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import stats

from fedextend import catalogue, options
from fedextend.arrays import Reals
from fedextend.caveats import Caveat, caveat_table, of_kind, warn_of
from fedextend.errors import OptionError, counted
from fedextend.federation.federation import Federation
from fedextend.federation.quality.shapes import about_extremes, shapes_of
from fedextend.federation.rounds import alone
from fedextend.models.design import Design
from fedextend.models.fitting import Fit, fit_of
from fedextend.models.inference import errors_of
from fedextend.models.model import Model, as_names, model_of
from fedextend.opening.federating import Tables, as_federation
from fedextend.protocol.spelling import Label
from fedextend.stats.covariance import Allowance, model_covariance, sandwich_covariance
from fedextend.stats.families import FAMILIES
from fedextend.stats.newton import Step

# Of the deviance over its degrees of freedom.
_OVERDISPERSED = 1.5


@dataclass(frozen=True, eq=False, repr=False)
class Regression:
    """What :func:`regress` gives. Its names are those of statsmodels.

    Attributes
    ----------
    params, bse, tvalues, pvalues : Series
        By term, such as "age" or "sex[T.M]". Site intercepts stay at the sites. With clusters or
        weights `bse` is the plain sandwich, and p-values and intervals correct it for their number.
    n, nobs : int
        The complete rows, which were used. `n_dropped` counts the others.
    df_resid : int
    family, outcome : str
    errors : {"model", "sandwich", "clustered"}
    event : str or None
        The values of the outcome whose odds or hazard is modelled.
    references : dict
        For each categorical predictor, the level that the others are compared with.
    sites : list of str
        Those that took part.
    caveats_ : DataFrame
    """

    outcome: str
    family: str
    errors: str
    site_intercepts: bool
    params: pd.Series
    bse: pd.Series
    correlations: Reals
    n: int
    n_dropped: int
    df_resid: int
    sites: list[str]
    caveats: tuple[Caveat, ...]
    event: str | None = None
    references: dict[str, Label | None] = field(default_factory=dict)
    n_clusters: int | None = None
    allowance: Allowance | None = None

    @property
    def nobs(self) -> int:
        return self.n

    @property
    def use_t(self) -> bool:
        exact = FAMILIES[self.family].is_least_squares and self.errors == "model"
        return exact or self.allowance is not None

    @property
    def tvalues(self) -> pd.Series:
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        return pd.Series(2 * self._null.sf(self.tvalues.abs()), self.params.index)

    @property
    def caveats_(self) -> pd.DataFrame:
        return caveat_table(self.caveats)

    @property
    def _null(self) -> stats.rv_continuous:
        if self.allowance is not None:
            return self.allowance.null()
        return stats.t(self.df_resid) if self.use_t else stats.norm()

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The lower and upper ends, in columns 0 and 1."""
        reach = self._null.isf(options.fraction("alpha", alpha) / 2) * self.bse
        return pd.DataFrame({0: self.params - reach, 1: self.params + reach})

    def cov_params(self) -> pd.DataFrame:
        names = self.params.index
        return pd.DataFrame(self.correlations * np.outer(self.bse, self.bse), names, names)

    def summary(self) -> pd.DataFrame:
        """A row for each term."""
        letter, ends = "t" if self.use_t else "z", self.conf_int()
        table = {"coef": self.params, "std err": self.bse, letter: self.tvalues}
        return pd.DataFrame(
            table | {f"P>|{letter}|": self.pvalues, "[0.025": ends[0], "0.975]": ends[1]}
        )

    def _heading(self) -> str:
        family = FAMILIES[self.family]
        own = "a baseline hazard" if family.has_baseline else "an intercept"
        intercepts = f"{own} for each site" if self.site_intercepts else "one intercept"
        clusters = f" ({counted(self.n_clusters, 'cluster')})" if self.n_clusters else ""
        text = (
            f"{self.family.capitalize()} regression of {self.outcome!r} on {self.n:,} complete "
            f"rows at {counted(len(self.sites), 'site')}, with {intercepts} and "
            f"{self.errors} errors{clusters}."
        )
        if family.has_thresholds:
            text += " The odds are of a higher level."
        elif self.event:
            text += f" The event is {self.event}."
        named = [f"{level!r} for {name!r}" for name, level in self.references.items()]
        return text + f" The reference is {', '.join(named)}." * bool(named)

    def __repr__(self) -> str:
        table = self.summary().to_string(float_format="{:.4g}".format)
        return "\n".join([self._heading(), table, *(f"Caveat: {c.message}" for c in self.caveats)])

    def _repr_html_(self) -> str:
        table = self.summary().to_html(float_format="{:.4g}".format)
        caveats = "".join(f"<p>Caveat: {html.escape(c.message)}</p>" for c in self.caveats)
        return f"<div><p><b>{html.escape(self._heading())}</b></p>{table}{caveats}</div>"


def regress(
    fed: Federation | Tables,
    outcome: str,
    predictors: Sequence[str] | str,
    family: str = "auto",
    *,
    site_intercepts: bool = True,
    errors: str = "model",
    person_time: str | None = None,
    curved: Sequence[str] | str | None = None,
    reference: Mapping[str, object] | None = None,
) -> Regression:
    """Fit a regression to the complete rows of all sites, as if they were pooled.

    Parameters
    ----------
    fed : Federation, or anything that `federate` takes
    outcome : str
    predictors : list of str
        A categorical or ordinal one has a term for each level but its reference.
    family : {"auto", "linear", "logistic", "poisson", "ordinal", "cox"}
        By default Cox for a time to an event, Poisson with `person_time`, logistic for two levels,
        whose second is the event, ordinal (proportional odds) for ordered words, and else linear.
    site_intercepts : bool
        Whether each site has its own intercept, which removes confounding by site.
    errors : {"model", "sandwich"}
        Sandwich errors (HC0) hold even if the model's variance is wrong. A study with clusters or
        weights always gets them, summed within clusters.
    person_time : str, optional
        The column that a count is a rate of: time at risk, or an expected count.
    curved : list of str, optional
        Continuous predictors that act along a curve. Each gets two more terms.
    reference : dict, optional
        For a predictor, the level that the others are compared with. By default its first.

    Examples
    --------
    >>> from fedextend.datasets import example_study
    >>> sites = example_study().sites
    >>> regress(sites, "cough", ["smoking"]).n
    6000
    """
    options.one_of("errors", errors, ("model", "sandwich"))
    options.one_of("site_intercepts", site_intercepts, (True, False))
    if not (names := as_names("predictors", predictors)):
        raise OptionError("predictors must name at least one column.")
    if not isinstance(reference, Mapping | None):
        raise OptionError(f"reference must map columns to levels; got {reference!r}.")
    with collecting_caveats(fed) as (federation, caveats):
        model = model_of(
            federation,
            outcome,
            names,
            family,
            site_intercepts=bool(site_intercepts),
            curved=curved,
            reference=reference,
            person_time=person_time,
        )
        keep_own_caveats(federation, caveats, [federation.schema.names[c] for c in model.columns])
        note_levels_as_numbers(federation, model, family)
        fit = alone(fit_of(federation, model))
        design, clustered = fit.design, fit.design.is_clustered or federation.schema.is_clustered
        robust = errors == "sandwich" or clustered or not design.rows_are_alike
        (step, meat, *_), allowance, _ = alone(errors_of(fit, products=robust))
        covariance = sandwich_covariance(step, meat) if robust else _by_the_model(design, step)
    params, bse, correlations = _in_own_units(fit, fit.coefficients + step.move(), covariance)
    if allowance and not design.model.site_intercepts:
        allowance = Allowance(*np.roll(allowance, 1, axis=1))
    return Regression(
        design.outcome,
        design.family.name,
        "clustered" if clustered else "sandwich" if robust else "model",
        design.model.site_intercepts,
        params,
        bse,
        correlations,
        design.rows,
        design.margins.dropped,
        design.dof,
        design.federation.sites,
        tuple(caveats),
        design.event,
        {term.variable: term.reference for term in design.terms if term.level is not None},
        design.clusters if clustered else None,
        allowance,
    )


@contextmanager
def collecting_caveats(source: Federation | Tables) -> Iterator[tuple[Federation, list[Caveat]]]:
    """The federation, and the list of its caveats. The new ones are warned of at the end."""
    federation = as_federation(source)
    caveats = list(federation.caveats)
    federation = federation.noting(caveats)
    federation.notes.add(
        *of_kind(federation.agreement.caveats, catalogue.DUPLICATE_SITES, catalogue.DUPLICATE_ROWS)
    )
    yield federation, caveats
    warn_of([caveat for caveat in caveats if caveat not in federation.caveats])


def keep_own_caveats(
    federation: Federation, caveats: list[Caveat], names: Sequence[object]
) -> None:
    """Of what was noticed while the sites agreed their columns, keep what bears on these.

    Also notes any of them whose spread lies in a few rows.
    """
    columns = sorted(set(map(federation.index_of, names)))
    used = {federation.schema.names[column] for column in columns}
    for own in filter(None, map(federation.schema.outcomes.get, columns)):
        used |= {column.name for column in own.columns}
    caveats[:] = [
        own
        for own in caveats
        if own.kind != catalogue.READING.name
        or not own.variables
        or used.intersection(own.variables)
    ]
    federation.notes.add(*federation.cautions_for(used))
    federation.notes.add(*about_extremes(federation.schema.names, shapes_of(federation, columns)))


def note_levels_as_numbers(federation: Federation, model: Model, asked_family: str) -> None:
    outcome = federation.schema.columns[model.outcome]
    if asked_family == "auto" and model.family.is_least_squares and outcome.levels:
        text = (
            f"The levels of the outcome {outcome.name!r} are read as numbers, in a linear model. "
            'If they are grades, use family="ordinal". If they are only codes, merge them into two '
            "in a codebook."
        )
        federation.notes.add(catalogue.LEVELS_AS_NUMBERS.of(outcome.name, text))


def _by_the_model(design: Design, step: Step) -> Reals:
    counts = design.family.is_count and design.time_place != 0
    if counts and step.deviance * design.scale > max(
        _OVERDISPERSED * design.dof, stats.chi2.isf(1e-3, design.dof)
    ):
        text = (
            f"{design.outcome!r} varies more than a Poisson count does, so the model's errors are "
            'too small. Use errors="sandwich".'
        )
        design.federation.notes.add(catalogue.OVERDISPERSED.of(design.outcome, text))
    dispersion = step.deviance / design.dof if design.family.is_least_squares else 1 / design.scale
    return model_covariance(step, dispersion)


def _in_own_units(
    fit: Fit, coefficients: Reals, covariance: Reals
) -> tuple[pd.Series, pd.Series, Reals]:
    design, linear = fit.design, fit.design.family.is_least_squares
    names, unit = [term.name for term in design.terms], design.scale if linear else 1.0
    units = [unit if term.is_curved else unit / term.scale for term in design.terms]
    mixing, infinite = np.eye(design.n_slopes, design.width), fit.infinite[: design.n_slopes]
    shifts = np.zeros(design.n_slopes)
    if not design.model.site_intercepts:
        shifted = [0 if term.is_curved else -term.centre / term.scale for term in design.terms]
        mixing[-1, : len(shifted)] = shifted
        mixing, infinite = np.roll(mixing, 1, axis=0), np.roll(infinite, 1)
        names, units = ["Intercept", *names], [unit, *units]
        shifts[0] = design.centre if linear else np.log(design.scale / design.time_unit)
    covariance = mixing @ covariance @ mixing.T
    # The units come last, since their squares may be out of range.
    spreads = np.where(infinite, np.nan, np.sqrt(np.maximum(np.diag(covariance), 1e-300)))
    params = np.where(infinite, np.nan, mixing @ coefficients * units + shifts)
    correlations = covariance / np.outer(spreads, spreads)
    return pd.Series(params, names), pd.Series(spreads * units, names), correlations
