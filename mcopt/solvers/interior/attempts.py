"""Choices for the proof in `proofs.cone_duals`. A poor one loses the bound, but never its truth.

In units of the objective, the residual is worth `E = residual . sizes`. Every row that can should
count for well over E, but no more than that: the factorisation's rounding grows with the largest.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ...arrays import TINY, Floats, Ints, column_peaks
from ...conic.system import row_numbers
from ...proofs.cone_duals import Attempt, DualPoint
from ...proofs.cones import ROUNDING, ConeProgram
from ...proofs.definite import FIRST_SHIFT

# The rows to tie for each class and weight, beyond two; and the most that a row counts, over E.
# A few pin the intercept, which is enough if the penalty holds the weights. Else the data must.
LADDER = (0, 0, 3e3), (8, 0, 3e2), (8, 1, 1e4), (8, 2, 1e6)
MOST_WORK, LITTLE_WORK = 2e9, 1e6  # multiplications, for the tied rows or the long ones
LONG = 32  # entries in a row of A
SHARE = 1e-2  # of the gap, for k
SAFETY = 4


def attempts(
    dual: DualPoint, local: Ints, held: Ints, spare: Callable[[], Ints], firm: slice, gap: float
) -> Iterator[Attempt]:
    """Ever dearer attempts. `local` lists the variables that belong to one row's loss.

    The `firm` rows are the penalty's. They count for all that the gap allows in the first attempts,
    where they alone hold the weights, whatever the data's units. After the very first, the
    `spare` variables are held too.
    """
    (P, _, _, A, *_), (n, d), K = dual.program, dual.X.shape, dual.K
    sizes, squares, of_rows = _sizes(dual, local), A.power(2), np.r_[: dual.n_scores, local]
    needs, bends = dual.needs(sizes) * sizes**2, P.diagonal() * sizes**2
    lengths, reach = np.sqrt(squares @ sizes**2 + TINY), dual.spread(sizes).max(axis=1)
    terms = connected_components(P, directed=False)[1]
    least = np.full(len(sizes), np.inf)
    np.minimum.at(least, terms, np.where(bends > 0, bends, np.inf))
    is_firm = np.bincount(terms[of_rows], minlength=len(sizes)) == 0
    blocks = _blocks(sparse.vstack([A, P], "csr")[:, of_rows])
    work, each = float(np.sum(np.diff(A.indptr) ** 2.0)), K * (K * d + K) ** 2
    for per_class, per_weight, most in LADDER:
        count = 2 + K * (per_class + per_weight * (d + 1))
        cap = most * float(dual.residual @ sizes)
        if per_weight and min(count, n) * each > MOST_WORK:
            return
        held = spare() if per_class else held
        wanted, cut = cap / lengths, np.zeros(A.nnz, bool)
        if not per_weight:
            wanted[firm] = max(cap, SHARE * gap / (len(wanted) + 1)) / lengths[firm]
        if work > (MOST_WORK if per_weight else LITTLE_WORK + LONG * A.nnz / 2):
            wanted, cut = _shortened(A, dual.n_inputs, sizes, needs, wanted)
        margins = _margins(dual.program, dual.y, wanted)
        is_capped = ~is_firm[terms] | bool(per_weight)
        k = np.minimum(SHARE * gap, np.where(is_capped, cap**2 / least[terms], np.inf))
        firmness = margins**2 @ squares * sizes**2 + k * bends
        # The rows on most kinks say most about the weights; and the longest cost most if loose.
        order = np.argsort(-dual.split(firmness)[0].sum(axis=1) * reach, kind="stable")
        # But those may all be of one class, so as many again are spread through the order.
        count = min(count, n) if n * each > LITTLE_WORK else n
        tied = np.union1d(order[: count // 2], order[:: max(2 * n // count - 1, 1)])
        # A loose row must make up for its own variables, which may follow its scores freely.
        wants, mine = (needs + FIRST_SHIFT * (K + 2) * firmness)[of_rows], blocks[: dual.n_scores]
        largest = np.zeros(len(blocks))
        np.maximum.at(largest, blocks, wants)
        shares = np.bincount(blocks, wants)[mine] / np.bincount(mine)[mine] + largest[mine]
        weights = np.reshape(SAFETY * shares / sizes[: dual.n_scores] ** 2, (n, K))
        weights[tied] = (cap / reach[tied, None]) ** 2
        yield Attempt(sizes, margins, cut, k, tied, weights, held)


def _sizes(dual: DualPoint, local: Ints) -> Floats:
    """Each variable's size at x, or that of its neighbours if it is small there by chance."""
    sizes, (_, _, _, A, h, _) = np.abs(dual.x), dual.program
    (S, W, b), own = dual.split(sizes), slice(dual.n_inputs, None)
    S += (score := np.median(S) + 1)
    W += score / np.maximum(column_peaks(dual.X) * W.shape[1], score / (W.max() or score))
    b += score
    squares, A = A.power(2).sum(axis=0) + TINY, abs(A)
    means = (A @ sizes + np.abs(h)) / np.sqrt(np.diff(A.indptr) + 1)
    sizes[own] += (means @ A / squares)[own]
    sizes[local] += score
    return np.where(sizes > 0, sizes, score)


def _blocks(A: Any) -> Ints:
    """A number for each column, which it shares with those that it meets in some row."""
    # Rows and columns are the nodes of one graph, whose matrix is A's own with some empty rows.
    (m, n), starts = A.shape, np.pad(A.indptr, (A.shape[1], 0))
    graph = sparse.csr_array((A.data, A.indices, starts), (n + m, n + m))
    return np.asarray(connected_components(graph, directed=False)[1][:n])


def _shortened(
    A: Any, n_inputs: int, sizes: Floats, needs: Floats, wanted: Floats
) -> tuple[Floats, Any]:
    """Margins and cuts that keep a long row only for a few variables that no short row has."""
    counts, rows = np.diff(A.indptr), row_numbers(A)
    elsewhere = np.bincount(A.indices, (counts <= LONG)[rows], len(sizes)) > 0
    elsewhere[:n_inputs] = True
    cut = (counts > LONG)[rows] & elsewhere[A.indices]
    kept, need, squares = (
        np.bincount(rows, ~cut * entries, len(counts))
        for entries in (1.0, needs[A.indices], (A.data * sizes[A.indices]) ** 2)
    )
    enough = np.sqrt(2 * SAFETY * need / (squares + TINY)) * (kept <= LONG)
    return np.where(counts > LONG, enough, wanted), cut


def _margins(program: ConeProgram, y: Floats, wanted: Floats) -> Floats:
    """The `wanted` margins, or as much of them as y has."""
    margins = np.zeros(len(y))
    for cones in program.cones:
        rows, largest = cones.rows, np.abs(y[cones.rows]).max(axis=1)
        if cones.kind == "zero":
            margins[rows] = wanted[rows]
            continue
        trial = np.where(wanted[rows] > 0, wanted[rows], np.inf).min(axis=1)  # one for a cone
        trial = np.minimum(trial, largest)
        while len(rows):
            fits = cones.has_margin(y[rows], trial[:, None])
            margins[rows[fits]] = trial[fits, None] * (wanted[rows[fits]] > 0)
            left = ~fits & (trial > ROUNDING * largest)
            cones, rows, largest = cones.take(left), rows[left], largest[left]
            trial = trial[left] / 3
    return margins
