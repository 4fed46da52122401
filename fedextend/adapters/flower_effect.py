"""A Flower run that asks for an effect."""

from fedextend.adapters.flower_config import Config, settings_of
from fedextend.discovery.saving import load
from fedextend.effects.effect_options import EffectOptions
from fedextend.effects.estimation import estimate_effect
from fedextend.effects.saving import save_effect
from fedextend.errors import OptionError
from fedextend.federation.federation import Federation
from fedextend.flags import values_in_config
from fedextend.summary.fetching import summary_of


def asks_for_effect(config: Config) -> bool:
    question = EffectOptions(**values_in_config(EffectOptions, config))
    if question.exposure and question.outcome:
        return True
    if question != EffectOptions():
        raise OptionError("An effect needs both exposure and outcome in the run config.")
    return False


def write_effect(federation: Federation, config: Config) -> str:
    """Estimate the effect, write it to the out folder, and give it in words."""
    question = values_in_config(EffectOptions, config)
    if "graph" in question:
        question["graph"] = load(question["graph"])
    settings = settings_of(config)
    if settings.epsilon or (settings.force and federation.policies.are_private):
        # The effect is then read from this summary. A misspelt name must not cost it.
        for name in (question["exposure"], question["outcome"], *question.get("adjust_for", ())):
            federation.index_of(name)
        summary_of(federation, settings.epsilon, settings.force)
    effect = estimate_effect(federation, **question)
    save_effect(effect, config["out"])
    return f"{effect}\nfedextend: effect.json and effect.txt written to {config['out']}"
