"""The errors and warnings of the package, and the phrases that their messages share."""

import contextlib
import inspect
import os
import warnings
from collections.abc import Collection, Iterable


class FedExtendError(Exception):
    """Base of every error that the package raises on purpose."""


class SchemaError(FedExtendError, ValueError):
    """A table cannot be read, the sites disagree, or a column does not suit the method."""


class OptionError(FedExtendError, ValueError):
    """An argument, or a file of settings, is not valid."""


class LimitError(FedExtendError):
    """The input, or a number made from it, is past a limit of the package."""


class SiteError(FedExtendError):
    """A site gave no usable answer, so the round failed."""


class PolicyError(FedExtendError):
    """A site refused a query.

    Attributes
    ----------
    rule : str
        The field of :class:`Policy` that was broken.
    site : str
        The site that refused.
    refused : frozenset of frozenset of int
        Where only some items of a batch were too fine for the site, the columns of each.
    """

    def __init__(
        self, message: str, rule: str = "", refused: Iterable[Iterable[int]] = (), site: str = ""
    ) -> None:
        super().__init__(message)
        self.rule = rule
        self.site = site
        # The site's own words, to be quoted and never parsed.
        self.reason = message
        # Every site that refused the same request, with its own error.
        self.by_site: dict[str, PolicyError] = {}
        self.refused = frozenset(frozenset(columns) for columns in refused)


class FedExtendWarning(UserWarning):
    """Base of every warning of the package."""


class HeterogeneityWarning(FedExtendWarning):
    """Rows are being pooled over sites that clearly differ."""


def warn(message: str, category: type[Warning] = FedExtendWarning) -> None:
    """Warn, pointing at the first caller outside the package."""
    passed = os.path.dirname(__file__) + os.sep, contextlib.__file__
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(passed):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listed(items: Iterable[object], most: int = 12) -> str:
    """Quote items for a message, cutting a long list short."""
    quoted = [repr(item) for item in items]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def sites_named(sites: Collection[str], one: str = "", several: str = "") -> str:
    """The start of a sentence that names every one of the sites, with a verb for one or several."""
    subject = f"Site{'s' * (len(sites) > 1)} {listed(sites, len(sites))}"
    return f"{subject} {several if len(sites) > 1 else one}".rstrip()


def counted(count: int, one: str, several: str = "") -> str:
    return f"{count:,} {one if count == 1 else several or one + 's'}"
