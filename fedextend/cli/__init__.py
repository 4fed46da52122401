"""The command line. It parses, calls the library and prints.

The library is imported inside the commands, so that `--help` answers at once.
"""

import contextlib
import errno
import gc
import io
import os
import sys
import textwrap
import warnings
from collections.abc import Iterator
from typing import Any

import click

from fedextend.cli import analysis, deployment, describing, effects
from fedextend.errors import FedExtendError, FedExtendWarning
from fedextend.version import VERSION

_WRITE_FAILURES = (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _Mistake(click.ClickException):
    exit_code = 2


@contextlib.contextmanager
def _reporting_failed_writes() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _WRITE_FAILURES:
            raise
        try:
            sys.stdout.flush()
        except OSError:
            # Python would flush it again at exit, and complain again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        target = error.filename or "the output"
        raise _Mistake(f"Cannot write {target}: {error.strerror}.") from error


class _Commands(click.Group):
    """Turns the package's errors into one message, and its warnings into plain lines."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _reporting_failed_writes():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        # gRPC logs each failed connection, which the error message already reports.
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        if isinstance(sys.stdout, io.TextIOWrapper):
            # Files and pipes get UTF-8, whatever the locale. A name that a terminal cannot encode
            # must not cost the whole result.
            encoding = None if sys.stdout.isatty() else "utf-8"
            sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
        with warnings.catch_warnings(), _reporting_failed_writes():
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


def run() -> None:
    """The command, in a process of its own."""
    # Most objects are those of the imports, which live to the end. Looking them over is slow.
    gc.set_threshold(100_000)
    try:
        main(prog_name="fedextend")
    finally:
        gc.freeze()


for command in (*analysis.COMMANDS, describing.describe, *effects.COMMANDS, *deployment.COMMANDS):
    main.add_command(command)
