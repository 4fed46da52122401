"""An option is declared once, as a field of a dataclass. All else is made from that field.

The field `max_cond_vars` is a keyword in Python, the flag `--max-cond-vars`, and the key
`max-cond-vars` under Flower. A field that is not made by a function below is for Python alone.

`fedextend --help` imports every class of options, so their modules import nothing slow.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import field, fields
from typing import Any, TypeVar

import click

from fedextend.errors import OptionError

Function = TypeVar("Function", bound=Callable[..., Any])

# Stands for a comma within a name while a text is split at the others. No command line holds it.
KEPT_COMMA = "\0"


def names_in(texts: Iterable[str]) -> list[str]:
    r"""The names in texts that list them with commas. `\,` is a comma within a name.

    >>> names_in([r"age, dose\, mg", "sex"])
    ['age', 'dose, mg', 'sex']
    """
    parts = (part for text in texts for part in text.replace("\\,", KEPT_COMMA).split(","))
    return [part.replace(KEPT_COMMA, ",").strip() for part in parts if part.strip()]


def option(default: Any, help: str, metavar: str | None = None, **flag: Any) -> Any:
    """A field that is also a flag. `flag` holds any other arguments of `click.Option`."""
    if default is not None:
        flag["default"] = default
    return field(default=default, metadata={"help": help, "metavar": metavar, **flag})


def choice(default: str | None, help: str, allowed: Iterable[str]) -> Any:
    """A field that is one of a few words."""
    return option(default, help, type=click.Choice(allowed))


def several(
    default: Any, help: str, metavar: str = "COLUMNS", read: Callable[..., Any] = names_in
) -> Any:
    """A field whose flag may repeat. `read` makes its value from all the texts that were given."""
    return option(
        default,
        help,
        metavar,
        multiple=True,
        callback=lambda _context, _flag, texts: read(texts) if texts else default,
    )


def key_of(name: str) -> str:
    """How a field is spelt in a flag, and under Flower."""
    return name.replace("_", "-")


def flags_of(*groups: Any) -> list[Any]:
    """The flags of these classes of options, for a command."""
    flags = []
    for declared in (each for group in groups for each in fields(group) if each.metadata):
        key = key_of(declared.name)
        spelling = f"--{key}/--no-{key}" if declared.default is True else f"--{key}"
        is_switch = isinstance(declared.default, bool)
        flags.append(click.Option([spelling], is_flag=is_switch, **declared.metadata))
    return flags


def values_of(group: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the `given` values that belong to one class of options."""
    return {each.name: given[each.name] for each in fields(group) if each.name in given}


def values_in_config(group: Any, config: Mapping[str, Any]) -> dict[str, Any]:
    """Reads each key of a Flower config as its flag is read.

    Flower has no null, so "" means that an option is not given. A list stands for a repeated flag.
    """
    values = {}
    for flag in flags_of(group):
        key = key_of(flag.name)
        value = config.get(key, "")
        if value == "":
            continue
        if flag.multiple:
            texts = value if isinstance(value, list) else [str(value)]
            values[flag.name] = flag.callback(None, flag, texts)
            continue
        try:
            values[flag.name] = flag.type(value if flag.type is click.UNPROCESSED else str(value))
        except click.BadParameter as error:
            raise OptionError(f"{key} in the config is not valid: {error.message}") from None
    return values


def taking(group: type) -> Callable[[Function], Function]:
    """For a function that hands its last, `**`, parameter to a class of options.

    `help` and `inspect.signature` then show the fields of the class as the function's parameters.
    """

    def decorate(function: Any) -> Any:
        signature = inspect.signature(function)
        *named, _ = signature.parameters.values()
        offered = inspect.signature(group).parameters.values()
        added = [parameter for parameter in offered if parameter.name not in signature.parameters]
        function.__signature__ = signature.replace(parameters=named + added)
        function.__doc__ = f"{inspect.getdoc(function)}\n\n{inspect.getdoc(group)}"
        return function

    return decorate
