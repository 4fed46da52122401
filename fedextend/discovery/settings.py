"""From the options of `discover`, a command or a Flower run to a test or a fitted estimator."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from fedextend.citests.base import FederatedTest
from fedextend.discovery import registry
from fedextend.discovery.choosing import choose, default_test_name
from fedextend.discovery.estimator import FederatedEstimator
from fedextend.errors import OptionError
from fedextend.federation.federation import Federation
from fedextend.opening.federating import Tables, as_federation

Say = Callable[[str], object]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Named as the options are. None leaves the choice to the method."""

    method: str | None = None
    evidence: str | None = None
    alpha: float | None = None
    max_cond_vars: int | None = None
    knowledge: object = None
    resamples: int = 0
    seed: int | None = None
    test: str | None = None
    sites: str | None = None
    variant: str | None = None
    permutations: int | None = None
    epsilon: float | None = None
    force: bool | None = None
    hidden_causes: bool | None = None
    n_jobs: int | None = None
    show_progress: bool = False

    def make_test(
        self, federation: Federation, variables: list[str] | None = None
    ) -> FederatedTest:
        name = self.test or default_test_name(federation, variables)
        seeded = {"rng": self.seed} if _takes(registry.test_named(name), "rng") else {}
        return registry.make_test(name, federation, _given(self._test_options() | seeded))

    def fit(self, federation: Federation, say: Say) -> FederatedEstimator:
        """`say` is told what was chosen, and why."""
        federation.suitability.refuse_blocking()
        if self.hidden_causes and self.method in (None, "boss"):
            return self._estimator("boss", self.evidence, federation, say).fit(federation)
        if self.method:
            return self._estimator(self.method, self.evidence, federation, say).fit(federation)
        names_test = bool(self.test or self._test_options())
        tuned = (self.alpha, self.max_cond_vars) != (None, None)
        choice = choose(federation, self.evidence, names_test, tuned)
        say(choice.sentence())
        model = self._estimator(choice.method, choice.evidence, federation, say).fit(federation)
        model._annotate({"choice": choice.sentence()}, choice.kept_columns)
        return model

    def _estimator(
        self, method: str, evidence: str | None, federation: Federation, say: Say
    ) -> FederatedEstimator:
        estimator = registry.method_named(method)
        named = {"evidence": evidence, "alpha": self.alpha, "max_cond_vars": self.max_cond_vars}
        arguments = _given({**named, "epsilon": self.epsilon, "force": self.force or None})
        arguments |= {"hidden_causes": True} if self.hidden_causes and method != "fci" else {}
        if foreign := [name for name in arguments if not _takes(estimator, name)]:
            raise OptionError(f"--method {method} takes no --{foreign[0].replace('_', '-')}.")
        if _takes(estimator, "ci_test") and evidence != "votes":
            arguments["ci_test"] = test = self.make_test(federation)
            say(f"Using --test {test.name}.")
        elif self.test or any(not _takes(estimator, n) for n in self._test_options()):
            raise OptionError(
                f"--method {method} uses no test that can be chosen here. Use --method pc, and not "
                "on votes."
            )
        else:
            arguments |= self._test_options()
        if _takes(estimator, "n_jobs"):
            arguments["n_jobs"] = self.n_jobs
        return estimator(
            expert_knowledge=self.knowledge,
            n_resamples=self.resamples,
            rng=self.seed or 0,
            show_progress=self.show_progress,
            **arguments,
        )

    def _test_options(self) -> dict[str, object]:
        named = {"sites": self.sites, "variant": self.variant, "n_permutations": self.permutations}
        return _given(named)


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

    chosen = Settings(
        knowledge=expert_knowledge, resamples=n_resamples, show_progress=show_progress
    )
    return chosen.fit(as_federation(tables_or_fed), say)


def _takes(registered: type, parameter: str) -> bool:
    return parameter in registry.parameters_of(registered)


def _given(arguments: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in arguments.items() if value is not None}
