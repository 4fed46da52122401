"""Regression over the sites."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from fedextend import options
from fedextend.arrays import Flags, Reals
from fedextend.caveats import Caveat, caveat_table
from fedextend.errors import OptionError, PolicyError, counted
from fedextend.federation.federation import Federation
from fedextend.federation.rounds import alone
from fedextend.figures import number
from fedextend.models.design import Design
from fedextend.models.imputation import imputing
from fedextend.models.inference import errors_of
from fedextend.models.model import Model, as_names, event_of, model_of
from fedextend.models.noting import collecting_caveats, keep_caveats_on
from fedextend.models.private.fitting import fit_privately
from fedextend.models.selection import best_fit
from fedextend.models.terms import Term
from fedextend.opening.federating import Tables
from fedextend.protocol.spelling import Label
from fedextend.stats.covariance import Allowance
from fedextend.stats.families import FAMILIES
from fedextend.stats.newton import Step

_in_a_table = partial(number, digits=4)


@dataclass(frozen=True, eq=False, repr=False)
class Regression:
    """What :func:`regress` gives. Its names are those of statsmodels.

    Attributes
    ----------
    params, bse, tvalues, pvalues : Series
        By term, such as "age" or "sex[T.M]". Site intercepts stay at the sites. With clusters or
        weights `bse` is the plain sandwich, and p-values and intervals correct it for their number.
    n, nobs : int
        The rows that were used, of which `n_imputed` lacked a value. `n_dropped` counts the others.
    df_resid : int
    family, outcome : str
    errors : {"robust", "model", "sandwich", "clustered", "private"}
        Private ones are robust, and count the noise. `n` is then a rough count of people.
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
    event: str | None
    references: dict[str, Label | None]
    n_clusters: int | None
    allowance: Allowance | None
    n_imputed: int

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
        level = "a baseline hazard" if family.has_baseline else "an intercept"
        intercepts = f"{level} for each site" if self.site_intercepts else "one intercept"
        if family.is_matched:
            intercepts = "a stratum for each matched set"
        clusters = f" ({counted(self.n_clusters, 'cluster')})" if self.n_clusters else ""
        rows = rows_in_words(self.n, self.n_imputed)
        if self.errors == "private":
            rows = f"about {self.n:,} people"
        name = "Conditional logistic" if family.is_matched else self.family.capitalize()
        text = (
            f"{name} regression of {self.outcome!r} on {rows} at "
            f"{counted(len(self.sites), 'site')}, with {intercepts} and "
            f"{self.errors} errors{clusters}."
        )
        if family.has_thresholds:
            text += " The odds are of a higher level."
        elif self.event:
            text += f" The event is {self.event}."
        named = [f"{level!r} for {name!r}" for name, level in self.references.items()]
        return f"{text} The reference is {', '.join(named)}." if named else text

    def __repr__(self) -> str:
        table = self.summary().to_string(float_format=_in_a_table)
        return "\n".join([self._heading(), table, *(f"Caveat: {c.message}" for c in self.caveats)])

    def _repr_html_(self) -> str:
        table = self.summary().to_html(float_format=_in_a_table)
        caveats = "".join(f"<p>Caveat: {html.escape(c.message)}</p>" for c in self.caveats)
        return f"<div><p><b>{html.escape(self._heading())}</b></p>{table}{caveats}</div>"


def rows_in_words(rows: int, imputed: int, kind: str = "") -> str:
    """The rows that a fit rests on."""
    if imputed:
        return f"{rows:,} {kind}rows ({imputed:,} with imputed values)"
    return f"{rows:,} {kind}complete rows"


def regress(
    fed: Federation | Tables,
    outcome: str,
    predictors: Sequence[str] | str,
    family: str = "auto",
    *,
    site_intercepts: bool = True,
    errors: str = "robust",
    person_time: str | None = None,
    curved: Sequence[str] | str | None = None,
    reference: Mapping[str, object] | None = None,
    complete_rows: bool = False,
) -> Regression:
    """Fit a regression to the rows of all sites, as if they were pooled.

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
    errors : {"robust", "sandwich", "model"}
        Robust errors hold even if the model's variance is wrong: they are the sandwich (HC0),
        corrected for leverage. With clusters, weights or imputed values, "model" gives them too.
    person_time : str, optional
        The column that a count is a rate of: time at risk, or an expected count.
    curved : list of str, optional
        Continuous predictors that act along a curve. Each gets two more terms. So does one whose
        straight line clearly misfits, unless the list is empty.
    reference : dict, optional
        For a predictor, the level that the others are compared with. By default its first that
        is not rare.
    complete_rows : bool
        Whether to leave out the rows with a missing value. By default the sites impute it.

    Examples
    --------
    >>> from fedextend.datasets import example_study
    >>> sites = example_study().sites
    >>> regress(sites, "cough", ["smoking"]).n
    6000
    """
    options.one_of("errors", errors, ("robust", "model", "sandwich"))
    options.one_of("complete_rows", complete_rows, (True, False))
    options.one_of("site_intercepts", site_intercepts, (True, False))
    names = as_names("predictors", predictors)
    if not names:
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
        keep_caveats_on(federation, caveats, model.columns)
        if federation.policies.are_private:
            return _under_budget(federation, model, caveats)
        if not complete_rows:
            (model,) = imputing(federation, [model])
        fit, _ = alone(best_fit(federation, model))
        design, clustered = fit.design, fit.design.is_clustered or federation.schema.is_clustered
        if clustered or not design.rows_are_alike:
            errors = "clustered" if clustered else "sandwich"
        elif errors == "model" and design.margins.imputed:
            errors = "robust"
        corrected = errors == "robust" or not design.rows_are_alike
        (step, meat, *_), allowance, _ = alone(
            errors_of(fit, corrected=corrected, products=errors != "model")
        )
        covariance = _by_the_model(design, step) if errors == "model" else step.sandwich(meat)
    linear = design.family.is_least_squares
    level = design.centre if linear else np.log(design.scale / design.time_unit)
    figures = fit.coefficients + step.move(), covariance, fit.infinite[: design.n_slopes]
    params, bse, correlations = _in_column_units(
        design.model, design.terms, design.outcome_unit, level, *figures
    )
    if allowance and not design.model.site_intercepts:
        allowance = Allowance(*np.roll(allowance, 1, axis=1))
    if allowance and errors == "robust":
        bse, allowance = bse * allowance.widening, Allowance(np.ones(len(bse)), allowance.dof)
    return Regression(
        design.outcome,
        design.family.name,
        errors,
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
        design.margins.imputed,
    )


def _under_budget(federation: Federation, model: Model, caveats: list[Caveat]) -> Regression:
    """Its errors are always robust, and count the noise."""
    if not federation.policies.give_private_models or model.family.has_thresholds:
        raise PolicyError(
            'Under a privacy budget, regress needs a plan with "effects" among its methods, and a '
            "linear, logistic, Poisson or hazard model.",
            "epsilon",
        )
    if not model.site_intercepts and federation.schema.is_survival(model.outcome):
        raise OptionError("Under a privacy budget, a time to an event needs site_intercepts.")
    fit = fit_privately(federation, model)
    start, dof, people = fit.start, fit.dof, round(fit.arms.people.sum())
    level = start.centre if model.family.is_least_squares else np.log(start.scale / start.time_unit)
    figures = fit.coefficients, fit.covariance, ~fit.estimated
    params, bse, correlations = _in_column_units(
        model, fit.terms, fit.outcome_unit, level, *figures
    )
    return Regression(
        federation.schema.names[model.outcome],
        model.family.name,
        "private",
        model.site_intercepts,
        params,
        bse,
        correlations,
        people,
        0,
        people - len(params),
        federation.sites,
        tuple(caveats),
        event_of(federation.schema, model),
        {term.variable: term.reference for term in fit.terms if term.level is not None},
        None,
        Allowance(np.ones(len(dof)), np.roll(dof, not model.site_intercepts)),
        0,
    )


def _by_the_model(design: Design, step: Step) -> Reals:
    """The dispersion times the inverse information."""
    dispersion = step.deviance / design.dof if design.family.is_least_squares else 1 / design.scale
    return dispersion * step.bread


def _in_column_units(
    model: Model,
    terms: Sequence[Term],
    unit: float,
    level: float,
    coefficients: Reals,
    covariance: Reals,
    infinite: Flags,
) -> tuple[pd.Series, pd.Series, Reals]:
    """The coefficients, their errors and their correlations. An intercept comes first.

    The linear predictor is in the outcome's `unit`, and is counted from its `level`.
    """
    names = [term.name for term in terms]
    units = [unit if term.is_curved else unit / term.scale for term in terms]
    mixing, shifts = np.eye(len(infinite), len(coefficients)), np.zeros(len(infinite))
    if not model.site_intercepts:
        shifted = [0 if term.is_curved else -term.centre / term.scale for term in terms]
        mixing[-1, : len(shifted)] = shifted
        mixing, infinite = np.roll(mixing, 1, axis=0), np.roll(infinite, 1)
        names, units, shifts[0] = ["Intercept", *names], [unit, *units], level
    covariance = mixing @ covariance @ mixing.T
    # The units come last, since their squares may be out of range.
    spreads = np.where(infinite, np.nan, np.sqrt(np.maximum(np.diag(covariance), 1e-300)))
    params = np.where(infinite, np.nan, mixing @ coefficients * units + shifts)
    correlations = covariance / np.outer(spreads, spreads)
    return pd.Series(params, names), pd.Series(spreads * units, names), correlations
