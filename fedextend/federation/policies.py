"""What the sites' policies allow together, as far as the sites have said."""

from typing import NamedTuple

from fedextend.protocol.messages import Capacity, Description


class Policies(NamedTuple):
    sites: list[Description]
    # Whether each site's share goes unprotected.
    in_clear: bool

    def offer(self, kind: str) -> bool:
        return not any(kind in site.withheld for site in self.sites)

    def give_tables(self, width: int) -> bool:
        """Whether every site's plan allows a count table over so many columns."""
        limits = (site.max_table_columns for site in self.sites)
        return all(limit is None or width <= limit for limit in limits)

    @property
    def capacities(self) -> list[Capacity]:
        return [site.capacity for site in self.sites]

    @property
    def are_private(self) -> bool:
        return any(site.budget for site in self.sites)

    @property
    def give_private_models(self) -> bool:
        return self.are_private and all(
            site.budget.allows_models if site.budget else "regression" not in site.withheld
            for site in self.sites
        )

    @property
    def are_open(self) -> bool:
        return all(site.is_open for site in self.sites)

    @property
    def are_guarded(self) -> bool:
        return any(site.codebook or site.max_table_columns is not None for site in self.sites)

    @property
    def smallest_cell(self) -> int:
        return max(capacity.min_cell for capacity in self.capacities)

    @property
    def fewest_shown(self) -> int:
        """The smallest group whose own total the sites would show."""
        return max(1, self.smallest_cell, *(capacity.min_rows for capacity in self.capacities))

    @property
    def bar_small_cells(self) -> bool:
        """Whether sums go in the clear at some site that then gives no small cell."""
        return self.in_clear and self.smallest_cell > 1
