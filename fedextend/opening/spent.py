"""What a site has given before it starts, by its ledger and by its audit log."""

import contextlib
import math
import os
import sqlite3
from collections.abc import Callable
from pathlib import Path

from fedextend.errors import OptionError, SiteError, counted
from fedextend.protocol.messages import Budget
from fedextend.secure import noise
from fedextend.site.gate.ledger import Ledger
from fedextend.site.gate.policy import Policy
from fedextend.site.gate.state import State
from fedextend.steward.audit_reading import LogSummary, read_log
from fedextend.steward.spending_check import Spent
from fedextend.storage import FilePath


def review_spending(
    name: str, policy: Policy, state_file: Path, audit_path: FilePath, warn: Callable[[str], object]
) -> str:
    """Says what a site with a budget has spent, and warns if it has given answers without noise.

    It makes no state file, since the site may yet be refused.
    """
    ledger = Ledger(State(state_file if state_file.exists() else None), policy)
    try:
        budget, gave_exact = ledger.budget(), ledger.gave_exact_answers()
    except SiteError as error:
        raise unusable_state(name, state_file, error) from None
    log = LogSummary(None)
    # A log may be a device, or hold nothing but a half-written line.
    if os.path.isfile(audit_path):
        with contextlib.suppress(OptionError):
            log = read_log(audit_path)
    logged = log.spending.highest
    if logged:
        in_ledger = _epsilon(budget.rho_spent, logged.delta)
        if Spent(in_ledger, logged.epsilon, logged.delta, budget.rho_spent).is_below(logged):
            raise OptionError(
                f"Site {name!r} does not serve: its audit log {audit_path} shows epsilon "
                f"{logged.epsilon_spent:g} spent, but its ledger {state_file} only "
                f"{in_ledger:g}. Put back the newest state file, or name it with --state. If it "
                f"is lost, the budget has been spent all the same. {_the_rest(budget, logged)}"
            )
    if log.exact or gave_exact:
        what = "answers without noise, as its state file shows"
        if log.exact:
            what = f"{counted(log.exact, 'answer')} without noise, as its audit log shows"
        warn(
            f"Site {name!r} has already given {what}. The budget neither counts nor protects "
            "what those gave away: the guarantee covers only the noisy answers. fedextend audit on "
            "the log of that time lists them."
        )
    spent = _epsilon(budget.rho_spent, budget.delta)
    left = _epsilon(budget.rho - budget.rho_spent, budget.delta)
    return (
        f"It has spent epsilon {spent:g} of {budget.epsilon:g}, and has {left:g} left "
        f"(delta {budget.delta:g})."
    )


def _the_rest(budget: Budget, logged: Spent) -> str:
    """How to offer what the log shows to be left, if the ledger is lost."""
    left = _epsilon(budget.rho - noise.rho_of(logged.epsilon_spent, logged.delta), budget.delta)
    if left < 0.01:
        return "Nothing of it is left."
    return (
        "To offer the rest, put both files away, have the study file assembled anew, and "
        f"set epsilon = {math.floor(left * 100) / 100:g} in your own policy."
    )


def _epsilon(rho: float, delta: float) -> float:
    return round(noise.epsilon_of(rho, delta), 4)


def unusable_state(name: str, path: Path, error: SiteError) -> OptionError:
    """For the steward, where the site's own words are for an analyst."""
    cause = error.__context__
    if cause is None:
        return OptionError(f"Site {name!r} cannot use {path}: {error}")
    remedy = "Check that it and its folder exist and can be written, and that the disk has room."
    if type(cause) is sqlite3.DatabaseError:
        remedy = (
            "It is damaged, or is no state file. Put back the newest copy. Do not just delete it: "
            "it holds what the site has given and spent."
        )
    reason = cause.strerror if isinstance(cause, OSError) else cause
    return OptionError(f"Site {name!r} cannot use its state file {path} ({reason}). {remedy}")
