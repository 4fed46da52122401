"""`discover`, and the way from its settings to a test or a fitted estimator."""

import sys
from collections.abc import Callable
from typing import Any

from fedextend.citests import registry as tests
from fedextend.citests.base import FederatedTest
from fedextend.discovery import registry
from fedextend.discovery.choosing import choose
from fedextend.discovery.estimator import FederatedEstimator
from fedextend.discovery.settings import Settings, SettingsOfTest
from fedextend.errors import OptionError
from fedextend.federation.federation import Federation
from fedextend.federation.quality.stops import require_settled
from fedextend.flags import key_of
from fedextend.opening.federating import Tables, as_federation

Say = Callable[[str], object]


def discover(
    tables_or_fed: Federation | Tables,
    expert_knowledge: Any = None,
    n_resamples: int = 0,
    show_progress: bool = True,
) -> FederatedEstimator:
    """Fit the most accurate method that suits the columns and that the sites offer.

    That is FedBOSS, unless all columns are categorical, the sites are alike and there are rows
    enough for tables: then FedCSL, on counts in this process and on votes at served sites.

    Parameters
    ----------
    tables_or_fed : Federation, or anything that `federate` takes
    expert_knowledge : ExpertKnowledge, BackgroundKnowledge, dict or path, optional
        Tiers, forbidden edges and required edges.
    n_resamples : int
        Refit this many times on 80% of each site's rows, to add `stability` to `edges_`.
    show_progress : bool
        Also says on stderr what was chosen and why, as `settings_["choice"]` does.

    Examples
    --------
    >>> import fedextend as fx
    >>> model = discover(fx.datasets.simulated_study("mixed", 8).sites, show_progress=False)
    >>> model.settings_["choice"]
    'Using FedBOSS (--method boss), since some columns are continuous.'
    """

    def say(text: str) -> None:
        if show_progress:
            print(text, file=sys.stderr)

    settings = Settings(
        knowledge=expert_knowledge, resamples=n_resamples, show_progress=show_progress
    )
    model = fit_with(settings, as_federation(tables_or_fed), say)
    if show_progress and (gain := model.learned.gain_from_knowledge()):
        say(gain)
    return model


def fit_with(settings: Settings, federation: Federation, say: Say) -> FederatedEstimator:
    """Fit the method that the settings name, or else the best. `say` hears which, and why."""
    if federation.suitability.blocking:
        # No method can be chosen, so list all that the usual one would need.
        require_settled(federation, "values")
    method = settings.method or ("boss" if settings.hidden_causes else None)
    if method:
        return _fitted(method, settings.evidence, settings, federation, say)
    names_test = bool(settings.test or _test_options(settings))
    is_tuned = (settings.alpha, settings.max_cond_vars) != (None, None)
    choice = choose(federation, settings.evidence, names_test, is_tuned)
    say(choice.sentence())
    model = _fitted(choice.method, choice.evidence, settings, federation, say)
    model._annotate({"choice": choice.sentence()}, choice.kept_columns)
    return model


def make_test(
    settings: SettingsOfTest, federation: Federation, variables: list[str] | None = None
) -> FederatedTest:
    """The test that the settings name, or else the one that suits the variables."""
    name = settings.test or tests.default_test_name(federation, variables)
    arguments = _test_options(settings)
    if settings.seed is not None and _takes(tests.test_named(name), "rng"):
        arguments["rng"] = settings.seed
    return tests.make_test(name, federation, arguments)


def _fitted(
    method: str, evidence: str | None, settings: Settings, federation: Federation, say: Say
) -> FederatedEstimator:
    estimator = registry.method_named(method)
    arguments = _given(
        evidence=evidence,
        alpha=settings.alpha,
        max_cond_vars=settings.max_cond_vars,
        epsilon=settings.epsilon,
        force=settings.force or None,
    )
    if settings.hidden_causes and method != "fci":
        arguments["hidden_causes"] = True
    for name in arguments:
        if not _takes(estimator, name):
            raise OptionError(f"--method {method} takes no --{key_of(name)}.")
    test_options = _test_options(settings)
    if _takes(estimator, "ci_test") and evidence != "votes":
        arguments["ci_test"] = test = make_test(settings, federation)
        say(f"Using --test {test.name}.")
    elif settings.test or not all(_takes(estimator, name) for name in test_options):
        raise OptionError(
            f"--method {method} uses no test that can be chosen here. Use --method pc, and not "
            "on votes."
        )
    else:
        arguments |= test_options
    if _takes(estimator, "n_jobs"):
        arguments["n_jobs"] = settings.n_jobs
    return estimator(
        expert_knowledge=settings.knowledge,
        n_resamples=settings.resamples,
        rng=settings.seed or 0,
        show_progress=settings.show_progress,
        **arguments,
    ).fit(federation)


def _test_options(settings: SettingsOfTest) -> dict[str, object]:
    return _given(
        sites=settings.sites, variant=settings.variant, n_permutations=settings.permutations
    )


def _takes(registered: type, parameter: str) -> bool:
    return parameter in tests.parameters_of(registered)


def _given(**arguments: object) -> dict[str, object]:
    return {name: value for name, value in arguments.items() if value is not None}
