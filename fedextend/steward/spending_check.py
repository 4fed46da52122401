"""Checks that the spending in an audit log never falls, as it does if a ledger is lost."""

import msgspec


class Spent(msgspec.Struct, frozen=True):
    """The budget in one entry. An older entry has no `rho_spent`."""

    epsilon_spent: float
    epsilon: float
    delta: float
    rho_spent: float | None = None

    def is_below(self, other: "Spent") -> bool:
        """Epsilons can be compared only at the same delta."""
        if self.rho_spent is not None and other.rho_spent is not None:
            return self.rho_spent < other.rho_spent
        return self.delta == other.delta and self.epsilon_spent < other.epsilon_spent


class SpendingCheck:
    """Follows the budget through the entries of one file, and keeps the first fall."""

    def __init__(self) -> None:
        self.last: Spent | None = None
        self.highest: Spent | None = None
        # Its line, and the budget before and after.
        self.fall: tuple[int, Spent, Spent] | None = None

    def add(self, line: int, spent: Spent) -> None:
        self.last = spent
        if self.highest and spent.is_below(self.highest):
            self.fall = self.fall or (line, self.highest, spent)
        else:
            self.highest = spent
