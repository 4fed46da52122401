"""The effect within each level of another column, and the test of their difference."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np
from scipy import stats

from fedextend import catalogue
from fedextend.caveats import Caveat
from fedextend.effects.adjusted import Fitted, by_regression
from fedextend.effects.parts import Subgroup
from fedextend.errors import FedExtendError, OptionError, SchemaError
from fedextend.federation.federation import Federation
from fedextend.federation.refusals import attempt
from fedextend.federation.rounds import Task
from fedextend.models.model import Model

MOST_SUBGROUPS = 12
# What is said of all the rows need not be said again of a part.
_OF_A_PART = ("site_left_out", "separation", "few_events", "few_clusters", "sites_compared")


class Subgroups:
    """Each is fitted by itself, so every slope and intercept may differ between them."""

    def __init__(self, federation: Federation, by: int, model: Model) -> None:
        self._federation, self._by, self._column = federation, by, federation.schema.columns[by]
        name, levels = self._column.name, self._column.levels
        self.name = name
        if by in (model.outcome, model.predictors[0], model.person_time):
            raise OptionError(f"The model names {name!r} twice. Give each column one role.")
        if not 1 < len(levels) <= MOST_SUBGROUPS:
            raise SchemaError(
                f"by needs a column of 2 to {MOST_SUBGROUPS} levels, and {name!r} "
                f"{f'has {len(levels)}' if levels else 'is continuous'}. Cut or merge it in a "
                "codebook."
            )
        self._logs: list[list[Caveat]] = [[] for _ in levels]

    def tasks(self, whole: Fitted) -> list[Task[Fitted | FedExtendError]]:
        """They keep the sites, the family and the reference of the fit to all rows."""
        design, model = whole.design, whole.design.model
        first, exposure = design.terms[0], model.predictors[0]
        references = dict(model.references)
        if first.reference is not None:
            references[exposure] = design.margins.of[1].column.levels.index(first.reference)
        predictors = tuple(column for column in model.predictors if column != self._by)
        model = replace(model, predictors=predictors, references=references)
        return [
            attempt(
                by_regression(
                    design.federation.noting(log),
                    replace(model, subgroup=(self._by, code)),
                    described=False,
                    near=whole,
                )
            )
            for code, log in enumerate(self._logs)
        ]

    def read(
        self, whole: Fitted, parts: Sequence[Fitted | FedExtendError]
    ) -> tuple[tuple[Subgroup, ...], float | None]:
        """Those that could be estimated, and the p-value of their difference."""
        name, found = self._column.name, {}
        for level, log, part in zip(self._column.levels, self._logs, parts, strict=True):
            where = f"Where {name!r} is {level!r}"
            if isinstance(part, Fitted) and part.design.family is not whole.design.family:
                part = SchemaError("There the exposure varies only between sites.")
            if isinstance(part, FedExtendError):
                text = f"{where} there is no estimate. {part}"
                self._federation.notes.add(catalogue.NO_SUBGROUP.of(name, text))
                continue
            found[level] = part
            for own in log:
                if own.kind in _OF_A_PART and not self._goes_without_saying(own, whole):
                    message = f"{where}: {own.message}"
                    self._federation.notes.add(msgspec.structs.replace(own, message=message))
        if sum(part.design.clusters for part in found.values()) > whole.design.clusters:
            text = (
                f"Some clusters have rows at several levels of {name!r}. The test of a difference "
                "takes the subgroups as independent, and so tends to miss one."
            )
            self._federation.notes.add(catalogue.SHARED_CLUSTERS.of(name, text))
        subgroups = tuple(Subgroup(level, part.estimate) for level, part in found.items())
        return subgroups, _difference([p for p in found.values() if _compares_as(p, whole)])

    @staticmethod
    def _goes_without_saying(caveat: Caveat, whole: Fitted) -> bool:
        return caveat.kind == catalogue.SITES_COMPARED.name and whole.design.compares_sites


def _compares_as(part: Fitted, whole: Fitted) -> bool:
    own, wanted = ([c.comparison for c in fit.estimate.contrasts] for fit in (part, whole))
    return own == wanted


def _difference(parts: Sequence[Fitted]) -> float | None:
    """Wald's test that the slopes are the same in all."""
    if len(parts) < 2:
        return None
    slopes = np.array([part.slopes for part in parts])
    weights = np.linalg.inv([part.covariance for part in parts])
    gaps = slopes - np.linalg.solve(weights.sum(axis=0), np.einsum("gij,gj->i", weights, slopes))
    statistic, dof = np.einsum("gi,gij,gj->", gaps, weights, gaps), slopes[1:].size
    return float(stats.f.sf(statistic / dof, dof, min(sum(part.dof for part in parts), 1e9)))
