"""Arithmetic in doubles, with a bound on its error.

One operation has a relative error of at most u = 2^-53, and n in a row at most `gamma(n)`. So a
sum of n products, in any order, is off by at most `gamma(n)` times the sum of their sizes. Where
that is too much, error-free transformations carry the lost digits along (Ogita, Rump and Oishi,
"Accurate sum and dot product", 2005).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .. import deadline
from ..arrays import Floats, Ints
from ..compiled.compiler import strict

UNIT = 2.0**-53
TINY = 1e-305  # more than any sum of ours can lose to underflow
BLOCK = 2**23  # multiplications between two looks at the clock


class Enclosure(NamedTuple):
    """The true value is within `error` of `value`."""

    value: Any
    error: Any


def gamma(n: int) -> float:
    """The relative error of n operations, with room for the few that apply the bound itself."""
    return (n + 4) * UNIT / (1 - 2 * (n + 4) * UNIT)


def gammas(counts: Any) -> Floats:
    """`gamma` of each count."""
    return np.asarray(gamma(counts))


def up(value: Any, n: int = 0) -> Any:
    """A number above the truth, given `value` from n operations that did not cancel."""
    return value + abs(value) * gamma(n) + TINY


def norms(A: Floats, axis: int) -> Floats:
    """Upper bounds on the Euclidean norms of a matrix's columns (axis 0) or rows (axis 1)."""
    squares = np.einsum("ij,ij->i" if axis else "ij,ij->j", A, A)
    return np.asarray(np.sqrt(up(squares, A.shape[axis])))


def norm(A: Floats) -> float:
    """An upper bound on a matrix's Frobenius norm."""
    return math.sqrt(up(sum(total(np.einsum("ij,ij->j", A, A))), len(A)))


def column_sums(A: Any) -> Enclosure:
    """The sums of the columns of an array or a CSR array, as if computed in twice the precision."""
    high, low, drift = np.zeros((3, A.shape[1]))
    if isinstance(A, np.ndarray):
        _add_rows(np.ascontiguousarray(A), high, low, drift)
    else:
        _add_entries(A.indices, A.data, high, low, drift)
    high += low
    return Enclosure(high, 2 * UNIT * (abs(high) + drift))


def product(X: Any, factors: list[Floats], transpose: bool = False) -> Enclosure:
    """`[X 1] @ sum(factors)`, or `[X 1]' @ sum(factors)`, as if in three times the precision."""
    high, middle, low, drift = _product_levels(X, factors, transpose)
    head = high + middle
    return Enclosure(head + low, 3 * UNIT * (abs(head) + abs(low) + drift) + TINY)


def long_product(X: Any, factors: list[Floats], transpose: bool) -> tuple[Floats, Enclosure]:
    """A `product` in two parts, whose sum has twice the digits of a double."""
    high, middle, low, drift = _product_levels(X, factors, transpose)
    return high, Enclosure(middle + low, 3 * UNIT * (abs(middle) + abs(low) + drift) + TINY)


def _product_levels(X: Any, factors: list[Floats], transpose: bool) -> Floats:
    (n, d), K = X.shape, factors[0].shape[1]
    sums = np.zeros((d + 1 if transpose else n, 4, K))
    step = BLOCK * n // (K * (X.size + n)) + 1
    for first in range(0, n, step):
        deadline.check()
        block = X[first : first + step]
        if isinstance(block, np.ndarray):  # listing its non-zeros would cost more than the product
            columns = np.tile(np.arange(d, dtype=np.int32), len(block))
            values, starts = block.ravel(), d * np.arange(len(block) + 1)
        else:
            block = sparse.csr_array(block)
            values, columns, starts = block.data, block.indices, block.indptr
        rows = values.astype(np.float64), np.asarray(columns, np.int32), starts.astype(np.int64)
        for factor in factors:
            _add_products(*rows, first, d, np.ascontiguousarray(factor), transpose, sums)
    return sums.swapaxes(0, 1)


@strict
def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """`a + b` rounded, and exactly what the rounding lost."""
    rounded = a + b
    part = rounded - a
    return rounded, (a - (rounded - part)) + (b - part)


@strict
def two_product(a: float, b: float) -> tuple[float, float]:
    """`a * b` rounded, and exactly what the rounding lost, from halves of 26 bits each."""
    a_wide, b_wide, rounded = a * (2.0**27 + 1), b * (2.0**27 + 1), a * b
    a_high, b_high = a_wide - (a_wide - a), b_wide - (b_wide - b)
    a_low, b_low = a - a_high, b - b_high
    return rounded, ((a_high * b_high - rounded) + a_high * b_low + a_low * b_high) + a_low * b_low


@strict
def total(values: Floats) -> tuple[float, float]:
    """The sum of a vector as if in twice the precision, and a bound on its error.

    Only the additions to `low` round, each by at most u times what `drift` gains.
    """
    high, low, drift = 0.0, 0.0, 0.0
    for value in values:
        high, lost = two_sum(high, value)
        low += lost
        drift += abs(low)
    return high + low, 2 * UNIT * (abs(high + low) + drift)


@strict
def _add_rows(A: Floats, high: Floats, low: Floats, drift: Floats) -> None:
    """`total`, of each column."""
    for i in range(len(A)):
        for k in range(len(high)):
            high[k], lost = two_sum(high[k], A[i, k])
            low[k] += lost
            drift[k] += abs(low[k])


@strict
def _add_entries(columns: Ints, values: Floats, high: Floats, low: Floats, drift: Floats) -> None:
    """The same for a sparse matrix."""
    for p in range(len(values)):
        k = columns[p]
        high[k], lost = two_sum(high[k], values[p])
        low[k] += lost
        drift[k] += abs(low[k])


@strict
def _add_products(
    values: Floats,
    columns: Ints,
    starts: Ints,
    first: int,
    d: int,
    B: Floats,
    transpose: bool,
    sums: Floats,
) -> None:
    """For CSR rows from the `first` on, each with a 1 in column d.

    As in `total`, with one more level between `high` and `low`.
    """
    for row in range(len(starts) - 1):
        for p in range(starts[row], starts[row + 1] + 1):
            value, column = (values[p], columns[p]) if p < starts[row + 1] else (1.0, d)
            i, j = (column, first + row) if transpose else (first + row, column)
            for k in range(B.shape[1] if value else 0):
                if B[j, k] != 0:
                    term, tail = two_product(value, B[j, k])
                    sums[i, 0, k], carry = two_sum(sums[i, 0, k], term)
                    middle, one = two_sum(sums[i, 1, k], carry)
                    sums[i, 1, k], other = two_sum(middle, tail)
                    sums[i, 2, k] += one + other
                    sums[i, 3, k] += abs(one + other) + abs(sums[i, 2, k])
