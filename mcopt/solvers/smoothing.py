"""Newton's method on a custom loss whose kinks are smoothed, ever less.

Each outer step minimises

    penalty(W) + C sum_i u_i L_mu(W x_i + b, y_i)

where L_mu is the user's expression with every `max`, `pos`, `abs` and norm rounded off over a
width mu. Its gradient is the slope of a plane below the true loss, and the planes at the minimiser
prove a bound that is exact but for the rows within mu of a kink. A smooth loss needs one round.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from ..kernels.rows import Floats
from ..problems import Features, Problem
from ..problems.contrasts import Contrasts
from ..problems.penalties import Penalty
from .newton import line_search
from .newton_system import cholesky
from .protocol import Iterate, Run, Solver, Step
from .regularisers import Curvature, regulariser_for

P = dict(mu=1.0, shrink=0.3, eta=0.1, extra=1.0, verbose=0, grow=1.0, hard=8, slow=0.7, lm=0.0, c=1.0, up=3.0, d=1.0, eta2=0.1)


@dataclass(frozen=True)
class Smoothing(Solver):
    """The fast solver for losses written in cvxpy, under any named penalty."""

    def default_tol(self, problem: Problem) -> float:
        """Enough to compare losses by. Tighter gaps take a few more rounds."""
        return 1e-3

    def default_max_iter(self, problem: Problem) -> int:
        """Far more steps than any problem has been seen to need."""
        return 2000

    def refusal(self, problem: Problem) -> str | None:
        """It needs a rule for every atom of the loss, and the penalty in closed form."""
        if isinstance(problem.risk, Contrasts):
            return "a named loss"
        if not isinstance(problem.penalty, Penalty):
            return "a custom penalty"
        if problem.constraints:
            return "side constraints"
        atom = problem.risk.foreign_atom
        return atom and f"a loss with the atom {atom}, which it cannot smooth"

    def steps(self, problem: Problem, run: Run) -> Iterator[Step]:
        """Each step is a Newton step."""
        from ..problems.tangents import Contact, Rounding

        risk, regulariser = problem.risk, regulariser_for(problem)
        design, costs = regulariser.design, risk.costs
        features, K = design.features, problem.shape[0]
        U = features.zeros(K) if run.start is None else design.inward(*run.start[:2])
        mu = P["mu"]
        pen = problem.penalty
        e = design.energy[:-1] if design.free else design.energy
        strength = min(1.0, P["c"] * (pen.l2 / e.sum() + P["d"] * pen.l1 / np.sqrt(e.sum())) / costs.mean())
        costs = strength * risk.costs
        sigma = costs.mean() / mu
        regulariser.renew(U, sigma)
        near = risk.whole.near(features.scores(U), Rounding(mu))
        iterations, last, damping = 0, None, 0.0
        level = math.inf

        def iterate() -> Iterate:
            return Iterate(*design.outward(regulariser.point(U)), Contact(near.scores, near.rounding))

        while True:
            for inner in range(1, 50):
                residual = -features.combine(costs[:, None] * near.slopes) - regulariser.gradient(U)
                curvature = regulariser.curvature(U)
                curvature = curvature._replace(diagonal=curvature.diagonal + damping * design.energy)
                direction = newton_direction(risk, near, features, curvature, residual, run.rng, costs)
                decrease = float(np.einsum("kj,kj->", residual, direction))
                iterations += 1
                if not decrease > 0:
                    break
                start, change = near.scores, features.scores(direction)
                weighted = costs[:, None] * change
                bend = regulariser.slope_along(U, direction)
                base = decrease + float(np.vdot(near.slopes, weighted))
                tried = [0.0]

                def derivative(t: float) -> float:
                    nonlocal near
                    near = risk.whole.near(start + t * change, near.rounding)
                    tried.append(t)
                    slope = bend(t) - base + float(np.vdot(near.slopes, weighted))
                    return slope if math.isfinite(slope) else math.inf

                t = line_search(derivative, decrease)
                if t != tried[-1]:
                    derivative(t)
                U = U + t * direction
                natural = decrease / float(np.einsum("kj,kj,j->", direction, direction, design.energy))
                damping = damping + P["lm"] * natural * (1 / max(t, 1e-3) - 1) * 0.1 if t < 0.3 else damping / 4 if t < 0.9 else damping / 20
                slopes, offsets = near.planes()
                values = risk.losses(near.scores)
                rough = float(costs @ (values - offsets - np.einsum("ik,ik->i", slopes, near.scores)))
                V = -features.combine(costs[:, None] * slopes)
                penalty, conjugate = regulariser.estimate(U, V)
                size = abs(penalty + float(costs @ values))
                gap = rough + abs(penalty + conjugate - float(np.einsum("kj,kj->", U, V)))
                if P["verbose"]:
                    print(f"{iterations} mu {mu:.1e} t {t:.3f} ({len(tried)-1}) dec {decrease/size:.1e} rough {rough/size:.1e} gap {gap/size:.1e} prog {regulariser.progress(U)/size:.1e} damp {damping:.1e} size {size}")
                yield Step(iterations, iterations, iterate, gap <= run.tol * size and strength == 1)
                prox = float(costs @ np.abs(near.planes().at(near.scores) - near.values))
                level = regulariser.progress(U) + 2 * prox * (rough > run.tol * size / 2)
                if strength < 1:
                    level = P["eta2"] / P["eta"] * size
                if decrease <= P["eta"] * level + 1e-14 * size:
                    break
            if strength < 1:
                strength = min(1.0, strength * P["up"])
                costs = strength * risk.costs
                regulariser.renew(U, sigma)
                near = risk.whole.near(near.scores, near.recentred(mu * P['grow']))
                continue
            sigma = min(sigma / P["shrink"], 1e8 * costs.mean())
            regulariser.renew(U, sigma)
            if rough > run.tol * size / 2:
                mu *= P["shrink"] if inner < P["hard"] else P["slow"]
                if mu < 1e-11:
                    return
                near = risk.whole.near(near.scores, near.recentred(mu))
            elif inner == 1 and level <= 1e-15 * size:
                stalled = locals().get("stalled", 0) + 1
                if stalled > 3:
                    return


def newton_direction(risk, near, features: Features, curvature: Curvature, residual: Floats, rng, costs) -> Floats:
    from ..problems.tangents import RowLosses

    K, D = residual.shape
    probe = rng.normal(size=K) + np.zeros_like(near.scores)
    bends = near.hessian_times(probe)
    rows = np.flatnonzero(bends.any(axis=1))
    rows = np.arange(len(bends))
    X, costs = features.take(rows).matrix, costs[rows, None]
    if K * D <= 3000:
        H = np.zeros((K, D, K, D))
        for k in range(K):
            unit = np.zeros((len(rows), K))
            unit[:, k] = 1.0
            weights = (costs * near.hessian_times(unit))[:, : k + 1].T.copy()
            for l in np.flatnonzero(weights.any(axis=1)):
                used = np.flatnonzero(weights[l])
                part = X if len(used) == len(rows) else X[used]
                gram = part.T @ (part * weights[l, used, None])
                H[k, :, l, :] = gram.toarray() if sparse.issparse(gram) else gram
        np.einsum("kjkj->kj", H)[...] += curvature.diagonal
        H = H.reshape(K * D, K * D)
        if curvature.remainder is not None:
            H += curvature.remainder(np.eye(K * D).reshape(-1, K, D)).reshape(H.shape)
        H.ravel()[:: len(H) + 1] *= 1 + 1e-13
        return features.laid_out(cholesky(H.copy)(residual.ravel()).reshape(K, D))

    def times(flat: Floats) -> Floats:
        W = flat.reshape(K, D)
        product = (costs * near.hessian_times(X @ W.T)).T @ X + curvature.diagonal * W
        if curvature.remainder is not None:
            product += curvature.remainder(W[None])[0]
        return product.ravel()

    typical = costs[:, 0] * np.abs((bends * probe).sum(axis=1))[rows] / (probe[0] @ probe[0])
    diagonal = (curvature.diagonal + typical @ (X * X) + np.zeros((K, 1))).ravel()
    shape = (K * D, K * D)
    flat, _ = cg(LinearOperator(shape, times, dtype=float), residual.ravel(), rtol=0.03, maxiter=200, M=sparse.diags_array(1 / diagonal))
    return features.laid_out(flat.reshape(K, D))
