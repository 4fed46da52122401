"""What a guarded site without a budget can still give away, in lines for its steward."""

from collections.abc import Iterator

from fedextend.errors import listed
from fedextend.site.site import Site

_TOTALS = (
    "The totals hold every two-way table and group mean of the study, small cells included. Where "
    "two models' rows would differ by a patient or two, the site leaves out a few more."
)
_NO_GUARANTEE = (
    "Guarded stops accidents and casual looking. An analyst who tries can still learn about a "
    "person, and only a privacy budget bounds that. Put epsilon in the plan if the study can "
    "afford it."
)


def exposure_of(site: Site) -> Iterator[str]:
    if site.weightings:
        yield (
            f"All analysts together get at most {site.weightings.cap:,} weightings of the rows, "
            "such as the steps of a regression (max_weightings). An effect takes about 10 to 40."
        )
    if site.policy.epsilon or not site.policy.codebook:
        return
    if site.repeating_ids:
        yield (
            f"Warning: column {listed(site.repeating_ids)} looks like an ID that repeats, and is "
            'not in the codebook. List it with role = "cluster", or the rules count visits as '
            "people."
        )
    lone = site.lone_rows()
    few = f"fewer than {lone.least} rows"
    if lone.missing:
        yield (
            f"Column {listed(lone.missing, 40)} is missing in {few}. To hide those patients, "
            "regressions and describe take a few more values as missing. To lose none, fill in the "
            "value or remove the row, before the site first answers."
        )
    if lone.rare:
        yield (
            f"Warning: column {listed(lone.rare, 40)} has a level, or a value, that sets {few} "
            "apart. Unless other sites have it too, the summary or a regression can show those "
            "records. Merge the level in the codebook."
        )
    for first, second in lone.near_copies:
        yield (
            f"Warning: columns {first!r} and {second!r} differ in {few}. Unless they differ at "
            "other sites too, the summary shows those records. Leave one out of the codebook."
        )
    yield _TOTALS
    yield _NO_GUARANTEE
