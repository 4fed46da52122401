"""A Flower run that asks for an effect."""

from collections.abc import Mapping
from typing import Any

from fedextend.adapters.flower_config import EFFECT_KEYS, EFFECT_OPTIONS, names_in, settings_of
from fedextend.discovery.saving import load
from fedextend.effects.estimation import estimate_effect
from fedextend.effects.saving import save_effect
from fedextend.errors import OptionError
from fedextend.federation.federation import Federation
from fedextend.summary.fetching import summary_of


def asks_for_effect(config: Mapping[str, Any]) -> bool:
    given = {key for key in EFFECT_KEYS if config.get(key)}
    if given and not {"exposure", "outcome"} <= given:
        raise OptionError("An effect needs both exposure and outcome in the run config.")
    return bool(given)


def write_effect(federation: Federation, config: Mapping[str, Any]) -> str:
    """Estimate the effect, write it to the out folder, and give it in words."""
    exposure, outcome, graph, adjust_for, curved, *_ = (config.get(key) for key in EFFECT_KEYS)
    given = {key.replace("-", "_"): config.get(key, "") for key in EFFECT_OPTIONS}
    learned, names = load(graph) if graph else None, names_in(adjust_for or "")
    settings = settings_of(config)
    if settings.epsilon or (settings.force and federation.policies.are_private):
        # The effect is then read from this summary. A misspelt name must not cost it.
        for name in (str(exposure), str(outcome), *names):
            federation.index_of(name)
        summary_of(federation, settings.epsilon, bool(settings.force))
    effect = estimate_effect(
        federation,
        str(exposure),
        str(outcome),
        learned,
        names if adjust_for else None,
        curved=names_in(curved) if curved else None,
        **{key: value for key, value in given.items() if value != ""},
    )
    save_effect(effect, config["out"])
    return f"{effect}\nfedextend: effect.json and effect.txt written to {config['out']}"
