"""The command line. It parses, calls the library and prints.

The library is imported inside the commands, so that `--help` answers at once.
"""

import io
import os
import sys
import textwrap
import warnings
from typing import Any

import click

from fedextend.cli import analysis, audit, deployment, effects
from fedextend.errors import FedExtendError, FedExtendWarning
from fedextend.version import VERSION


class _Mistake(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    """Turns the package's errors into one message, and its warnings into plain lines."""

    def invoke(self, ctx: click.Context) -> Any:
        # gRPC logs each failed connection, which the error message already reports.
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A name that the terminal cannot encode must not cost the whole result.
            sys.stdout.reconfigure(errors="backslashreplace")
        with warnings.catch_warnings():
            warnings.simplefilter("default", FedExtendWarning)
            warnings.showwarning = lambda message, *_, **__: click.echo(
                textwrap.indent(str(message), "Warning: "), err=True
            )
            try:
                return super().invoke(ctx)
            except FedExtendError as error:
                raise _Mistake(str(error)) from error


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(VERSION, prog_name="fedextend")
def main() -> None:
    """Learn one causal graph from tables that stay at their sites."""


for command in (*analysis.COMMANDS, *effects.COMMANDS, *deployment.COMMANDS, *audit.COMMANDS):
    main.add_command(command)
