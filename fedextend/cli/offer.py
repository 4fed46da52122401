"""What a steward is told of a site as it starts, and in a dry run."""

from collections.abc import Iterator

import click

from fedextend.cli.printing import note, print_columns, print_wrapped
from fedextend.errors import FedExtendError, PolicyError, listed
from fedextend.opening.served_site import NO_RULES, policy_in_force, standing_of
from fedextend.opening.site_options import SiteOptions
from fedextend.protocol.codebook import Entry
from fedextend.protocol.messages import Description, ListLevels, Profile
from fedextend.protocol.oddities import Oddities
from fedextend.protocol.parts import all_parts
from fedextend.secure.keyring import Keyring
from fedextend.secure.study import StudyFile
from fedextend.site.gate.policy import Policy
from fedextend.site.gate.request_rules import check_aggregation, check_inspection
from fedextend.site.site import Site
from fedextend.site.table.reading.files import TableFile
from fedextend.steward.exposure import exposure_of
from fedextend.steward.plan_words import in_words, too_few_sites

_UNGUARDED = (
    "Warning: without a pinned codebook and a limit on tables, as under strict, a policy does not "
    "prevent an analyst from working out whole records from many totals, or from isolating one "
    "patient with a codebook or cut points. For real data use --policy guarded, with a privacy "
    "budget if the study can afford one."
)
_WHERE_TO_READ = (
    "The manual's page on privacy says what each answer can give away. Once the site has served, "
    "fedextend audit says so of the answers that it gave."
)
_RELATIONS = {
    "follows": "the first follows from the second",
    "linear": "each is a weighted sum of the others",
    "dummies": "they are the dummies of one category",
    "exclusive": "no row has two of them",
}


def print_plan(policy: Policy, study: StudyFile | None) -> None:
    print_wrapped(in_words(policy), hanging=2, err=True)
    if study and (warning := too_few_sites(policy, len(study.sites))):
        print_wrapped([f"Warning: {warning}"], hanging=2, err=True)


def print_offer(site: Site, study: StudyFile | None) -> None:
    if study:
        plan = ", and its plan is in force" if study.plan is not None else ""
        note(f"The study's checksum is {study.checksum}{plan}.")
    columns = (f"{column.name!r} ({column.reading})" for column in site.describe().columns)
    note(f"Columns on offer: {', '.join(columns)}.")
    print_plan(site.policy, study)
    for misfits in site.misfits:
        note(f"Warning: {misfits}")
    print_wrapped(exposure_of(site), hanging=2, err=True)
    if not site.policy.codebook:
        note(_UNGUARDED)


def print_dry_run(
    name: str, file: str, chosen: SiteOptions, study: StudyFile | None, keyring: Keyring | None
) -> None:
    """What the site would tell its steward, and what it would send. No file is made."""
    preset, plan = chosen.policy, study.plan if study else None
    if plan is None and not (preset or chosen.codebook):
        note(f"{NO_RULES}\nWhat follows is what --policy strict would release.")
        preset = "strict"
    policy = policy_in_force(preset, plan, chosen.codebook)
    table = TableFile(file, chosen.encoding, chosen.sheet)
    site = Site(table, policy, keyring=keyring, hide_names=chosen.hide_names)
    if chosen.key or chosen.state:
        note("\n".join(standing_of(name, policy, chosen.audit_log, chosen.state, chosen.key)))
    print_offer(site, study)
    _print_releases(site)


def _print_releases(site: Site) -> None:
    """All that the site would say of itself, and then what it would answer."""
    description = site.describe()
    if description.codebook:
        click.echo("\nThe site would send its codebook, and no label or range from its rows:")
        print_columns((f"  {name}", _entry(entry)) for name, entry in description.codebook.items())
    else:
        click.echo("\nThe site would describe its columns so:")
        print_columns(
            (f"  {column.name}", _profile(column, description)) for column in description.columns
        )
        click.echo("\nAsked for labels, it would send:")
        print_columns(
            (f"  {column.name}", _labels(site, column.name)) for column in description.columns
        )
    click.echo("\nOf itself it would say:")
    print_wrapped(f"  - {fact}" for fact in _facts(description))
    click.echo("\nAs far as its rules allow, the site would answer the following.")
    barred = set()
    try:
        check_inspection(site.policy)
    except PolicyError:
        barred.add("Inspect")
    try:
        check_aggregation(site.policy, "paillier")
    except PolicyError:
        barred |= {"Decrypt", "Correlate"}
    # A query's first part speaks for it. The manual has the rest.
    offered: dict[tuple[str, str], str] = {}
    for name, part in all_parts().items():
        if part.kind not in description.withheld and name not in barred:
            offered.setdefault((name.partition(".")[0], part.kind), f"  {name}: {part.sends}")
    print_wrapped([*offered.values(), _WHERE_TO_READ])


def _entry(entry: Entry) -> str:
    parts = [
        entry.type,
        entry.levels and f"levels {listed(entry.levels, len(entry.levels))}",
        entry.range and f"from {entry.range[0]:g} to {entry.range[1]:g}",
        entry.cuts and f"cut at {listed(entry.cuts, len(entry.cuts))}",
        *(f"{alias!r} is read as {level!r}" for alias, level in entry.aliases.items()),
        entry.missing and f"missing if {listed(entry.missing, len(entry.missing))}",
    ]
    return "; ".join(part for part in parts if part)


def _profile(column: Profile, site: Description) -> str:
    oddities = site.oddities or Oddities()
    filled = site.capacity.filled.get(column.name)
    varied, held = oddities.varied.get(column.name), oddities.filled.get(column.name)
    parts = [
        column.reading,
        column.numeric and "numbers",
        column.has_gaps and "has missing values",
        filled is not None and f"at least {filled}/16 filled",
        held and f"at least 1/{2**held} filled",
        column.constant and "constant",
        varied and f"at least 1/{2**varied} of it differs from its commonest value",
        column.serial and "looks like serial numbers",
        column.copy_of and f"a copy of {column.copy_of!r}",
    ]
    return "; ".join(part for part in parts if part)


def _labels(site: Site, name: str) -> str:
    try:
        levels = site.levels(ListLevels((name,)))
    except FedExtendError as refusal:
        return f"none: {refusal}"
    order = ", with their order" if levels.places else ""
    rest = ", and that it has rarer ones" if levels.withheld else ""
    return f"{listed(levels.labels[0], len(levels.labels[0])) or 'none'}{order}{rest}"


def _facts(site: Description) -> Iterator[str]:
    rows, oddities = site.capacity.rows, site.oddities or Oddities()
    yield f"That it has about {rows:,} rows." if rows else "Nothing of how many rows it has."
    yield "Its rules and any public keys."
    if site.budget:
        yield "How much of its privacy budget is spent."
    else:
        yield "A digest that changes when its rows do."
    if site.withholds_columns and not site.codebook:
        yield "That it withholds some columns."
    if site.names_digest:
        yield "A digest of its columns' real names."
    if site.clipped:
        yield f"That its codebook clips or drops many values of {listed(site.clipped)}."
    if site.withholds_repeating_id:
        yield "That its file has an ID that repeats."
    if named := [*oddities.repeating_ids, *oddities.like_weights]:
        yield f"That {listed(named)} looks like an ID that repeats, or like weights."
    if site.na_in_doubt:
        yield f"That NA may be a level of {listed(site.na_in_doubt)}."
    if oddities.unopened:
        yield f"That {listed(oddities.unopened)} is unticked in incomplete forms."
    yield from (f"Of its file: {text}." for _, text in site.notes)
    for relation in oddities.relations:
        yield f"That of {listed(relation.columns)}, {_RELATIONS[relation.kind]}."
    if oddities.repeats_rows:
        yield "That some of its rows are repeated."
    if oddities.tag or oddities.pair_tags:
        yield "A tag that shows whether another site holds the very same table."
