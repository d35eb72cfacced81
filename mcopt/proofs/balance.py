"""Exact balance of a free intercept, by mixing in planes with shares that provably exist.

A plane below the risk proves a bound only if its net pull on b is exactly zero. Suppose that some
spare planes have net pulls that surround zero. Then shares of them can cancel any small net pull,
and the mixture is still below the risk. It is never formed: the shares need only be bounded.

A direction of b on which no plane pulls, beyond rounding, is taken to be held at zero. For a loss
that is blind to a common shift of the scores, that says `sum(b) = 0`.
"""

import numpy as np

from ..arrays import Floats
from .cones import ROUNDING
from .parts import Rebalancing
from .rounding import Enclosure, gamma, up

FLAT = 1e-9  # a singular value below this share of the largest may be rounding
SMALL = 1e-9  # a net pull must be this small beside the spares', to count as rounding


def imbalance(net: Enclosure) -> float:
    """A number above the 1-norm of a net pull, whose error is in that norm."""
    return float(up(np.abs(net.value).sum() + net.error, len(net.value)))


class Spares:
    """Planes `offsets[m] - <P_m, S>`. Row m of `nets` is within `errors[m]` of P_m's column sums.

    `masses` bound the planes' pulls, in whichever norm the caller wants them moved in. Any net pull
    of 1-norm 1 is cancelled by less than `shares`, which is None if they do not surround zero.
    """

    def __init__(self, nets: Floats, errors: Floats, offsets: Floats, masses: Floats) -> None:
        from scipy.optimize import nnls

        self.nets, self.errors, self.offsets, self.masses = nets, errors, offsets, masses
        sizes, K = np.abs(nets).sum(axis=1), nets.shape[1]
        inverse = 1 / np.where(sizes > errors / FLAT, sizes, np.inf)
        G, errors = (
            nets * inverse[:, None],
            (errors * inverse + gamma(len(nets) + K)) * (inverse > 0),
        )
        R = np.linalg.pinv(G, rcond=FLAT)
        values, vectors = np.linalg.eigh(np.eye(K) - R @ G)
        self.flat = flat = vectors[:, values > 0.5].T  # the directions that none pulls on
        # `-net R` cancels the net, and a multiple of `cycle` lifts that above zero with no effect.
        cycle, most = 1 + nnls(G.T, -G.sum(axis=0), maxiter=30 * G.size)[0], np.abs(R).max()
        self.bias = cycle @ G  # if not zero, a direction that none pulls against
        left = np.abs(np.eye(K) - R @ G - flat.T @ flat).sum(axis=1).max() + gamma(K**2)
        left += most * (np.abs(self.bias).sum() + 2 * (1 + cycle) @ errors)
        # What is left is cancelled in the same way, and so on: a geometric series.
        surround = left < 0.4 and (np.abs(flat @ G.T) <= errors + ROUNDING).all()
        self.shares = 2 * most * (1 + cycle) * inverse if surround else None

    def cost(self, net: float, offset: float) -> Rebalancing:
        """What balance may do to a plane with this offset, and at most this net pull."""
        if self.shares is None or not net <= SMALL * np.abs(self.nets).sum(axis=1).max():
            return Rebalancing()
        shares = net * self.shares
        changes = shares @ self.masses, shares @ np.abs(offset - self.offsets), shares.sum()
        return Rebalancing(*(up(change, len(shares) + 4) for change in changes))
