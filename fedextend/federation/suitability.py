"""Whether columns suit a method, and what to do if they do not."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from fedextend.errors import SchemaError, listed
from fedextend.federation.quality.findings import Finding, describe
from fedextend.federation.schema.matching import Matched
from fedextend.protocol.schema import Schema

# The columns that a test or an estimator takes.
Suits = Literal["any", "categorical", "numeric"]


@dataclass(frozen=True)
class Suitability:
    schema: Schema
    profiles: Matched
    findings: list[Finding]

    def require(self, suits: Suits, indices: Iterable[int], method: str) -> None:
        if suits == "any":
            self.require_usable(indices)
        elif suits == "categorical":
            self.require_categorical(indices, method)
        else:
            self.require_numeric(indices, method)

    def require_usable(self, indices: Iterable[int]) -> None:
        names = {self.schema.names[i] for i in indices if self.schema.columns[i].kind == "unusable"}
        if names:
            raise SchemaError(describe(self.findings, "blocks", names))

    def require_categorical(self, indices: Iterable[int], method: str) -> None:
        names = [self.schema.names[index] for index in indices if not self.schema.levels[index]]
        if not names:
            return
        profiles = self.profiles[names[0]]
        site = max(profiles, key=lambda site: profiles[site].reading == "continuous")
        more = f" So is {listed(names[1:])}." if names[1:] else ""
        raise SchemaError(
            describe(self.findings, "blocks", set(names))
            or f"{method} needs categorical columns, and {names[0]!r} is continuous at site "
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

    def refuse_blocking(self) -> None:
        if blocking := describe(self.findings, "blocks"):
            raise SchemaError(blocking)
