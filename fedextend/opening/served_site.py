"""Opens a site that is to answer other machines."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from fedextend.errors import FedExtendError, OptionError, SiteError
from fedextend.opening.changed_rows import settle_changed_rows
from fedextend.opening.settling import require_fit_to_serve
from fedextend.opening.site_options import SiteOptions
from fedextend.opening.spent import review_spending, unusable_state
from fedextend.opening.state_place import StatePlace, find_state
from fedextend.protocol.codebook import load_codebook
from fedextend.protocol.messages import Failure
from fedextend.runtime import thread_count
from fedextend.secure.keyring import Keyring
from fedextend.site.gate.audit import AuditLog
from fedextend.site.gate.policy import Policy
from fedextend.site.gate.state import State
from fedextend.site.site import Site
from fedextend.site.table.reading.files import TableFile
from fedextend.site.table.reading.loading import TableSource
from fedextend.storage import FilePath

NO_RULES = (
    "The site does not start, since nobody has said what it may release: it has no plan and no "
    "policy. For real data, draft a codebook with `fedextend check FILE --write-codebook "
    'codebook.toml`, write a plan.toml with the lines preset = "private" and codebook = '
    '"codebook.toml", and assemble the study with `fedextend study *.card --plan plan.toml`. For '
    "a trial or public data, name `--policy strict` or `--policy open` (under Flower, policy in "
    "the node config). Under either, an analyst can work out patients' records."
)


def policy_in_force(
    source: FilePath | None, plan: Mapping[str, Any] | None, codebook: FilePath | None = None
) -> Policy:
    """A study's plan always holds, and the site's own policy can only tighten it."""
    planned = None if plan is None else Policy.from_rules(plan)
    if not (planned or source or codebook):
        raise OptionError(NO_RULES)
    source = source or "guarded"
    if planned and not codebook and source == "guarded":
        return planned
    local = Policy.load(source, codebook or (planned.codebook if planned else None))
    if codebook and local.codebook != load_codebook(codebook):
        raise OptionError("--codebook goes only with a private or guarded policy that has none.")
    if planned and planned.is_guarded and planned.max_weightings is None and local.max_weightings:
        # The plan's cap then follows the rows, and cannot be compared with a number.
        raise OptionError("Set max_weightings in the plan. A site's policy can then lower it.")
    return planned.within(local) if planned else local


def named_site(name: str, data: TableSource, policy: Policy, **settings: Any) -> Site:
    """A site, or an error that names it."""
    try:
        return Site(data, policy, **settings)
    except FedExtendError as error:
        raise Failure.of(error).as_error(name) from None


def open_with_options(
    name: str,
    file: FilePath,
    chosen: SiteOptions,
    plan: Mapping[str, Any] | None,
    keyring: Keyring | None,
    tell: Callable[[str], object],
) -> Site:
    """The site of `fedextend serve`, or of a Flower node."""
    return open_site(
        name,
        TableFile(file, chosen.encoding, chosen.sheet),
        policy_in_force(chosen.policy, plan, chosen.codebook),
        keyring,
        chosen.audit_log,
        chosen.hide_names,
        chosen.n_jobs,
        chosen.state,
        chosen.key,
        tell,
        chosen.accept_new_data,
        [*chosen.accept_clipped, *chosen.checked],
    )


def open_site(
    name: str,
    data: FilePath,
    policy: Policy,
    keyring: Keyring | None,
    audit_path: FilePath | None,
    hide_names: bool,
    n_jobs: int | None,
    state_file: FilePath | None = None,
    key_file: FilePath | None = None,
    tell: Callable[[str], object] = lambda line: None,
    accept_new_data: bool = False,
    checked: Collection[str] = (),
) -> Site:
    """Such a site always keeps an audit log, by default `<name>.audit.jsonl`, and a state file.

    `tell` gets what its steward should know of the two.
    """
    threads = thread_count(n_jobs)
    audit_path = audit_path or _default_log(name)
    audit_log = AuditLog(audit_path)
    place = find_state(name, key_file, audit_path, state_file)
    standing = _standing(name, policy, place, audit_path)
    state = State(place.path)
    site = named_site(
        name,
        data,
        policy,
        keyring=keyring,
        audit_log=audit_log,
        hide_names=hide_names,
        threads=threads,
        state=state,
        checked=checked,
    )
    if policy.codebook:
        require_fit_to_serve(name, site, data, checked)
    try:
        audit_log.check_writable()
    except OSError as error:
        raise OptionError(f"Cannot write the audit log {audit_path}: {error.strerror}.") from error
    try:
        if keyring or policy.has_caps or policy.epsilon:
            state.check_writable()
            place.mark()
            for line in standing:
                tell(line)
            settle_changed_rows(
                name,
                site,
                state,
                accept_new_data,
                "--accept-new-data",
                lambda text: tell(f"Warning: {text}"),
            )
    except SiteError as error:
        raise unusable_state(name, place.path, error) from None
    return site


def standing_of(
    name: str,
    policy: Policy,
    audit_path: FilePath | None,
    state_file: FilePath | None,
    key_file: FilePath | None,
) -> list[str]:
    """What `open_site` would tell the steward, or refuse. No file is made."""
    audit_path = audit_path or _default_log(name)
    return _standing(name, policy, find_state(name, key_file, audit_path, state_file), audit_path)


def _standing(name: str, policy: Policy, place: StatePlace, audit_path: FilePath) -> list[str]:
    new = "" if place.path.exists() else ", which is new"
    lines = [f"Its state is kept in {place.path}{new}."]
    warnings = [place.warning] if place.warning else []
    if policy.epsilon:
        lines.append(review_spending(name, policy, place.path, audit_path, warnings.append))
    return lines + [f"Warning: {warning}" for warning in warnings]


def _default_log(name: str) -> str:
    return f"{name}.audit.jsonl"
