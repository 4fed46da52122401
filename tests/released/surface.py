"""The names, signatures, views and flags of whichever fedextend is imported, as plain data."""

import inspect
import json

import click
import pandas as pd

import fedextend as fx
from fedextend.cli import main

# Users get these from the package, and never construct them.
HANDED_OUT = ("Federation", "Result", "Effect", "Regression", "datasets")
_TEST = ["test", "test_many"]
METHODS = {
    **dict.fromkeys(["FedGSq", "FedChiSq", "FedFisherZ", "FedCopula", "FedITCS", "FUIT"], _TEST),
    "Federation": ["completeness", "close", "__enter__"],
    "Policy": ["strict", "load", "guarded"],
    "FedCSL": ["fit"],
    "FedPC": ["fit"],
    "FedBDeu": ["local_score"],
    # Since 0.2
    **dict.fromkeys(["FedCMH", "FedLRT"], _TEST),
    **{name: ["fit"] for name in ("FedBOSS", "FedFCI")},
    "FedBIC": ["local_score"],
    "Regression": ["conf_int", "summary"],
}


def parameters(function):
    """Each as its name, its kind, and the repr of its default or None."""
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
        if p.name != "self"
    ]


def signatures():
    found = {}
    for prefix, module in (("", fx), ("datasets.", fx.datasets)):
        for name in module.__all__:
            value = getattr(module, name)
            handed_out = name in HANDED_OUT or (
                isinstance(value, type) and issubclass(value, Exception)
            )
            found[prefix + name] = None if handed_out else parameters(value)
    for owner, methods in METHODS.items():
        for method in methods:
            if function := getattr(getattr(fx, owner, None), method, None):
                found[f"{owner}.{method}"] = parameters(function)
    return found


def error_bases():
    values = {name: getattr(fx, name) for name in fx.__all__}
    return {
        name: [base.__name__ for base in value.__mro__[1:-2]]
        for name, value in values.items()
        if isinstance(value, type) and issubclass(value, Exception)
    }


def views(holder, names):
    """What a user reads from a result or an effect."""
    values = {name: getattr(holder, name) for name in names if hasattr(holder, name)}
    for name, value in values.items():
        if isinstance(value, pd.DataFrame):
            values[name] = value.to_dict("list")
        elif name == "separating_sets_":
            values[name] = {" ".join(sorted(pair)): sorted(value[pair]) for pair in value}
    return json.loads(pd.Series(values, dtype=object).to_json(double_precision=12))


def commands():
    context = click.Context(main)
    named = {name: main.get_command(context, name) for name in main.list_commands(context)}
    return {name: _usage(command) for name, command in {"": main, **named}.items()}


def _usage(command):
    def described(parameter):
        return {
            "type": parameter.type.name,
            "choices": list(getattr(parameter.type, "choices", ())),
            "repeats": parameter.multiple or parameter.nargs == -1,
            "switch": getattr(parameter, "is_flag", False),
            "required": parameter.required,
        }

    arguments = [p for p in command.params if isinstance(p, click.Argument)]
    flags = [p for p in command.params if isinstance(p, click.Option)]
    return {f"argument {n}": described(p) for n, p in enumerate(arguments, 1)} | {
        flag: described(p) for p in flags for flag in (*p.opts, *p.secondary_opts)
    }
