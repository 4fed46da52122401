"""What the private sites have spent, as they report it."""

import math
from collections.abc import Iterable, Mapping

import pandas as pd

from fedextend.federation.channel import Channel
from fedextend.protocol.messages import Budget, Describe, Description
from fedextend.secure import noise

# What rounding leaves of a budget that was spent whole.
_CRUMB = 1e-6


def budgets_now(channel: Channel) -> dict[str, Budget]:
    """One round, if any site is private. Other analysts may have spent since the first."""
    private = [site for site, described in channel.descriptions.items() if described.budget]
    replies = dict(channel.ask(Describe(), Description, sites=private)) if private else {}
    return {site: budget for site in private if (budget := replies[site].budget)}


def ledgers_now(channel: Channel) -> dict[str, Budget]:
    """In full, of every site. Even one without a budget of its own keeps a ledger."""
    sites, budgets = channel.descriptions, dict[str, Budget]()
    wholes = {name: site.budget.rho if site.budget else math.inf for name, site in sites.items()}
    # Among equals this one pays first. It is read last, so that it never seems to have paid less.
    payer = min(channel.roster, key=wholes.__getitem__)
    for turn in filter(None, (sorted(sites.keys() - {payer}), [payer])):
        replies = channel.ask(Describe(ledger=True), Description, sites=turn)
        budgets |= {name: reply.budget for name, reply in replies if reply.budget}
    return budgets


def rho_left(budgets: Iterable[Budget]) -> float:
    lefts = ((budget.rho - budget.rho_spent, budget.rho) for budget in budgets)
    return min(left if left > _CRUMB * whole else 0.0 for left, whole in lefts)


def budget_table(budgets: Mapping[str, Budget]) -> pd.DataFrame:
    rows = [
        (
            budget.epsilon,
            budget.delta,
            round(noise.epsilon_of(budget.rho_spent, budget.delta), 4),
            round(noise.epsilon_of(rho_left([budget]), budget.delta), 4),
        )
        for budget in budgets.values()
    ]
    return pd.DataFrame(rows, list(budgets), ["epsilon", "delta", "spent", "left"])
