"""Newton's system for a custom loss, whose Hessian is `sum_i kron(H_i, x_i x_i')`."""

from typing import NamedTuple

import numpy as np

from ...arrays import Floats
from ...compiled import costs
from ...problems import Features
from ...problems.custom.blocks import Nearby
from ..grams import weighted_grams
from ..linear_algebra import Method, cholesky, conjugate_gradients, method_costs
from ..penalty_models import Curvature

FLAT = 1e-13  # a loss that sees only differences of scores leaves a direction flat but for this
REDUCTION = 1e-3  # of the residual's square, by conjugate gradients


class RowHessians(NamedTuple):
    """Each row's K x K Hessian, known only by its products. `costs` is a column."""

    near: Nearby
    costs: Floats
    features: Features

    def times(self, changes: Floats) -> Floats:
        """The change of each row's weighted slope, for a change of its scores."""
        return self.costs * self.near.hessian_times(changes)

    def solve(
        self, curvature: Curvature, residual: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Method]:
        """The Newton step, and how it was found."""
        X, (K, d) = self.features, residual.shape
        one_product = 2 * costs.product(X, K) + costs.PAIR * X.shape[0] * K
        by_weights = costs.cholesky(K * d) + K * (one_product + costs.outer_products(X.shape[0], d))
        options = method_costs(
            costs.conjugate_gradients(one_product, smooth=False), (K * d, by_weights)
        )
        if (method := min(options, key=options.__getitem__)) == "iterative":
            return self._iterate(curvature, residual, rng), method
        inverse = cholesky(lambda: self._matrix(curvature, K, d))
        return X.laid_out(inverse(residual.ravel()).reshape(K, d)), method

    def _matrix(self, curvature: Curvature, K: int, D: int) -> Floats:
        X = self.features.matrix
        B = np.stack([self.times(np.tile(unit, (X.shape[0], 1))) for unit in np.eye(K)], axis=1)
        blocks = weighted_grams(X, B).reshape(K, D, K, D)
        diagonal = np.einsum("kjkj->kj", blocks)
        diagonal += FLAT * diagonal.max(axis=0) + curvature.diagonal
        return curvature.add_remainder(blocks.reshape(K * D, K * D), K)

    def _iterate(self, curvature: Curvature, residual: Floats, rng: np.random.Generator) -> Floats:
        """Conjugate gradients, scaled by a random estimate of each row's mean curvature."""
        features, X = self.features, self.features.matrix

        def times(W: Floats) -> Floats:
            return features.adjoint(self.times(features.apply(W))) + curvature.times(W)

        probe = rng.normal(size=self.near.scores.shape)
        means = np.abs(np.mean(probe * self.times(probe), axis=1))
        diagonal = curvature.diagonal + means @ (X * X)
        return conjugate_gradients(
            times, features.laid_out(residual), lambda r: r / diagonal, REDUCTION
        )
