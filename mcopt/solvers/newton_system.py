"""Solve `(curvature + face) direction = residual` in whichever space is cheapest."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ..kernels.compiler import bare_kernel
from ..kernels.rows import Floats, Ints
from .face import Face
from .regularisers import Curvature

Solve = Callable[[Floats], Floats]
LARGEST_FACTOR = 5000


def newton_direction(face: Face, curvature: Curvature, residual: Floats, relative: bool) -> Floats:
    """The Newton step. `relative` says that the loss sees only differences of scores."""
    K, d = residual.shape
    isotropic = curvature.diagonal.ndim == 1 and curvature.remainder is None
    nodes = K - (relative and isotropic)
    by_weights = (nodes * d) ** 3 / 3 + 3 * face.n_edges * d * d
    by_pairs = face.rank**3 / 3 + len(face.active) ** 2 * d + 40 * face.rank**2 + 1e6
    options = [(2e10, 0, _iterate)]
    if nodes * d <= LARGEST_FACTOR:
        options.append((by_weights, 1, _factor_weights))
    if isotropic and face.rank <= LARGEST_FACTOR:
        options.append((by_pairs, 2, _factor_pairs))
    method = min(options)[2]
    return face.work.features.laid_out(method(face, curvature, nodes)(residual))


def _cholesky(build: Callable[[], Floats]) -> Solve:
    """Factor a matrix given by its lower triangle, with more damping if rounding demands it."""
    for damping in (0.0, 1e-13, 1e-10, 1e-6, 1.0):
        H = build()
        H.ravel()[:: len(H) + 1] *= 1 + damping
        factor, failed = lapack.dpotrf(H.T, lower=False, clean=False, overwrite_a=True)
        if not failed:
            break
    return lambda b: lapack.dpotrs(factor, b, lower=False)[0]


def _factor_weights(face: Face, curvature: Curvature, nodes: int) -> Solve:
    """Factor the Hessian itself. With one node too few, the last class is held at zero."""
    K, d = face.work.n_classes, face.work.features.shape[1]

    def build() -> Floats:
        H = face.matrix(nodes)
        blocks = H.reshape(nodes, d, nodes, d)
        if face.work.pairs.centred:
            H[:] = np.tril(H) + np.tril(H, -1).T
            blocks -= blocks.mean(axis=0)
            blocks -= blocks.mean(axis=2, keepdims=True)
        np.einsum("kjkj->kj", blocks)[...] += curvature.diagonal
        if nodes < K:  # the penalty is that of the weights less their mean
            np.einsum("kjlj->klj", blocks)[...] -= curvature.diagonal / K
        if curvature.remainder is not None:
            H += curvature.remainder(np.eye(K * d).reshape(-1, K, d)).reshape(H.shape)
        return H

    inverse = _cholesky(build)

    def solve(residual: Floats) -> Floats:
        if nodes == K:
            return inverse(residual.ravel()).reshape(K, d)
        mean, direction = residual.sum(axis=0) / K, np.zeros((K, d))
        direction[:nodes] = inverse((residual[:nodes] - mean).ravel()).reshape(nodes, d)
        return direction - direction.sum(axis=0) / K

    return solve


def _factor_pairs(face: Face, curvature: Curvature, nodes: int) -> Solve:
    """Woodbury's identity: factor `I + B D^-1 B'`, where B is a square root of the face."""
    diagonal = curvature.diagonal
    if not face.rank:
        return lambda residual: residual / diagonal
    entries, vectors = face.factor()
    X = face.work.features.take(face.work.pairs.rows[face.active]).matrix
    scaled = X * diagonal**-0.5
    gram = scaled @ scaled.T
    gram = np.ascontiguousarray(gram.toarray() if sparse.issparse(gram) else gram)

    def build() -> Floats:
        H = vectors @ vectors.T
        _hadamard(H, gram, entries)
        return H

    inverse = _cholesky(build)
    firsts = np.flatnonzero(np.diff(entries, prepend=-1))

    def solve(residual: Floats) -> Floats:
        plain = residual / diagonal
        u = inverse(np.einsum("pk,pk->p", (X @ plain.T)[entries], vectors))
        pull = np.zeros((len(gram), len(residual)))
        pull[entries[firsts]] = np.add.reduceat(u[:, None] * vectors, firsts)
        return np.asarray(plain - pull.T @ X / diagonal)

    return solve


@bare_kernel
def _hadamard(H: Floats, gram: Floats, entries: Ints) -> None:
    for p in range(len(H)):
        for q in range(p + 1):
            H[p, q] *= gram[entries[p], entries[q]]
        H[p, p] += 1.0


def _iterate(face: Face, curvature: Curvature, nodes: int) -> Solve:
    """Conjugate gradients."""

    def solve(residual: Floats) -> Floats:
        x, r = np.zeros_like(residual), residual.copy("K")
        X = face.work.features.matrix
        diagonal = curvature.diagonal + (X * X).mean(axis=0) * face.slope.sum() / len(x)
        p = r / diagonal
        size = start = np.sum(r * p)
        for _ in range(300):
            if size <= 1e-3 * start:
                break
            product = face.times(p) + curvature.diagonal * p
            if curvature.remainder is not None:
                product += curvature.remainder(p[None])[0]
            t = size / np.sum(p * product)
            x += t * p
            r -= t * product
            z = r / diagonal
            size, last = np.sum(r * z), size
            p = z + size / last * p
        return x

    return solve
