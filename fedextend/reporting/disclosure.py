"""The steward's part of the report: what left the sites, and what it can give away."""

from collections.abc import Sequence

from fedextend.discovery.estimator import briefly
from fedextend.discovery.result import Learned
from fedextend.discovery.study_record import SiteRecord, StudyRecord
from fedextend.effects.result import Effect
from fedextend.errors import counted
from fedextend.protocol.parts import PARTS, Part, by_words, part_named
from fedextend.reporting.wording import Cell, Heading, Table, in_words, size

_RULES = {
    "min_rows": "at least {} rows behind any answer",
    "max_conditioning": "tests given at most {} variables",
    "max_cells_per_row": "at most {} cells of a table for each row",
    "max_table_columns": "tables of at most {} columns",
    "min_cell": "no count below {} in the clear, other than zero",
    "min_sites": "at least {} sites in a secure sum",
}
_IDLE_UP_TO_ONE = ("min_rows", "min_cell", "min_sites")
_NOT_HIDDEN = {
    "RankMoments.by_site": "training moments",
    "SiteMoments": "training moments",
    "OwnEffects": "estimate of an effect",
}
_SUMS = {
    "plain": "The analyst saw each site's own statistics",
    "masked": "The statistics were summed under masks, so the analyst saw only totals",
    "paillier": "The statistics were summed under Paillier encryption, so the analyst and one site "
    "saw only totals",
}


def queries_of(learned: Learned, effects: Sequence[Effect]) -> list[str]:
    """An effect of format version 1 recorded none, but shows that it was fitted and by whom."""
    asked = learned.study.asked if learned.study else ()
    names = [query for entry in asked for query in entry.queries]
    for effect in effects:
        names += effect.queries
        if effect.n and not (effect.queries or budget_of(learned)):
            names += ["CompleteMargins", "NewtonStep", "Sandwich"]
        if any(estimate.by_site for estimate in effect.estimates):
            names.append("OwnEffects")
    return list(dict.fromkeys(names))


def what_was_sent(learned: Learned, effects: Sequence[Effect]) -> str:
    sites = learned.study.sites if learned.study else ()
    said = (
        "its column names and labels, its rough size and its share of missing values in each column"
    )
    if all(site.guarded for site in sites):
        said = "its approved codebook and its rough size"
    sums = by_words(
        name for name in queries_of(learned, ()) if part_named(name).kind or name not in PARTS
    )
    briefs = "; ".join(dict.fromkeys(part.sends for part in sums))
    text = f"Each site sent {said}. For the graph it sent "
    text += f"{briefs or 'nothing more on this connection'}."
    asked = queries_of(learned, effects)
    if any(part_named(name).kind == "regression" for name in asked):
        text += " For the effects it sent counts and the sums that a regression needs."
    elif "Scores.noisy" in asked:
        text += " For the effects it sent the sums that a regression needs, with privacy noise."
    return f"{text} Sites also sent their own estimates of them." if "OwnEffects" in asked else text


def who_saw_it(learned: Learned, effects: Sequence[Effect]) -> str:
    """It claims no protection that the sums did not give."""
    aggregation = learned.settings.get("aggregation")
    if aggregation not in _SUMS:
        return ""
    if len(learned.settings.get("sites", ())) == 1:
        return "With one site, the totals are that site's own statistics."
    asked = queries_of(learned, effects)
    shown = in_words(what for query, what in _NOT_HIDDEN.items() if query in asked)
    if shown and aggregation != "plain":
        return f"{_SUMS[aggregation]}, apart from each site's own {shown}."
    return f"{_SUMS[aggregation]}."


def risk_to_patients(learned: Learned, study: StudyRecord, effects: Sequence[Effect]) -> str:
    if budget := budget_of(learned, effects):
        return (
            f"The sites added noise for differential privacy, with {budget}. That bounds what "
            "anyone can learn of one patient from a site with that budget."
        )
    unbounded = "No privacy budget applied, so this result is not differentially private."
    if all(site.guarded for site in study.sites):
        return (
            "The sites were guarded, which stops accidents and casual looking. An analyst who "
            f"tries can still learn about a patient, above all an unusual one. {unbounded}"
        )
    if bare := [site.name for site in study.sites if site.rules.get("min_rows") == 0]:
        who = "The sites" if len(bare) == len(study.sites) else in_words(bare)
        return f"Yes. {who} set no floor on answers, so every record can be learned. {unbounded}"
    return (
        "Yes, by an analyst who tries. The sites' rules limit each answer, but many answers "
        f"together can give whole records. {unbounded}"
    )


def where_it_ran(study: StudyRecord) -> str:
    if study.served:
        return "Each site answered from its own process, and kept its table."
    return (
        "This was a simulation on one computer, which held every site's table. The above is what "
        "real sites would have sent."
    )


def budget_of(learned: Learned, effects: Sequence[Effect] = ()) -> str:
    """The graph's own, unless private models drew on the rest of the sites' budget."""
    of_graph = learned.settings.get("epsilon"), learned.settings.get("delta")
    paid = [each.budget for effect in effects for each in effect.estimates if each.budget]
    epsilon, delta = max(paid, default=of_graph)
    if epsilon is None:
        return ""
    return f"ε = {briefly(epsilon)}" + ("" if delta is None else f" and δ = {briefly(delta)}")


def asked_table(study: StudyRecord) -> Table:
    rows = []
    for asked in study.asked:
        known = by_words(asked.queries)
        has_width = asked.widest and all(part.has_width for part in known)
        sends = "; ".join(part.sends for part in known)
        rows.append(
            [
                Cell(sends[:1].upper() + sends[1:]),
                Cell(f"{asked.rounds:,}", asked.rounds),
                Cell(size(asked.bytes), asked.bytes),
                Cell(f"{asked.items:,}", asked.items) if asked.items else Cell(""),
                Cell(str(asked.widest), asked.widest) if has_width else Cell(""),
                Cell(", ".join(asked.queries)),
            ]
        )
    headings = [
        Heading("What"),
        Heading("Rounds", numeric=True),
        Heading("Size", "of the replies of all sites", True),
        Heading("Items", "the tables, tests, columns or terms that were asked for", True),
        Heading("Width", "the most columns in one table or test", True),
        Heading("Query", "its name in the sites' audit logs"),
    ]
    return Table(headings, rows)


def given_away(learned: Learned, effects: Sequence[Effect]) -> dict[Part, list[str]]:
    return by_words(queries_of(learned, effects))


def totals_sent(study: StudyRecord) -> str:
    rounds = counted(sum(asked.rounds for asked in study.asked), "round")
    return f"{size(sum(asked.bytes for asked in study.asked))} in {rounds}"


def policies(study: StudyRecord) -> list[tuple[str, list[str]]]:
    """Each set of rules in words, after the sites that have it."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for site in study.sites:
        groups.setdefault(tuple(_rules_in_words(site)), []).append(site.name)
    return [
        ("Every site" if len(groups) == 1 else in_words(sites, len(sites)), list(rules))
        for rules, sites in groups.items()
    ]


def _rules_in_words(site: SiteRecord) -> list[str]:
    words = [
        _RULES[rule].format(value) if rule in _RULES else f"{rule}: {value}"
        for rule, value in site.rules.items()
        if value is not None and not (rule in _IDLE_UP_TO_ONE and value in (0, 1))
    ]
    if site.guarded:
        words.insert(0, "guarded: only the columns, levels and ranges of its own codebook")
    elif site.withholds_columns:
        words.append("some columns are not on offer")
    if site.barred:
        words.append(f"no answer to {in_words(site.barred)}")
    if "min_rows" not in site.rules:
        words.append("other rules were not stated")
    return words or ["no limits were stated"]
