"""The cost model: about how many nanoseconds each kind of work takes.

Every choice between methods, and every split among threads, is made from these and never from the
clock, so that one seed gives one result on any machine. Only ratios matter, and a factor of two
seldom changes a choice. The rates were measured on the machine of docs/performance.md.
"""

from typing import Any

from .compiler import inline

# For each multiplication:
PRODUCT = 1 / 20  # in a dense matrix product
GRAM = 1 / 40  # in a symmetric one
DENSE_ROW = 0.08  # in a loop over one dense row
DENSE_COLUMN = 0.4  # in a step on one dense column, which is long and comes from memory
SPARSE_ROW = 0.5  # in a loop over one sparse row
# For each thing visited:
SUM = 0.5  # an entry of one thread's result, added to another's
ENTRY = 3.0  # an entry of an array, in a NumPy expression or for a row's class
PAIR = 20.0  # a multiplier, with its projection
ROW = 40.0  # a row, fetched from memory
CALL = 2e4  # a few calls from Python
CONIC_ENTRY = 1e4  # a non-zero of the constraints, through cvxpy and all of Clarabel's iterations
# Typical counts:
SMOOTH_PRODUCTS = 40  # of conjugate gradients, for a smooth loss
KINKED_PRODUCTS = 2500  # and for a hinge, whose Newton systems are far worse conditioned
CONIC_FACTORS = 50  # Clarabel's iterations

UNINTERRUPTED = 5e8  # the longest for which one call may keep Ctrl-C and `max_time` waiting


def product(X: Any, K: int) -> float:
    """The scores of all rows, or the adjoint."""
    return K * (X.shape[0] * ENTRY + X.stored * (SPARSE_ROW if X.is_sparse else PRODUCT))  # type: ignore[no-any-return]


def score(X: Any) -> float:
    """One row's score for one class, in a compiled loop."""
    return ENTRY + X.stored / X.shape[0] * (SPARSE_ROW if X.is_sparse else DENSE_ROW)  # type: ignore[no-any-return]


def pair_scores(X: Any, pairs: float) -> float:
    """What threads can share of a product with so many pairs; no more for sparse rows."""
    return pairs * (PAIR / 2 + 1.5 * DENSE_ROW * X.stored / X.shape[0])  # type: ignore[no-any-return]


def gram(rows: float, width: float, is_sparse: bool = False) -> float:
    """The inner products of so many rows with each other."""
    return rows * rows * width * (SPARSE_ROW if is_sparse else GRAM)


def sparse_cholesky(size: float) -> float:
    """A sparse factorisation that fills in a dense block of this size."""
    return size**3 * SPARSE_ROW / 3


def cholesky(size: float) -> float:
    """Filling and factoring a dense matrix."""
    return size**3 * GRAM / 3 + ENTRY * size**2


def eigenvectors(size: float) -> float:
    """Those of a symmetric matrix, which LAPACK finds far below the speed of a product."""
    return 12 * size**3 * GRAM / 3 + 25 * ENTRY * size**2


def least_squares(rows: float, columns: float) -> float:
    """Non-negative least squares, which takes a few passes for each column that it admits."""
    return rows * columns * min(rows, columns) * ENTRY


def certificate(X: Any, K: int) -> float:
    """Both bounds."""
    return 2 * product(X, K) + PAIR * X.shape[0] * K  # type: ignore[no-any-return]


def subgradient_pass(X: Any, K: int) -> float:
    """A step on every row."""
    return X.shape[0] * (ROW + K * score(X))  # type: ignore[no-any-return]


def conic_solve(entries: float, dense: float) -> float:
    """Clarabel, on constraints with so many non-zeros and a dense block of this size."""
    return CONIC_ENTRY * entries + CONIC_FACTORS * cholesky(dense)


def interior_solve(rows: int, K: int, d: int) -> float:
    """Our interior-point method: in each step, the rows' blocks and then the weights' factor."""
    blocks = rows * K * (ROW + K) * PAIR
    return CONIC_FACTORS * (blocks + rows * gram(K * d, 1) + cholesky(K * d))


def hessian_product(X: Any, K: int, rows: float, rank: float) -> float:
    """Newton's Hessian times weights, where `rows` rows give it this rank."""
    return (rows + rank) * (PAIR + 2.5 * (score(X) - ENTRY)) + 2 * ENTRY * K * X.shape[1]  # type: ignore[no-any-return]


def conjugate_gradients(one_product: float, smooth: bool) -> float:
    """Solving a Newton system by products alone."""
    return (SMOOTH_PRODUCTS if smooth else KINKED_PRODUCTS) * (one_product + CALL)


def outer_products(rows: float, d: float) -> float:
    """Gathering so many rows, and adding up their outer products."""
    return rows * (PAIR + d * d * PRODUCT)


def factor_in_pairs(X: Any, rows: float, rank: float, grams: float) -> float:
    """Factoring a Newton system through Woodbury's identity, from so many Gram matrices."""
    width = X.stored / X.shape[0]
    copying = ENTRY * (rows * width + rank**2)
    return cholesky(rank) + grams * gram(rows, width, X.is_sparse) + copying + 5 * CALL  # type: ignore[no-any-return]


def around_newton_step(sweep: float) -> float:
    """Its gradient and line search, given the cost of a sweep of the working set."""
    return 3.5 * CALL + 1.5 * sweep


def norm_step(weights: float) -> float:
    """A proximal step on a norm, in NumPy."""
    return 3 * (CALL + ENTRY * weights)


@inline
def scan(rows: float, K: int, per_score: float) -> float:
    """Scoring rows for every class. Classes share the loads of a row, which halves the cost."""
    return CALL / 4 + rows * (ROW + K * per_score / 2)


@inline
def sweep(pairs: float, scores: float, per_score: float, weights: float) -> float:
    """A pass of coordinate ascent over a working set, and the momentum step after it."""
    return PAIR * pairs + 2 * per_score * scores + 2 * weights
