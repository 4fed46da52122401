"""Opens a site that is to answer other machines."""

from fedextend.errors import FedExtendError, OptionError
from fedextend.protocol.messages import Failure
from fedextend.runtime import thread_count
from fedextend.secure.keyring import Keyring
from fedextend.site.audit import AuditLog
from fedextend.site.policy import Policy
from fedextend.site.site import Site
from fedextend.storage import FilePath


def open_site(
    name: str,
    data: FilePath,
    policy: FilePath,
    keyring: Keyring | None,
    audit_path: FilePath | None,
    hide_names: bool,
    n_jobs: int | None,
) -> Site:
    """Such a site always keeps an audit log, by default `<name>.audit.jsonl`."""
    rules, threads = Policy.load(policy), thread_count(n_jobs)
    audit_path = audit_path or f"{name}.audit.jsonl"
    audit_log = AuditLog(audit_path)
    try:
        site = Site(
            data,
            rules,
            keyring=keyring,
            audit_log=audit_log,
            hide_names=hide_names,
            threads=threads,
        )
    except FedExtendError as error:
        raise Failure.of(error).as_error(name) from None
    try:
        audit_log.check_writable()
    except OSError as error:
        raise OptionError(f"Cannot write the audit log {audit_path}: {error.strerror}.") from error
    return site
