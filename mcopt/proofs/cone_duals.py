"""A lower bound on a cone programme whose first variables are tied by `S = X W' + b`.

Take any x, and y in the dual cone. With `s(v) = h - A v` and `d = v - x`, it is an identity that

    objective(v)  =  constant - x' P x / 2 - h . y  +  r . v  +  y . s(v)  +  d' P d / 2

where `r = P x + c + A' y`, with the scores' share passed to W and b. Doubles cannot make r zero,
and v may be any size. But a far v pays in the last two terms, by more than r gains. If y is inside
its cones by margins D, then `y . s >= |D s|`. So suppose that for all d

    (r . d)^2  <=  |D A d|^2  +  k d' P d                                                  (*)

Then `|r . d| <= |D s(v)| + |D s(x)| + k / 2 + d' P d / 2`, and r costs only `|D s(x)| + k / 2` more
than `r . x`. (*) says that a sparse matrix is positive definite, which one factorisation shows
(Rump, "Verification of positive definiteness", 2006).

To keep X out of that matrix, only a few rows' ties are added to the right of (*), as squares that
are zero. Any other, and any long row of A, is cut in two by `(a + b)^2 >= a^2 / 2 - b^2`. Its own
few variables are in a, and a diagonal bounds `b^2`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import qdldl
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import lsqr

from ..arrays import Floats, Ints
from . import rounding
from .cones import ROUNDING, ConeProgram, padded
from .rounding import TINY, UNIT, gamma, norm, total, up

REACH = 10  # without (*), the optimum is taken to be at most this many times the size of x
FIRST_SHIFT = 64 * UNIT  # of a diagonal entry, for each entry in its row


class Attempt(NamedTuple):
    """The choices in (*). Whatever they are, a bound that results is true."""

    sizes: Floats  # a positive scale for each variable
    margins: Floats  # D
    cut: NDArray[np.bool_]  # the entries of A that go in a "b"
    k: Floats  # for each variable, and the same for any two that meet in P
    tied: Ints  # the rows of X whose ties are not cut
    weights: Floats  # on each score's tie
    held: Ints  # variables that are taken to be at x


class DualPoint:
    """The variables are S, W and b, each row by row, and then any others.

    `residual` bounds the size of r, and `lagrangian` the identity's terms up to `r . x`.
    """

    def __init__(
        self, program: ConeProgram, X: Any, K: int, intercept: bool, x: Floats, y: Floats
    ) -> None:
        self.program, self.X, self.K, self.x, self.y = program, X, K, x, y
        (P, c, constant, A, h, cones), self.lengths = program, abs(X)
        self.n_scores, self.n_inputs = K * X.shape[0], K * (sum(X.shape) + 1)
        bend, bend_size = P @ x, abs(P) @ np.abs(x)
        r, self.terms = bend + c + y @ A, bend_size + np.abs(c) + np.abs(y) @ abs(A)
        counts = np.diff(P.indptr) + np.bincount(A.indices, minlength=len(c))
        self.residual = _gammas(counts) * self.terms
        pull, border = self.split(r)[0], slice(self.n_scores, self.n_inputs)
        sums, errors = map(_as_border, rounding.product(X, [pull], transpose=True))
        r[: self.n_scores], r[border] = 0.0, r[border] + sums
        self.residual[border] += errors
        self.terms[border] += self.gathered(self.split(self.terms)[0])
        self.residual += np.abs(r) * (1 + gamma(1))
        self.residual[self.n_inputs - K : self.n_inputs] *= intercept

        parts = np.concatenate([-x * bend / 2, -h * y, [constant]])
        value, lost = total(parts)
        lost += gamma(4) * np.abs(parts).sum() + (_gammas(counts) * np.abs(x)) @ bend_size
        self.lagrangian = _lowered(value, up(lost + self.residual @ np.abs(x), len(x)))
        if not all(group.contain(y[group.rows], dual=True).all() for group in cones):
            self.lagrangian = -math.inf

    def split(self, v: Floats) -> tuple[Floats, Floats, Floats]:
        """Views of S, W and b."""
        S, W, b = np.split(v[: self.n_inputs], [self.n_scores, self.n_inputs - self.K])
        return S.reshape(-1, self.K), W.reshape(self.K, -1), b

    def spread(self, sizes: Floats) -> Floats:
        """The largest scores that weights of these sizes can have."""
        _, W, b = self.split(sizes)
        return np.asarray(self.lengths @ W.T + b)

    def gathered(self, masses: Floats) -> Floats:
        """The adjoint of `spread`, at W and b."""
        return _as_border(np.vstack([self.lengths.T @ masses, masses.sum(axis=0)]))

    def needs(self, sizes: Floats) -> Floats:
        """A diagonal whose quadratic form is above `(r . d)^2`, by Cauchy and Schwarz."""
        shares = self.residual / sizes * up(self.residual @ sizes, len(sizes))
        return np.where(self.residual > 0, up(shares), 0.0)

    @np.errstate(all="ignore")
    def proven(self, attempt: Attempt) -> float:
        """A number below the optimum, or -inf if (*) cannot be shown in this way."""
        (P, _, _, A, h, cones), x, y = self.program, self.x, self.y
        sizes, D, cut, k, tied, weights, held = attempt
        if not all(group.has_margin(y[group.rows], D[group.rows]).all() for group in cones):
            return -math.inf
        if (np.repeat(k, np.diff(P.indptr)) != k[P.indices]).any():
            return -math.inf
        loose, gains, needs = weights.copy(), np.zeros(len(x)), self.needs(sizes)
        loose[tied] = 0.0
        gains[: self.n_scores], border = loose.ravel() / 2, slice(self.n_scores, self.n_inputs)
        needs[border] += self.gathered(loose * self.spread(sizes)) / sizes[border]
        rest = abs(_weighted(A, D, cut))
        needs += (rest @ sizes) @ rest / sizes
        kept = _weighted(A, D * np.where(np.diff(rest.indptr), 0.7, 1.0), ~cut)  # 0.7^2 < 1 / 2
        ties = _weighted(self._ties(tied), np.sqrt(weights[tied].T.ravel()))
        F, moving = sparse.vstack([kept, ties], "csr"), np.delete(np.arange(len(x)), held)
        if not _exceeds(F, _weighted(P, k), gains, needs * (1 + gamma(len(x) + len(y))), moving):
            return -math.inf
        S, W, b = self.split(x)  # x itself misses the ties a little, and that is charged too
        misses = np.abs(self.X @ W.T + b - S)
        misses += gamma(W.shape[1] + 2) * (self.spread(np.abs(x)) + np.abs(S))
        slack = np.abs(h - A @ x) + _gammas(np.diff(A.indptr)) * (abs(A) @ np.abs(x) + np.abs(h))
        charge = norm((D * slack)[None]) + norm(np.sqrt(weights) * misses) + k.max() / 2
        return _lowered(self.lagrangian, up(charge, 8))

    def _ties(self, rows: Ints) -> Any:
        """`X W' + b - S` at these rows, class by class."""
        K, X = self.K, sparse.csr_array(self.X[rows])
        scores = np.ravel(K * rows + np.arange(K)[:, None])
        own = sparse.coo_array(
            (-np.ones(len(scores)), (np.arange(len(scores)), scores)), (len(scores), self.n_scores)
        )
        maps = (sparse.kron(sparse.eye_array(K), part) for part in (X, np.ones((len(rows), 1))))
        ties = sparse.hstack([own, *maps], "csr")
        ties.resize(len(scores), len(self.x))
        return ties

    def assumed(self, sizes: Floats) -> float:
        """A number below the objective within `REACH * sizes` of x, if r is only rounding."""
        if not (self.residual <= (ROUNDING + gamma(len(self.y))) * padded(self.terms)).all():
            return -math.inf
        return _lowered(self.lagrangian, up(REACH * self.residual @ sizes, len(sizes)))


def is_blind(program: ConeProgram, shift: Floats) -> bool:
    """Whether the other variables can follow this shift of the first, leaving only rounding.

    The shift's entries are 0 or about 1. A variable that it moves may then be `held`.
    """
    rows = sparse.vstack([program.A, program.P, sparse.csr_array(program.c[None])], "csr")
    terms = abs(rows) @ np.pad(shift, (0, rows.shape[1] - len(shift)), constant_values=1.0)
    rows = _weighted(rows, 1 / np.where(terms > 0, terms, np.inf))
    miss, free = rows[:, : len(shift)] @ shift, rows[:, len(shift) :]
    if free.nnz and np.abs(miss).max() > ROUNDING:
        free.data /= np.sqrt(np.bincount(free.indices, free.data**2))[free.indices]
        miss -= free @ lsqr(free, miss, atol=UNIT, btol=4 * UNIT, iter_lim=100)[0]
    return bool(np.abs(miss).max() <= ROUNDING)


def _exceeds(F: Any, P: Any, gains: Floats, needs: Floats, among: Ints) -> bool:
    """Whether `F' F + P + diag(gains - needs)` is positive definite `among` these variables.

    The computed factors are exact for a matrix within `gamma |L| D |L'|` of the computed one, and
    that is within `gamma |F'| |F|` of the truth. By Gershgorin's theorem those errors lie below a
    diagonal, which is taken off beforehand.
    """
    M = F.T.tocsr() @ F + P
    diagonal = M.diagonal() + gains
    among = among[(diagonal[among] > 0) | (needs[among] > 0)]  # the rest are in no term
    if not (diagonal[among] > needs[among]).all():
        return False
    scale, F = np.zeros(len(needs)), abs(F)
    scale[among] = diagonal[among] ** -0.5
    roots = np.sqrt(_gammas(np.bincount(F.indices, minlength=len(needs)) + 4))
    formed = roots * (F.T @ (F @ (roots * scale))) + gamma(4) * (abs(P) @ scale)
    # A symmetric matrix's rows up to the diagonal are also its columns down to it.
    M = (M + sparse.eye_array(len(needs), format="csr"))[among][:, among].sorted_indices()
    counts, scale = np.diff(M.indptr), scale[among]
    upper = _weighted(
        M, np.ones(len(among)), M.indices <= np.repeat(np.arange(len(among)), counts)
    ).T
    formed = formed[among] / scale + gamma(8) * diagonal[among] + TINY
    shift = 2 * formed + FIRST_SHIFT * counts * diagonal[among]
    for _ in range(2):  # the first shift is a guess
        upper.data[upper.indptr[1:] - 1] = (diagonal - needs)[among] - shift
        try:
            L, pivots, order = qdldl.Solver(upper, upper=True).factors()
        except RuntimeError:  # a pivot is zero
            return False
        if not (pivots > 0).all():
            return False
        L, errors = abs(sparse.csc_array(L)), formed.copy()
        roots = np.sqrt(_gammas(np.bincount(L.indices, minlength=len(pivots)) + 4))
        half = pivots * ((x := roots * scale[order]) + x @ L)
        errors[order] += roots * (half + L @ half) / scale[order]
        if (up(errors, 4 * len(errors)) <= shift).all():
            return True
        shift = np.maximum(shift, 2 * errors)
    return False


def _weighted(A: Any, weights: Floats, chosen: Any = True) -> Any:
    """The chosen entries of a CSR array, each times its row's weight."""
    weighted = A.copy()
    weighted.data *= np.repeat(weights, np.diff(A.indptr)) * chosen
    weighted.eliminate_zeros()
    return weighted


def _gammas(counts: Any) -> Floats:
    return np.asarray(gamma(counts))


def _as_border(columns: Floats) -> Floats:
    """From a row for each feature and one for the intercept, to W row by row and then b."""
    return np.concatenate([columns[:-1].T.ravel(), columns[-1]])


def _lowered(value: float, charge: float) -> float:
    bound = -float(up(charge - value))
    return bound if math.isfinite(bound) else -math.inf
