"""The summary that a resample of the rows might have, drawn with no word to the sites."""

import dataclasses

import msgspec
import numpy as np

from fedextend.arrays import Reals
from fedextend.limits import SUBSAMPLE_SHARE
from fedextend.runtime import one_blas_thread
from fedextend.stats.blocks import Scatter
from fedextend.summary.summary import Summary

# What few rows leave open is filled from the rest, and so does not vary without bound.
_FEWEST_PAIR_ROWS = 30
_LEAST_SHARE = 0.01


def drawn_from(summary: Summary, seed: int) -> Summary:
    with one_blas_thread():
        return msgspec.structs.replace(summary, scatter=subsampled(summary.scatter, seed))


def subsampled(scatter: Scatter, seed: int) -> Scatter:
    """With the mean and variance that the scatter of a subsample has, if the rows are Gaussian.

    Whitened, the subsample's part of the scatter within sites is a matrix beta variable, which
    is near enough to normal. The sites' means move independently of it.
    """
    rng, share, width = np.random.default_rng(seed), SUBSAMPLE_SHARE, len(scatter.total)
    free = max(scatter.rows - scatter.n_sites, 1)
    # A pair that fewer rows have moves more.
    paired = scatter.rows_of_pairs()[np.ix_(scatter.owners(), scatter.owners())]
    thinning = np.where(paired > 0, scatter.rows / np.maximum(paired, _FEWEST_PAIR_ROWS), 1).clip(1)
    noise = rng.normal(size=(width, width))
    noise = (noise + noise.T) * np.sqrt(share * (1 - share) * thinning / (2 * free))
    root = _root(scatter.within)
    within = root @ _root(share * np.eye(width) + noise, _LEAST_SHARE)

    values, vectors = np.linalg.eigh(scatter.total - scatter.within)
    contrasts = scatter.n_sites - 1
    between = (vectors * np.sqrt(values.clip(0)))[:, ::-1][:, :contrasts]
    between = np.sqrt(share) * np.pad(between, [(0, 0), (0, contrasts - between.shape[1])])
    between += np.sqrt((1 - share) / free) * root @ rng.normal(size=between.shape)
    return dataclasses.replace(
        scatter,
        total=within @ within.T + between @ between.T,
        within=within @ within.T,
        rows=share * scatter.rows,
        pair_rows=None if scatter.pair_rows is None else share * scatter.pair_rows,
    )


def _root(matrix: Reals, least: float = 0) -> Reals:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * np.sqrt(values.clip(least))) @ vectors.T)
