"""cvxpy's affine atoms as linear maps on arrays, each with its adjoint."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from ...arrays import Floats, Ints
from . import internals
from .atoms import line_sums

Shape = tuple[int, ...]


class Map(NamedTuple):
    """A linear map. Neither direction changes its argument.

    absolute: the map with the sizes of its coefficients, unless none is negative.
    terms: the most roundings in an entry of the result.
    whole: whether its coefficients are whole numbers, so that it keeps small ones exact.
    """

    apply: Callable[[Floats], Floats]
    adjoint: Callable[[Floats], Floats]
    absolute: Callable[[Floats], Floats] | None = None
    terms: int = 0
    whole: bool = True

    def size(self, x: Floats) -> Floats:
        """A bound on the result, for inputs no larger than x."""
        return (self.absolute or self.apply)(x)


def linear_part(atom: Any, j: int, values: list[Floats]) -> Map:
    """How an affine atom depends on argument j. `values` has zeros for all but the constants."""
    source, target = values[j].shape, atom.shape
    match atom:
        case internals.Add() | cp.broadcast_to():
            return Map(lambda x: _spread(x, target), lambda g: _gathered(g, source))
        case internals.Negate():
            return Map(np.negative, np.negative, np.positive)
        case cp.multiply() | internals.Divide():
            factor = values[1 - j] if isinstance(atom, cp.multiply) else 1 / values[1]
            return Map(
                lambda x: x * factor,
                lambda g: _gathered(g * factor, source),
                lambda x: x * abs(factor),
                1 + isinstance(atom, internals.Divide),
                _is_whole(factor),
            )
        case internals.MatMul() if j == 0 and len(source) == 2 and values[1].ndim in (1, 2):
            M = values[1].reshape(source[1], -1)
            return Map(
                lambda x: (x @ M).reshape(target),
                lambda g: g.reshape(len(g), -1) @ M.T,
                lambda x: (x @ abs(M)).reshape(target),
                len(M),
                _is_whole(M),
            )
        case internals.Sum():
            lines = as_lines(source, atom.axis)
            width = values[j].size // atom.size
            return Map(
                lambda x: line_sums(lines.apply(x)).reshape(target),
                lambda g: lines.adjoint(np.broadcast_to(g.reshape(-1, 1), (g.size, width))),
                terms=width,
            )
    if not isinstance(atom, internals.COPYING):
        return from_jacobian(internals.jacobians(atom, values)[j], source, target)
    numbered = [np.zeros_like(value) for value in values]
    numbered[j] = np.arange(1.0, values[j].size + 1).reshape(source)
    return _copying(np.reshape(atom.numeric(numbered), target).astype(np.int64), source)


def _copying(origins: Ints, source: Shape) -> Map:
    """Each entry copies the one at its origin, counted from 1. An origin of 0 gives zero."""
    places, size = origins.ravel(), math.prod(source)
    if np.array_equal(places, np.arange(1, size + 1)):
        return reshaping(source, origins.shape)
    return Map(
        lambda x: np.append(0.0, x).take(origins),
        lambda g: np.asarray(np.bincount(places, np.ravel(g), size + 1)[1:], float).reshape(source),
    )


def from_jacobian(jacobian: Any, source: Shape, target: Shape) -> Map:
    """The map for a matrix in cvxpy's convention: inputs by outputs, both column by column."""
    back = sparse.csr_array(jacobian if sparse.issparse(jacobian) else np.atleast_2d(jacobian))
    forth = back.T
    return Map(
        lambda x: np.reshape(forth @ np.ravel(x, "F"), target, order="F"),
        lambda g: np.reshape(back @ np.ravel(g, "F"), source, order="F"),
        lambda x: np.reshape(abs(forth) @ np.ravel(x, "F"), target, order="F"),
        int(np.bincount(back.indices).max(initial=0)),
        _is_whole(back.data),
    )


def as_lines(shape: Shape, axis: int | Shape | None) -> Map:
    """Rearrange an array as a matrix whose lines run along `axis`."""
    axes = list(range(len(shape))) if axis is None else [a % len(shape) for a in np.ravel(axis)]
    order = [a for a in range(len(shape)) if a not in axes] + axes
    moved, back = [shape[a] for a in order], np.argsort(order).tolist()
    width = int(np.prod([shape[a] for a in axes]))
    return Map(
        lambda x: np.transpose(x, order).reshape(-1, width),
        lambda g: g.reshape(moved).transpose(back),
    )


def reshaping(source: Shape, target: Shape) -> Map:
    """The same entries in another shape."""
    return Map(lambda x: np.reshape(x, target), lambda g: np.reshape(g, source))


def _is_whole(values: Floats) -> bool:
    return not np.any(values % 1)


def _spread(x: Floats, shape: Shape) -> Floats:
    return x if x.shape == shape else np.broadcast_to(x, shape)


def _gathered(g: Floats, shape: Shape) -> Floats:
    """The adjoint of broadcasting from `shape`."""
    if g.shape == shape:
        return g
    padded = (1,) * (g.ndim - len(shape)) + shape
    return np.reshape(g.sum(axis=tuple(a for a in range(g.ndim) if padded[a] == 1)), shape)
