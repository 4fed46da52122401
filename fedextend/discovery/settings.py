"""From the options of a command or a Flower run to a test or an estimator."""

from collections.abc import Callable
from dataclasses import dataclass

from fedextend.citests.base import FederatedTest
from fedextend.discovery import registry
from fedextend.discovery.estimator import FederatedEstimator
from fedextend.errors import OptionError
from fedextend.federation.federation import Federation


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Named as the options are. None leaves the choice to the method."""

    method: str | None = None
    evidence: str | None = None
    alpha: float | None = None
    max_cond_vars: int | None = None
    knowledge: object = None
    resamples: int | None = None
    seed: int | None = None
    test: str | None = None
    sites: str | None = None
    variant: str | None = None
    permutations: int | None = None
    show_progress: bool = False

    def make_test(
        self, federation: Federation, variables: list[str] | None = None
    ) -> FederatedTest:
        name = self.test or registry.default_test_name(federation, variables)
        seeded = {"rng": self.seed} if _takes(registry.test_named(name), "rng") else {}
        return registry.make_test(name, federation, _given(self._test_options() | seeded))

    def make_estimator(
        self, federation: Federation, say: Callable[[str], object]
    ) -> FederatedEstimator:
        method = self.method or self._choose_method(federation, say)
        estimator = registry.method_named(method)
        arguments = _given(
            {
                "evidence": self.evidence,
                "alpha": self.alpha,
                "max_cond_vars": self.max_cond_vars,
                "expert_knowledge": self.knowledge,
                "n_resamples": self.resamples or None,
                "rng": self.seed,
            }
        )
        if foreign := [name for name in arguments if not _takes(estimator, name)]:
            raise OptionError(f"--method {method} takes no --{foreign[0].replace('_', '-')}.")
        if _takes(estimator, "ci_test") and self.evidence != "votes":
            arguments["ci_test"] = test = self.make_test(federation)
            say(f"Using --test {test.name}.")
        elif self._names_test():
            raise OptionError(
                "Votes and FedCSL use their own G² tests. To choose a test, use --method pc."
            )
        return estimator(show_progress=self.show_progress, **arguments)

    def _choose_method(self, federation: Federation, say: Callable[[str], object]) -> str:
        needs_test = self._names_test() or self.evidence == "tests"
        method = next(
            name
            for name in registry.METHODS
            if federation.suits((estimator := registry.method_named(name)).suits)
            and (_takes(estimator, "ci_test") or not needs_test)
        )
        categorical = federation.suits("categorical")
        reason = "all columns are categorical" if categorical else "some columns are continuous"
        say(f"Using --method {method}, since {'a test was chosen' if needs_test else reason}.")
        return method

    def _test_options(self) -> dict[str, object]:
        return {"sites": self.sites, "variant": self.variant, "n_permutations": self.permutations}

    def _names_test(self) -> bool:
        return bool(self.test or _given(self._test_options()))


def _takes(registered: type, parameter: str) -> bool:
    return parameter in registry.parameters_of(registered)


def _given(arguments: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in arguments.items() if value is not None}
