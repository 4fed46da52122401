"""The command that tells a steward what a site's audit log holds."""

import click

from fedextend.cli.printing import print_wrapped


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.option("--head", metavar="DIGEST", help="A head noted earlier, which must be in the chain.")
def audit(file: str, head: str | None) -> None:
    """Check a site's audit log, and say who asked what.

    Exits with 1 if the chain of digests is broken.
    """
    from fedextend.steward.audit_account import account_of
    from fedextend.steward.audit_reading import read_log

    log = read_log(file, head)
    print_wrapped(account_of(log))
    if not log.is_sound:
        raise SystemExit(1)


COMMANDS = (audit,)
