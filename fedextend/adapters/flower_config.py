"""What a Flower run's config asks for. Its keys are the flags of the analyst's commands."""

from collections.abc import Mapping
from typing import Any

from fedextend import options
from fedextend.discovery.registry import method_named
from fedextend.discovery.settings import Settings
from fedextend.errors import OptionError
from fedextend.federation.schema.preparation import Preparation
from fedextend.federation.schema.study_options import StudyOptions, Types
from fedextend.flags import names_in, values_in_config

Config = Mapping[str, Any]


def preparation_of(config: Config) -> Preparation:
    """A key cannot repeat as a flag can, so semicolons part the survival outcomes."""
    outcomes = [text for text in str(config.get("survival", "")).split(";") if text.strip()]
    # A stored app may say bins = 0 for none.
    config = {**config, "survival": outcomes, "bins": config.get("bins") or ""}
    return Preparation(types=_types_of(config), **values_in_config(StudyOptions, config))


def settings_of(config: Config) -> Settings:
    # Here `sites` is the number of SuperNodes, and "auto" leaves a choice open.
    given = {key: value for key, value in config.items() if key != "sites" and value != "auto"}
    settings = Settings(**values_in_config(Settings, given))
    if settings.method and method_named(settings.method).has_own_tests:
        # An app may name a test all the same.
        settings.test = None
    if settings.epsilon is not None:
        options.positive("epsilon", settings.epsilon)
    return settings


def _types_of(config: Config) -> Types:
    """One kind for all columns, or "COLUMN:KIND, ...", or a TOML table, which Flower flattens."""
    types = {key.removeprefix("types."): config[key] for key in config if key.startswith("types.")}
    entries = names_in([str(config.get("types", ""))])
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
