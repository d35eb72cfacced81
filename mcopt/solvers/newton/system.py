"""Solve `(curvature + hessian) direction = residual` in whichever way is cheapest.

"weights" factors that matrix itself. "pairs" factors a matrix with a row for each pair on a kink,
by Woodbury's identity. "iterative" is conjugate gradients, which also finish the job where a factor
is only approximate.
"""

from typing import Any

import numpy as np
from scipy import sparse

from ... import deadline
from ...arrays import TINY, Floats, Ints
from ...compiled import costs
from ...compiled.compiler import bare_kernel
from ...problems import Features
from ..linear_algebra import Method, Solve, cholesky, conjugate_gradients, method_costs
from ..penalty_models import Curvature
from ..state import State
from .hessian import LossHessian

SAMPLE = 40  # edges for each unknown, from which a smooth loss's Hessian is estimated
SAMPLED_PRODUCTS = 3  # that conjugate gradients then need
SWAMPING = 1e4  # times what all the columns would give if they were like the median one
JACOBI = 1 / 3  # of the Hessian's mean diagonal goes in the preconditioner, as most is off it
# How far conjugate gradients reduce the residual's square. A kink needs more accuracy.
REDUCTION = {"pairs": 1e-6, "weights": 0.03, "iterative": 1e-4, "smooth": 1e-2}


def system_costs(
    X: Features, K: int, rows: float, rank: float, edges: float, smooth: bool, grams: float = 1
) -> dict[Method, float]:
    """The cost of each method, for a Hessian of this size. "pairs" takes `grams` Gram matrices."""
    d, product = X.shape[1], costs.hessian_product(X, K, rows, rank)
    sample = _sample_size(edges, K * d, smooth)
    by_weights = costs.cholesky(K * d) + costs.outer_products(sample, d)
    return method_costs(
        costs.conjugate_gradients(product, smooth),
        (K * d, by_weights + SAMPLED_PRODUCTS * product * (sample < edges)),
        (rank, costs.factor_in_pairs(X, rows, rank, grams)),
    )


def _sample_size(edges: float, unknowns: int, smooth: bool) -> float:
    """At a kink every edge counts. A smooth loss has a great many, and a sample will do."""
    return min(edges, SAMPLE * unknowns) if smooth else edges


def newton_direction(
    hessian: LossHessian, curvature: Curvature, residual: Floats, state: State
) -> tuple[Floats, Method]:
    """The Newton step, and how it was found."""
    features, (K, d), energy = state.features, residual.shape, state.design.energy
    isotropic = curvature.diagonal.ndim == 1 and curvature.remainder is None
    nodes = K - (
        state.problem.relative and isotropic
    )  # one class's weights follow from the others'
    smooth = state.table.power != 1
    sample = _sample_size(hessian.n_edges, nodes * d, smooth)
    per_class = hessian.rank * (1 if state.table.centred else 2 / K) / max(hessian.n_rows, 1)
    grams = 1 if curvature.diagonal.ndim == 1 else K * min(per_class, 1) ** 2
    options = system_costs(
        features, nodes, hessian.n_rows, hessian.rank, hessian.n_edges, smooth, grams
    )
    if curvature.remainder is not None:
        options.pop("pairs", None)
    method = min(options, key=options.__getitem__)
    if method == "pairs":
        diagonal = curvature.diagonal
        if isotropic and hessian.rank:
            diagonal = _firmed(diagonal, energy, hessian.trace / hessian.rank)
        inverse = _factor_pairs(hessian, diagonal)
        exact = isotropic and diagonal is curvature.diagonal
    elif method == "weights":
        inverse = _factor_weights(hessian, curvature, nodes, sample, energy)
        exact = sample == hessian.n_edges
    else:
        jacobi = 1 / (curvature.diagonal + JACOBI * energy * hessian.trace / K)
        inverse, exact = (lambda r: r * jacobi), False
    if exact:
        return features.laid_out(inverse(residual)), method
    return conjugate_gradients(
        lambda W: hessian.times(W, curvature.times(W)),
        residual,
        lambda r: features.laid_out(inverse(r)),
        REDUCTION["smooth" if smooth and method == "iterative" else method],
    ), method


def _firmed(diagonal: Floats, energy: Floats, slope: float) -> Floats:
    """Raise it under a huge column, whose term would leave no digits of the rows' Gram matrix.

    The rows' own curvature on that column is still far the greater, so little changes. The median
    column alone is no guide: on the axes of data with a low rank, it is only rounding.
    """
    shares = energy / diagonal
    most = max(SWAMPING * len(shares) * np.median(shares), SWAMPING**2 / (slope + TINY))
    return np.maximum(diagonal, energy / most) if 0 < most < shares.max() else diagonal


def _factor_weights(
    hessian: LossHessian, curvature: Curvature, nodes: int, most_edges: float, energy: Floats
) -> Solve:
    """Factor the Hessian itself. With one node too few, the last class is held at zero."""
    K, d = hessian.work.n_classes, hessian.work.features.shape[1]

    def build() -> Floats:
        H = hessian.matrix(nodes, most_edges, energy)
        blocks = H.reshape(nodes, d, nodes, d)
        if hessian.work.pairs.centred:
            for k in range(1, K):
                blocks[k, :, :k] = blocks[:k, :, k].swapaxes(0, 1)
            blocks -= blocks.mean(axis=0)
            blocks -= blocks.mean(axis=2, keepdims=True)
        np.einsum("kjkj->kj", blocks)[...] += curvature.diagonal
        if nodes < K:  # the penalty is that of the weights less their mean
            np.einsum("kjlj->klj", blocks)[...] -= curvature.diagonal / K
        return curvature.add_remainder(H, K)

    inverse = cholesky(build)

    def solve(residual: Floats) -> Floats:
        if nodes == K:
            return inverse(residual.ravel()).reshape(K, d)
        mean, direction = residual.sum(axis=0) / K, np.zeros((K, d))
        direction[:nodes] = inverse((residual[:nodes] - mean).ravel()).reshape(nodes, d)
        direction -= direction.sum(axis=0) / K
        return direction

    return solve


def _factor_pairs(hessian: LossHessian, diagonal: Floats) -> Solve:
    """Woodbury's identity: factor `I + B D^-1 B'`, where B is a square root of the hessian."""
    if not hessian.rank:
        return lambda residual: residual / diagonal
    entries, vectors = hessian.factor()
    X = hessian.work.features.take(hessian.work.pairs.rows[hessian.is_active]).matrix

    def build() -> Floats:
        if diagonal.ndim == 1:  # all classes share one Gram matrix
            H = vectors @ vectors.T
            _hadamard(H, _gram(X, diagonal), entries)
            return H
        H = np.eye(len(entries))
        for own, column in zip(diagonal, vectors.T, strict=True):
            if len(pairs := np.flatnonzero(column)):
                deadline.check()
                rows, places = np.unique(entries[pairs], return_inverse=True)
                _add_class(H, _gram(X[rows], own), pairs, places, column[pairs])
        return H

    inverse = cholesky(build)
    firsts = np.flatnonzero(np.diff(entries, prepend=-1))

    def solve(residual: Floats) -> Floats:
        u = inverse(np.einsum("pk,pk->p", (X @ (residual / diagonal).T)[entries], vectors))
        pull = np.zeros((X.shape[0], len(residual)))
        pull[entries[firsts]] = np.add.reduceat(u[:, None] * vectors, firsts)
        return np.asarray((residual - pull.T @ X) / diagonal)

    return solve


def _gram(X: Any, diagonal: Floats) -> Floats:
    X = X * diagonal**-0.5
    gram = X @ X.T
    return np.ascontiguousarray(gram.toarray() if sparse.issparse(gram) else gram)


@bare_kernel
def _hadamard(H: Floats, gram: Floats, entries: Ints) -> None:
    for p in range(len(H)):
        for q in range(p, len(H)):
            H[p, q] *= gram[entries[p], entries[q]]
        H[p, p] += 1.0


@bare_kernel
def _add_class(H: Floats, gram: Floats, pairs: Ints, places: Ints, factors: Floats) -> None:
    for p in range(len(pairs)):
        for q in range(p, len(pairs)):
            H[pairs[p], pairs[q]] += factors[p] * factors[q] * gram[places[p], places[q]]
