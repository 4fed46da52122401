"""The keys of a Flower run's config, and what they ask for. They are named as the options are."""

from collections.abc import Mapping
from typing import Any

from fedextend import options
from fedextend.discovery.registry import METHODS, method_named
from fedextend.discovery.settings import Settings
from fedextend.errors import OptionError
from fedextend.federation.schema import roles
from fedextend.federation.schema.preparation import Preparation, Types

Config = Mapping[str, Any]

EFFECT_OPTIONS = ("reference", "by", "person-time", "family")
EFFECT_KEYS = ("exposure", "outcome", "graph", "adjust-for", "curved", *EFFECT_OPTIONS)
# Flower lets a run override only the keys that its app lists. It has no null, so "" is not given.
DEFAULTS: Config = {
    "timeout": 600,
    "bins": 0,
    "resamples": 0,
    "all-columns": False,
    "missing": "drop",
    "force": False,
    "hidden-causes": False,
    **dict.fromkeys(("evidence", "test", "knowledge", "codebook", "exclude"), ""),
    **dict.fromkeys(("types", "epsilon", "cluster", "weights", "survival", *EFFECT_KEYS), ""),
}
_SETTINGS = ("method", "alpha", "knowledge", "evidence", "test", "resamples", "epsilon")


def preparation_of(config: Config) -> Preparation:
    # A stored app may lack some keys.
    config = {**DEFAULTS, **config}
    return Preparation(
        types=_types_of(config),
        exclude=names_in(config["exclude"]),
        codebook=config["codebook"] or None,
        missing=config["missing"],
        bins=config["bins"] or None,
        all_columns=_switch(config, "all-columns"),
        roles=roles.named(
            config["cluster"] or None,
            config["weights"] or None,
            roles.parsed(filter(str.strip, str(config["survival"]).split(";"))),
        ),
    )


def settings_of(config: Config) -> Settings:
    chosen = {name: config[name] for name in _SETTINGS if config.get(name, "") not in ("", "auto")}
    if chosen.get("method") in METHODS and method_named(chosen["method"]).has_own_tests:
        # An app may name a test all the same.
        chosen.pop("test", None)
    if "epsilon" in chosen:
        options.positive("epsilon", chosen["epsilon"])
    return Settings(
        **chosen, force=_switch(config, "force"), hidden_causes=_switch(config, "hidden-causes")
    )


def _switch(config: Config, key: str) -> bool:
    value = config.get(key, False)
    if not isinstance(value, bool):
        raise OptionError(f"{key} is true or false, without quotes; got {value!r}.")
    return value


def names_in(text: object) -> list[str]:
    return [name.strip() for name in str(text).split(",") if name.strip()]


def _types_of(config: Config) -> Types:
    """One kind for all columns, or "COLUMN:KIND, ...", or a TOML table, which Flower flattens."""
    types = {key.removeprefix("types."): config[key] for key in config if key.startswith("types.")}
    entries = names_in(config["types"])
    if len(entries) == 1 and entries[0].isalpha() and not types:
        return entries[0]
    for entry in entries:
        name, _, kind = (part.strip() for part in entry.rpartition(":"))
        if not name or types.setdefault(name, kind) != kind:
            raise OptionError(
                'types gives each column one kind, as in "stage:ordinal, age:continuous"; got '
                f"{entry!r}."
            )
    return types or None
