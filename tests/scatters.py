"""The scatter of a study, straight from its rows, and its score by plain determinants."""

import numpy as np
import pandas as pd

from fedextend.stats.blocks import RIDGE, Scatter, whitened


def block_of(column, basis):
    if not pd.api.types.is_numeric_dtype(column):
        indicators = pd.get_dummies(column).to_numpy(float)[:, 1:]
        return indicators, [False] * indicators.shape[1]
    z = ((column - column.mean()) / (column.std(ddof=0) or 1)).to_numpy()
    t = np.tanh(z / 2)
    terms = np.column_stack([z, (3 * t**2 - 1) / 2, (5 * t**3 - 3 * t) / 2])
    return terms[:, :basis], [False, True, True][:basis]


def scatter_of(tables, basis=3):
    tables = list(tables.values() if isinstance(tables, dict) else tables)
    pooled = pd.concat(tables, ignore_index=True)
    blocks, curved = zip(*(block_of(pooled[name], basis) for name in pooled), strict=True)
    values = np.hstack(blocks)
    parts = np.split(values, np.cumsum([len(table) for table in tables])[:-1])
    total = values - values.mean(axis=0)
    within = np.vstack([part - part.mean(axis=0) for part in parts])
    starts = np.cumsum([0, *map(len, curved)])
    curved = np.concatenate(curved).astype(bool)
    return Scatter(total.T @ total, within.T @ within, starts, curved, len(pooled), len(tables))


def local_score(scatter, child, parents, *, by_site=False, penalty=1.0, edge_prior=0.0):
    family = whitened(scatter.of([*parents, child]))
    matrix = family.about(by_site) + RIDGE * np.eye(len(family.total))
    given, ranks = family.starts[-2], np.diff(family.starts)
    log_det = np.linalg.slogdet(matrix)[1] - np.linalg.slogdet(matrix[:given, :given])[1]
    # For each parent, and last for the site.
    parameters = ranks[-1] * np.append(ranks[:-1], by_site * (family.sites_of_variables()[-1] - 1))
    costs = penalty * np.log(scatter.rows) / 2 * parameters + edge_prior * (parameters > 0)
    return -scatter.rows / 2 * log_det - costs @ (scatter.rows / family.rows_of_pairs()[-1])
