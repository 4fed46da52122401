"""Whether columns suit a method, and what to do if they do not."""

from collections.abc import Collection, Iterable
from typing import Literal

from fedextend import catalogue
from fedextend.caveats import in_one_message, of_kind
from fedextend.errors import OptionError, SchemaError, listed
from fedextend.federation.schema.agreement import Agreement

# The columns that a test or an estimator takes.
Suits = Literal["any", "categorical", "numeric"]


class Suitability:
    def __init__(self, agreement: Agreement) -> None:
        self.schema, self.profiles = agreement.schema, agreement.profiles
        self.blocking = of_kind(agreement.caveats, catalogue.UNUSABLE_COLUMN)

    def require(self, suits: Suits, indices: Iterable[int], method: str) -> None:
        if suits == "any":
            self.require_usable(indices)
        elif suits == "categorical":
            self.require_categorical(indices, method)
        else:
            self.require_roles((), method)
            self.require_numeric(indices, method)

    def require_roles(self, honoured: Collection[str], method: str) -> None:
        if self.schema.roles.matched and "matched" not in honoured:
            raise OptionError(
                f"{method} cannot allow for matched sets, and no search for a graph can. Use "
                "regress or estimate_effect, with adjust_for or a graph of your own."
            )
        if lacking := [role for role in self.schema.roles.in_use if role not in honoured]:
            raise OptionError(
                f"{method} cannot allow for {lacking[0]}=. Use discover or FedBOSS for a graph, "
                "FedLRT as a test, FedBIC as a score, and regress or estimate_effect for a model."
            )

    def require_usable(self, indices: Iterable[int]) -> None:
        columns = (self.schema.columns[index] for index in indices)
        self.refuse_blocking({column.name for column in columns if column.kind == "unusable"})

    def require_categorical(self, indices: Iterable[int], method: str) -> None:
        self.require_roles((), method)
        names = [self.schema.names[index] for index in indices if not self.schema.levels[index]]
        if not names:
            return
        self.refuse_blocking(set(names))
        profiles = self.profiles[names[0]]
        site = max(profiles, key=lambda site: profiles[site].reading == "continuous")
        more = f" So is {listed(names[1:])}." if names[1:] else ""
        raise SchemaError(
            f"{method} needs categorical columns, and {names[0]!r} is continuous at site "
            f"{site!r}.{more} Cut it with bins= (--bins), declare it categorical in types=, leave "
            "it out with exclude= (--exclude), or use FedPC with FedCopula."
        )

    def require_numeric(self, indices: Iterable[int], method: str) -> None:
        for index in indices:
            column = self.schema.columns[index]
            self.require_usable([index])
            worded = [site for site, p in self.profiles[column.name].items() if not p.numeric]
            if worded and column.kind == "categorical":
                raise SchemaError(
                    f"{method} needs numbers, and column {column.name!r} has text at site "
                    f"{worded[0]!r}. Use FedCopula or FedGSq, which take categories."
                )

    def refuse_blocking(self, names: set[str]) -> None:
        """Raise if any of these columns must first be excluded or declared."""
        if found := [c for c in self.blocking if c.variables[0] in names]:
            raise SchemaError(in_one_message(found))
