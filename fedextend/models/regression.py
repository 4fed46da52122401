"""Linear, logistic and Poisson regression over the sites."""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from fedextend import options
from fedextend.arrays import Reals
from fedextend.caveats import Caveat, caveat_table
from fedextend.errors import OptionError, counted
from fedextend.federation.federation import Federation
from fedextend.models import fitting
from fedextend.models.design import columns_named, design_of
from fedextend.opening.federating import Tables
from fedextend.protocol import queries
from fedextend.stats.covariance import model_covariance, sandwich_covariance
from fedextend.stats.families import FAMILIES

# Of the deviance over its degrees of freedom.
_OVERDISPERSED = 1.5


@dataclass(frozen=True, eq=False, repr=False)
class Regression:
    """What :func:`regress` gives. Its names are those of statsmodels.

    Attributes
    ----------
    params, bse, tvalues, pvalues : Series
        By term, such as "age" or "sex[T.M]". Site intercepts stay at the sites.
    n, nobs : int
        The complete rows, which were used. `n_dropped` counts the others.
    df_resid : int
    family, errors, outcome : str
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

    @property
    def nobs(self) -> int:
        return self.n

    @property
    def use_t(self) -> bool:
        return FAMILIES[self.family].is_least_squares and self.errors == "model"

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
        intercepts = "an intercept for each site" if self.site_intercepts else "one intercept"
        return (
            f"{self.family.capitalize()} regression of {self.outcome!r} on {self.n:,} complete "
            f"rows at {counted(len(self.sites), 'site')}, with {intercepts} and "
            f"{self.errors} errors"
        )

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
) -> Regression:
    """Fit a generalised linear model to the complete rows of all sites, as if they were pooled.

    Parameters
    ----------
    fed : Federation, or anything that `federate` takes
    outcome : str
    predictors : list of str
        A categorical or ordinal one has a term for each level but its first.
    family : {"auto", "linear", "logistic", "poisson"}
        By default logistic for an outcome of two levels, whose second is the event, else linear.
    site_intercepts : bool
        Whether each site has its own intercept, which removes confounding by site.
    errors : {"model", "sandwich"}
        Sandwich errors (HC0) hold even if the model's variance is wrong.

    Examples
    --------
    >>> from fedextend.datasets import example_study
    >>> sites = example_study().sites
    >>> regress(sites, "cough", ["smoking"]).n
    6000
    """
    options.one_of("family", family, ("auto", *FAMILIES))
    options.one_of("errors", errors, ("model", "sandwich"))
    options.one_of("site_intercepts", site_intercepts, (True, False))
    if not (names := as_names("predictors", predictors)):
        raise OptionError("predictors must name at least one column.")
    with fitting.collecting_caveats(fed) as (federation, caveats):
        columns = columns_named(federation, [outcome, *names])
        fit = fitting.fit(design_of(federation, columns, family, bool(site_intercepts)))
        params, bse, correlations = _in_own_units(fit, *_last_round(fit, errors))
    design = fit.design
    return Regression(
        design.outcome,
        design.family.name,
        errors,
        design.site_intercepts,
        params,
        bse,
        correlations,
        design.rows,
        design.dropped,
        design.dof,
        design.federation.sites,
        tuple(caveats),
    )


def as_names(parameter: str, given: object) -> list[object]:
    """One name, or several. A set is sorted, so that the hash seed does not order the terms."""
    if isinstance(given, str):
        return [given]
    if not isinstance(given, Iterable):
        raise OptionError(f"{parameter} must be a list of column names; got {given!r}.")
    return sorted(given, key=str) if isinstance(given, set | frozenset) else list(given)


def _last_round(fit: fitting.Fit, errors: str) -> tuple[Reals, Reals]:
    """The coefficients and their covariance, on the standardised terms."""
    design, at, _ = fit
    if errors == "sandwich":
        query = design.query(queries.Sandwich, at)
        stepped, scores = design.federation.sum(design.query(queries.NewtonStep, at), query)
        step = fitting.read_step(design, stepped)
        return at + step.move(), sandwich_covariance(step, fitting.read_sandwich(query, scores)[0])
    step = fitting.step_at(design, at)
    dispersion = step.deviance / design.dof if design.family.is_least_squares else 1 / design.scale
    if design.family.is_count and step.deviance * design.scale > max(
        _OVERDISPERSED * design.dof, stats.chi2.isf(1e-3, design.dof)
    ):
        text = (
            f"{design.outcome!r} varies more than a Poisson count does, so the model's errors are "
            'too small. Use errors="sandwich".'
        )
        design.federation.note(Caveat("overdispersed", (design.outcome,), (), text))
    return at + step.move(), model_covariance(step, dispersion)


def _in_own_units(
    fit: fitting.Fit, coefficients: Reals, covariance: Reals
) -> tuple[pd.Series, pd.Series, Reals]:
    design, linear = fit.design, fit.design.family.is_least_squares
    names, unit = [term.name for term in design.terms], design.scale if linear else 1.0
    units, shifts = [unit / term.scale for term in design.terms], np.zeros(design.width)
    mixing, infinite = np.eye(design.width), fit.infinite
    if not design.site_intercepts:
        mixing[-1, :-1] = [-term.centre / term.scale for term in design.terms]
        mixing, infinite = np.roll(mixing, 1, axis=0), np.roll(infinite, 1)
        names, units = ["Intercept", *names], [unit, *units]
        shifts[0] = design.centre if linear else np.log(design.scale)
    covariance = mixing @ covariance @ mixing.T
    # The units come last, since their squares may be out of range.
    spreads = np.where(infinite, np.nan, np.sqrt(np.maximum(np.diag(covariance), 1e-300)))
    params = np.where(infinite, np.nan, mixing @ coefficients * units + shifts)
    correlations = covariance / np.outer(spreads, spreads)
    return pd.Series(params, names), pd.Series(spreads * units, names), correlations
