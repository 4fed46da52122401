"""Settles how much of the sites' budgets a private summary is to cost."""

from typing import NamedTuple

import numpy as np

from fedextend.arrays import Reals
from fedextend.caveats import Caveat
from fedextend.errors import PolicyError, sites_named
from fedextend.federation.budgets import budgets_now, rho_left
from fedextend.federation.federation import Federation
from fedextend.protocol import codec, queries
from fedextend.protocol.sensitivity import UNIT
from fedextend.secure import noise
from fedextend.summary.private.forecast import forecast

# The share of the whole budget that a count of the rows costs, where no one has stated them.
_COUNT_SHARE = 0.005


class Cost(NamedTuple):
    rho: float
    epsilon: float
    delta: float


def settle_cost(federation: Federation, epsilon: float | None, force: bool) -> Cost:
    """All that is left, unless `epsilon` says less. A summary that was begun before is free."""
    budgets = budgets_now(federation.channel)
    delta, left = min(own.delta for own in budgets.values()), rho_left(budgets.values())
    reading = codec.digest_of_reading(codec.encode_schema(federation.schema), federation.roster)
    begun = max(own.begun.get(reading, 0) for own in budgets.values())
    rho = max(left, begun) if epsilon is None else noise.rho_of(epsilon, delta)
    if rho and rho == begun:
        text = (
            "The sites had begun this same summary before, and repeat their answers at no new "
            "cost. Changes to their rows since then are not in it."
        )
        federation.note(Caveat("repeated_summary", (), (), text))
        return Cost(rho, _in_epsilon(rho, delta), delta)
    if not left or rho > left * (1 + 1e-3):
        short = sorted(site for site, own in budgets.items() if rho_left([own]) <= left)
        other = "Ask for less" if left else "Ask the stewards for a larger budget"
        raise PolicyError(
            f"{sites_named(short, 'has', 'have')} epsilon {_in_epsilon(left, delta):.3g} left "
            f"under the rule epsilon, which is too little. {other}, or use load_summary "
            "(--summary) on the summary that was saved.",
            "epsilon",
            site=short[0],
        )
    rows: float = _stated_rows(federation)
    if not rows:
        rows = _counted_rows(federation, _COUNT_SHARE * min(own.rho for own in budgets.values()))
        left = rho_left(budgets_now(federation.channel).values())
    rho = min(rho, left)
    cost = Cost(rho, _in_epsilon(rho, delta), delta)
    forecast(federation, rows, rho, cost.epsilon, force)
    return cost


def windows_of(federation: Federation) -> Reals:
    columns = federation.schema.columns
    return np.array([column.range or (0, 1) for column in columns], float)


def _in_epsilon(rho: float, delta: float) -> float:
    return round(noise.epsilon_of(rho, delta), 4)


def _stated_rows(federation: Federation) -> int:
    """As the stewards have published them or, in process, as the analyst has them anyway."""
    stated = [own.capacity.rows for own in federation.descriptions.values()]
    return sum(stated) if all(stated) else federation.channel.rows_in_process


def _counted_rows(federation: Federation, rho: float) -> float:
    federation.say(
        f"The sites do not state their rows, so a noisy count costs {_COUNT_SHARE:.1%} of the "
        "budget, once."
    )
    levels = federation.schema.levels
    narrowest = np.argmin(np.where(levels, levels, np.inf), keepdims=True)
    columns = narrowest[:, None].astype(np.int32)
    query = queries.NoisyHistograms(columns, rho, 0.0, windows_of(federation)[narrowest])
    return float(federation.sum(query)[0].sum() / UNIT)
