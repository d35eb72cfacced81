"""A kernel's values between the rows of one matrix, with a bound on their error."""

import bisect
import math
import threading
from abc import ABC, abstractmethod
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, sparse

from ...arrays import EPSILON, TINY, Floats, Ints
from ...compiled import costs
from ...models.kernel import Kernel, dense, densified
from ...proofs.kernels import INDEFINITE, not_a_kernel
from ...proofs.rounding import gamma, up
from .. import validation
from ..features import Features
from . import loops

GIVEN_ERROR = 1e-14  # the least that a user's values are taken to be off, relatively
SAMPLE = 1024  # rows whose values are computed only to see whether a kernel is one
BAND = 128  # rows whose Gram matrix is made to read its diagonal
EXP = 0.5  # nanoseconds for an exponential and its store


class Values(ABC):
    """A true value is at most `norms[i] norms[j]`, and ours is within `error` times that of it.

    G is positive semidefinite once `shift norms^2` is added to its diagonal.
    `cost` is about the nanoseconds that a value takes.
    """

    norms: Floats
    error: float
    shift = 0.0
    cost: float
    is_dense = False  # whether compiled loops can make them from `X` and `formula`
    X: Any
    formula: Any = False, 1.0, 1, 0.0
    diagonal: Floats

    @abstractmethod
    def fill(self, left: Ints, right: Ints, out: Floats, lines: Ints) -> None:
        """`out[lines] = G[left, right]`."""

    def block(self, left: Ints, right: Ints) -> Floats:
        """`G[left, right]`."""
        out = np.empty((len(left), len(right)))
        self.fill(left, right, out, np.arange(len(left)))
        return out

    def _measure(self, most: int) -> None:
        """Widen `error` and `shift` to what makes a true kernel of G, or refuse it if that is much.

        All is known of up to `most` rows. Of more, a sample's shift is taken to grow with the rows.
        """
        n = len(self.norms)
        order = np.random.default_rng(0).permutation(n)
        shift = min(n, SAMPLE) * EPSILON  # a factorisation's own rounding
        for size in sorted({min(n, SAMPLE), min(n, most)}):  # a failure on the sample costs little
            suffices = partial(self._is_definite, np.sort(order[:size]))
            if not suffices(shift):
                shifts = shift * 2 ** np.arange(1, math.log2(INDEFINITE * size**0.5 / shift))
                if (least := bisect.bisect_left(shifts, True, key=suffices)) == len(shifts):
                    raise not_a_kernel("its Gram matrix has a negative eigenvalue")
                shift = float(shifts[least])
        self.shift = shift * n / size
        self.norms = self.norms * (1 + self.shift)

    def _is_definite(self, rows: Ints, shift: float) -> bool:
        """Whether G has a Cholesky factor on these rows, after this shift. Notes any asymmetry."""
        G, norms = self.block(rows, rows), self.norms[rows]
        self.error = max(self.error, loops.asymmetry(G, norms))
        if self.error > INDEFINITE:
            raise not_a_kernel("k(x, z) differs from k(z, x)")
        G[np.diag_indices(len(G))] += shift * norms**2 + TINY
        return not linalg.lapack.dpotrf(G.T, clean=False, overwrite_a=True)[1]


class Named(Values):
    """The RBF, polynomial and linear kernels."""

    def __init__(self, data: Features, kernel: Kernel) -> None:
        X, self.scratch = densified(data.matrix), threading.local()
        radial, self.is_sparse = kernel.kernel == "rbf", sparse.issparse(X)
        self.is_dense = not self.is_sparse
        terms = (
            (1.0, 1, 0.0)
            if kernel.kernel == "linear"
            else (kernel.gamma, kernel.degree, kernel.coef0)
        )
        self.formula = radial, *terms
        if self.is_sparse:
            used, columns = np.unique(X.indices, return_inverse=True)
            parts = X.data, columns, X.indptr.astype(np.int64), X.power(2).sum(axis=1)
            self.X = tuple(validation.frozen(part.view()) for part in parts)
            self.room, width = loops.TILE * len(used), data.width
            self.cost = EXP + costs.DENSE_ROW * X.nnz / X.shape[0]
        else:
            self.X, width = validation.frozen(X.view()), X.shape[1]
            self.room = loops.span(width) * width
            self.cost = EXP + costs.GRAM * width
        if radial:
            self.norms = self.diagonal = np.ones(X.shape[0])
            self.error = self._radial_error(data, width)
            return
        scale, degree, coef0 = terms
        with np.errstate(over="ignore"):
            self.norms = up(np.sqrt(scale * data.norms**2 + abs(coef0)) ** degree, 4 * degree)
            self.diagonal = (scale * data.norms**2 + coef0) ** degree
        self.error = gamma(degree * (width + 3))
        if not self.norms.max() <= validation.LARGEST_FEATURE:
            raise ValueError("the kernel's values pass 1e80, or are not finite: scale the features")
        if coef0 < 0:
            self._measure(SAMPLE)

    def _radial_error(self, data: Features, width: int) -> float:
        """A relative error e in the exponent t moves `exp(-t)` by `e t exp(-t)`, below `0.37 e`."""
        if self.is_sparse:
            relative, widest = (2 * loops.CANCELLING + 1) * gamma(2 * width), 2 * data.norms.max()
        else:
            relative, widest = gamma(width), np.linalg.norm(np.ptp(self.X, axis=0))
        return relative * min(0.37, 1.01 * self.formula[1] * float(widest) ** 2) + gamma(
            loops.EXP_ROUNDINGS
        )

    def fill(self, left: Ints, right: Ints, out: Floats, lines: Ints) -> None:
        """`out[lines] = G[left, right]`."""
        if not hasattr(self.scratch, "packed"):
            self.scratch.packed = np.zeros(self.room)
        block = loops.sparse_block if self.is_sparse else loops.dense_block
        block(
            self.X,
            left,
            right,
            out.reshape(-1),
            lines * len(right),
            self.scratch.packed,
            self.formula,
        )


class Given(Values):
    """A precomputed Gram matrix, or a user's function. Only one thread at a time calls that.

    A matrix is factored whole if that takes no more than `room` values.
    """

    error = GIVEN_ERROR

    def __init__(self, data: Features, kernel: Kernel, room: int) -> None:
        self.kernel, self.lock = kernel, threading.Lock()
        self.X = data.matrix if callable(kernel.kernel) else densified(data.matrix)
        n = data.shape[0]
        if callable(kernel.kernel):
            self.cost = 2 * costs.ENTRY + costs.PRODUCT * data.stored / n
            bands = np.array_split(np.arange(n), n // BAND + 1)
            diagonal = np.concatenate([self._read(band, band).diagonal() for band in bands])
        else:
            self.cost, diagonal = costs.ENTRY / 2, self.X.diagonal()
        if diagonal.min() < 0:
            raise not_a_kernel(f"k(x, x) is {diagonal.min():g} for some row")
        if diagonal.max() > validation.LARGEST_FEATURE**2:
            raise ValueError("the kernel's values pass 1e80: scale them")
        self.diagonal = np.array(diagonal)
        self.norms = np.sqrt(up(diagonal * (1 + 2 * INDEFINITE)))
        self._measure(SAMPLE if callable(kernel.kernel) else max(math.isqrt(room), SAMPLE))

    def _read(self, left: Ints, right: Ints) -> Floats:
        if not callable(self.kernel.kernel):
            return dense(self.X[np.ix_(left, right)])
        with self.lock:
            return self.kernel.against(self.X[right])(self.X[left])

    def fill(self, left: Ints, right: Ints, out: Floats, lines: Ints) -> None:
        """`out[lines] = G[left, right]`."""
        if callable(self.kernel.kernel) or sparse.issparse(self.X):
            out[lines] = values = self._read(left, right)
            fits = not (np.abs(values) > np.outer(self.norms[left], self.norms[right])).any()
        else:
            fits = loops.given_block(self.X, left, right, self.norms, out, lines)
        if not fits:
            raise not_a_kernel("k(x, z)^2 exceeds k(x, x) k(z, z) for some rows")
