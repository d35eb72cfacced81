"""The risk of a custom loss, and the lower bounds that its planes prove.

A solver only says where to look. Every plane is computed here, from the loss's own expression,
and planes are only ever averaged, so a minorant holds whatever the solver says.

Each plane comes with a bound on the rounding of its slope, and spare planes balance a free
intercept exactly. A huge column would magnify that rounding past any `tol`. So the pull on it is
steered to its last digits, and spares are proved to give some true plane exactly that pull.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from ...arrays import Floats, Ints
from ...proofs.balance import Spares
from ...proofs.parts import Hidden, Minorant, Rebalancing, Risk
from ...proofs.rounding import UNIT, Enclosure, column_sums, gamma, total, up
from .blocks import SHARP, Nearby, Planes, RowLosses, Smoothness
from .mixing import matched, steered
from .spares import surrounding, within_reach

LAST_DIGITS = 64 * UNIT  # a change to the pull that is this small cannot be made by mixing
NEAR = 1e-4  # how far, relative to the scores, to look for the other tangents at a kink
FEW_KINDS = 1000  # past this, a floor costs more to find than a fast solve does
TILT = 1e-12  # relative to the slopes at zero, of a plane that counts as flat
NO_FLOOR = -math.inf, 0.0
FLOOR_RADII = (1e-9, 1e3, 30.0)  # for a minimum at zero; anywhere; and if that overflows


class Layer(NamedTuple):
    """Scores for some rows, and the share of each row's plane that is its tangent there."""

    rows: Ints
    scores: Floats
    shares: Floats


class TangentPoints(NamedTuple):
    """A solver's multipliers for a custom loss: the n x K scores at which to take each plane.

    smoothness: that of the loss, whose slopes then vary continuously across its kinks.
    slopes: if given, tangents near the scores are mixed so as to have these slopes.
    layers: if given, the tangents there are mixed instead.
    """

    scores: Floats
    smoothness: Smoothness = SHARP
    slopes: Floats | None = None
    layers: list[Layer] | None = None

    @property
    def radius(self) -> float:
        """How far from the scores a kink may be, and still count as touched."""
        return NEAR * max(float(np.median(np.abs(self.scores))), 1e-2)


class Mixture(NamedTuple):
    """Repaired multipliers: planes made near `points`.

    If they have been steered along a `basis`, `low` holds a change to their pull's last digits.
    """

    points: TangentPoints
    planes: Planes
    low: Any = 0.0
    basis: Floats | None = None


class CustomRisk(Risk):
    """The risk of a custom loss. `costs` holds `C * u_i`. It may see `centred` scores alone."""

    def __init__(
        self,
        whole: RowLosses,
        each_kind: RowLosses,
        batch: RowLosses,
        kinds: Ints,
        costs: Floats,
        centred: bool,
    ) -> None:
        self.whole, self.each_kind, self.batch = whole, each_kind, batch
        self.kinds, self.costs, self.centred = kinds, costs, centred

    def losses(self, scores: Floats) -> Floats:
        """Each row's loss, unweighted."""
        return self.whole.near(scores).values

    def slopes(self, scores: Floats, rows: Ints | None = None) -> Floats:
        """A subgradient of each row's unweighted loss. `scores` are those of `rows`, if given."""
        slopes = self._on(rows, scores, lambda near: near.slopes)
        if not np.isfinite(slopes).all():
            raise ValueError("the loss has no finite subgradient at these scores: it overflows")
        return slopes

    def _on(self, rows: Ints | None, scores: Floats, result: Callable[[Nearby], Floats]) -> Floats:
        """A line of results for each of some rows, from `batch` if they are few."""
        if rows is None:
            return result(self.whole.near(scores))
        kinds = self.kinds[rows]
        losses = min(self.batch, self.whole, key=lambda losses: losses.effort(kinds))
        return losses.on(kinds, scores, result)

    def _layered(self, layers: list[Layer]) -> Planes:
        """Each row's mean tangent. Only the ratios of its shares count.

        Rows of a kind share a tangent if their scores have the same hash. A hinge has few.
        """
        rows, scores, shares = map(np.concatenate, zip(*layers, strict=True))
        hashes = np.einsum("ik,k->i", scores, np.random.default_rng(0).random(scores.shape[1]))
        keys = self.kinds[rows] + 1j * np.nan_to_num(hashes)
        _, firsts, tangents = np.unique(keys, return_index=True, return_inverse=True)
        mixing = sparse.csr_array(
            (np.abs(shares), (rows, tangents)), (len(self.kinds), len(firsts))
        )
        planes = self._on(rows[firsts], scores[firsts], _stacked_planes)
        return Planes.of(mixing @ planes / mixing.sum(axis=1)[:, None])

    def upper(self, scores: Enclosure) -> float:
        """A number above the risk of all the enclosed scores."""
        near = self.whole.near(scores.value)
        return -self._below(-near.values - near.errors(scores.error))

    def _below(self, values: Floats) -> float:
        """A number below the weighted sum."""
        if not np.isfinite(values).all():
            return -math.inf
        value, error = total(self.costs * values)
        return -float(up(error + gamma(6) * (self.costs @ np.abs(values)) - value))

    def multipliers_near(self, scores: Floats, slopes: Floats) -> TangentPoints:
        """Multipliers from near-optimal scores, and the slopes of the unweighted loss there."""
        return TangentPoints(scores, slopes=slopes)

    def _shifted(self, points: TangentPoints, shift: Any, proven: bool = True) -> Planes:
        return self.whole.near(points.scores + shift, points.smoothness).planes(proven)

    def repair(self, multipliers: TangentPoints, balanced: bool) -> Mixture | None:
        """The planes at a `TangentPoints`."""
        scores, smoothness, wanted, layers = multipliers
        if not smoothness.mu >= 0 or not np.isfinite(scores).all():
            return None
        shifted = partial(self._shifted, multipliers)
        if wanted is not None:
            planes = matched(shifted, scores, wanted, multipliers.radius)
        else:
            planes = self._layered(layers) if layers else shifted(0.0)
        if not np.isfinite(planes.offsets).all():
            return None
        mixture = Mixture(multipliers, planes)
        if not balanced:
            return mixture
        return self._mixed(mixture, np.ones((len(scores), 1)), np.zeros((scores.shape[1], 1)))

    def _mixed(self, mixture: Mixture, basis: Floats, goal: Floats) -> Mixture:
        points, planes = mixture[:2]
        shifted, radius = partial(self._shifted, points), points.smoothness.mu + points.radius
        return Mixture(points, steered(planes, shifted, radius, self.costs, basis, goal))

    def steer(self, multipliers: Mixture, basis: Floats, change: Floats) -> Mixture:
        """Nearby multipliers, whose `pull' basis` is greater by `change`."""
        pull = self.reported(multipliers)
        mass = np.abs(pull).sum(axis=1, keepdims=True)
        shares = np.linalg.lstsq(basis.T @ (mass * basis), change.T)[0]
        low = multipliers.low + mass * basis @ shares
        if np.abs(low).mean(axis=1).sum() <= LAST_DIGITS * mass.sum():
            return multipliers._replace(low=low, basis=basis)
        return self._mixed(multipliers, basis, pull.T @ basis + change)

    def reported(self, multipliers: Mixture) -> Floats:
        """Each row's pull, `-C u_i slope_i`."""
        return -self.costs[:, None] * multipliers.planes.slopes

    def minorant(self, multipliers: Mixture | None, precise: bool = False) -> Minorant | None:
        """The weighted sum of the rows' planes."""
        if multipliers is None:
            return None
        (points, planes, low, basis), pull = multipliers, self.reported(multipliers)
        mass = np.abs(pull).sum(axis=1) * (1 + gamma(pull.shape[1]))
        floor, tilts = self._flat if self._is_flat_cheap or points.slopes is not None else NO_FLOOR
        # From t = 1 / 2, the floor's tilt can count as an error in the pull.
        errors = (self.costs * (planes.errors + tilts) + gamma(2) * mass) * (1 + gamma(4))
        offset, least = self._below(planes.offsets), 0.5 * np.any(tilts)
        plain = Minorant(
            offset, pull, mass, errors, floor, low=0 * pull if precise else None, least=least
        )
        return (precise and basis is not None and self._pinned(plain, low, basis)) or plain

    def _pinned(self, plain: Minorant, low: Floats, basis: Floats) -> Minorant | None:
        """A minorant whose pull on the basis is exactly that of `pull + low`, if spares prove one.

        A blind loss's pulls all sum to zero in each row. So must this, and the last class follows.
        """
        pull, K = plain.pull, plain.pull.shape[1]
        error = 0 * plain.error
        if self._is_blind:
            low = low - column_sums(np.hstack([pull, low]).T).value[:, None] / K
            sums = column_sums(np.hstack([pull, low]).T)
            error = up(np.abs(sums.value) + sums.error)
        doubts = up(plain.error + np.abs(low).sum(axis=1) + error, K)

        def planes_at(series: Iterator[Floats]) -> Iterator[Planes]:
            for scores in series:
                yield self.whole.near(np.pad(scores, ((0, 0), (0, int(self._is_blind))))).planes()

        spares = surrounding(
            planes_at, self.costs, basis, pull[:, : K - self._is_blind], doubts, len(pull)
        )
        net = up(doubts @ np.abs(basis).sum(axis=1), basis.size)
        mass = up((plain.mass + doubts).sum(), len(pull))
        moved, lowered, shrunk = spares.cost(net, plain.offset)
        if len(spares.flat) or moved == math.inf:
            return None
        hidden = Hidden(basis, up(doubts.sum() + moved + shrunk * mass, len(pull)))
        return plain._replace(
            offset=-up(lowered - plain.offset), error=error, low=low, hidden=hidden
        )

    @cached_property
    def _is_blind(self) -> bool:
        blocks = self.each_kind.near(np.zeros(self.each_kind.shape)).blocks
        return self.centred or all(block.is_blind() for block in blocks)

    def rebalancing(self, net: float, offset: float) -> Rebalancing:
        """An imbalance is made up by the spares."""
        return self.spares.cost(net, offset)

    @cached_property
    def spares(self) -> Spares:
        """For a free intercept: planes where all the rows of a kind have the same scores."""
        (count, K), terms = self.each_kind.shape, 2 * len(self.kinds)
        costs: Any = np.bincount(self.kinds, self.costs)
        centres = within_reach(self._minimisers)

        def planes_at(series: Iterator[Floats]) -> Iterator[Planes]:
            while some := list(islice(series, self.batch.shape[0] // count)):
                scores = np.vstack([centres + move for move in some])
                planes = self.batch.on(np.arange(len(scores)) % count, scores, _stacked_planes)
                yield from map(Planes.of, np.split(planes, len(some)))

        no_pull = np.zeros((count, K))
        return surrounding(planes_at, costs, np.ones((count, 1)), no_pull, no_pull[:, 0], terms)

    @cached_property
    def _steepness(self) -> float:
        slopes = self.each_kind.near(np.zeros(self.each_kind.shape)).slopes
        return float(np.mean(np.abs(np.where(np.isfinite(slopes), slopes, 0.0)).sum(axis=1)))

    @cached_property
    def resolution(self) -> float:  # type: ignore[override]
        """The rounding of the risk at scores of zero, and of a plane that touches it there."""
        zeros = np.zeros(self.each_kind.shape)
        errors = self.each_kind.near(zeros).errors(zeros)
        return 4 * float(self.costs @ np.where(errors < np.inf, errors, 0.0)[self.kinds])

    @property
    def is_least_at_zero(self) -> bool:
        """Whether scores of zero seem to minimise the risk, so that zero weights are optimal."""
        at_zero = self.each_kind.near(np.zeros(self.each_kind.shape)).values
        return float(self.costs @ at_zero[self.kinds]) <= self.baseline + self.resolution

    @cached_property
    def baseline(self) -> float:
        """About the least value of the risk: where a gap is measured from, whatever is added."""
        trials = np.zeros(self.each_kind.shape), self._minimisers
        least = np.minimum(*(self.each_kind.near(scores).values for scores in trials))
        return float(self.costs @ least[self.kinds])

    @cached_property
    def _minimisers(self) -> Floats:
        """For each kind of row, scores at which its loss is about least."""
        shape, smooth = self.each_kind.shape, Smoothness(1e-2)

        def value_and_slope(flat: Floats) -> tuple[float, Floats]:
            near = self.each_kind.near(flat.reshape(shape), smooth)
            return near.values.sum(), np.nan_to_num(near.slopes.ravel())

        with np.errstate(all="ignore"):
            limits = {"maxfun": 30, "ftol": 0.0}
            start = np.zeros(math.prod(shape))
            found = minimize(value_and_slope, start, method="L-BFGS-B", jac=True, options=limits)
        return np.asarray(found.x.reshape(shape))

    @property
    def floor(self) -> float:  # type: ignore[override]
        """A number below the risk, or -inf if none is quick to find."""
        floor, tilts = self._flat if self._is_flat_cheap else NO_FLOOR
        return -math.inf if np.any(tilts) else floor

    @property
    def _is_flat_cheap(self) -> bool:
        return self.each_kind.shape[0] <= FEW_KINDS or self._non_negative

    @property
    def _non_negative(self) -> bool:
        return all(block.tape.non_negative for block in self.whole.blocks)

    @cached_property
    def _flat(self) -> tuple[float, Any]:
        """The height of a mixture of tangents with no slope but rounding; and each row's tilt."""
        if self._non_negative:
            return 0.0, 0.0
        zeros = np.zeros(self.each_kind.shape)
        for radius in FLOOR_RADII:
            flat = matched(
                lambda s: self.each_kind.near(zeros + s).planes(), zeros, zeros, radius, 0.0
            )
            tilts = np.abs(flat.slopes).sum(axis=1) + flat.errors
            if tilts.max() <= TILT * self._steepness and np.isfinite(flat.offsets).all():
                return self._below(flat.offsets[self.kinds]), tilts[self.kinds]
        return NO_FLOOR


def _stacked_planes(near: Nearby) -> Floats:
    return np.column_stack(near.planes())
