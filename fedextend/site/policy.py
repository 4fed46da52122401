"""What a site is willing to release."""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from fedextend import options, storage
from fedextend.errors import OptionError, listed

STATISTICS = (
    "counts",
    "statistics",
    "votes",
    "moments",
    "ranks",
    "quantiles",
    "resamples",
    "features",
    "per_site",
    "summary",
)


@dataclass(frozen=True, kw_only=True)
class Policy:
    """A site's disclosure rules. The defaults allow everything; see :meth:`strict`.

    Parameters
    ----------
    min_rows : int
        Fewest rows behind any answer, also after rows with missing values are dropped.
    max_conditioning : int, optional
        Largest conditioning set. No item of any query may span more columns than this plus two.
    max_levels : int, optional
        Most levels of a column that is used as categorical.
    max_cells_per_row : float, optional
        Most cells of a table, or levels of a column, for each of the site's rows.
    min_cell : int
        Smallest non-zero count in a table that is sent in the clear.
    columns : collection of str, optional
        The columns on offer. The others are never loaded.
    statistics : collection of str, optional
        The kinds on offer, among "counts", "statistics", "votes", "moments", "ranks",
        "quantiles", "resamples", "features", "per_site" and "summary".
    require_secure : bool
        Whether every sum must be masked or encrypted.
    min_sites : int
        Fewest sites in a secure sum.

    Examples
    --------
    >>> Policy.strict(max_conditioning=2).min_cell
    3
    """

    min_rows: int = 0
    max_conditioning: int | None = None
    max_levels: int | None = None
    max_cells_per_row: float | None = None
    min_cell: int = 0
    columns: Collection[str] | None = None
    statistics: Collection[str] | None = None
    require_secure: bool = False
    min_sites: int = 1

    def __post_init__(self) -> None:
        for name in ("min_rows", "min_cell", "min_sites"):
            options.whole_number(name, getattr(self, name))
        for name in ("max_conditioning", "max_levels"):
            if getattr(self, name) is not None:
                options.whole_number(name, getattr(self, name))
        if self.max_cells_per_row is not None:
            options.positive("max_cells_per_row", self.max_cells_per_row)
        options.one_of("require_secure", self.require_secure, (True, False))
        for name in ("columns", "statistics"):
            if (value := getattr(self, name)) is not None:
                if isinstance(value, str) or not isinstance(value, Collection):
                    raise OptionError(f"{name} must be a list of names; got {value!r}.")
                object.__setattr__(self, name, tuple(map(str, value)))
        for statistic in self.statistics or ():
            options.one_of("statistics", statistic, STATISTICS)

    @property
    def fewest_rows(self) -> int:
        """The smallest group of rows whose own sums an answer may show."""
        return max(self.min_rows, self.min_cell)

    @classmethod
    def strict(cls, **changes: Any) -> "Policy":
        """The preset of served sites, with any `changes`."""
        preset = cls(
            min_rows=10,
            max_conditioning=3,
            max_levels=40,
            max_cells_per_row=0.33,
            min_cell=3,
            statistics=[name for name in STATISTICS if name not in ("features", "per_site")],
            min_sites=3,
        )
        known = [field.name for field in dataclasses.fields(cls)]
        if unknown := sorted(set(changes) - set(known)):
            raise OptionError(
                f"Unknown policy rule {listed(unknown)}; the rules are {listed(known)}."
            )
        return dataclasses.replace(preset, **changes)

    @classmethod
    def load(cls, source: storage.FilePath) -> "Policy":
        """The preset "strict" or "open", or a TOML file of changes to the strict one."""
        if source in ("strict", "open"):
            return cls.strict() if source == "strict" else cls()
        rules = storage.read_toml(source, dict[str, Any], "policy file")
        rules.pop("version", None)
        return cls.strict(**rules)
