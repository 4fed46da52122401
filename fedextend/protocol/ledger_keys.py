"""The names under which a ledger keeps the answers that were paid for.

They are part of the ledger's stored format, and are spelt out here so that the wire can change
without them. A field that is added must leave the bytes as they are wherever it is not used.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from fedextend.protocol.codec import encode
from fedextend.protocol.queries import GAP, Histograms, Products, Query, one_each
from fedextend.protocol.schema import Column, Schema


def reading_key(schema: Schema, roster: Sequence[str], ledgers: Sequence[bytes] = ()) -> bytes:
    """Names a study's columns and sites together, and the sites' ledgers if they are given."""
    columns = encode({"columns": [_column_fields(column) for column in schema.columns]})
    named: list[Any] = [columns, roster, ledgers] if ledgers else [columns, roster]
    if schema.roles.columns:
        named.append(
            [
                schema.roles.by_name(),
                [(each.meaning, each.competing) for each in schema.roles.survival],
            ]
        )
    return hashlib.sha256(encode(named)).digest()


def question_key(reading: bytes, query: Query) -> bytes:
    """A model or a table goes by its whole query: if that changes, it is paid for again."""
    if not isinstance(query, Histograms | Products):
        return hashlib.sha256(reading + encode(query)).digest()
    assert query.noise
    cost = {"rho": query.noise.rho, "whole": query.noise.whole}
    fields: dict[str, Any]
    if isinstance(query, Histograms):
        head = {"type": "NoisyHistograms", "columns": query.columns}
        fields = {"windows": query.cuts[:, [0, -1]]}
    else:
        columns, codes, centres, scales = np.array(query.rows.terms).T[:, :, None]
        head = {"type": "NoisyMoments", "columns": one_each(columns)}
        # A level or a degree, and -1 for the mark of a gap.
        terms = one_each(np.where(codes == GAP, -1, abs(codes)))
        fields = {"terms": terms, "centres": centres, "scales": scales}
        if query.rows.baselines:
            fields["baselines"] = query.rows.baselines
    return hashlib.sha256(reading + encode(head | cost | fields)).digest()


def _column_fields(column: Column) -> tuple[Any, ...]:
    c = column
    first = c.name, c.kind, c.levels, c.has_gaps, c.gap_level, c.cuts, c.aliases, c.missing_labels
    rest = c.ordered, c.partial, c.range
    return first + rest if any(rest) else first
