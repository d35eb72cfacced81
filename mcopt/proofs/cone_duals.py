"""A lower bound on a cone programme whose first variables are tied by `S = X W' + b`.

Take any x, and y in the dual cone. With `s(v) = h - A v` and `d = v - x`, it is an identity that

    objective(v)  =  constant - x' P x / 2 - h . y  +  r . v  +  y . s(v)  +  d' P d / 2

where `r = P x + c + A' y`, with the scores' share passed to W and b. Doubles cannot make r zero,
and v may be any size. But a far v pays in the last two terms, by more than r gains. If y is inside
its cones by margins D, then `y . s >= |D s|`. So suppose that for all d

    (r . d)^2  <=  |D A d|^2  +  k d' P d                                                  (*)

Then `|r . d| <= |D s(v)| + |D s(x)| + k / 2 + d' P d / 2`, and r costs only `|D s(x)| + k / 2` more
than `r . x`. (*) says that a sparse matrix is positive definite, which `definite` shows.

To keep X out of that matrix, only a few rows' ties are added to the right of (*), as squares that
are zero. Any other, and any long row of A, is cut in two by `(a + b)^2 >= a^2 / 2 - b^2`. Its own
few variables are in a, and a diagonal bounds `b^2`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..arrays import Floats, Ints
from . import rounding
from .cones import ConeProgram
from .definite import exceeds, weighted
from .rounding import UNIT, Enclosure, gamma, gammas, norm, total, up


class Attempt(NamedTuple):
    """The choices in (*). Whatever they are, a bound that results is true."""

    sizes: Floats  # a positive scale for each variable
    margins: Floats  # D
    cut: NDArray[np.bool_]  # the entries of A that go in a "b"
    k: Floats  # for each variable, and the same for any two that meet in P
    tied: Ints  # the rows of X whose ties are not cut
    weights: Floats  # on each score's tie
    held: Ints  # variables that are taken to be at x. These alone are no choice: see `holding`


class DualPoint:
    """The variables are S, W and b, each row by row, and then any others.

    x and y are sums of one or two arrays: a second carries digits that a double cannot, to make r
    smaller. Everywhere else their last digit is in doubt. `residual` bounds the size of r, and
    `lagrangian` the identity's terms up to `r . x`.
    """

    def __init__(
        self,
        program: ConeProgram,
        X: Any,
        K: int,
        intercept: bool,
        parts: list[tuple[Floats, Floats]],
    ) -> None:
        self.program, self.X, self.K, self.lengths = program, X, K, abs(X)
        self.n_scores, self.n_inputs = K * X.shape[0], K * (sum(X.shape) + 1)
        self.x, self.y = x, y = [np.sum(each, axis=0) for each in zip(*parts, strict=True)]
        self.r, error = self._residual(parts)
        self.residual = up(np.abs(self.r) + error)
        for values in self.r, self.residual:
            values[self.n_inputs - K : self.n_inputs] *= intercept

        P, _, constant, _, h, _ = program
        terms = np.concatenate([-x * (P @ x) / 2, -h * y, [constant]])
        value, lost = total(terms)
        lost += gamma(4) * np.abs(terms).sum()
        lost += (gammas(np.diff(P.indptr)) * np.abs(x)) @ (abs(P) @ np.abs(x))
        self.lagrangian = _lowered(value, up(lost + self.residual @ np.abs(x), len(x)))

    def _residual(self, parts: list[tuple[Floats, Floats]]) -> Enclosure:
        """r, from sums with twice the digits. `row_sums` keeps those of the scores' share."""
        (P, c, _, A, *_), border = self.program, slice(self.n_scores, self.n_inputs)
        factors = [np.r_[x, y, not turn][:, None] for turn, (x, y) in enumerate(parts)]
        G = sparse.vstack([P, A, sparse.csr_array(c[None])], "csr")
        r, rest = rounding.long_product(G, factors, True)
        r, low, error = (part[:-1, 0] for part in (r, *rest))
        pull, pull_low, pull_error = (self.split(part)[0] for part in (r, low, error))
        self.row_sums = rounding.column_sums(np.hstack([pull, pull_low]).T).value
        sums, rest = rounding.long_product(self.X, [pull, pull_low], True)
        r[border] += _as_border(sums)
        low[border] += _as_border(rest.value)
        error[border] += _as_border(rest.error) + self.gathered(pull_error)
        error = up(error + 3 * UNIT * (np.abs(r) + np.abs(low)), len(pull))
        for part in r, low, error:
            part[: self.n_scores] = 0.0
        return Enclosure(r + low, error)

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
        P, cones, D, k = self.program.P, self.program.cones, attempt.margins, attempt.k
        has_margins = all(c.has_margin(self.y[c.rows], D[c.rows]).all() for c in cones)
        is_even = (np.repeat(k, np.diff(P.indptr)) == k[P.indices]).all()
        if not (has_margins and is_even and self._outweighs(attempt)):
            return -math.inf
        return _lowered(self.lagrangian, self._charge(attempt))

    def _outweighs(self, attempt: Attempt) -> bool:
        """Whether (*) holds, as `F' F + k P + diag(gains) > diag(needs)`."""
        P, A, size = self.program.P, self.program.A, len(self.x)
        sizes, D, cut, k, tied, weights, held = attempt
        gains, needs = np.zeros(size), self.needs(sizes)
        # A tie that is cut has its score in a, and its weights in b.
        loose, border = weights.copy(), slice(self.n_scores, self.n_inputs)
        loose[tied] = 0.0
        gains[: self.n_scores] = loose.ravel() / 2
        needs[border] += self.gathered(loose * self.spread(sizes)) / sizes[border]
        # A row of A that is cut keeps a in F, and its b is charged by Cauchy and Schwarz.
        rest = abs(weighted(A, D, cut))
        needs += (rest @ sizes) @ rest / sizes
        kept = weighted(A, D * np.where(np.diff(rest.indptr), 0.7, 1.0), ~cut)  # 0.7^2 < 1 / 2
        ties = weighted(self._ties(tied), np.sqrt(weights[tied].T.ravel()))
        F, moving = sparse.vstack([kept, ties], "csr"), np.delete(np.arange(size), held)
        return exceeds(F, weighted(P, k), gains, needs * (1 + gamma(size + len(D))), moving)

    def _charge(self, attempt: Attempt) -> float:
        """`|D s(x)| + k / 2`, and the same for the little by which x itself misses the ties."""
        A, h, x = self.program.A, self.program.h, self.x
        S, W, b = self.split(x)
        misses = np.abs(self.X @ W.T + b - S)
        misses += gamma(W.shape[1] + 2) * (self.spread(np.abs(x)) + np.abs(S))
        slack = np.abs(h - A @ x) + gammas(np.diff(A.indptr)) * (abs(A) @ np.abs(x) + np.abs(h))
        rows, ties = (attempt.margins * slack)[None], np.sqrt(attempt.weights) * misses
        return float(up(norm(rows) + norm(ties) + attempt.k.max() / 2, 8))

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


def _as_border(columns: Floats) -> Floats:
    """From a row for each feature and one for the intercept, to W row by row and then b."""
    return np.concatenate([columns[:-1].T.ravel(), columns[-1]])


def _lowered(value: float, charge: float) -> float:
    bound = -float(up(charge - value))
    return bound if math.isfinite(bound) else -math.inf
