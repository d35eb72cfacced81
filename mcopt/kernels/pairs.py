"""A packed list of (example, contrast) pairs, and its products with the weights."""

from typing import NamedTuple

from .compiler import inline
from .rows import Floats, Ints, Rows, row_scores, row_update
from .terms import set_origin, spread_origin


class Pairs(NamedTuple):
    """Entry r is example `rows[r]`, with the pairs `starts[r] : starts[r + 1]`.

    They touch the classes `classes[class_starts[r] : class_starts[r + 1]]`. `top[r]` is what is
    left of the example's budget once its other contrasts have taken theirs.
    """

    rows: Ints
    starts: Ints
    class_starts: Ints
    top: Ints
    cap: Floats
    plus: Ints
    minus: Ints
    classes: Ints
    power: int
    centred: bool


@inline
def contrast_scores(X: Rows, pairs: Pairs, r: int, W: Floats, s: Floats, out: Floats) -> None:
    """`out = M W x` for entry r. `s` is scratch for K + 1 scores."""
    classes = pairs.classes[pairs.class_starts[r] : pairs.class_starts[r + 1]]
    row_scores(X, pairs.rows[r], W, classes, s)
    set_origin(s, pairs.centred)
    first = pairs.starts[r]
    for j in range(len(out)):
        out[j] = s[pairs.plus[first + j]] - s[pairs.minus[first + j]]


@inline
def add_pull(X: Rows, pairs: Pairs, r: int, a: Floats, pull: Floats, W: Floats) -> None:
    """`W += M' a x'` for entry r. `pull` is scratch for K + 1 classes, and stays zero."""
    first, moved = pairs.starts[r], False
    for j in range(len(a)):
        if a[j] != 0.0:
            pull[pairs.plus[first + j]] += a[j]
            pull[pairs.minus[first + j]] -= a[j]
            moved = True
    if moved:
        spread_origin(pull, pairs.centred)
        classes = pairs.classes[pairs.class_starts[r] : pairs.class_starts[r + 1]]
        row_update(X, pairs.rows[r], W, classes, pull)
        for k in classes:
            pull[k] = 0.0
