"""The calculus of cvxpy's non-linear atoms, with their kinks rounded off on request.

An atom with a kink is `max a . x` over a set of slopes a. Smoothing by mu makes it

    max a . x - mu |a - centre|^2 / 2

which is differentiable. Its gradient a is in the same set, so `a . x` is a plane below the true
atom, whatever mu and the centre are. At mu = 0 it is a tangent.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy.special import expit

from ...arrays import Floats
from ...compiled.compiler import bare_kernel
from ...compiled.proximal import find_threshold
from ...proofs.rounding import gamma
from . import internals

EVEN = internals.Huber, cp.atoms.Power, cp.atoms.Pnorm  # the other atoms with a rule only rise
NEAR_ZERO = 1e-6  # powers below 2 curve without limit at 0; nearer than this counts as this


class Local(NamedTuple):
    """An atom near a point. It acts on each entry, or reduces each line of a matrix to one entry.

    curvature: returns `(h, u)` for the Hessian `diag(h) - outer(u, u)`; u is None if entrywise.
    excess: how far `value` is above the plane with this slope that lies below the true atom.
    doubt: returns how far each entry of `slope` may be from the slope of any such plane. It is 0
        for an entrywise atom, whose slope is exact for some point within rounding.
    rate: for an atom of a line, how it rises when all the entries do, if that is a constant.
    """

    value: Floats
    slope: Floats
    curvature: Callable[[], tuple[Any, Floats | None]]
    excess: Floats | None = None
    doubt: Callable[[], Any] = lambda: 0.0
    rate: float = math.nan


Rule = Callable[[Floats, float, Any], Local]  # of x, mu and the centre (None at first)


def line_sums(x: Floats) -> Floats:
    """The sum of each line, as a column. For short lines a product is quicker than `sum`."""
    return x @ np.ones((x.shape[1], 1))


def _pos(x: Floats, mu: float, centre: Any) -> Local:
    if not mu:
        return Local(np.maximum(x, 0.0), (x > 0).astype(np.float64), lambda: (0.0, None))
    centre = 0.5 if centre is None else centre
    a = np.clip(x / mu + centre, 0.0, 1.0)
    excess = -mu / 2 * (a - centre) ** 2
    return Local(a * x + excess, a, lambda: (((a > 0) & (a < 1)) / mu, None), excess)


def _sum_largest(k: float, x: Floats, mu: float, centre: Any) -> Local:
    centre = 0.0 if centre is None else centre
    a = np.ascontiguousarray(x + mu * centre)
    pivots = a.max(axis=1) if k <= 1 else np.sort(a, axis=1)[:, -math.ceil(k)].copy()
    _share_out(a, pivots, k, max(mu, 1e-300))
    excess = -mu / 2 * line_sums((a - centre) ** 2)

    def curvature() -> tuple[Floats, Floats]:
        free = ((a > 0) & (a < 1)).astype(np.float64)
        count = line_sums(free)
        free *= count > 1
        return free / mu, free / np.sqrt(mu * np.maximum(count, 1))

    return Local(line_sums(a * x) + excess, a, curvature, excess, partial(_off_sum, a, k), k)


def _off_sum(a: Floats, k: float) -> Floats:
    """How far each entry must move, within [0, 1], for its line's sum to be exactly k.

    A surplus is taken in proportion to a, and a deficit is made up in proportion to 1 - a.
    Whole numbers add exactly.
    """
    rounds = (a != np.rint(a)).any(axis=1, keepdims=True)
    off = np.abs(line_sums(a) - k) + gamma(a.shape[1]) * k * rounds
    return np.asarray(off * np.minimum(a / k + (1 - a) / max(a.shape[1] - k, 1e-300), 1.0))


@bare_kernel
def _share_out(x: Floats, pivots: Floats, k: float, mu: float) -> None:
    """Project each line of `x / mu` on `0 <= a <= 1, sum a = k`, given its k-th largest entry."""
    for i in range(len(x)):
        z = x[i]
        for j in range(len(z)):  # entries further than mu from the pivot are 0 or 1 in any case
            z[j] = min(max((z[j] - pivots[i]) / mu, -1.0), 1.0)
        threshold = find_threshold(z, -1.0, 1.0, 0.0, k, 0.0)
        for j in range(len(z)):
            z[j] = min(max(z[j] - threshold, 0.0), 1.0)


def _norm(p: float, x: Floats, mu: float, _: Any) -> Local:
    """The p-norm of each line, with mu as one more entry."""
    unit = np.abs(x).max(axis=1, keepdims=True) + max(mu, 1e-300)
    value = unit * (line_sums(np.abs(x / unit) ** p) + (mu / unit) ** p) ** (1 / p)
    share = np.abs(x) / np.maximum(value, 1e-300)
    a = np.copysign(share ** (p - 1), x)

    def curvature() -> tuple[Floats, Floats]:
        scale = (p - 1) / value
        return scale * np.maximum(share, NEAR_ZERO) ** (p - 2), np.sqrt(scale) * a

    excess = mu * (mu / value) ** (p - 1) if mu else None
    return Local(value, a, curvature, excess, lambda: p * gamma(x.shape[1] + 8) * np.abs(a))


def _log_sum_exp(x: Floats, *_: Any) -> Local:
    peak = x.max(axis=1, keepdims=True)
    a = np.exp(x - peak)
    total = line_sums(a)
    a /= total
    return Local(peak + np.log(total), a, lambda: (a, a), None, partial(_off_sum, a, 1.0), 1.0)


def _exp(x: Floats, *_: Any) -> Local:
    value = np.exp(x)
    return Local(value, value, lambda: (value, None))


def _logistic(x: Floats, *_: Any) -> Local:
    a = expit(x)
    return Local(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))), a, lambda: (a * (1 - a), None))


def _huber(M: float, x: Floats, *_: Any) -> Local:
    half = np.clip(x, -M, M)
    return Local(half * (2 * x - half), 2 * half, lambda: (2.0 * (half == x), None))


def _power(p: float, x: Floats, *_: Any) -> Local:
    size = np.abs(x)
    lower = size ** (p - 1)
    return Local(
        lower * size,
        np.copysign(p * lower, x),
        lambda: (p * (p - 1) * np.maximum(size, NEAR_ZERO) ** (p - 2), None),
    )


def _signed(rule: Rule, argument: Any) -> Rule:
    """An even function is monotone only on one side of 0, which a smoothed argument may cross."""
    if not (argument.is_nonneg() or argument.is_nonpos()):
        return rule
    side = np.maximum if argument.is_nonneg() else np.minimum

    def one_sided(x: Floats, mu: float, centre: Any) -> Local:
        local = rule(side(x, 0.0), mu, centre)

        def curvature() -> tuple[Floats, Floats | None]:
            diagonal, u = local.curvature()
            return diagonal * (side(x, 0.0) != 0), u

        return local._replace(curvature=curvature)

    return one_sided


def entrywise_rule(atom: Any) -> Rule | None:
    """The rule for an atom that acts on each entry of its first argument, and is finite."""
    match atom:
        case cp.maximum():  # `simplified` leaves only maximum(x, 0)
            return _pos
        case cp.exp():
            return _exp
        case cp.logistic():
            return _logistic
        case internals.Huber():
            return _signed(partial(_huber, float(atom.M.value)), atom.args[0])
        case cp.atoms.Power() if (p := float(atom.p.value)) > 1:
            everywhere = math.log2(p).is_integer()  # cvxpy confines other powers to x >= 0
            if everywhere or atom.args[0].is_nonneg():
                return _signed(partial(_power, p), atom.args[0])
    return None


def reducing_rule(atom: Any) -> Rule | None:
    """The rule for an atom that reduces its first argument along `atom.axis`, and is finite."""
    match atom:
        case cp.max():
            return partial(_sum_largest, 1.0)
        case cp.atoms.sum_largest():
            return partial(_sum_largest, float(min(atom.k, atom.args[0].size // atom.size)))
        case cp.log_sum_exp():
            return _log_sum_exp
        case cp.atoms.Pnorm() if atom.p > 1:
            return _signed(partial(_norm, float(atom.p)), atom.args[0])
    return None


def _is_zero(expression: Any) -> bool:
    return not expression.variables() and bool(expression.is_zero())


def simplified(atom: Any) -> Any:
    """The same function in terms of simpler atoms, or None."""
    x, *others = atom.args
    along = {"axis": getattr(atom, "axis", None), "keepdims": getattr(atom, "keepdims", False)}
    match atom:
        case cp.maximum() if not (
            len(others) == 1 and _is_zero(others[0]) and x.shape == atom.shape
        ):
            # Never `x + pos(y - x)`, which loses y beside a large x.
            parts = (cp.broadcast_to(part, atom.shape or (1,)) for part in atom.args)
            lines = [cp.reshape(part, (atom.size, 1), "C") for part in parts]
            return cp.reshape(cp.max(cp.hstack(lines), axis=1), atom.shape, "C")
        case cp.minimum():
            return -cp.maximum(*(-argument for argument in atom.args))
        case cp.abs():
            return x if x.is_nonneg() else -x if x.is_nonpos() else 2 * cp.pos(x) - x
        case cp.min():
            return -cp.max(-x, **along)
        case cp.atoms.norm1():
            return cp.sum(cp.abs(x), **along)
        case cp.atoms.norm_inf():
            return cp.max(cp.abs(x), **along)
        case cp.atoms.Power() if atom.p.value == 1:
            return x
        case cp.quad_over_lin() if others[0].is_constant():
            return cp.sum(cp.square(x), **along) / others[0]
        case cp.cummax() if x.ndim == 2 and atom.axis == 1:
            return cp.vstack([cp.max(x[:, : k + 1], axis=1) for k in range(x.shape[1])]).T
    return None
