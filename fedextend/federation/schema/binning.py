"""Cuts continuous columns at study-wide quantiles, which are found from sums."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from fedextend import catalogue
from fedextend.errors import OptionError
from fedextend.federation.federation import Federation
from fedextend.federation.rounds import alone
from fedextend.federation.schema.agreement import with_gap_level
from fedextend.federation.schema.matching import study_name
from fedextend.federation.spreads import fetch_spreads
from fedextend.protocol import queries
from fedextend.protocol.codebook import bin_names
from fedextend.protocol.schema import Schema

_GRID = np.arange(1, 16) / 16
_MOST_REFINEMENTS = 12


def binned(study: Federation) -> Federation:
    """The study with the chosen columns made categorical. The cuts are noted."""
    columns, bins = list(study.schema.columns), study.agreement.bins
    if not isinstance(bins, Mapping):
        variables = (column for k, column in enumerate(columns) if not study.schema.is_survival(k))
        bins = {column.name: int(bins or 0) for column in variables if column.kind == "continuous"}
    index_of = {name: index for index, name in enumerate(study.schema.names)}
    counts = {
        index_of[study_name(name, index_of, "bins")]: k
        for name, k in bins.items()
        if isinstance(k, int)
    }
    study.suitability.require_numeric(counts, "Binning")
    if counts and (study.schema.is_clustered or study.schema.is_weighted):
        raise OptionError(
            "Quantiles cannot honour cluster= or weights=. Give the points at which to cut, as in "
            'bins={"age": [50, 65]} or as cuts in a codebook.'
        )
    if timed := [columns[index].name for index in counts if study.schema.is_survival(index)]:
        raise OptionError(f"The survival outcome {timed[0]!r} cannot be cut into bins.")
    for index, cuts in (quantile_cuts(study, counts) if counts else {}).items():
        column = replace(
            columns[index],
            kind="categorical",
            levels=bin_names(cuts),
            cuts=cuts,
            ordered=False,
            gap_level=False,
            has_gaps=columns[index].has_gaps or columns[index].gap_level,
        )
        columns[index] = with_gap_level(column, study.agreement.missing)
        points = ", ".join(f"{cut:.6g}" for cut in cuts) or "no point"
        text = f"Column {column.name!r} was cut at {points}."
        study.agreement.caveats.append(catalogue.NOTE.of(column.name, text))
    return study.reading(Schema(tuple(columns), study.schema.roles))


def quantile_cuts(study: Federation, bins: Mapping[int, int]) -> dict[int, tuple[float, ...]]:
    """Cut points that split each column's pooled rows as `pandas.qcut` would.

    A bracket around each quantile is narrowed until one end has just the right number of rows
    below it. Where ties make that impossible, bins that would be empty are merged.
    """
    spreads = dict(zip(bins, alone(fetch_spreads(study, list(bins))), strict=True))
    wanted = [(column, step) for column, count in bins.items() for step in range(1, count)]
    columns = queries.one_each([column for column, _ in wanted])
    rows, means, deviations = np.array([spreads[column][:3] for column, _ in wanted]).T
    counts = np.array([bins[column] for column, _ in wanted])
    targets = (rows - 1) * np.array([step for _, step in wanted]) // counts + 1
    # By Cantelli's inequality these brackets hold the quantiles.
    reach = 1.01 * deviations * np.sqrt(counts)
    ends = np.column_stack([means - reach, means + reach])
    below = np.column_stack([np.zeros(len(wanted)), np.full(len(wanted), np.inf)])
    for _ in range(_MOST_REFINEMENTS):
        unsettled = np.flatnonzero(below[:, 1] != targets)
        if not len(unsettled):
            break
        low, high = ends[unsettled, :1], ends[unsettled, 1:]
        grid = np.hstack([low, low + (high - low) * _GRID, high])
        counted = study.sender.sum_rows(queries.Histograms(columns[unsettled], grid))
        # The rows up to each cut. The first bin holds those at the lower end, which are known.
        reached = np.cumsum(np.roll(counted[:, :-2], 1, axis=1), axis=1)
        reached[:, 0] = np.maximum(reached[:, 0], below[unsettled, 0])
        upper = np.clip((reached < targets[unsettled, None]).sum(axis=1), 1, grid.shape[1] - 1)
        bracket = np.column_stack([upper - 1, upper])
        ends[unsettled] = np.take_along_axis(grid, bracket, axis=1)
        below[unsettled] = np.take_along_axis(reached, bracket, axis=1)
    by_count: dict[int, dict[float, float]] = {column: {} for column in bins}
    for item, (column, _) in enumerate(wanted):
        # Where ties at the top leave nothing above the upper end, cut just below them.
        end = int(below[item, 1] < rows[item])
        if 0 < below[item, end] < rows[item]:
            by_count[column].setdefault(below[item, end], float(ends[item, end]))
    return {column: tuple(sorted(cuts.values())) for column, cuts in by_count.items()}
