"""From the options of a command or a Flower run to a test or a fitted estimator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from fedextend.citests.base import FederatedTest
from fedextend.discovery import registry
from fedextend.discovery.choosing import by_column_types, choose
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
    resamples: int = 0
    seed: int | None = None
    test: str | None = None
    sites: str | None = None
    variant: str | None = None
    permutations: int | None = None
    epsilon: float | None = None
    force: bool | None = None
    n_jobs: int | None = None
    show_progress: bool = False

    def make_test(
        self, federation: Federation, variables: list[str] | None = None
    ) -> FederatedTest:
        name = self.test or registry.default_test_name(federation, variables)
        seeded = {"rng": self.seed} if _takes(registry.test_named(name), "rng") else {}
        return registry.make_test(name, federation, _given(self._test_options() | seeded))

    def fit(self, federation: Federation, say: Callable[[str], object]) -> FederatedEstimator:
        """`say` is told what was chosen, and why."""
        federation.suitability.refuse_blocking()
        if self.method:
            return self._estimator(self.method, self.evidence, federation, say).fit(federation)
        needs_test = self._names_test() or self.evidence == "tests"
        if needs_test or self.evidence or (self.alpha, self.max_cond_vars) != (None, None):
            choice = by_column_types(federation, needs_test)._replace(evidence=self.evidence)
        else:
            choice = choose(federation)
        title = registry.method_named(choice.method).__name__
        flags = f"--method {choice.method}"
        if choice.evidence:
            title, flags = f"{title} on {choice.evidence}", f"{flags} --evidence {choice.evidence}"
        sentence = f"Using {title} ({flags}), since {choice.reason}."
        say(sentence)
        model = self._estimator(choice.method, choice.evidence, federation, say).fit(federation)
        # The table of a categorical study has always had the columns of the votes.
        voted = not self.evidence and by_column_types(federation, needs_test).method == "fedcsl"
        model._annotate({"choice": sentence}, ("support", "direction_support") * voted)
        return model

    def _estimator(
        self,
        method: str,
        evidence: str | None,
        federation: Federation,
        say: Callable[[str], object],
    ) -> FederatedEstimator:
        estimator = registry.method_named(method)
        named = {"evidence": evidence, "alpha": self.alpha, "max_cond_vars": self.max_cond_vars}
        arguments = _given({**named, "epsilon": self.epsilon, "force": self.force or None})
        if foreign := [name for name in arguments if not _takes(estimator, name)]:
            raise OptionError(f"--method {method} takes no --{foreign[0].replace('_', '-')}.")
        if _takes(estimator, "ci_test") and evidence != "votes":
            arguments["ci_test"] = test = self.make_test(federation)
            say(f"Using --test {test.name}.")
        elif self.test or any(not _takes(estimator, n) for n in _given(self._test_options())):
            raise OptionError(
                f"--method {method} uses no test that can be chosen here. Use --method pc, and not "
                "on votes."
            )
        else:
            arguments |= _given(self._test_options())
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
        return {"sites": self.sites, "variant": self.variant, "n_permutations": self.permutations}

    def _names_test(self) -> bool:
        return bool(self.test or _given(self._test_options()))


def _takes(registered: type, parameter: str) -> bool:
    return parameter in registry.parameters_of(registered)


def _given(arguments: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in arguments.items() if value is not None}
