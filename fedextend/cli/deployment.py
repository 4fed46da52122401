"""The commands that set up, run and audit real sites."""

import contextlib
import signal
import sys
import threading
from typing import Any

import click

from fedextend.cli.printing import note, print_columns, print_wrapped
from fedextend.cli.sources import EXISTING_FILE, RemoteOptions
from fedextend.discovery.registry import METHODS
from fedextend.federation.schema.study_options import AGGREGATIONS
from fedextend.flags import flags_of
from fedextend.opening.site_options import SiteOptions


@click.command()
@click.argument("name")
@click.option(
    "--address",
    default="",
    metavar="HOST:PORT",
    help="Where the others reach this party. A site with none calls the analysts who have one.",
)
@click.option("--analyst", is_flag=True, help="Make an analyst's keys, not a site's.")
@click.option("--dir", "folder", default=".", metavar="DIR", help="Where to write the two files.")
@click.option("--key-bits", default=2048, help="The size of a site's Paillier key.")
def keys(name: str, address: str, analyst: bool, folder: str, key_bits: int) -> None:
    """Make a private NAME.key and a public NAME.card."""
    from fedextend.secure.study import write_identity

    key_path, card_path = write_identity(
        name, "analyst" if analyst else "site", address, folder, key_bits
    )
    note(f"Keep {key_path} on this machine. Send {card_path} to whoever assembles the study.")


@click.command()
@click.argument("drafts", nargs=-1, required=True, type=EXISTING_FILE)
@click.option("--out", default="codebook.toml", metavar="FILE", help="The codebook to write.")
def codebook(drafts: tuple[str, ...], out: str) -> None:
    """Merge the stewards' draft codebooks, and list what people must settle."""
    from fedextend.steward.merging import write_merged

    points = write_merged(drafts, out)
    note(f"Wrote {out}. " + ("Settle these points in it:" if points else "The drafts agree."))
    print_wrapped((f"- {point}" for point in points), hanging=2)


@click.command()
@click.argument("cards", nargs=-1, required=True, type=EXISTING_FILE)
@click.option("--out", default="study.toml", metavar="FILE", help="The study file to write.")
@click.option("--plan", metavar="FILE", help="The policy for every site. By default it is private.")
def study(cards: tuple[str, ...], out: str, plan: str | None) -> None:
    """Assemble the study file from the parties' cards."""
    import msgspec

    from fedextend import outputs
    from fedextend.cli.offer import print_plan
    from fedextend.secure.study import assemble_study
    from fedextend.site.gate.policy import Policy

    outputs.check_file(out, "study.toml")
    policy = Policy.load(plan, preset="private") if plan else None
    assembled = assemble_study(cards, policy.rules() if policy else None)
    outputs.write_file(out, "study.toml", msgspec.toml.encode(assembled))
    note(
        f"Wrote {out}: {len(assembled.sites)} site(s), {len(assembled.analysts)} analyst(s). "
        f"Give it to all of them. Its checksum is {assembled.checksum}."
    )
    if policy:
        note("Every site will keep to the plan.")
        print_plan(policy, assembled)
    else:
        note(
            "This study has no plan, so nothing in it limits what a site releases, and a site "
            "will not start until its steward names a --policy. Under strict or open, an analyst "
            "can work out patients' records. For real data, agree a codebook and a plan, and run "
            "this again with --plan plan.toml."
        )


@click.command(params=flags_of(SiteOptions))
@click.argument("file", type=EXISTING_FILE)
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="[default: the port on this site's card; with none there, the site calls the analysts]",
)
@click.option("--insecure", is_flag=True, help="No TLS. For trials, and on loopback only.")
@click.option("--dry-run", is_flag=True, help="Show what the site would send, and exit.")
@click.option(
    "--analyst", "analysts", multiple=True, help="Admit only these of the study's analysts."
)
def serve(
    file: str,
    host: str,
    port: int | None,
    insecure: bool,
    dry_run: bool,
    analysts: tuple[str, ...],
    **site_options: Any,
) -> None:
    """Be a site: answer a study's analysts until stopped."""
    from fedextend.cli.offer import print_dry_run, print_offer
    from fedextend.opening.federating import site_name_of
    from fedextend.opening.served_site import open_with_options
    from fedextend.runtime import one_blas_thread
    from fedextend.secure.study import read_keys, read_study, split_address
    from fedextend.transports.grpc_caller import SiteCaller, analysts_to_call
    from fedextend.transports.grpc_server import Door, SiteServer, require_tls_off_loopback

    chosen = SiteOptions(**site_options)
    if not dry_run and (bool(chosen.study) != bool(chosen.key) or not (chosen.key or insecure)):
        raise click.UsageError("Give --study and --key, or --port and --insecure for a trial.")
    members = read_study(chosen.study) if chosen.study else None
    name, door, keyring = site_name_of(file), None, None
    if members and chosen.key:
        site_keys = read_keys(chosen.key)
        name, keyring = site_keys.name, members.keyring(site_keys)
        address = members.card_of(site_keys, "site").address
        if port is None and address:
            port = split_address(address)[1]
        door = None if insecure else Door(members, site_keys, analysts)
    if dry_run:
        print_dry_run(name, file, chosen, members, keyring)
        return
    door = door or Door(None, None, analysts)
    require_tls_off_loopback(door, host)
    called = []
    if port is None:
        if insecure or members is None:
            raise click.UsageError("Give --port. A site calls the analysts only with TLS.")
        called = analysts_to_call(members, site_keys, door.admitted)
    site = open_with_options(name, file, chosen, members.plan if members else None, keyring, note)
    # This can take long, and a site that listens must be able to stop at once.
    site.describe()
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    with one_blas_thread():
        server: SiteServer | SiteCaller
        protection = "without TLS" if insecure else "with mutual TLS"
        if members and called:
            whom = ", ".join(f"{card.name!r} at {card.address}" for card in called)
            note(f"Site {name!r} is serving, and opens no port. It calls {whom}, {protection}.")
            print_offer(site, members)
            server = SiteCaller(site, members, site_keys, called, note)
        else:
            server = SiteServer(site, door, host, port or 0)
            note(f"Site {name!r} is serving on {server.address}, {protection}.")
            print_offer(site, members)
        while not stopping.wait(0.5):
            pass
        server.stop()
    note("Stopped.")


@click.command(params=flags_of(RemoteOptions))
@click.option("--study", required=True, metavar="FILE", help="The study file.")
def status(**remote: Any) -> None:
    """Check the health and privacy budgets of a study's sites.

    Exits with 1 if any is down, or gives answers that cannot be used.
    """
    from fedextend.opening.connecting import open_transport
    from fedextend.opening.health import health_of

    with contextlib.closing(open_transport(timeout=5, retry_for=0, **remote)) as transport:
        found = {site: health_of(site, transport) for site in transport.sites}
    print_columns((site, health.state, health.budget) for site, health in found.items())
    faults = [health.fault for health in found.values() if health.fault]
    for fault in faults:
        note(fault)
    sys.exit(1 if faults else 0)


@click.command()
@click.argument("file", type=EXISTING_FILE)
@click.option("--head", metavar="DIGEST", help="A head noted earlier, which must be in the chain.")
def audit(file: str, head: str | None) -> None:
    """Check a site's audit log, and say who asked what.

    Exits with 1 if the chain of digests is broken, the log is cut short, or the spending falls.
    """
    from fedextend.steward.audit_account import account_of
    from fedextend.steward.audit_reading import read_log

    log = read_log(file, head)
    print_wrapped(account_of(log))
    if not log.is_sound:
        raise SystemExit(1)


@click.command("flower-app")
@click.argument("folder")
@click.option("--sites", type=click.IntRange(1), required=True, help="The number of SuperNodes.")
@click.option(
    "--method", type=click.Choice([*METHODS, "auto"]), default="fedcsl", help="The estimator."
)
@click.option(
    "--aggregation",
    type=click.Choice(AGGREGATIONS),
    default="masked",
    help="How sums are protected.",
)
@click.option(
    "--out", default="result", metavar="DIR", help="The result's folder on the SuperLink's host."
)
def flower_app(folder: str, sites: int, method: str, aggregation: str, out: str) -> None:
    """Write a Flower app that runs a study."""
    from fedextend.adapters.flower_folder import write_app

    write_app(folder, sites, method, aggregation, out)
    note(f"Wrote the app to {folder}. Its settings are in pyproject.toml; start it with flwr run.")


COMMANDS = (keys, codebook, study, serve, status, audit, flower_app)
