"""Federated causal discovery for causal-learn and pgmpy."""

import lazy_loader

from fedextend.version import VERSION as __version__  # noqa: F401

# The host libraries take seconds to import, so the names in __init__.pyi load on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
