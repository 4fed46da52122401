"""What a site sees in its own table that may spoil a graph: names, flags and coarse grades."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

# - "follows": the first column is a function of the second: a grouping, a cut or a recoding.
# - "linear": each column is a weighted sum of the others, up to rounding.
# - "dummies": a linear relation among three or more columns of two values.
# - "exclusive": yes/no columns of which no row has two at yes.
RelationKind = Literal["follows", "linear", "dummies", "exclusive"]

# Grade g stands for a share of at least 2**-g.
Grade = Annotated[int, Meta(ge=0, le=64)]


class Relation(msgspec.Struct, frozen=True, array_like=True):
    """Holds in every row that has all its columns, and too often for chance."""

    kind: RelationKind
    columns: Annotated[tuple[str, ...], Meta(min_length=2)]


class Oddities(msgspec.Struct, frozen=True, omit_defaults=True):
    """Part of a site's description. It holds no cell value, count or coefficient."""

    relations: tuple[Relation, ...] = ()
    # For each column that clearly varies, the share of rows away from its commonest value.
    varied: dict[str, Grade] = {}
    # For each constant column with gaps, the share of rows that are filled.
    filled: dict[str, Grade] = {}
    repeats_rows: bool = False
    # For each other site, a tag that it shares only if its table is the same.
    pair_tags: dict[str, bytes] = {}
    # Where there are no keys, one tag for all.
    tag: bytes = b""
    repeating_ids: tuple[str, ...] = ()
    like_weights: tuple[str, ...] = ()
    # The checkboxes that are 0 in forms that nobody filled in.
    unopened: tuple[str, ...] = ()
