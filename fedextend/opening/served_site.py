"""Opens a site that is to answer other machines."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from fedextend.errors import FedExtendError, OptionError, SiteError
from fedextend.opening.changed_rows import settle_changed_rows
from fedextend.opening.spent import Past, unusable_state
from fedextend.opening.state_place import StatePlace, find_state
from fedextend.protocol.codebook import load_codebook
from fedextend.protocol.messages import Failure
from fedextend.protocol.spelling import name_key
from fedextend.runtime import thread_count
from fedextend.secure.keyring import Keyring
from fedextend.site.gate.audit import AuditLog
from fedextend.site.gate.policy import Policy
from fedextend.site.gate.state import State
from fedextend.site.site import Site
from fedextend.storage import FilePath

NO_RULES = (
    "The site does not start, since nobody has said what it may release: it has no plan and no "
    "policy. For real data, draft a codebook with `fedextend check FILE --write-codebook "
    'codebook.toml`, write a plan.toml with the lines preset = "guarded" and codebook = '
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
    own = Policy.load(source, codebook or (planned.codebook if planned else None))
    if codebook and own.codebook != load_codebook(codebook):
        raise OptionError("--codebook goes only with a guarded policy that has none of its own.")
    if planned and planned.is_guarded and planned.max_weightings is None and own.max_weightings:
        # The plan's cap then follows the rows, and cannot be compared with a number.
        raise OptionError("Set max_weightings in the plan. A site's policy can then lower it.")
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
    accept_new_data: bool = False,
    accept_clipped: Collection[str] = (),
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
    _require_fit(name, site, accept_clipped)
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
            if changed := settle_changed_rows(name, site, state, accept_new_data):
                tell(f"Warning: {changed}")
    except SiteError as error:
        raise unusable_state(name, place.path, error) from None
    return site


def _require_fit(name: str, site: Site, accepted: Collection[str]) -> None:
    keys = set(map(name_key, accepted))
    if unfit := [m for m in site.misfits if m.is_serious and name_key(m.column) not in keys]:
        raise OptionError(
            f"Site {name!r} does not serve: the codebook does not fit its file. "
            f"{' '.join(map(str, unfit))} Look for other units or codes, and mend the file or the "
            "codebook. If the values are right, pass --accept-clipped with each column's name."
        )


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
