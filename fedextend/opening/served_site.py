"""Opens a site that is to answer other machines."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fedextend.errors import FedExtendError, OptionError, SiteError
from fedextend.opening.spent import Past, unusable_state
from fedextend.opening.state_place import StatePlace, find_state
from fedextend.protocol.codebook import load_codebook
from fedextend.protocol.messages import Failure
from fedextend.runtime import thread_count
from fedextend.secure.keyring import Keyring
from fedextend.site.gate.audit import AuditLog
from fedextend.site.gate.policy import Policy
from fedextend.site.gate.state import State
from fedextend.site.site import Site
from fedextend.storage import FilePath


def policy_in_force(
    source: FilePath | None, plan: Mapping[str, Any] | None, codebook: FilePath | None = None
) -> Policy:
    """A study's plan always holds, and the site's own policy can only tighten it."""
    planned = None if plan is None else Policy.from_rules(plan)
    if planned and not codebook and source in (None, "guarded"):
        return planned
    source = source or ("guarded" if codebook else "strict")
    own = Policy.load(source, codebook or (planned.codebook if planned else None))
    if codebook and own.codebook != load_codebook(codebook):
        raise OptionError("--codebook goes only with a guarded policy that has none of its own.")
    return planned.within(own) if planned else own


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
) -> Site:
    """Such a site always keeps an audit log, by default `<name>.audit.jsonl`, and a state file.

    `tell` gets what its steward should know of the two.
    """
    threads = thread_count(n_jobs)
    audit_path = audit_path or _default_log(name)
    audit_log = AuditLog(audit_path)
    place = find_state(name, key_file, audit_path, state_file)
    standing = list(_standing(name, policy, place, audit_path))
    state = State(place.path)
    try:
        site = Site(
            data,
            policy,
            keyring=keyring,
            audit_log=audit_log,
            hide_names=hide_names,
            threads=threads,
            state=state,
        )
    except FedExtendError as error:
        raise Failure.of(error).as_error(name) from None
    try:
        audit_log.check_writable()
    except OSError as error:
        raise OptionError(f"Cannot write the audit log {audit_path}: {error.strerror}.") from error
    try:
        if keyring or policy.max_answers is not None or policy.epsilon:
            state.check_writable()
            place.mark()
            for line in standing:
                tell(line)
    except SiteError as error:
        raise unusable_state(name, place.path, error) from None
    return site


def standing_of(
    name: str,
    policy: Policy,
    audit_path: FilePath | None,
    state_file: FilePath | None,
    key_file: FilePath | None,
) -> Iterator[str]:
    """What `open_site` would tell the steward, or refuse. No file is made."""
    audit_path = audit_path or _default_log(name)
    return _standing(name, policy, find_state(name, key_file, audit_path, state_file), audit_path)


def _standing(name: str, policy: Policy, place: StatePlace, audit_path: FilePath) -> Iterator[str]:
    new = "" if place.path.exists() else ", which is new"
    yield f"Its state is kept in {place.path}{new}."
    if place.warning:
        yield f"Warning: {place.warning}"
    if policy.epsilon:
        past = Past(name, policy, place.path, audit_path)
        past.require_whole_ledger()
        yield past.spending()
        if outside := past.outside_budget():
            yield f"Warning: {outside}"


def _default_log(name: str) -> str:
    return f"{name}.audit.jsonl"
