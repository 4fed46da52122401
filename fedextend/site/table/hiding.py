"""Keeps a guarded site's few from showing between two totals: others are left out with them.

Where a model leaves out fewer than `min_cell` who are alone in their gaps, their subgroup or their
arm, the site leaves out 3 to 6 more people (`min_cell` to twice that, and at most half), whom the
analyst cannot know. The same rows always lose the same people, and other rows lose others.
"""

import numpy as np

from fedextend.arrays import Array, Flags, Integers, Reals
from fedextend.protocol import queries
from fedextend.site.table.people import people_with_each
from fedextend.site.table.sample import Sample

# One person in so many joins the few: at least `fewest_apart` people, and at most twice that.
_PEOPLE_FOR_EACH_JOINING = 32


def hiding_the_few(sample: Sample, kept: Flags, *traits: Array) -> Flags:
    """The rows that count. Where a few of the others are alone in their `traits`, more join them.

    The traits are all by which another total could take some of those rows and not the rest.
    """
    if sample.fewest_apart <= 1 or kept.all():
        return kept
    _, kinds = np.unique(np.nan_to_num(np.vstack(traits), nan=-1), axis=1, return_inverse=True)
    people = people_with_each(np.where(kept, -1, kinds.ravel()), sample.rows, sample.clusters)
    return _less_some(sample, kept) if _has_few(sample, people) else kept


def rows_for_model(
    sample: Sample, query: queries.OnCompleteRows, eligible: Flags, kept: Flags
) -> Flags:
    """Another model takes rows by their gaps or their subgroup, and splits them by arm."""
    if sample.fewest_apart <= 1:
        return kept
    by = query.rows.subgroup[:1] if query.rows.subgroup else ()
    splitting = filter(sample.is_categorical, [*by, *query.columns[0, 1:2]])
    return hiding_the_few(sample, kept, sample.gaps & eligible, *map(sample.values, splitting))


def with_gaps_hidden(sample: Sample, values: Reals) -> Reals:
    """A column with some more gaps, if few people lack it, or lack it and have another."""
    lacking = np.isnan(values)
    if sample.fewest_apart <= 1 or not lacking.any():
        return values
    people = [sample.size(lacking & ~gaps) for gaps in sample.gaps]
    if not _has_few(sample, np.array([sample.size(lacking), *people])):
        return values
    return np.where(_less_some(sample, ~lacking), values, np.nan)


def _has_few(sample: Sample, people: Integers) -> bool:
    return bool(((people > 0) & (people < sample.fewest_apart)).any())


def _less_some(sample: Sample, kept: Flags) -> Flags:
    """The same rows always lose the same people, so that asking again tells nothing.

    Other rows lose other people, or two sets that differ by one patient would still do so.
    """
    places, least = sample.secret_order(kept), sample.fewest_apart
    people = np.unique(places[kept])
    joining = np.clip(len(people) // _PEOPLE_FOR_EACH_JOINING, least, 2 * least)
    return kept & ~np.isin(places, people[: min(joining, len(people) // 2)])
