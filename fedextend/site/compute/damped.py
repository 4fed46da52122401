"""The conditional form of FedIT-CS: a canonical pair that favours smooth directions.

Each site:

1. builds about min(n/4, 5√n, 150) features of Z: normal scores, their squares and products, cosines
   of the ranks, random Fourier features, and indicators for categories. If Z takes no more values
   than that, each value gets a mean of its own;
2. regresses the normal scores of X and Y on them, and ranks the residuals;
3. builds the test's features from those ranks, or a categorical variable's indicators, and
   regresses them on the features of Z too.

Step 2 is left out for a variable with a point mass: a categorical one, or one with a tenth of a
site's rows at one value, such as a detection limit. In those rows the residual is a function of Z
alone, so ranking it would bring Z back. Such a variable keeps only its smoothest features.

Among all whitened directions, chance alone gives a canonical correlation that drowns a weak effect.
So each direction is weighted by the root of its spread over the largest, and by at least 0.3. Each
cross-product is divided by its standard error, as in FedCopula, for the observed rows and for each
permutation. The site's correlation is the largest singular value of the weighted matrix, over √n,
or that of the unweighted one less what chance gives it, if that is more, so that a strong effect of
any shape still shows. There is no second copula. If both variables have a point mass, standard
normal draws replace the permutations, in which rare values would meet too seldom.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fedextend.arrays import Reals
from fedextend.site.compute.conditioning import Conditioner
from fedextend.site.compute.products import Side, conditional_products, side_of
from fedextend.site.compute.ranks import (
    NEGLIGIBLE_VARIANCE,
    RAREST_LEVEL,
    orthonormalise,
    permutations,
    principal_directions,
)
from fedextend.site.compute.variables import Variable

# A direction's weight is the root of its spread over the largest. This floor keeps a strong
# effect in sight, however it oscillates.
_LEAST_WEIGHT = 0.3
# Finer directions of a variable with a point mass follow Z too closely to be freed of it.
_POINT_MASS_WEIGHT = 0.2
# Chance gives p × q products a largest singular value a little under √p + √q. From there the
# undamped value starts this high, which under the null is seldom above the damped one.
_UNDAMPED_START = 1.5


class DampedSide(NamedTuple):
    side: Side
    weights: Reals


def damped_side(
    variables: Sequence[Variable], features: Callable[[list[Reals]], Reals], given: Conditioner
) -> DampedSide:
    """The features' directions, freed of Z. Levels have no order, so none of them is damped."""
    has_point_mass = any(variable.has_point_mass for variable in variables)
    if len(variables) == 1 and variables[0].is_nominal:
        side = side_of(orthonormalise(variables[0].indicators(), np.inf), True, given)
        return DampedSide(side, np.ones(len(side.basis)))
    copulas = [
        v.copula[v.codes] if v.has_point_mass else given.residual_copula(v) for v in variables
    ]
    directions, spreads = principal_directions(features(copulas), NEGLIGIBLE_VARIANCE)
    weights = np.sqrt(spreads / spreads[:1])
    # A direction that rests on a few rows is far from normal.
    kept = (directions**4).sum(axis=1) <= 1 / RAREST_LEVEL
    if has_point_mass:
        kept &= weights > _POINT_MASS_WEIGHT
    side = side_of(directions[kept], has_point_mass, given)
    return DampedSide(side, np.maximum(weights[kept][: len(side.basis)], _LEAST_WEIGHT))


def damped_moments(
    x: DampedSide, y: DampedSide, n_permutations: int, rng: np.random.Generator
) -> Reals:
    """Moments for the rows as they are, then for uniform permutations of X's rows.

    Each is that of two uniform variables with the pair's correlation. Ranking the pair itself
    would bring back the Z that was removed.
    """
    rows = x.side.basis.shape[1]
    observed = conditional_products(x.side, y.side)
    if x.side.has_point_mass and y.side.has_point_mass:
        # Rows off both point masses may be few, and meet more often than in any permutation.
        drawn = [rng.standard_normal((n_permutations, *observed.shape))]
    else:
        blocks = permutations(x.side.basis, n_permutations, rng)
        drawn = [_permuted_products(block, y.side.basis) for block in blocks]
    products = np.concatenate([observed[None], *drawn])
    damped = _largest(products * np.outer(x.weights, y.weights))
    # A strong effect in the finer directions counts by what it has beyond chance.
    undamped = _largest(products) - np.sqrt(observed.shape).sum() + _UNDAMPED_START
    correlations = np.minimum(np.maximum(damped, undamped) / np.sqrt(rows), 1)
    moments = np.tile([1, 1 / 2, 1 / 2, 1 / 3, 1 / 3, 1 / 4], (len(damped), 1))
    moments[:, -1] += correlations / 12
    return rows * moments


def _largest(matrices: Reals) -> Reals:
    return np.linalg.svdvals(matrices)[:, 0]


def _permuted_products(x: Reals, y: Reals) -> Reals:
    """Σxy / √Σx²y², as the observed ones are, so that noise which varies with Z does no harm."""
    return x @ y.T / np.sqrt(np.maximum(x**2 @ (y * y).T, 1e-6 / y.shape[1]))
