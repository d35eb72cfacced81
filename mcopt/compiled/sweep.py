"""A sweep of coordinate ascent over the working set that a scan chose.

Rows that are nearly equal undo each other's steps, so their multipliers creep. On text a hundredth
of the rows soon make nearly all of the progress. So a sweep ends by going back to the *busy* rows,
whose steps gained much more than the mean, for as long as they do.
"""

from ..arrays import Floats, Ints
from .compiler import inline, subroutine
from .pairs import add_pull, ascend_alone, ascend_block, contrast_scores, lone_contrast
from .rows import Rows, row_prefetch, whole
from .simplex import ascend_simplex, index
from .table import LOGISTIC
from .workspace import Progress, Workspace

BLOCK, CACHED = 8, 1000  # past this many entries they are shuffled in blocks, for the cache
BUSY = 3.0  # times the mean gain
MULTIPLIER = 6364136223846793005  # of the shuffles' generator: Knuth's, for a modulus of 2^64


@inline
def shuffle(items: Ints, progress: Progress) -> None:
    """Fisher and Yates's shuffle, on the high 31 bits of a multiplicative generator."""
    state = progress.random
    for i in range(len(items)):
        state *= MULTIPLIER
        j = ((state >> 33) & 0x7FFFFFFF) * (i + 1) >> 31
        items[i], items[j] = items[j], items[i]
    progress.random = state


@inline
def sweep(X: Rows, room: Workspace, progress: Progress, metric: Floats, U: Floats) -> float:
    """Visit every entry, and then the busy ones. Returns the visits for each entry, at most 3."""
    count, gain = progress.entries, room.values.gain
    size = whole(BLOCK if count > CACHED else 1)
    blocks = room.order[: (count + size - 1) // size]
    for place in range(len(blocks)):
        blocks[place] = place * size
    shuffle(blocks, progress)  # the scan has shuffled the entries within them
    visits, busy = 0, 0.0
    while len(blocks) and visits < 2 * count:
        gained = visit(X, room, blocks, size, count, metric, U)
        if not visits:
            busy, size, blocks = BUSY * gained / count, whole(1), room.order[:count]
            for r in range(count):
                blocks[r] = r
        visits, kept = visits + len(blocks), 0
        for r in blocks:  # in the same order each time, so that rivals take turns
            blocks[kept], kept = r, kept + (gain[r] > busy)
        blocks = blocks[:kept]
    progress.passes += visits / len(room.order)
    return visits / max(count, 1)


@subroutine
def visit(
    X: Rows, room: Workspace, blocks: Ints, size: int, count: int, metric: Floats, U: Floats
) -> float:
    """Step on `size` entries from the start of each block. Returns their total gain."""
    rows, gained = room.pairs.rows, 0.0
    for place in range(len(blocks)):
        begin, following = blocks[place], blocks[min(place + 1, len(blocks) - 1)]
        for r in range(begin, min(begin + size, count)):
            row_prefetch(X, rows[index(min(following + r - begin, count - 1))])
            gain = _ascend(X, room, r, metric, U) / room.values.step[index(r)]
            room.values.gain[index(r)] = gain
            gained += gain
    return gained


@inline
def _ascend(X: Rows, room: Workspace, r: int, metric: Floats, U: Floats) -> float:
    """Maximise the dual over entry r's multipliers. Returns the square of their change."""
    if room.simplex:
        return ascend_simplex(X, room, r, metric, U)
    pairs, values, K = room.pairs, room.values, len(room.everyone)
    first, end = pairs.starts[r], pairs.starts[r + 1]
    if end - first == 1 and not pairs.centred and pairs.power != LOGISTIC:
        v = lone_contrast(X, pairs.rows[r], pairs.plus[first], pairs.minus[first], K, U)
        v, a = values.target[first] - v, values.alpha[first]
        values.alpha[first] = new = ascend_alone(X, pairs, r, K, values.step[r], v, a, metric, U)
        return (new - a) ** 2  # type: ignore[no-any-return]
    z, square = room.space[0, : end - first], 0.0
    contrast_scores(X, pairs, r, U, room.scores, z)
    for j in range(len(z)):
        z[j] = values.target[first + j] - z[j]
    ascend_block(pairs, r, K, values.step[r], z, values.alpha[first:end], room.space[1])
    add_pull(X, pairs, r, z, metric, room.pull, U)
    for change in z:
        square += change * change
    return square
