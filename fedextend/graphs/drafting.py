"""A draft of the knowledge file, for a person to sort into an order in time."""

import os
from collections.abc import Iterable

import msgspec

from fedextend import storage
from fedextend.errors import OptionError

_HEAD = """\
# The order in time, for --knowledge or expert_knowledge=. Nothing causes a column of an
# earlier tier. Move each column up to where it belongs, and add tiers as you need them.
# Delete a column that you cannot place. While all share one tier, this file says nothing.
version = 1
tiers = [
  [ # Fixed at birth, such as sex and age
  ],
  [ # Before the treatment or exposure
  ],
  [ # The treatment or exposure
  ],
  [ # Later, and all that is still to be sorted
"""


def write_knowledge_draft(names: Iterable[object], path: storage.FilePath) -> None:
    """List every column on a line of its own. No file is ever replaced."""
    if os.path.lexists(path):
        raise OptionError(f"{path} exists and is kept. Move it away to draft new knowledge.")
    quoted = (msgspec.toml.encode({"_": str(name)}).decode()[4:-1] for name in names)
    lines = "".join(f"    {name},\n" for name in quoted)
    storage.write_atomically(path, f"{_HEAD}{lines}  ],\n]\n".encode())
