"""Multipliers with prices on linear side constraints, repaired so that a free intercept balances.

Constraints on the intercept pull on it too. Then the loss's net pull must equal theirs, not zero.
"""

from typing import Any

import numpy as np

from ...arrays import EPSILON, Floats
from ...problems import Problem

ROUNDS = 2  # of steering, each of which gains about eight digits


def repaired(problem: Problem, multipliers: Any, prices: Floats) -> tuple[Any, Floats]:
    """The risk's multipliers and the rows' prices, feasible and as near to balance as can be."""
    risk, rows, K = problem.risk, problem.constraints.rows, problem.shape[0]
    prices, on_b = prices.copy(), rows.A[:, -K:]
    for cones in rows.cones:
        prices[cones.rows[~cones.contain(prices[cones.rows], dual=True)]] = 0.0
    free = problem.intercept == "free"
    if not (free and (np.abs(prices) @ abs(on_b)).any()):
        return risk.repair(multipliers, free), prices
    given = risk.repair(multipliers, False)
    for _ in range(ROUNDS):
        if (minorant := risk.minorant(given)) is None:
            break
        net, noise = minorant.pull.sum(axis=0), EPSILON * float(minorant.mass.sum())
        # A loss that is blind to a common shift cannot pull that way, so neither may the prices.
        shift = on_b @ np.ones(K)
        if abs(net.sum()) <= K * noise < abs(excess := shift @ prices):
            prices -= np.abs(prices) * shift * excess / (np.abs(prices) @ shift**2)
            prices[np.abs(prices) < EPSILON * abs(excess)] = 0.0
        given = risk.steer(given, np.ones((len(minorant.mass), 1)), (prices @ on_b - net)[:, None])
    return given, prices
