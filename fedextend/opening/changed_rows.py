"""A guarded site whose rows are not those that it has answered from."""

from collections.abc import Callable

from fedextend.errors import OptionError
from fedextend.site.gate.state import State
from fedextend.site.site import Site

_GIVES_AWAY = (
    "An analyst who asks the same question before and after sees the difference: the whole record "
    "of one patient who was withdrawn, added or corrected, or the totals of several. So change "
    "many rows at once, or none."
)


def settle_changed_rows(
    name: str, site: Site, state: State, accept: bool, option: str, warn: Callable[[str], object]
) -> None:
    """Refuses rows that changed, unless they are accepted. `option` is the way to accept them."""
    if not (site.rows_digest and state.knows_other_rows(site.rows_digest)):
        return
    if not accept:
        raise OptionError(
            f"Site {name!r} does not serve: its rows, as the codebook reads them, are not those "
            f"that it has answered from. {_GIVES_AWAY} Put the earlier file back, or pass {option}."
        )
    state.accept_rows(site.rows_digest)
    warn(
        f"Site {name!r} now answers from changed rows. {_GIVES_AWAY} Its caps are not renewed. "
        f"Leave out {option} from now on, so that the next change is noticed."
    )
