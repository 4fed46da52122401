"""What a site has given before it starts, by its ledger and by its audit log."""

import contextlib
import math
import os
import sqlite3
from pathlib import Path

from fedextend.errors import OptionError, SiteError, counted
from fedextend.secure import noise
from fedextend.site.gate.ledger import Ledger
from fedextend.site.gate.policy import Policy
from fedextend.site.gate.state import State
from fedextend.steward.audit_reading import LogSummary, read_log
from fedextend.steward.spending_check import Spent
from fedextend.storage import FilePath


class Past:
    """Of a site with a budget. It makes no state file, since the site may yet be refused."""

    def __init__(self, name: str, policy: Policy, state_file: Path, audit_path: FilePath) -> None:
        self._name, self._state_file, self._audit_path = name, state_file, audit_path
        ledger = Ledger(State(state_file if state_file.exists() else None), policy)
        try:
            self._budget, self._gave_exact = ledger.budget(), ledger.gave_exact_answers()
        except SiteError as error:
            raise unusable_state(name, state_file, error) from None
        self._log = LogSummary(None)
        # A log may be a device, or hold nothing but a half-written line.
        if os.path.isfile(audit_path):
            with contextlib.suppress(OptionError):
                self._log = read_log(audit_path)

    def require_whole_ledger(self) -> None:
        if (logged := self._log.spending.highest) is None:
            return
        in_ledger = round(noise.epsilon_of(self._budget.rho_spent, logged.delta), 4)
        own = Spent(in_ledger, logged.epsilon, logged.delta, self._budget.rho_spent)
        if not own.is_below(logged):
            return
        left = self._epsilon(self._budget.rho - noise.rho_of(logged.epsilon_spent, logged.delta))
        rest = "Nothing of it is left."
        if left >= 0.01:
            rest = (
                "To offer the rest, put both files away, have the study file assembled anew, and "
                f"set epsilon = {math.floor(left * 100) / 100:g} in your own policy."
            )
        raise OptionError(
            f"Site {self._name!r} does not serve: its audit log {self._audit_path} shows epsilon "
            f"{logged.epsilon_spent:g} spent, but its ledger {self._state_file} only "
            f"{in_ledger:g}. Put back the newest state file, or name it with --state. If it is "
            f"lost, the budget has been spent all the same. {rest}"
        )

    def spending(self) -> str:
        own = self._budget
        return (
            f"It has spent epsilon {self._epsilon(own.rho_spent):g} of {own.epsilon:g}, and has "
            f"{self._epsilon(own.rho - own.rho_spent):g} left (delta {own.delta:g})."
        )

    def outside_budget(self) -> str:
        """A warning, if answers without noise have left."""
        if exact := self._log.exact:
            what = f"{counted(exact, 'answer')} without noise, as its audit log shows"
        elif self._gave_exact:
            what = "answers without noise, as its state file shows"
        else:
            return ""
        return (
            f"Site {self._name!r} has already given {what}. The budget neither counts nor protects "
            "what those gave away: the guarantee covers only the noisy answers. fedextend audit on "
            "the log of that time lists them."
        )

    def _epsilon(self, rho: float) -> float:
        return round(noise.epsilon_of(rho, self._budget.delta), 4)


def unusable_state(name: str, path: Path, error: SiteError) -> OptionError:
    """For the steward, where the site's own words are for an analyst."""
    if (cause := error.__context__) is None:
        return OptionError(f"Site {name!r} cannot use {path}: {error}")
    remedy = "Check that it and its folder exist and can be written, and that the disk has room."
    if type(cause) is sqlite3.DatabaseError:
        remedy = (
            "It is damaged, or is no state file. Put back the newest copy. Do not just delete it: "
            "it holds what the site has given and spent."
        )
    reason = cause.strerror if isinstance(cause, OSError) else cause
    return OptionError(f"Site {name!r} cannot use its state file {path} ({reason}). {remedy}")
