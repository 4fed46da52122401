"""Families that adding or removing one parent at a time would not reach.

Parents can act only together, and one of two similar parents can shut the other out.
"""

import functools

import numpy as np

from fedextend.arrays import Indices, Integers
from fedextend.discovery.fedcsl.known_terms import KnownTerms
from fedextend.protocol.queries import PAD

# Of a variable's candidates, only the strongest so many are tried in pairs.
_PAIRED = 16


def propose(
    known: KnownTerms, families: Indices, starts: Integers, others: Integers, edge_prior: float
) -> Indices:
    """Known families, child first, in falling order of what they might gain."""
    scores = functools.partial(known.scores, edge_prior=edge_prior)
    now = scores(families)
    changed = _two_changes(families, starts, others)
    gains = scores(changed) - now[changed[:, 0]]
    changed, gains = changed[gains > 0], gains[gains > 0]

    # A parent and its child change roles, and the child keeps all its other parents or none.
    children, places = np.nonzero(
        (families[:, 1:] != PAD) & (families[:, 2:3] != PAD).any(1)[:, None]
    )
    turned, left = families[children], families[children]
    rows = np.arange(len(children))
    turned[rows, 0], turned[rows, places + 1] = left[rows, places + 1], children
    left[rows, places + 1] = PAD
    kept = np.fmax(scores(left), scores(left[:, :1])) - now[children]
    gains = np.append(gains, scores(turned) - now[turned[:, 0]] + kept)
    turned = np.pad(turned, [(0, 0), (0, 2)], constant_values=PAD)
    return np.concatenate([changed, turned])[np.argsort(-gains.round(6), kind="stable")]


def _two_changes(families: Indices, starts: Integers, others: Integers) -> Indices:
    """Each family with two candidates added, or with one in place of a parent."""
    places = starts[:-1, None] + np.arange(_PAIRED)
    pool = np.append(others, PAD)[np.where(places < starts[1:, None], places, -1)]
    pool[(pool[:, :, None] == families[:, None]).any(axis=2)] = PAD
    width = families.shape[1]
    wide = np.pad(families, [(0, 0), (0, 2)], constant_values=PAD)

    children, a, b = np.nonzero((pool[:, :, None] > pool[:, None]) & (pool[:, None] != PAD))
    added = wide[children]
    added[:, width], added[:, width + 1] = pool[children, a], pool[children, b]

    children, a, b = np.nonzero((pool[:, :, None] != PAD) & (families[:, None, 1:] != PAD))
    swapped = wide[children]
    swapped[np.arange(len(children)), b + 1] = pool[children, a]
    return np.concatenate([added, swapped])
