"""A Flower run that asks for an effect."""

from collections.abc import Mapping
from typing import Any

from fedextend.discovery.saving import load
from fedextend.effects.estimation import estimate_effect
from fedextend.effects.saving import save_effect
from fedextend.errors import OptionError
from fedextend.federation.federation import Federation

# The keys of the run config, named as the options of `fedextend effect` are.
EFFECT_KEYS = ("exposure", "outcome", "graph", "adjust-for")


def asks_for_effect(config: Mapping[str, Any]) -> bool:
    given = {key for key in EFFECT_KEYS if config.get(key)}
    if given and not {"exposure", "outcome"} <= given:
        raise OptionError("An effect needs both exposure and outcome in the run config.")
    return bool(given)


def write_effect(federation: Federation, config: Mapping[str, Any]) -> str:
    """Estimate the effect, write it to the out folder, and give it in words."""
    exposure, outcome, graph, adjust_for = (config.get(key) for key in EFFECT_KEYS)
    names = [name.strip() for name in str(adjust_for).split(",") if name.strip()]
    effect = estimate_effect(
        federation,
        str(exposure),
        str(outcome),
        load(graph) if graph else None,
        names if adjust_for else None,
    )
    save_effect(effect, config["out"])
    return f"{effect}\nfedextend: effect.json and effect.txt written to {config['out']}"
