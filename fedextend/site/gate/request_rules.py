"""The rules on a request as a whole: its kind, its mode, its sites and the site's size."""

from fedextend.errors import PolicyError, listed
from fedextend.protocol import messages as wire
from fedextend.site.gate import plan
from fedextend.site.gate.policy import Policy

USE_SECURE_SUMS = 'Use aggregation="masked" or "paillier" (--aggregation)'
NOT_AN_ANALYST = wire.Failure(
    "policy", "you are not among its analysts. Ask its steward.", "analysts"
)


def is_counted(request: wire.Request) -> bool:
    """Whether it counts towards `max_answers`: all do that bring a reading of the analyst's."""
    if isinstance(request, wire.ListLevels):
        return bool(request.agreed)
    return not isinstance(request, wire.Describe | wire.Decrypt | wire.Correlate)


def check_size(policy: Policy, size: int) -> None:
    if policy.counted(size) < policy.min_rows:
        raise PolicyError(
            f"it has fewer than {policy.min_rows} rows. Leave the site out.", "min_rows"
        )


def check_aggregation(policy: Policy, aggregation: str) -> None:
    if policy.aggregations is not None and aggregation not in policy.aggregations:
        offered = " or ".join(f'aggregation="{mode}"' for mode in policy.aggregations)
        raise PolicyError(
            f"it takes no part in {aggregation} sums. Use {offered or 'other sites'}.",
            "aggregations",
        )


def check_sum(policy: Policy, request: wire.Sum, kinds: set[str]) -> None:
    if policy.epsilon and (kinds != {"noisy"} or request.resample is not None):
        raise PolicyError(
            "it is differentially private, and this has no private form. Use discover or FedBOSS, "
            "FedLRT, FedBIC, surrogate_rows, describe, regress or estimate_effect.",
            "epsilon",
        )
    check_aggregation(policy, request.aggregation)
    secure = request.aggregation != "plain"
    if policy.require_secure and not secure:
        raise PolicyError(f"it answers only in secure sums. {USE_SECURE_SUMS}.", "require_secure")
    if secure and len(request.roster) < policy.min_sites:
        remedy = "Add sites to the study, or leave fewer out."
        if (len(request.roster), policy.min_sites) == (2, 3):
            remedy = plan.CHOICES_OF_TWO_SITES
        raise PolicyError(
            f"a secure sum needs at least {policy.min_sites} sites. {remedy}", "min_sites"
        )
    asked = kinds if request.resample is None else kinds | {"resamples"}
    if withheld := sorted(kind for kind in asked if not policy.offers(kind)):
        remedy = 'Use variant "S" or "ML"' if "per_site" in withheld else "Choose another method"
        if withheld == ["regression"]:
            remedy = 'A study\'s plan allows it with "effects" among its methods. Add that'
        raise PolicyError(
            f"it does not offer {listed(withheld)}. {remedy}, or ask its steward.", "statistics"
        )
    if request.resample is not None and kinds - plan.RESAMPLED_KINDS and not policy.resamples_sums:
        raise PolicyError(
            "it gives no counts or sums of products over resampled rows, since many such totals "
            "give whole records. With n_resamples use FedBOSS, FedLRT, votes or "
            'sites="stratified", or have the stewards add "resamples" to the methods of the plan.',
            "methods",
        )
    if "per_site" in asked and (policy.require_secure or (secure and policy.min_sites > 1)):
        raise PolicyError(
            'this variant shows each site\'s own share. Use variant "S" or "ML".',
            "require_secure" if policy.require_secure else "min_sites",
        )


def check_roster(policy: Policy, asked: tuple[str, ...], study: tuple[str, ...]) -> None:
    """The same total over two rosters differs by the share of the sites that only one has."""
    if policy.subsets is not None and set(asked) not in map(set, [study, *policy.subsets]):
        raise PolicyError(
            "it answers only in sums over the whole study, or over a subset that its plan lists. "
            "Count every site in, or agree a new plan with the stewards.",
            "subsets",
        )


def check_inspection(policy: Policy) -> None:
    if policy.codebook or not policy.offers("statistics"):
        raise PolicyError(
            "it says nothing of its own values. Its steward can run fedextend check on its file.",
            "codebook" if policy.codebook else "statistics",
        )
