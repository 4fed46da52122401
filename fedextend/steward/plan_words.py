"""What a policy allows and refuses, in words that a steward can approve."""

import math
from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

from fedextend.errors import counted, listed
from fedextend.secure import noise
from fedextend.site.gate import plan
from fedextend.site.gate.policy import Policy


class _Use(NamedTuple):
    words: str
    # The name by which a plan allows it.
    method: str
    # If it needs tables of more than two columns, the query that asks for them.
    wide_query: str = ""


_USES = (
    _Use("a graph from the summary (discover, FedBOSS)", "boss"),
    _Use("regressions and effects", "effects"),
    _Use("the sites' votes on edges", "votes"),
    _Use("tests that each site works out (FedCopula, stratified tests)", "fed_copula"),
    _Use("FedITCS", "fedit_cs"),
    _Use("count tables of three columns or more, which can give away records", "counts", "Counts"),
    _Use("FedCMH given other columns", "fed_cmh", "Deviations"),
    _Use("pooled Fisher's z given other columns, with missing values", "fed_fisherz", "Moments"),
    _Use("FUIT", "fuit"),
)


def in_words(policy: Policy) -> Iterator[str]:
    """Lines whose indentation shows what belongs together."""
    if policy.epsilon:
        yield from _under_budget(policy, policy.epsilon, policy.delta or 0)
    else:
        allowed = [use for use in _USES if _allows(policy, use)]
        yield "It allows:" if allowed else "It allows no method."
        yield from (f"  - {use.words}" for use in allowed)
        refused = [use.words + _how_to_allow(policy, use) for use in _USES if use not in allowed]
        if not policy.resamples_sums:
            refused.append('counts and sums over resampled rows (method "resamples")')
        if refused:
            yield "It refuses:"
        yield from (f"  - {words}" for words in refused)
    if rules := list(_rules(policy)):
        yield "Its rules:"
        yield from (f"  - {rule}" for rule in rules)


def _under_budget(policy: Policy, epsilon: float, delta: float) -> Iterator[str]:
    """Gaussian noise that costs ρ leaves two tables √(2ρ) standard deviations apart at most."""
    if policy.allows_models:
        yield "It allows a graph, and 12 regressions and effects or tables of patients, with noise."
    else:
        yield "It allows only a noisy summary, which gives a graph and linear effects."
    yield "It refuses everything else."
    apart = math.sqrt(2 * noise.rho_of(epsilon, delta))
    present, which = (round(100 * NormalDist().cdf(z)) for z in (apart / 2, apart))
    yield (
        f"All answers together are differentially private at epsilon {epsilon:g} (delta "
        f"{delta:g}). Suppose that an analyst knew every other record, and spent the whole budget "
        "on one patient. Where a guess is right 50 times in 100, that analyst could tell whether "
        f"the patient is in the study about {present} times in 100, and which of two records is "
        f"the patient's about {which} times. An ordinary analysis tells far less, and so does a "
        "smaller epsilon."
    )


def _allows(policy: Policy, use: _Use) -> bool:
    kind = plan.METHODS[use.method].kind
    widest = policy.widest_table(kind, use.wide_query) if use.wide_query else None
    return policy.offers(kind) and (widest is None or widest > 2)


def _how_to_allow(policy: Policy, use: _Use) -> str:
    helps = policy.max_table_columns is not None and use.method not in policy.methods
    return f' (method "{use.method}")' if helps else ""


def _rules(policy: Policy) -> Iterator[str]:
    if policy.codebook:
        yield f"Only the {counted(len(policy.codebook), 'column')} of the codebook can be used."
    if policy.columns is not None:
        yield f"Only the columns {listed(policy.columns)} are offered."
    if policy.require_secure or "plain" not in (policy.aggregations or ["plain"]):
        modes = [mode for mode in policy.aggregations or ["masked", "paillier"] if mode != "plain"]
        yield f"Answers leave only in {' or '.join(modes)} sums, never in the clear."
    elif policy.min_cell > 1:
        yield f"Answers may leave in the clear, but with no count from 1 to {policy.min_cell - 1}."
    if policy.min_sites > 1:
        yield f"A secure sum needs {policy.min_sites} sites or more."
    if policy.subsets is not None:
        parts = "".join(f", or over {listed(sites, len(sites))} alone" for sites in policy.subsets)
        cost = " The difference shows the share of the sites that are left out." if parts else ""
        yield f"Sums run over the whole study{parts}.{cost}"
    yield from _rules_on_size(policy)
    if policy.max_conditioning is not None and not policy.epsilon:
        yield f"A test is given at most {counted(policy.max_conditioning, 'other column')}."
    if policy.max_answers is not None:
        yield f"Each analyst gets at most {policy.max_answers:,} answers."


def _rules_on_size(policy: Policy) -> Iterator[str]:
    whose = "the study's" if policy.study_rows else "a site's"
    if policy.min_rows:
        yield f"An answer rests on at least {policy.min_rows} of {whose} rows."
    if policy.max_cells_per_row is not None:
        yield f"A table has at most {policy.max_cells_per_row:g} cells for each of {whose} rows."
    if policy.study_rows and not policy.epsilon:
        yield (
            f"The study is taken to have {policy.study_rows:,} rows, so small sites take part. "
            "Their patients are then hidden only by the other sites' rows: sites that collude with "
            "an analyst can uncover them, the summary shows something of each site's averages, and "
            "a site of under 8 rows shows how many it has. If that number is too high, so is every "
            "limit."
        )


def too_few_sites(policy: Policy, sites: int) -> str:
    """A warning, if a study of so many sites could get no secure sum."""
    if sites >= policy.min_sites:
        return ""
    return (
        f"The study has {counted(sites, 'site')}, and a secure sum needs {policy.min_sites}. "
        f"{plan.CHOICES_OF_TWO_SITES if sites == 2 else 'Add sites, or lower min_sites.'}"
    )
