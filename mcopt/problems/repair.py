"""Repair a solver's multipliers for a named loss, so that they prove a tight bound.

None of this is trusted: the checker charges whatever fault is left.

A free intercept's bound holds only if no class is pulled on net. Read the multipliers on contrast
`e_j - e_k` as a flow from class j to class k. Any flow is a circulation plus paths from nodes with
a surplus to nodes with a deficit. Removing those paths balances it, only shrinks multipliers (so
they stay feasible), and costs no more than the imbalance times the length of a path.

Under a hinge that cost is of the first order, since most multipliers have a violation. So paths are
first sought along the kinks, where it is of the second.
"""

import numpy as np
from scipy import linalg, sparse

from ..arrays import Floats, Ints
from ..compiled import terms
from ..compiled.compiler import bare_kernel
from ..compiled.proximal import FULL
from ..compiled.table import ABSENT, LOGISTIC, Table
from ..proofs.contrasts import Multipliers
from .listed import Listed

NEGLIGIBLE = 1e-12  # a multiplier this small beside the others is a solver's rounding error
LARGEST = 1e200  # a larger one has diverged, and its sums would overflow
LEAST_ROOM = 1e-4  # a full multiplier moves only if it must, since the caps then shrink the bound
SINGULAR = 1e-13  # the relative curvature below which no multiplier is held to move a direction


def repaired(table: Table, K: int, given: Listed, balanced: bool, norms: Floats) -> Multipliers:
    """`given`, clipped to its feasible set. `norms` are those of the rows of X."""
    a = Multipliers(given.starts, given.columns, given.values.copy(), np.zeros(len(given.values)))
    flows = np.zeros((K + 1, K + 1) if balanced else (0, 0))
    _clip(table, a, flows)
    if balanced and table.power == 1:
        moves, kinks = np.empty((len(a.values), 4), np.int64), np.zeros_like(flows)
        moves = moves[: _free_moves(table, a, moves, kinks)]
        _make_moves(a.values, moves, kept_shares(kinks, surplus(flows, table.centred)))
        _clip(table, a, flows := np.zeros_like(flows))
    if balanced:
        _keep_shares(table, a, kept_shares(flows, surplus(flows, table.centred)))
    if table.power == LOGISTIC:
        return a
    if a.values.min(initial=np.inf) < NEGLIGIBLE * (largest := a.values.max(initial=0.0)):
        rows = rows_of(a)  # a light row, or a long one, needs only a small multiplier
        small, pulls = (
            a.values < NEGLIGIBLE * np.minimum(table.cap[rows], largest),
            a.values * norms[rows],
        )
        a.values[small & (pulls < NEGLIGIBLE * pulls.max())] = 0.0
    return a


def rows_of(a: Multipliers) -> Ints:
    """The row of each multiplier."""
    return np.repeat(np.arange(len(a.starts) - 1), np.diff(a.starts))


def surplus(flows: Floats, centred: bool) -> Floats:
    """What each node must shed.

    The last is the origin of the scores. If they are `centred` the pulls need only be equal.
    """
    outflow, inflow = flows.sum(axis=1), flows.sum(axis=0)
    net: Floats = outflow - inflow
    if centred:
        common = np.clip(np.median(net[:-1]), -inflow[:-1].min(), outflow[:-1].min())
        net[:-1] -= common
        net[-1] += common * (len(net) - 1)
    return net


def kept_shares(flows: Floats, surplus: Floats) -> Floats:
    """The share of each flow that is left once the surplus has gone, in place of the flow."""
    used = flows > 0
    before = flows[used]
    _remove_paths(flows, surplus, *np.empty((2, len(flows)), np.int64))
    flows[used] /= before
    return flows


def steered(table: Table, a: Multipliers, basis: Floats, change: Floats) -> Multipliers:
    """Multiply each multiplier by `1 + z`, so that the K x q `pull' basis` grows by `change`.

    With Z the rows `outer(contrast, basis[i])`, the least `sum a z^2 / room` has `z = room Z y` and
    `Z' diag(a room) Z y = change`, where `room` is the share of its cap that a multiplier has left.
    What a multiplier's last digit cannot hold goes in its correction.
    """
    rows, (K, q) = rows_of(a), change.shape
    ends = np.stack([side[table.line[rows], a.columns] for side in (table.plus, table.minus)], 1)
    entries = basis[rows][:, None] * np.array([[1.0], [-1.0]])
    places = ends[:, :, None].astype(np.int64) * q + np.arange(q)
    starts = 2 * q * np.arange(len(rows) + 1)
    Z = sparse.csr_array((entries.ravel(), places.ravel(), starts), (len(rows), (K + 1) * q))
    nodes = np.kron(np.vstack([np.eye(K), np.full(K, table.centred / K)]), np.eye(q))
    used = np.maximum(a.values, np.bincount(rows, a.values)[rows] / table.top) / table.cap[rows]
    room = np.maximum(1 - used * (table.power != 2), LEAST_ROOM)
    gram = nodes.T @ (Z.T @ (Z * (a.values * room)[:, None])).toarray() @ nodes
    scale = np.divide(1, np.sqrt(abs(gram.diagonal())), np.zeros(K * q), where=gram.diagonal() > 0)
    system = scale * gram * scale[:, None]
    y = scale * linalg.lstsq(system, scale * change.ravel(), SINGULAR, lapack_driver="gelsy")[0]
    z = room * (Z @ (nodes @ y))
    step = a.values * z + a.corrections
    values = a.values + step
    kept = 1 + z > NEGLIGIBLE
    return a._replace(
        values=values * kept, corrections=(step - (values - a.values)) * kept * (z < 1)
    )


@bare_kernel
def _clip(table: Table, a: Multipliers, flows: Floats) -> None:
    """Make the multipliers feasible, and add them up by the classes that they pull apart."""
    for i in range(len(table.line)):
        g, first, end = table.line[i], a.starts[i], a.starts[i + 1]
        for p in range(first, end):
            if not a.values[p] < LARGEST or table.target[g, a.columns[p]] == ABSENT:
                a.values[p] = 0.0
        terms.make_feasible(a.values[first:end], table.cap[i], table.top, table.power)
        for p in range(first, end if len(flows) else first):
            flows[table.plus[g, a.columns[p]], table.minus[g, a.columns[p]]] += a.values[p]


@bare_kernel
def _free_moves(table: Table, a: Multipliers, moves: Ints, flows: Floats) -> int:
    """List the multipliers that are on a kink: each one's place, its heir, and its edge's ends.

    In a row with budget to spare, one can just shrink. In a full row it hands what it loses to the
    one before it, which is like shrinking a flow between their two rivals.
    """
    count = 0
    for i in range(len(table.line)):
        g, full, mass, heir = table.line[i], FULL * table.cap[i], 0.0, -1
        for p in range(a.starts[i], a.starts[i + 1]):
            mass, heir = mass + a.values[p], p if 0 < a.values[p] < full else heir
        for p in range(a.starts[i], a.starts[i + 1]):
            if not 0 < a.values[p] < full:
                continue
            source, sink = table.plus[g, a.columns[p]], table.minus[g, a.columns[p]]
            if mass < table.top * full:
                heir = -1
            elif table.plus[g, a.columns[heir]] == source:
                source = table.minus[g, a.columns[heir]]
            else:
                continue
            moves[count, 0], moves[count, 1] = p, heir
            moves[count, 2], moves[count, 3] = source, sink
            flows[source, sink] += a.values[p]
            count, heir = count + 1, p
    return count


@bare_kernel
def _make_moves(values: Floats, moves: Ints, shares: Floats) -> None:
    for m in range(len(moves)):
        p, heir = moves[m, 0], moves[m, 1]
        lost = values[p] * (1 - shares[moves[m, 2], moves[m, 3]])
        values[p] -= lost
        if heir >= 0:
            values[heir] += lost


@bare_kernel
def _keep_shares(table: Table, a: Multipliers, shares: Floats) -> None:
    for i in range(len(table.line)):
        g = table.line[i]
        for p in range(a.starts[i], a.starts[i + 1]):
            a.values[p] *= shares[table.plus[g, a.columns[p]], table.minus[g, a.columns[p]]]


@bare_kernel
def _remove_paths(flows: Floats, surplus: Floats, distance: Ints, queue: Ints) -> None:
    """Push and relabel: cancelling flow on an edge hands a surplus one step nearer a deficit."""
    nodes, pushed = len(flows), True
    while pushed:
        head, tail, pushed = 0, 0, False
        for k in range(nodes):
            distance[k], queue[tail] = 0 if surplus[k] < 0 else nodes, k
            tail += surplus[k] < 0
        while head < tail < nodes:  # breadth first, against the flow
            k, head = queue[head], head + 1
            for j in range(nodes):
                if distance[j] == nodes and flows[j, k] > 0:
                    distance[j], queue[tail], tail = distance[k] + 1, j, tail + 1
        for j in queue[:tail][::-1]:
            for k in range(nodes if surplus[j] > 0 else 0):
                amount = min(surplus[j], flows[j, k], -surplus[k] if distance[k] == 0 else np.inf)
                if distance[k] < distance[j] and amount > 0:
                    flows[j, k] -= amount
                    surplus[j], surplus[k], pushed = surplus[j] - amount, surplus[k] + amount, True
