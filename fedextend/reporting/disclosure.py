"""The steward's part of the report: what left the sites, and what it can give away."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from fedextend.discovery.estimator import briefly
from fedextend.discovery.result import Learned
from fedextend.discovery.study_record import SiteRecord, StudyRecord
from fedextend.effects.result import Effect
from fedextend.errors import counted
from fedextend.federation.channel import Asked
from fedextend.protocol.parts import Part, all_parts, by_words, part_named
from fedextend.reporting.wording import Cell, Heading, Table, in_words, number, size

_RULES = {
    "min_rows": "at least {} rows behind any answer",
    "max_conditioning": "tests given at most {} variables",
    "max_cells_per_row": "at most {} cells of a table for each row",
    "max_table_columns": "tables of at most {} columns",
    "min_cell": "no count below {} in the clear, other than zero",
    "min_sites": "at least {} sites in a secure sum",
}
_MODERATE_EPSILON = 5
_IDLE_UP_TO_ONE = ("min_rows", "min_cell", "min_sites")
_TRAINING = frozenset({"RankMoments.by_site", "SiteMoments"})
_NOT_HIDDEN = dict.fromkeys(_TRAINING, "training moments") | {"OwnEffects": "estimate of an effect"}
# The kinds of answer that a policy can withhold.
_KINDS = {
    "counts": "count tables",
    "quantiles": "cut points",
    "per_site": "its own estimates",
    "features": "sums of random features",
    "regression": "exact regressions",
    "statistics": "test statistics",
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


def was_any_row_sent(study: StudyRecord) -> str:
    if study.served:
        return "No: each site kept its table, and sent only counts and sums over its rows."
    return (
        "No, but this was a simulation on one computer, which held every site's table. What "
        "follows is what real sites would have sent."
    )


def what_was_sent(learned: Learned, effects: Sequence[Effect]) -> Iterator[str]:
    of_effects = [
        name for name in queries_of(learned, effects) if name not in queries_of(learned, ())
    ]
    for purpose, names in (("the graph", queries_of(learned, ())), ("the effects", of_effects)):
        sums = by_words(name for name in names if part_named(name).kind or name not in all_parts())
        if briefs := "; ".join(dict.fromkeys(part.sends for part in sums)):
            yield f"For {purpose}: {briefs}."


def in_the_clear(
    learned: Learned, study: StudyRecord, effects: Sequence[Effect]
) -> list[tuple[str, str]]:
    """What the analyst saw of each site by itself, after the sites of which that holds."""
    asked = queries_of(learned, effects)
    own = {at.site for effect in effects for each in effect.estimates for at in each.by_site}
    is_plain = learned.settings.get("aggregation") == "plain" or len(study.sites) == 1

    def seen(site: SiteRecord) -> Iterator[str]:
        yield "its approved codebook" if site.guarded else "its column names, types and labels"
        if site.rows:
            yield "the size that it makes public" if site.budget else "its rough size"
        if not site.guarded:
            yield "its share of missing values in each column, and flags for odd columns"
        if "Inspect" in asked and not site.guarded and "statistics" not in site.barred:
            yield "hints of typos and other units"
        if is_plain:
            yield "all its own counts and sums" + (", with noise" if site.budget else "")
        elif _TRAINING.intersection(asked):
            yield "its own training moments"
        if site.name in own:
            yield "its own estimate of an effect, with its number of rows"

    return _alike(study, seen)


def _alike(
    study: StudyRecord, words: Callable[[SiteRecord], Iterable[str]]
) -> list[tuple[str, str]]:
    groups: dict[str, list[str]] = {}
    for site in study.sites:
        groups.setdefault("; ".join(words(site)), []).append(site.name)
    return [
        (
            "Every site" if len(groups) == 1 else in_words(sites, len(sites)),
            f"{said[0].upper()}{said[1:]}.",
        )
        for said, sites in groups.items()
    ]


def who_saw_it(learned: Learned, effects: Sequence[Effect]) -> str:
    """It claims no protection that the sums did not give."""
    aggregation = learned.settings.get("aggregation")
    if aggregation not in _SUMS:
        return ""
    if len(learned.settings.get("sites", ())) == 1:
        return "With one site, the totals are that site's own statistics."
    asked = queries_of(learned, effects)
    shown = in_words(dict.fromkeys(what for query, what in _NOT_HIDDEN.items() if query in asked))
    if shown and aggregation != "plain":
        return f"{_SUMS[aggregation]}, apart from each site's own {shown}."
    return f"{_SUMS[aggregation]}."


def risk_to_patients(learned: Learned, study: StudyRecord, effects: Sequence[Effect]) -> str:
    bare = [site.name for site in study.sites if not site.budget]
    # A stored record may not say which sites had the budget.
    if budget_of(learned, effects) and len(bare) in (0, len(study.sites)):
        return (
            "Not by reading off a record: the sites added random noise that limits what all their "
            "answers together can tell of any one patient."
        )
    if budget_of(learned, effects):
        return f"Possibly, at {in_words(bare)}, where no privacy budget applied."
    unbounded = "No privacy budget applied, so this result is not differentially private."
    if all(site.guarded for site in study.sites):
        return (
            "Yes, by an analyst who tries, above all if the patient is unusual. The sites' rules "
            f"stop accidents and casual looking. {unbounded}"
        )
    if bare := [site.name for site in study.sites if site.rules.get("min_rows") == 0]:
        who = "The sites" if len(bare) == len(study.sites) else in_words(bare)
        return f"Yes. {who} set no floor on answers, so every record can be learned. {unbounded}"
    return (
        "Yes, by an analyst who tries. The sites' rules limit each answer, but many answers "
        f"together can give whole records. {unbounded}"
    )


def about_epsilon(learned: Learned, study: StudyRecord, effects: Sequence[Effect]) -> str:
    if not (used := budget_of(learned, effects)):
        return ""
    whole = max((site.budget[0] for site in study.sites if site.budget), default=None)
    epsilon = whole or learned.settings.get("epsilon") or 0
    text = (
        f"This work was differentially private, within {used}. The number ε limits how much one "
        "patient can matter: with or without that patient's data, no result is more than exp(ε) "
        "times as likely, apart from a chance of δ. So a smaller ε protects more. "
    )
    if (of_graph := budget_of(learned)) not in ("", used):
        text += f"The graph alone took {of_graph}. "
    text += (
        f"Over all analyses, a site's budget allows at most ε = {briefly(whole)}. " if whole else ""
    )
    if epsilon <= _MODERATE_EPSILON:
        return f"{text}That is a {'strong' if epsilon <= 1 else 'moderate'} guarantee."
    return (
        f"{text}That is a loose guarantee: records cannot be read off, but a guess about a patient "
        "can get better."
    )


def budget_of(learned: Learned, effects: Sequence[Effect] = ()) -> str:
    """The graph's own, unless private models drew on the rest of the sites' budget."""
    of_graph = learned.settings.get("epsilon"), learned.settings.get("delta")
    paid = [each.budget for effect in effects for each in effect.estimates if each.budget]
    epsilon, delta = max(paid, default=of_graph)
    return "" if epsilon is None else _budget_in_words(epsilon, delta)


def _budget_in_words(epsilon: float, delta: float | None) -> str:
    return f"ε = {briefly(epsilon)}" + ("" if delta is None else f" and δ = {number(delta)}")


def asked_table(study: StudyRecord, effects: Sequence[Effect]) -> Table:
    rows = []
    purposes = [("graph", asked) for asked in study.asked]
    purposes += [(f"effect {k}", a) for k, effect in enumerate(effects, 1) for a in effect.asked]
    for purpose, asked in purposes:
        known = by_words(asked.queries)
        has_width = asked.widest and all(part.has_width for part in known)
        sends = "; ".join(part.sends for part in known)
        rows.append(
            [
                Cell(sends[:1].upper() + sends[1:]),
                Cell(purpose),
                Cell(f"{asked.rounds:,}", asked.rounds),
                Cell(size(asked.bytes), asked.bytes),
                Cell(f"{asked.items:,}", asked.items) if asked.items else Cell(""),
                Cell(str(asked.widest), asked.widest) if has_width else Cell(""),
                Cell(", ".join(asked.queries)),
            ]
        )
    headings = [
        Heading("What"),
        Heading("For"),
        Heading("Rounds", numeric=True),
        Heading("Size", "of the replies of all sites", True),
        Heading("Items", "the tables, tests, columns or terms that were asked for", True),
        Heading("Width", "the most columns in one table or test", True),
        Heading("Query", "its name in the sites' audit logs"),
    ]
    return Table(headings, rows)


def given_away(learned: Learned, effects: Sequence[Effect]) -> dict[Part, list[str]]:
    return by_words(queries_of(learned, effects))


def totals_sent(study: StudyRecord, effects: Sequence[Effect]) -> str:
    def total(entries: Sequence[Asked]) -> str:
        rounds = counted(sum(asked.rounds for asked in entries), "round")
        return f"{size(sum(asked.bytes for asked in entries))} in {rounds}"

    text = f"The sites sent {total(study.asked)} up to the end of the graph's fit"
    if of_effects := [asked for effect in effects for asked in effect.asked]:
        text += f", and {total(of_effects)} for the effects"
    is_partial = any(effect.n and effect.version < 3 for effect in effects)
    return text + (
        ". The traffic of effects from older files was not recorded." if is_partial else "."
    )


def policies(study: StudyRecord) -> list[tuple[str, str]]:
    """Each set of rules in words, after the sites that have it."""
    return _alike(study, _rules_in_words)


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
    if site.budget:
        budget = f"a privacy budget of {_budget_in_words(*site.budget)}"
        words = [f"{budget} for all analyses together", "no sum without noise", *words]
    elif site.barred:
        # A stored record may name queries, where a later one names their kinds.
        kinds = (part_named(name).kind or name for name in site.barred)
        named = in_words(dict.fromkeys(_KINDS.get(kind, kind) for kind in kinds))
        words.append(f"it withholds {named}")
    if "min_rows" not in site.rules:
        words.append("other rules were not stated")
    return words or ["no limits were stated"]
