"""The command that tells a steward what a site's audit log holds."""

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from fedextend.errors import listed

if TYPE_CHECKING:
    from fedextend.steward.audit_reading import LogSummary, Names, Tallies, Topic

# Every query has one of these kinds in its record. A test holds the list to the policy's.
KINDS = {
    "counts": "tables of counts",
    "statistics": "test statistics or numbers of rows",
    "votes": "votes on the edges of a graph",
    "moments": "means, spreads and cross-products",
    "ranks": "sums over ranks",
    "quantiles": "counts of rows between cuts",
    "resamples": "sums over a part of the rows",
    "features": "sums over features of raw values",
    "per_site": "this site's own sums, which no mask hides",
    "summary": "the summary, which holds all two-way tables and group means",
    "regression": "the steps of a regression",
    "noisy": "the differentially private summary",
}
_REQUESTS = {
    "Describe": "the names and types of the columns",
    "ListLevels": "the labels of columns",
    "Inspect": "hints on codes and units in the numeric columns",
    "Decrypt": "the opening of a Paillier total",
    "Correlate": "the correlations in Paillier totals",
}
_PROTECTIONS = {"masked": "in masked sums", "paillier": "in encrypted sums"}


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.option("--head", metavar="DIGEST", help="A head noted earlier, which must be in the chain.")
def audit(file: str, head: str | None) -> None:
    """Check a site's audit log, and say who asked what.

    Exits with 1 if the chain of digests is broken.
    """
    from fedextend.site.gate.audit_chain import DIGEST
    from fedextend.steward.audit_reading import read_log

    if head is not None and not DIGEST.fullmatch(head := head.lower()):
        raise click.UsageError("--head takes the 64 hexadecimal digits that this command printed.")
    log = read_log(file, head)
    for line in (*_askers(log), *_schemas(log), *_state(log), *_chain(log, head)):
        _say(line)
    if log.chain.fault or (head and log.noted_line is None):
        raise SystemExit(1)


def _say(line: str) -> None:
    """Characters that a terminal would obey are shown as escapes."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
    # Only the first line of an item starts at its margin, so no text can pose as another item.
    hanging = " " * (len(text) - len(text.lstrip()) + 4)
    click.echo(textwrap.fill(text, 100, subsequent_indent=hanging, break_on_hyphens=False))


def _counted(number: int, one: str, several: str = "") -> str:
    return f"{number:,} {one if number == 1 else several or one + 's'}"


def _named(names: "Names") -> str:
    return listed(sorted(names.kept), 40) + " at least" * names.has_more


def _left_out(tallies: "Tallies[Any, Any]", what: str) -> Iterator[str]:
    if tallies.left_out:
        yield f"Too varied to list: {tallies.left_out:,} more {what}. Read the file for those."


def _askers(log: "LogSummary") -> Iterator[str]:
    for name, asker in log.askers.kept.items():
        first, last = (time[:19].replace("T", " ") for time in (asker.first_time, asker.last_time))
        yield (
            f"Asker {name!r}: {asker.outcomes[True]:,} answered, {asker.outcomes[False]:,} "
            f"refused, from {first} to {last} UTC"
        )
        for (who, what, kind, protection, sites), topic in log.answered.kept.items():
            if who == name:
                words = KINDS.get(kind) or _REQUESTS.get(what) or f"sums of the kind {kind!r}"
                how = "in the clear"
                if protection != "plain" and sites > 1:
                    how = f"{_PROTECTIONS.get(protection, protection)} over {sites} sites"
                yield f"  Got {words} ({what}), {how}, {_counted(topic.requests, 'time')}"
                yield from _extent(topic)
        for (who, what, rule, reason), topic in log.refused.kept.items():
            if who == name:
                under = f" under the rule {rule}" if rule else ""
                yield (
                    f"  Was refused {what}{under}, {_counted(topic.requests, 'time')}, first on "
                    f"line {topic.first_line}: {reason}"
                )
                yield from _extent(topic)
        yield ""
    yield from _left_out(log.askers, "requests of other askers")
    yield from _left_out(log.answered, "answers")
    yield from _left_out(log.refused, "refusals")


def _extent(topic: "Topic") -> Iterator[str]:
    if topic.items:
        # Some queries cross their items of one column, so that width would understate them.
        wide = f", up to {topic.widest:,} columns wide" if topic.widest > 1 else ""
        yield f"    {_counted(topic.items, 'item')}{wide}"
    if topic.columns.kept:
        yield f"    over {_named(topic.columns)}"
    if topic.cuts:
        gap = topic.closest
        closest = f"; two in {gap[1]!r} are only {gap[0]:.3g} apart" if gap else ""
        yield f"    at {_counted(topic.cuts, 'cut')} of the asker's choice{closest}"
    if topic.has_centres:
        yield f"    about centres and scales of the asker's choice, from line {topic.first_line}"
    if topic.resampled:
        yield f"    {_counted(topic.resampled, 'time')} on a random part of the rows"


def _schemas(log: "LogSummary") -> Iterator[str]:
    for place, (digest, brought) in enumerate(log.schemas.kept.items()):
        yield (
            f"Schema {digest[:12]}, brought by {_named(brought.askers)} in "
            f"{_counted(brought.use.requests, 'request')}, first on line {brought.use.first_line}"
        )
        if not brought.n_columns:
            yield "  It could not be read, or is not in this file."
            continue
        differ = f", {brought.n_changes:,} read otherwise than in the one above" if place else ""
        yield f"  {_counted(brought.n_columns, 'column')}{differ}"
        yield from (f"  Column {change}" for change in brought.changes)
        if rest := brought.n_changes - len(brought.changes):
            yield f"  and {rest:,} more on that line"
    yield from _left_out(log.schemas, "requests under other schemas")
    if log.schemas.kept:
        yield ""


def _state(log: "LogSummary") -> Iterator[str]:
    for what, tallies in ("Policy", log.policies), ("Data", log.data):
        for digest, topic in tallies.kept.items():
            entries = _counted(topic.requests, "entry", "entries")
            yield f"{what} {digest[:12]}: {entries}, first on line {topic.first_line}"
        yield from _left_out(tallies, f"entries under another {what.lower()} digest")
    if log.budget:
        spent, total, delta = (
            f"{value:.6g}" if isinstance(value, float) else repr(value)
            for value in map(log.budget.get, ("epsilon_spent", "epsilon", "delta"))
        )
        yield f"Privacy budget: epsilon {spent} spent of {total}, at delta {delta}"
    if log.policies.kept or log.data.kept or log.budget:
        yield ""


def _chain(log: "LogSummary", noted: str | None) -> Iterator[str]:
    chain = log.chain
    if chain.unchained:
        entries = _counted(chain.unchained, "entry", "entries")
        yield f"Not checked: {entries} of version 1, which has no chain and no schema."
    if chain.cut_short:
        lines = _counted(chain.cut_short, "line")
        yield f"Cut short or unreadable: {lines}, first on line {chain.first_cut_short}."
    if chain.continues:
        yield "Earlier entries are not in this file. The file that has them must have the head"
        yield f"  {chain.continues}"
    if noted and log.noted_line is None:
        yield "The noted head is NOT IN THIS FILE. It was rewritten, cut off or rotated since."
    elif noted and not chain.fault:
        yield (
            f"The noted head is on line {log.noted_line}." if log.noted_line else "It is as noted."
        )
    if chain.fault:
        yield f"The chain is BROKEN at line {chain.fault[0]}: {chain.fault[1]}."
    elif chain.chained:
        yield f"The chain holds over {_counted(chain.chained, 'entry', 'entries')}. Its head is"
        yield f"  {chain.head}"
        yield "Whoever can write the file can also cut off its end or make a new chain."
        yield "Note the head elsewhere, and pass it as --head next time."
    elif not chain.lines:
        yield "The log is empty."


COMMANDS = (audit,)
