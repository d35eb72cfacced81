"""The map and the penalty of a kernel problem: scores `G A'`, and `trace(A G A') / 2`."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ...arrays import Floats, Ints
from ...models.kernel import Kernel, dense
from ...proofs import kernels, rounding
from ...proofs.parts import Map, Penalty
from ...proofs.rounding import Enclosure, up
from ..features import Features
from . import loops
from .cache import Cache
from .values import Given, Named

FELT = 1e-7  # an error in the scores that can cost the default tolerance
ADVICE = {"rbf": ", or raise gamma", "linear": ", or leave out kernel='linear'", "poly": ""}
COARSE = 1e-9  # values that are further than this from a kernel's were not rounded in doubles


@dataclass(frozen=True, eq=False)
class Source:
    """A kernel on all the rows that a user gave. Every problem on some of them shares its cache.

    `cache_size` is in megabytes. `kinds` says which rows such problems take or leave together.
    """

    data: Features
    kernel: Kernel
    cache_size: float
    kinds: Ints | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self.data, self.kernel, self.cache_size, self.kinds)

    @cached_property
    def cache(self) -> Cache:
        """The values, and those of them that are kept."""
        data, kernel, size = self.data, self.kernel, int(self.cache_size * 1e6 / 8)
        values = Given(data, kernel, size) if kernel.is_given else Named(data, kernel)
        return Cache(values, size, self.kinds)

    def basis(self, rows: Ints) -> Any:
        """What a model keeps of some rows: a copy, or the matrix that picks a kernel's columns."""
        if self.kernel.kernel == "precomputed":
            return sparse.eye_array(self.data.shape[0], format="csr")[rows]
        return self.data.matrix[rows]


class Gram(Map):
    """The Gram matrix of some of a source's rows, which is never held whole.

    Its weights have a column for each of those rows.
    """

    def __init__(self, source: Source, rows: Ints | None = None) -> None:
        self.source, self.kernel, self.cache = source, source.kernel, source.cache
        self.rows = np.arange(source.data.shape[0]) if rows is None else rows
        self.shape, self.width = (len(self.rows), len(self.rows)), len(self.rows)
        self.norms = self.cache.values.norms[self.rows]
        # What the compensated sums leave is second order in their length.
        summing = rounding.gamma(loops.TERMS) + rounding.gamma(self.width) ** 2
        self.error, self.shift = self.cache.values.error + summing, self.cache.values.shift
        self._recent: tuple[Floats, Floats] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Gram, (self.source, self.rows)

    def among(self, rows: Ints) -> "Gram":
        """The Gram matrix of some rows."""
        return Gram(self.source, self.rows[rows])

    def take(self, rows: Ints) -> Features:
        """`G[rows, :]`."""
        return Features(self.cache.values.block(self.rows[rows], self.rows))

    @cached_property
    def data(self) -> Features:
        """These rows as the user gave them."""
        whole = self.source.data
        return (
            whole if np.array_equal(self.rows, np.arange(whole.shape[0])) else whole.take(self.rows)
        )

    @cached_property
    def layout(self) -> tuple[list[int], Ints]:
        """The groups that these rows lie in, and their places among those groups' members."""
        cache, own = self.cache, self.cache.groups[self.rows]
        lengths = cache.lengths * (np.bincount(own, minlength=len(cache.lengths)) > 0)
        return lengths.nonzero()[0].tolist(), (lengths.cumsum() - lengths)[own] + cache.ranks[
            self.rows
        ]

    def times(self, rows: Ints, coef: Floats) -> Floats:
        """`coef' G[rows, :]`, K x n."""
        groups, places = self.layout
        return self.cache.times(groups, self.rows[rows], np.ascontiguousarray(coef)).take(
            places, axis=1
        )

    def by_group(self, rows: Ints) -> Ints:
        """These rows in the order in which `block` is fastest."""
        return rows[self.layout[1][rows].argsort()]

    def block(self, rows: Ints) -> Floats:
        """`G[rows, rows]`, as a new array."""
        return self.cache.block(self.layout[0], self.rows[rows])

    def product(self, A: Floats) -> Floats:
        """`A G`, not to be changed. The last is kept, for the scores and the penalty to share."""
        recent = self._recent
        if recent is None or not np.array_equal(A, recent[0]):
            rows = np.flatnonzero(A.any(axis=0))
            self._recent = recent = np.array(A, order="C"), self.times(rows, A.T[rows])
        return recent[1]

    def recent(self, A: Floats) -> tuple[Floats, Floats]:
        """The last weights that were multiplied, and their product; or else those of A."""
        recent = self._recent
        return recent if recent and recent[0].shape == A.shape else (A, self.product(A))

    def apply(self, W: Floats) -> Floats:
        """`G W'`, n x K."""
        return self.product(W).T.copy()

    def adjoint(self, pull: Floats) -> Floats:
        """`pull' G`."""
        return self.product(pull.T).copy()

    def obstacle(self, multipliers: Any, caps: Floats) -> str:
        """Why doubles may not prove a solution with about these multipliers, if so.

        A score is a sum of terms as large as a multiplier times a value, which mostly cancel.
        """
        terms = 0.0 if multipliers is None else np.sum(self.norms @ multipliers)
        terms = max(terms, (np.where(caps < math.inf, caps, 1.0) * self.norms).max())
        if (doubt := max(self.shift, self.cache.values.error)) > COARSE:
            return (
                f"the kernel's values are {doubt:.0e} from a true kernel's, as after rounding to "
                "single precision; compute them from doubles, or raise tol"
            )
        if (self.error + self.shift) * terms * self.norms.max() < FELT:
            return ""
        advice = "" if self.kernel.is_given else ADVICE[str(self.kernel.kernel)]
        return (
            f"the scores are sums of terms up to {terms * self.norms.max():.0e}, whose rounding "
            f"hides the optimum; lower C, scale the features{advice}"
        )

    def whole(self) -> Floats:
        """All of G, from NumPy, and so independently of the compiled loops."""
        if self.kernel.kernel == "precomputed":
            return dense(self.data.matrix[:, self.rows])
        return self.kernel.against(self.data.matrix)(self.data.matrix)


class KernelNorm(Penalty):
    """Half the squared norm in the feature space. A column past the last row's is an intercept.

    Its conjugate and its convexity are in that space too.
    """

    l2, non_negative = 1.0, True

    def __init__(self, gram: Gram) -> None:
        self.gram, self.n = gram, gram.shape[1]

    def value(self, W: Floats) -> float:
        """The penalty at `W`."""
        return float(np.vdot(W, self.subgradient(W))) / 2

    def subgradient(self, W: Floats) -> Floats:
        """Its gradient in the coefficients."""
        return np.hstack([self.gram.product(W[:, : self.n]), W[:, self.n :]])

    def distance(self, W: Floats, other: Floats) -> float:
        """How far apart two weights are in the feature space."""
        return math.sqrt(2 * max(self.value(W - other), 0.0))

    def upper(self, W: Floats) -> float:
        """A number above the penalty at `W`."""
        last = rounding.norm(W[:, self.n :]) ** 2 if W.shape[1] > self.n else 0.0
        return float(up(kernels.square(self.gram, W[:, : self.n]) + last, 2)) / 2

    def conjugate(self, V: Enclosure, t: float) -> float:
        """A number above the conjugate at t times any weights within `V.error` of `V.value`'s."""
        return float(up((t * (math.sqrt(2 * self.upper(V.value)) + V.error)) ** 2 / 2, 8))
