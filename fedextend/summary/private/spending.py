"""Settles how much of the sites' budgets a private summary is to cost, and buys its parts."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from fedextend import catalogue
from fedextend.arrays import Integers
from fedextend.errors import PolicyError, sites_named
from fedextend.federation.budgets import ledgers_now, rho_left
from fedextend.federation.federation import Federation
from fedextend.federation.sums import added
from fedextend.figures import number
from fedextend.protocol import queries
from fedextend.protocol.ledger_keys import reading_key
from fedextend.protocol.messages import Budget, Share
from fedextend.protocol.sensitivity import UNIT
from fedextend.secure import noise
from fedextend.summary.private.forecast import HISTOGRAM_SHARE, MOMENTS_SHARE, forecast
from fedextend.summary.private.margins import histograms_of, windows_of

# The share of the whole budget that a count of the rows costs, where no one has stated them.
_COUNT_SHARE = 0.005
# So that the shares of a cost cannot add up to more than it by rounding.
JUST_UNDER = 1 - 1e-9
# An epsilon is printed to three digits or to four decimals, and may be typed back so.
_THREE_DIGITS, _FOUR_DECIMALS = 1.005, 5e-5


class Cost(NamedTuple):
    """Of one summary, in ρ."""

    # As first planned. The sites know the summary by it.
    whole: float
    histograms: tuple[float, ...]
    products: float
    # The identity of each site's ledger, or none for a summary that was begun without them.
    ledgers: tuple[bytes, ...]

    @property
    def rho(self) -> float:
        return sum(self.histograms) + self.products


class Purchase:
    """One summary at `epsilon`, by default its usual cost. What was bought before is free."""

    def __init__(self, federation: Federation, epsilon: float | None, force: bool) -> None:
        self._federation, self._force = federation, force
        budgets = [site.budget for site in federation.policies.sites if site.budget]
        self.delta = min(budget.delta for budget in budgets)
        self._whole = min(budget.rho for budget in budgets)
        self._count_rho = _COUNT_SHARE * self._whole
        self._budgets = ledgers_now(federation.channel)
        self.cost = self._resumed(epsilon) or self._afresh(epsilon)

    @property
    def epsilon(self) -> float:
        return self._in_epsilon(self.cost.rho)

    def total(self, query: queries.Query) -> Integers:
        return paid_total(self._federation, query, self._budgets, self.cost.ledgers)

    def products(self, query_at: Callable[[float], queries.Query], rows: int) -> Integers:
        """The last part. If another analyst has spent since the first, it makes do with less."""
        while True:
            try:
                return self.total(query_at(self.cost.products))
            except PolicyError as refusal:
                if refusal.rule != "epsilon":
                    raise
                self._budgets = ledgers_now(self._federation.channel)
                self._make_do(refusal, rows)

    def _resumed(self, epsilon: float | None) -> Cost | None:
        """The best summary that was begun, can be finished, and is as good as a new one."""
        begun = [cost for cost in self._begun() if self._can_finish(cost)]
        if epsilon is None:
            # Where there are models, what is left is theirs.
            least = 0 if self._federation.policies.give_private_models else self._left
            begun = [cost for cost in begun if cost.rho >= least * JUST_UNDER**3]
        else:
            # Who asked for all that was left got that less the count.
            short = 0 if self._reaches(self._left, epsilon) else self._count_rho
            begun = [cost for cost in begun if self._reaches(cost.whole + short, epsilon)]
            begun = [c for c in begun if self._in_epsilon(c.whole) <= epsilon + _FOUR_DECIMALS]
        if not begun:
            return None
        text = (
            "The sites had begun this same summary before, and repeat their answers at no new "
            "cost. Changes to their rows since then are not in it."
        )
        self._federation.notes.add(catalogue.REPEATED_SUMMARY(text))
        return max(begun, key=lambda cost: cost.rho)

    def _afresh(self, epsilon: float | None) -> Cost:
        self._require_left(epsilon)
        rho = self._usual if epsilon is None else noise.rho_of(epsilon, self.delta)
        rows: float = _stated_rows(self._federation)
        if not rows:
            rows = self._counted_rows()
            self._budgets = ledgers_now(self._federation.channel)
            if begun_meanwhile := self._resumed(epsilon):
                return begun_meanwhile
            self._require_left(None)
        rho = min(rho, self._left)
        forecast(self._federation, rows, rho, self._in_epsilon(rho), self._force)
        self._federation.notes.say(
            f"The summary takes {rho / self._whole:.0%} of the privacy budget."
        )
        return self._planned(rho, self._ledgers)

    def _make_do(self, refusal: PolicyError, rows: int) -> None:
        self.cost, planned = self._as_paid(self.cost), self.cost
        if self.cost.products >= planned.products:
            self._require_left(None)
            self.cost = planned._replace(products=self._left * JUST_UNDER)
            if self.cost.products >= planned.products:
                raise refusal
            as_good_as = self.cost.products / MOMENTS_SHARE
            forecast(self._federation, rows, as_good_as, self.epsilon, self._force)
        text = (
            f"The summary was planned at epsilon {self._in_epsilon(planned.whole):g}, but another "
            f"run spent a part of that. It has what was left, which makes {self.epsilon:g}."
        )
        self._federation.notes.add(catalogue.PRIVACY_NOISE(text))

    def _planned(self, whole: float, ledgers: tuple[bytes, ...]) -> Cost:
        # Numbers take two rounds. Their shares differ by a hair, or the sites would take the
        # second question for the first.
        shares = [HISTOGRAM_SHARE, HISTOGRAM_SHARE * JUST_UNDER]
        if self._federation.schema.levels.all():
            shares = [2 * HISTOGRAM_SHARE]
        histograms = tuple(share * whole * JUST_UNDER for share in shares)
        return Cost(whole, histograms, MOMENTS_SHARE * whole * JUST_UNDER, ledgers)

    def _begun(self) -> Iterator[Cost]:
        bound, unbound = self._reading(self._ledgers), self._reading(())
        paid = [site.paid for site in self._budgets.values()]
        for whole in {p.whole for parts in paid for p in parts if p.reading == bound} - {0}:
            yield self._as_paid(self._planned(whole, self._ledgers))
        wholes = {max([0, *(p.whole for p in parts if p.reading == unbound)]) for parts in paid}
        # Nothing binds these to the ledgers, and a site that lacks one may have lost its own.
        if max(wholes) and len(wholes) == 1:
            yield self._as_paid(self._planned(max(wholes), ()))

    def _paid(self, site: Budget, cost: Cost) -> set[float]:
        summary = self._reading(cost.ledgers), cost.whole
        return {part.rho for part in site.paid if (part.reading, part.whole) == summary}

    def _as_paid(self, cost: Cost) -> Cost:
        """With the price at which some site has sold its products already, if one has."""
        paid = set().union(*(self._paid(site, cost) for site in self._budgets.values()))
        return cost._replace(products=max(paid - set(cost.histograms), default=cost.products))

    def _can_finish(self, cost: Cost) -> bool:
        parts = {*cost.histograms, cost.products}
        return all(
            sum(parts - self._paid(site, cost)) <= max(site.rho - site.rho_spent, 0)
            for site in self._budgets.values()
        )

    def _require_left(self, epsilon: float | None) -> None:
        left = self._left
        if left and (epsilon is None or self._reaches(left, epsilon)):
            return
        short = sorted(site for site, budget in self._budgets.items() if rho_left([budget]) <= left)
        other = "Ask for that or less" if left else "Ask the stewards for a larger budget"
        raise PolicyError(
            f"{sites_named(short, 'has', 'have')} epsilon {number(self._in_epsilon(left))} left "
            f"under the rule epsilon, which is too little. {other}, or use load_summary "
            "(--summary) on the summary that was saved.",
            "epsilon",
            site=short[0],
        )

    def _counted_rows(self) -> float:
        self._federation.notes.say(
            f"The sites do not state their rows, so a noisy count costs {_COUNT_SHARE:.1%} of the "
            "budget, once."
        )
        schema = self._federation.schema
        cells = np.where(schema.levels, schema.levels, 1e6)
        cells[list(schema.outcomes)] = np.inf
        narrowest = np.argmin(cells, keepdims=True)
        query = histograms_of(
            narrowest, windows_of(schema)[narrowest], queries.Noise(self._count_rho)
        )
        return float(paid_total(self._federation, query, self._budgets, self._ledgers).sum() / UNIT)

    @property
    def _usual(self) -> float:
        """What a summary costs unless its epsilon is given. It leaves models their half."""
        if not self._federation.policies.give_private_models:
            return self._left
        on_graphs = max(sum(p.rho for p in site.paid if p.whole) for site in self._budgets.values())
        rest = self._whole / 2 - self._count_rho - on_graphs
        if rest < self._count_rho:
            raise PolicyError(
                "The graph's half of the privacy budget went on a summary of other columns or "
                "sites, and every model starts from that one. Give the same exclude= and without= "
                "as then. To spend the models' half on a new summary, give discover an epsilon.",
                "epsilon",
            )
        return min(rest, self._left)

    @property
    def _left(self) -> float:
        return rho_left(self._budgets.values())

    @property
    def _ledgers(self) -> tuple[bytes, ...]:
        return tuple(self._budgets[site].identity for site in self._federation.roster)

    def _reading(self, ledgers: tuple[bytes, ...]) -> bytes:
        return reading_key(self._federation.schema, self._federation.roster, ledgers)

    def _reaches(self, rho: float, epsilon: float) -> bool:
        return epsilon <= self._in_epsilon(rho) * _THREE_DIGITS + _FOUR_DECIMALS

    def _in_epsilon(self, rho: float) -> float:
        return round(noise.epsilon_of(rho, self.delta), 4)


def paid_total(
    federation: Federation,
    query: queries.Query,
    budgets: Mapping[str, Budget],
    ledgers: tuple[bytes, ...],
) -> Integers:
    """The site with the least left pays first, and the others are asked only if it did.

    Or two analysts could each drain some of the sites, and neither would get a total.
    """
    request, (size,) = federation.sender.request_for(query)
    request = msgspec.structs.replace(request, ledgers=ledgers)
    first = min(budgets, key=lambda site: (rho_left([budgets[site]]), site))
    return added(federation.channel.ask(request, Share, heavy=True, first=first), size)


def _stated_rows(federation: Federation) -> int:
    """As the stewards have published them or, in process, as the analyst has them anyway."""
    stated = [capacity.rows for capacity in federation.policies.capacities]
    if all(stated):
        return sum(stated)
    # With visits or weights the rows overstate what a study is worth, so its people are counted.
    return 0 if federation.schema.roles.holders else federation.channel.rows_in_process
