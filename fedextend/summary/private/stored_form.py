"""A saved private summary, in types of its own, so that the wire can change without it.

Version 1 held each site's whole description. Version 2 has fewer of its fields, and adds the
roles and the histograms.
"""

from typing import Literal

import msgspec
import numpy as np

from fedextend.caveats import Caveat
from fedextend.protocol.codebook import Caption, Entry
from fedextend.protocol.spelling import Label
from fedextend.summary.summary import Summary

SUMMARY_VERSION = 2


class StoredColumn(msgspec.Struct, array_like=True):
    name: str
    kind: str
    levels: tuple[Label, ...] = ()
    has_gaps: bool = False
    gap_level: bool = False
    cuts: tuple[float, ...] | None = None
    aliases: tuple[tuple[Label, Label], ...] = ()
    missing_labels: tuple[Label, ...] = ()
    ordered: bool = False
    partial: bool = False
    range: tuple[float, float] | None = None


class StoredSurvival(msgspec.Struct):
    name: str
    start: StoredColumn | None
    stop: StoredColumn
    event: StoredColumn
    event_level: int
    competing: tuple[int, ...] = ()


class StoredRoles(msgspec.Struct):
    cluster: StoredColumn | None = None
    weights: StoredColumn | None = None
    survival: tuple[StoredSurvival, ...] = ()


class StoredSchema(msgspec.Struct):
    columns: tuple[StoredColumn, ...]
    roles: StoredRoles = msgspec.field(default_factory=StoredRoles)


class StoredProfile(msgspec.Struct, array_like=True):
    name: str
    reading: str
    numeric: bool = False
    has_gaps: bool = False


class StoredCapacity(msgspec.Struct):
    rows: int
    filled: dict[str, int] = {}
    min_rows: int = 0
    max_cells_per_row: float | None = None
    min_sites: int = 1
    min_cell: int = 0


class StoredBudget(msgspec.Struct):
    epsilon: float
    delta: float
    rho: float
    rho_spent: float


class StoredSite(msgspec.Struct):
    capacity: StoredCapacity
    max_conditioning: int | None = None
    max_table_columns: int | None = None
    withholds_columns: bool = False
    codebook: dict[str, Entry] = {}
    budget: StoredBudget | None = None


class StoredSummary(msgspec.Struct, kw_only=True):
    format: Literal["fedextend summary"]
    version: int = SUMMARY_VERSION
    schema: StoredSchema
    # By variable and site.
    profiles: dict[str, dict[str, StoredProfile]]
    descriptions: dict[str, StoredSite]
    caveats: list[Caveat]
    summary: Summary
    captions: dict[str, Caption] = {}

    def __post_init__(self) -> None:
        if not (self._shapes_fit() and self._sites_fit() and self._is_a_private_scatter()):
            raise ValueError("it is damaged, since its parts do not fit each other")

    def _shapes_fit(self) -> bool:
        summary, scatter, layout = self.summary, self.summary.scatter, self.summary.layout
        terms, variables = layout.columns.size, len(self.schema.columns)
        pair_rows = scatter.pair_rows, summary.privacy and summary.privacy.pair_rows
        shapes = [
            ((terms, terms), (scatter.total, scatter.within)),
            ((terms, 1), layout[:4]),
            ((terms,), (scatter.curved, layout.curved, summary.means)),
            ((variables + 1,), (scatter.starts,)),
            ((variables, variables), pair_rows),
            ((variables,), (scatter.sites_with, *summary.presence[1:3])),
        ]
        return all(
            array is None or (np.shape(array) == shape and np.isfinite(array).all())
            for shape, arrays in shapes
            for array in arrays
        )

    def _sites_fit(self) -> bool:
        sites = self.descriptions
        return (
            sorted(self.profiles) == sorted(column.name for column in self.schema.columns)
            and all(at and at.keys() <= sites.keys() for at in self.profiles.values())
            and any(site.budget for site in sites.values())
        )

    def _is_a_private_scatter(self) -> bool:
        scatter, layout, privacy = self.summary.scatter, self.summary.layout, self.summary.privacy
        levels = np.array([max(len(column.levels), 2) for column in self.schema.columns])
        matrices = scatter.total, scatter.within
        return bool(
            privacy is not None
            and scatter.starts.tolist() == layout.starts(len(levels)).tolist()
            and scatter.owners().tolist() == layout.columns[:, 0].tolist()
            and ((layout.terms >= 0) & (layout.terms < levels[layout.columns])).all()
            and not (layout.bends or scatter.curved.any() or layout.curved.any())
            and min(scatter.rows, scatter.n_sites, *layout.scales.flat) > 0
            and privacy.pair_rows.min() >= 0
            and all(np.allclose(matrix, matrix.T) for matrix in matrices)
            and all(np.linalg.eigvalsh(matrix).min(initial=1) > 0 for matrix in matrices)
        )
