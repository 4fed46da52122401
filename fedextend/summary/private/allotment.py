"""The share of the sites' budgets that one model, or one table of patients, may spend."""

from fedextend.arrays import Integers
from fedextend.federation.budgets import ledgers_now, rho_left
from fedextend.federation.federation import Federation
from fedextend.protocol import queries
from fedextend.summary.private.spending import JUST_UNDER, paid_total

# Twelve of them fill the half that the graph leaves. It is fixed, so a question is always put in
# the same way, and the sites can repeat their answers.
_SHARE = 1 / 24


class Allotment:
    def __init__(self, federation: Federation) -> None:
        self._federation, self._budgets = federation, ledgers_now(federation.channel)
        self._whole = min(site.budget.rho for site in federation.policies.sites if site.budget)
        self.rho = self._unplanned = _SHARE * self._whole * JUST_UNDER

    def announce(self, what: str) -> None:
        self._federation.notes.say(
            f"{what} takes {_SHARE:.1%} of the privacy budget, or nothing if it was asked before."
        )

    def cost(self, share: float) -> queries.Noise:
        """Of the next round. Together the shares are at most 1."""
        self._unplanned = max(self._unplanned - share * self.rho, 0)
        return queries.Noise(share * self.rho * JUST_UNDER, to_follow=self._unplanned)

    def total(self, query: queries.Query) -> Integers:
        ledgers = tuple(self._budgets[site].identity for site in self._federation.roster)
        return paid_total(self._federation, query, self._budgets, ledgers)

    def left(self) -> str:
        left = rho_left(ledgers_now(self._federation.channel).values())
        return (
            f"{left / self._whole:.0%} of the privacy budget is left, which pays for "
            f"{int(left / self.rho)} more models or tables."
        )
