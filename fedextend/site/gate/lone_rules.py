"""Keeps the two-way tables of a guarded site from showing the record of a patient who is alone.

A plan that names wider tables gives up this rule. The summary and regressions cannot keep to it:
what is rare at one site is usually common in the study, and no site can tell.
"""

import functools

import numpy as np

from fedextend.errors import PolicyError
from fedextend.protocol import queries
from fedextend.protocol.queries import PAD
from fedextend.site.gate import plan
from fedextend.site.gate.policy import Policy
from fedextend.site.quality.lone_rows import has_rare_value
from fedextend.site.table.sample import Sample, columns_of


def check_no_lone_rows(sample: Sample, query: queries.Query, policy: Policy) -> None:
    kind, name, least = query.kind, type(query).__name__, policy.min_cell
    if policy.widest_table(kind, name) is None or least <= 1:
        return
    items = query.columns[(query.columns != PAD).sum(axis=1) > 1]
    if not len(items):
        return
    used = np.unique(items[items != PAD])
    present, rare = np.zeros((2, len(sample.schema.columns) + 1), int)
    present[used] = sample.complete_rows(used[:, None])
    for column in used.tolist():
        find = functools.partial(_is_rare, sample, column, least)
        rare[column] = sample.remember(("has a rare value", column), find)
    # A column's own margin, less its margin in the table, is the rows that the table lost.
    lost = present[items] - sample.complete_rows(items)[:, None]
    broken = (rare[items].astype(bool) | ((lost > 0) & (lost < least))).any(axis=1)
    if broken.any():
        raise PolicyError(
            f"one of columns {sample.named(items[broken.argmax()])} has a level or a missing value "
            f"in fewer than {least} of its rows, and their table would show those patients. Use "
            'FedBOSS, FedLRT or sites="stratified". Or have the stewards merge rare levels and '
            f"fill in or drop those rows, or add {plan.methods_needing(kind, name)[0]!r} to the "
            "methods of the plan.",
            "min_cell",
            map(columns_of, items[broken]),
        )


def _is_rare(sample: Sample, column: int, least: int) -> bool:
    return has_rare_value(sample.values(column), sample.is_categorical(column), least)
