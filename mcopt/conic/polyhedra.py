"""The point of a polyhedron nearest to the origin, by guessing which of its rows bind."""

import numpy as np
import qdldl
from scipy import sparse

from ..arrays import TINY, Floats
from ..proofs.cones import ROUNDING, ConeProgram

MOST_GUESSES = 30  # it needs one for bounds, and a few from near the polyhedron; but it can cycle
DAMPING, REFINEMENTS = 1e-10, 4  # so that rows may be dependent


def shortest(rows: ConeProgram, sizes: Floats) -> Floats | None:
    """The primal-dual active-set method. Moves of the size of `ROUNDING * sizes` do not count."""
    lengths = np.sqrt(rows.A.power(2).sum(axis=1)) + TINY
    A, h = sparse.csr_array(rows.A / lengths[:, None]), rows.h / lengths
    equation, noise = np.zeros(len(h), bool), ROUNDING / 16 * (abs(A) @ sizes)
    for cones in rows.cones:
        equation[cones.rows] = cones.kind == "zero"
    binding = equation | (h < 0)
    for _ in range(MOST_GUESSES):
        B, y, x = A[binding], np.zeros(len(h)), np.zeros(A.shape[1])
        if binding.any():
            factor = qdldl.Solver((B @ B.T + DAMPING * sparse.eye_array(B.shape[0])).tocsc())
            for _ in range(REFINEMENTS):
                y[binding] += (change := factor.solve(B @ x - h[binding]))
                x -= change @ B
        guess = equation | np.where(binding, y >= -noise, A @ x - h > noise)
        if (guess == binding).all():
            return x
        binding = guess
    return None
