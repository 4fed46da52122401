"""What the coordinator noticed while the sites agreed on a schema."""

from typing import Literal, NamedTuple

# - "note": shown in the report only.
# - "warning": something was merged or left out; said when the federation is made.
# - "caution": something that may mislead a search; said before a search.
# - "blocks": a column that must be excluded or declared before a search.
# - "error": no schema can be agreed.
Severity = Literal["note", "warning", "caution", "blocks", "error"]


class Finding(NamedTuple):
    severity: Severity
    column: str | None
    text: str


def how_to_exclude(name: str) -> str:
    return f"Leave it out with exclude=[{name!r}] (--exclude)"


def describe(findings: list[Finding], severity: Severity, columns: set[str] | None = None) -> str:
    """The findings of one severity as a message, which is empty if there are none."""
    texts = [
        finding.text
        for finding in findings
        if finding.severity == severity and (columns is None or finding.column in columns)
    ]
    more = [f"And {len(texts) - 12} more: run 'fedextend check'."] if len(texts) > 12 else []
    return "\n".join(texts[:12] + more)
