"""Each cone's part of a Newton step, `dy + H ds = -e`, at an interior point where `H s = y`.

Every array has a line for each cone of a group.
"""

from typing import Any

import numpy as np
from scipy.special import wrightomega

from ..arrays import Floats, Ints
from ..proofs.cones import Cones, squares, triangles

LONG = 32  # entries of a row or a cone, whose outer product would fill a sparse matrix
IMAGINARY = 1e-30  # a step along the imaginary axis differentiates without a subtraction
CENTRAL = 1e-8  # this near the central path, the second secant equation is only rounding


class Scaling:
    """`entries` holds a symmetric matrix for each cone, at the places of `pattern`.

    That is H itself; or it has `extra` rows and columns, and eliminating them leaves H.
    """

    extra = 0
    entries: Floats

    def __init__(self, cones: Cones, s: Floats, y: Floats) -> None:
        self.cones, self.s, self.y = cones, s, y

    @classmethod
    def pattern(cls, size: int) -> tuple[Ints, Ints]:
        """The row and column of each entry."""
        return np.divmod(np.arange(size * size), size)

    def corrector(self, ds: Floats, dy: Floats, mu: float) -> Floats:
        """The e that aims at the central path at mu, given the predictor's step."""
        return self.y + (ds * dy - mu) / self.s


class Linear(Scaling):
    """`H = y / s`."""

    def __init__(self, cones: Cones, s: Floats, y: Floats) -> None:
        super().__init__(cones, s, y)
        self.entries = y / s


class LongLinear(Scaling):
    """The same, for rows whose multipliers stay among the unknowns."""

    extra = 1

    def __init__(self, cones: Cones, s: Floats, y: Floats) -> None:
        super().__init__(cones, s, y)
        self.entries = np.hstack([np.ones((len(s), 2)), -s / y])

    @classmethod
    def pattern(cls, size: int) -> tuple[Ints, Ints]:
        """All but the corner."""
        return np.array([0, 1, 1]), np.array([1, 0, 1])


class SecondOrder(Scaling):
    """`H = eta^2 (2 w w' - J)`, with `J = diag(1, -1, ..., -1)`. Its root takes s to `point`."""

    def __init__(self, cones: Cones, s: Floats, y: Floats) -> None:
        super().__init__(cones, s, y)
        s_size, y_size = _hyperbolic_norm(s), _hyperbolic_norm(y)
        w = y / y_size + _reflected(s) / s_size
        self.w = w / np.sqrt(2 + 2 * _dots(s, y) / (s_size * y_size))
        self.eta = np.sqrt(y_size / s_size)
        self.point, self.entries = self._root(s), self.eta**2 * self._entries()

    def _entries(self) -> Floats:
        return (2 * _outer(self.w) - _reflected(np.eye(self.w.shape[1]))).reshape(len(self.w), -1)

    def _root(self, x: Floats) -> Floats:
        w, head = self.w, _dots(self.w, x)
        tail = x[:, 1:] + (x[:, :1] + head) / (1 + w[:, :1]) * w[:, 1:]
        return self.eta * np.hstack([head, tail])

    def corrector(self, ds: Floats, dy: Floats, mu: float) -> Floats:
        """Products and quotients are those of the cone's Jordan algebra."""
        a, b, p = _reflected(self._root(_reflected(dy))) / self.eta**2, self._root(ds), self.point
        head, tail = _dots(a, b) - mu, a[:, :1] * b[:, 1:] + b[:, :1] * a[:, 1:]
        first = (p[:, :1] * head - _dots(p[:, 1:], tail)) / _hyperbolic_norm(p) ** 2
        return self.y + self._root(np.hstack([first, (tail - first * p[:, 1:]) / p[:, :1]]))


class LongSecondOrder(SecondOrder):
    """`H / eta^2 = D + u u' - v v'`, for a positive diagonal D, with a column for each of u, v."""

    extra = 2

    @classmethod
    def pattern(cls, size: int) -> tuple[Ints, Ints]:
        """The diagonal, the two columns and the two rows."""
        own, ends = np.tile(np.arange(size), 2), np.repeat([size, size + 1], size)
        return np.r_[: size + 2, own, ends], np.r_[: size + 2, ends, own]

    def _entries(self) -> Floats:
        square, tail = _dots(self.w, self.w), self.w[:, 1:]
        corner, ones = 1 / (2 * square), np.ones_like(square)
        head = np.sqrt(square - corner)
        u_v = [
            head,
            2 * self.w[:, :1] / head * tail,
            0 * ones,
            np.sqrt(2 + 2 * corner) / head * tail,
        ]
        return np.hstack([corner, np.ones_like(tail), -ones, ones, *u_v, *u_v])


class Semidefinite(Scaling):
    """`H(S) = R R' S R R'`, where `R' S R = R^-1 Y R^-T = diag(point)`."""

    def __init__(self, cones: Cones, s: Floats, y: Floats) -> None:
        super().__init__(cones, s, y)
        s_root, y_root = (np.linalg.cholesky(squares(x)) for x in (s, y))
        left, self.point, right = np.linalg.svd(s_root.mT @ y_root)
        self.R = y_root @ right.mT / np.sqrt(self.point)[:, None]
        self.inverse = (s_root @ left / np.sqrt(self.point)[:, None]).mT
        G = self.R @ self.R.mT
        i, j = np.triu_indices(G.shape[1])
        scale = np.where(i == j, np.sqrt(0.5), 1.0)
        H = G[:, i][:, :, i] * G[:, j][:, :, j] + G[:, i][:, :, j] * G[:, j][:, :, i]
        self.entries = H * scale * scale[:, None]

    def corrector(self, ds: Floats, dy: Floats, mu: float) -> Floats:
        """The product of two matrices is the mean of its two orders."""
        R, point = self.R, self.point
        product = self.inverse @ squares(dy) @ self.inverse.mT @ R.mT @ squares(ds) @ R
        twice = product + product.mT - 2 * mu * np.eye(R.shape[1])
        return self.y + triangles(R @ (twice / (point[:, None] + point[:, :, None])) @ R.mT)


class Asymmetric(Scaling):
    """On the central path `y = -mu f'(s)`, for the barrier `f = -log psi - weights . log s`.

    H is that equation's Hessian, with BFGS updates so that it takes s to y, and the s that would
    suit y to the y that would suit s (Dahl and Andersen's scaling).
    """

    def __init__(self, cones: Cones, s: Floats, y: Floats) -> None:
        super().__init__(cones, s, y)
        (self.psi, slope, bend), mu = _boundary(cones, s), _dots(s, y) / 3
        weights = (
            np.column_stack([1 - cones.a, cones.a, 0 * cones.a]) if len(cones.a) else [0, 1, 1]
        )
        self.sizes = np.where(np.greater(weights, 0), s, 1.0)
        self.logs, self.g, self.B = weights / self.sizes, slope / self.psi, bend / self.psi[:, None]
        self.gradient = -self.g - self.logs
        self.rest = np.eye(3) * (self.logs / self.sizes)[:, None] - self.B  # f'' is this plus g g'
        ds, dy = s - mu * _suiting(cones, y), y + mu * self.gradient
        H = mu[:, None] * (self.rest + _outer(self.g) - _outer(self.gradient) / 3)
        # What the second update leaves of H lies along one axis, and this form cannot cancel.
        axis = np.cross(s, ds)
        left = np.abs(mu / _dots(axis, self._solve(axis)[0]))
        updated = _outer(dy) / _dots(ds, dy)[:, None] + left[:, None] * _outer(axis)
        far = _dots(ds, dy) > CENTRAL * mu
        self.entries = np.where(far[:, None], updated, H) + _outer(y) / (3 * mu[:, None])

    def _solve(self, right: Floats) -> tuple[Floats, Floats]:
        """`z = f''^-1 right` and `g . z`. Near the boundary g g' would swamp the rest."""
        system, padded = np.full((len(right), 4, 4), -1.0), np.zeros((len(right), 4, 1))
        system[:, :3, :3], system[:, 3, :3], system[:, :3, 3] = self.rest, self.g, self.g
        padded[:, :3, 0] = right
        solution = np.linalg.solve(system, padded)[:, :, 0]
        return solution[:, :3], solution[:, 3:]

    def corrector(self, ds: Floats, dy: Floats, mu: float) -> Floats:
        """The second-order term is `-f'''[ds, z] / 2`, with `z = f''^-1 dy`."""
        (z, along_z), along_ds, bent = self._solve(dy), _dots(self.g, ds), _apply(self.B, ds)
        twist = _boundary(self.cones, self.s + 1j * IMAGINARY * ds)[2].imag / IMAGINARY
        third = self.g * (_dots(bent, z) - 2 * along_ds * along_z) + bent * along_z
        third += _apply(self.B, z) * along_ds - _apply(twist, z) / self.psi
        third -= 2 * self.logs * ds * z / self.sizes**2
        return np.asarray(self.y + mu * self.gradient - third / 2)


def _boundary(cones: Cones, s: Any) -> tuple[Any, Any, Any]:
    """psi, which is zero on the boundary, with its gradient and its Hessian."""
    (p, q, r), a, bend = s.T, cones.a, np.zeros((len(s), 3, 3), s.dtype)
    if cones.kind == "exp":
        log = np.log(r / q)
        bend[:, 1:, 1:] = -_outer(np.column_stack([1 / q, -1 / r])) * q[:, None, None]
        return (q * log - p)[:, None], np.column_stack([-np.ones_like(p), log - 1, q / r]), bend
    mean, rates = (p**a * q ** (1 - a))[:, None] ** 2, np.column_stack([a / p, (1 - a) / q]) * 2
    bend[:, :2, :2] = mean[:, None] * (_outer(rates) - np.eye(2) * (rates / s[:, :2])[:, None])
    bend[:, 2, 2] = -2
    return mean - s[:, 2:] ** 2, np.column_stack([mean * rates, -2 * r]), bend


def _suiting(cones: Cones, y: Floats) -> Floats:
    """The s at which `-f'(s) = y`. It comes down to an equation in one unknown."""
    (u, v, w), a = y.T, cones.a
    if cones.kind == "exp":
        q = 1 / (u * (1 - wrightomega(2 - v / u + np.log(-w / u))))
        r = (1 - q * u) / w
        return np.column_stack([q * np.log(r / q) + 1 / u, q, r])
    t = np.ones(len(y))  # r^2 / psi, by bisection of its logarithm
    for step in 64 / 2.0 ** np.arange(58):
        p, q = (1 + a + 2 * a * t) / u, (2 - a + 2 * (1 - a) * t) / v
        t = t * np.exp(np.copysign(step, (w * p**a * q ** (1 - a)) ** 2 - 4 * t * (1 + t)))
    return np.column_stack([p, q, -np.sign(w) * p**a * q ** (1 - a) * np.sqrt(t / (1 + t))])


def _dots(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", a, b)[:, None])


def _outer(a: Floats) -> Floats:
    return a[:, :, None] * a[:, None]


def _apply(matrices: Floats, x: Floats) -> Floats:
    return np.asarray(np.einsum("nij,nj->ni", matrices, x))


def _reflected(x: Floats) -> Floats:
    return np.hstack([x[:, :1], -x[:, 1:]])


def _hyperbolic_norm(x: Floats) -> Floats:
    tail = np.sqrt(_dots(x[:, 1:], x[:, 1:]))
    return np.sqrt((x[:, :1] - tail) * (x[:, :1] + tail))
