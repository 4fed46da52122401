"""What an audit log holds, in lines for its steward."""

from collections.abc import Iterable, Iterator
from typing import Any

from fedextend.errors import counted, listed
from fedextend.figures import number
from fedextend.protocol.parts import by_words, part_named
from fedextend.steward.audit_reading import LogSummary, Names, RequestTally, Tallies

_PROTECTIONS = {"masked": "in masked sums", "paillier": "in encrypted sums"}


def account_of(log: LogSummary) -> Iterator[str]:
    """The lines hold text from the log as it is, so whoever prints them must escape it."""
    yield from _askers(log)
    if log.answered.kept:
        yield from given_away(what for _, what, *_ in log.answered.kept)
        yield ""
    yield from (*_schemas(log), *_state(log), *_exposure(log), *_chain(log))


def given_away(names: Iterable[str]) -> Iterator[str]:
    """What the answers to these queries and requests tell a curious analyst."""
    yield (
        "What such answers can give away, unless the site's rules bar it. In the clear that is of "
        "this site's rows, and in a masked or encrypted sum of all the sites' rows together."
    )
    for disclosure, sharing in by_words(names).items():
        yield f"  {', '.join(sharing)}: {disclosure.sends}"
        yield f"    From one answer: {disclosure.alone}"
        yield f"    From many: {disclosure.together}"


def _named(names: Names) -> str:
    shown = listed(sorted(names.kept), 40)
    return f"{shown} at least" if names.has_more else shown


def _left_out(tallies: Tallies[Any, Any], what: str) -> Iterator[str]:
    if tallies.left_out:
        yield f"Too varied to list: {tallies.left_out:,} more {what}. Read the file for those."


def _askers(log: LogSummary) -> Iterator[str]:
    for name, asker in log.askers.kept.items():
        first, last = (time[:19].replace("T", " ") for time in (asker.first_time, asker.last_time))
        yield (
            f"Asker {name!r}: {asker.outcomes[True]:,} answered, {asker.outcomes[False]:,} "
            f"refused, from {first} to {last} UTC"
        )
        for (who, what, protection, sites), tally in log.answered.kept.items():
            if who == name:
                words = part_named(what).sends
                how = "in the clear"
                if protection != "plain" and sites > 1:
                    how = f"{_PROTECTIONS.get(protection, protection)} over {sites} sites"
                yield f"  Got {words} ({what}), {how}, {counted(tally.requests, 'time')}"
                yield from _extent(tally)
        for (who, what, rule, reason), tally in log.refused.kept.items():
            if who == name:
                under = f" under the rule {rule}" if rule else ""
                yield (
                    f"  Was refused {what}{under}, {counted(tally.requests, 'time')}, first on "
                    f"line {tally.first_line}: {reason}"
                )
                yield from _extent(tally)
        yield ""
    yield from _left_out(log.askers, "requests of other askers")
    yield from _left_out(log.answered, "answers")
    yield from _left_out(log.refused, "refusals")


def _extent(tally: RequestTally) -> Iterator[str]:
    if tally.items:
        # Some queries cross their items of one column, so that width would understate them.
        wide = f", up to {tally.widest:,} columns wide" if tally.widest > 1 else ""
        yield f"    {counted(tally.items, 'item')}{wide}"
    if tally.columns.kept:
        yield f"    over {_named(tally.columns)}"
    if tally.cuts:
        gap = tally.closest
        closest = f"; two in {gap[1]!r} are only {number(gap[0])} apart" if gap else ""
        yield f"    at {counted(tally.cuts, 'cut')} of the asker's choice{closest}"
    if tally.has_centres:
        yield f"    about centres and scales of the asker's choice, from line {tally.first_line}"
    if tally.resampled:
        yield f"    {counted(tally.resampled, 'time')} on a random part of the rows"


def _schemas(log: LogSummary) -> Iterator[str]:
    for place, (digest, brought) in enumerate(log.schemas.kept.items()):
        yield (
            f"Schema {digest[:12]}, brought by {_named(brought.askers)} in "
            f"{counted(brought.use.requests, 'request')}, first on line {brought.use.first_line}"
        )
        if not brought.n_columns:
            yield "  It could not be read, or is not in this file."
            continue
        differ = f", {brought.n_changes:,} read otherwise than in the one above" if place else ""
        yield f"  {counted(brought.n_columns, 'column')}{differ}"
        yield from (f"  Column {change}" for change in brought.changes)
        rest = brought.n_changes - len(brought.changes)
        if rest:
            yield f"  and {rest:,} more on that line"
    yield from _left_out(log.schemas, "requests under other schemas")
    if log.schemas.kept:
        yield ""


def _state(log: LogSummary) -> Iterator[str]:
    for what, tallies in ("Policy", log.policies), ("Data", log.data):
        for digest, tally in tallies.kept.items():
            entries = counted(tally.requests, "entry", "entries")
            yield f"{what} {digest[:12]}: {entries}, first on line {tally.first_line}"
        yield from _left_out(tallies, f"entries under another {what.lower()} digest")
    yield from _budget(log)
    if log.policies.kept or log.data.kept or log.spending.last:
        yield ""


def _exposure(log: LogSummary) -> list[str]:
    """How far the answers together have gone towards whole records."""
    lines = [
        f"Cap max_answers: {name!r} has used {asker.answers[0]:,} of {asker.answers[1]:,}."
        for name, asker in log.askers.kept.items()
        if asker.answers
    ]
    if log.weightings:
        used, cap = log.weightings
        lines.append(f"Cap max_weightings: all analysts together have used {used:,} of {cap:,}.")
    for has_totals, tally in log.resampled.kept.items():
        what = "They are votes and test statistics, not totals of the rows' values."
        if has_totals:
            what = (
                "They are counts or sums of products. About as many resamples as the study has "
                "rows can be solved for whole records."
            )
        lines.append(
            f"Resamples: {counted(tally.requests, 'answer')} came from a random part of the rows, "
            f"first on line {tally.first_line}. {what}"
        )
    changes = log.data_changes
    if changes.requests:
        lines.append(
            f"Changed rows: the data's digest CHANGED {counted(changes.requests, 'time')} between "
            f"answered sums, first on line {changes.first_line}. The same total before and after "
            "differs by the records that were added, removed or corrected. A new key, or another "
            "order of the rows, changes the digest too."
        )
    return [*lines, ""] if lines else []


def _budget(log: LogSummary) -> Iterator[str]:
    last = log.spending.last
    if last is None:
        return
    yield (
        f"Privacy budget: epsilon {last.epsilon_spent:g} spent of {last.epsilon:g}, at delta "
        f"{last.delta:g}"
    )
    if log.exact:
        yield f"  It does not cover the {counted(log.exact, 'answer')} that left without noise."
    if log.spending.fall:
        line, before, after = log.spending.fall
        yield (
            f"The spending FALLS at line {line}, from epsilon {before.epsilon_spent:g} to "
            f"{after.epsilon_spent:g}. The ledger was lost, replaced or rolled back, so more has "
            "been spent than it shows."
        )


def _chain(log: LogSummary) -> Iterator[str]:
    chain, noted = log.chain, log.noted_head
    if chain.unchained:
        entries = counted(chain.unchained, "entry", "entries")
        yield f"Not checked: {entries} of version 1, which has no chain and no schema."
    if chain.cut_short:
        lines = counted(chain.cut_short, "line")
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
    if log.lost_before:
        yield f"The log was CUT SHORT before line {log.lost_before}, as the site then found."
    if log.unreached:
        rotated = (
            "" if chain.lines else " If it was just rotated, the old file must have that head."
        )
        yield f"The log is CUT SHORT. It ends before the head in the .head file beside it.{rotated}"
        yield f"  {log.unreached}"
    if chain.fault:
        yield f"The chain is BROKEN at line {chain.fault[0]}: {chain.fault[1]}."
    elif chain.chained and not log.unreached:
        yield f"The chain holds over {counted(chain.chained, 'entry', 'entries')}. Its head is"
        yield f"  {chain.head}"
        yield "Whoever can write the file can also cut off its end or make a new chain."
        yield "Note the head elsewhere, and pass it as --head next time."
    elif not chain.lines:
        yield "The log is empty."
