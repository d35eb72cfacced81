"""The compiled loops behind a Gram matrix. The proofs rely on their error bounds, so none reorders.

A value does not depend on the block that it is computed in, or on the order of its two rows.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ...arrays import Floats, Ints
from ...compiled.compiler import array_data, fused, kernel, strict
from ...compiled.lanes import LANES, fma, load, splat, store

TILE = 2 * LANES  # rows that are multiplied at once by each of four others
PACKED = 2**15  # values in the tiles that are used at once: a quarter of a second-level cache
TERMS = 4  # of a product, that are added plainly before their sum is compensated
CANCELLING = 8  # sparse rows' distance comes from their product unless that loses this factor
EXP_ROUNDINGS = 4  # `exponentials` is off by at most so many units of rounding of 1
NEGLIGIBLE = -100.0  # a lower exponent gives zero, so that no product is a slow subnormal
_TAYLOR = tuple(1 / math.factorial(k) for k in range(13, -1, -1))  # leaves 5e-18 on |r| < 0.35
_LOG2_HIGH, _LOG2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest integer in a double's last bits


@fused
def exponentials(values: Floats, factor: float) -> None:
    """`exp(factor values)` in place, for exponents <= 0. Unlike the C library's, it vectorises."""
    for i in range(len(values)):
        x = factor * values[i]
        rounded = x * math.log2(math.e) + _ROUNDER
        k = rounded - _ROUNDER
        r, series = x - k * _LOG2_HIGH - k * _LOG2_LOW, 0.0
        for coefficient in _TAYLOR:
            series = series * r + coefficient
        power = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
        values[i] = series * power if x > NEGLIGIBLE else 0.0


@fused
def finish(values: Floats, radial: bool, gamma: float, degree: int, coef0: float) -> None:
    """From squared distances, or from products, to the kernel's values."""
    if radial:
        exponentials(values, -gamma)
        return
    for i in range(len(values)):
        base = result = gamma * values[i] + coef0
        for _ in range(degree - 1):
            result *= base
        values[i] = result


@strict
def _minus(left: Any, right: Any) -> Any:
    return fma(splat(-1.0), right, left)


@strict
def _plus(left: Any, right: Any) -> Any:
    return fma(splat(1.0), right, left)


@strict
def _term(sums: Any, value: float, packed: Floats, place: int, radial: bool) -> Any:
    """Add one feature's share to a row's squared distances from a tile, or to its products."""
    x, low, high = splat(value), load(packed, place, LANES), load(packed, place + LANES, LANES)
    if radial:
        low, high = _minus(low, x), _minus(high, x)
        return fma(low, low, sums[0]), fma(high, high, sums[1])
    return fma(low, x, sums[0]), fma(high, x, sums[1])


@strict
def _put(out: Floats, first: int, sums: Any) -> None:
    store(out, first, len(out) - first, sums[0])
    if len(out) > first + LANES:
        store(out, first + LANES, len(out) - first - LANES, sums[1])


@strict
def _four_rows(X: Floats, rows: Any, packed: Floats, first: int, radial: bool) -> Any:
    a = b = c = d = splat(0.0), splat(0.0)
    xa, xb, xc, xd = X[rows[0]], X[rows[1]], X[rows[2]], X[rows[3]]
    for f in range(X.shape[1]):
        place = first + f * TILE
        a, b = _term(a, xa[f], packed, place, radial), _term(b, xb[f], packed, place, radial)
        c, d = _term(c, xc[f], packed, place, radial), _term(d, xd[f], packed, place, radial)
    return a, b, c, d


@fused
def pack(X: Floats, rows: Ints, packed: Floats) -> None:
    """Lay rows out in tiles, each of them feature by feature."""
    d = X.shape[1]
    for b in range(len(rows)):
        row, tile = X[rows[b]], packed[b // TILE * TILE * d + b % TILE :]
        for f in range(d):
            tile[f * TILE] = row[f]


@fused
def _against_tiles(
    X: Floats,
    left: Ints,
    packed: Floats,
    start: int,
    end: int,
    out: Floats,
    firsts: Ints,
    formula: Any,
) -> None:
    """Fill `start:end` of the lines that begin at `out[firsts]`, from `left` and the packed rows.

    Distances are summed directly, so neither an offset nor an outlier costs them a digit.
    """
    d, last = X.shape[1], len(left) - 1
    for a in range(0, len(left), 4):
        four = a, min(a + 1, last), min(a + 2, last), min(a + 3, last)
        rows = left[four[0]], left[four[1]], left[four[2]], left[four[3]]
        first, second = out[firsts[four[0]] :][start:end], out[firsts[four[1]] :][start:end]
        third, fourth = out[firsts[four[2]] :][start:end], out[firsts[four[3]] :][start:end]
        for b in range(0, end - start, TILE):
            if formula[0]:  # each call compiles to a loop without the test
                sums = _four_rows(X, rows, packed, b * d, True)
            else:
                sums = _four_rows(X, rows, packed, b * d, False)
            _put(first, b, sums[0])
            _put(second, b, sums[1])
            _put(third, b, sums[2])
            _put(fourth, b, sums[3])
        for line in range(a, four[3] + 1):
            finish(out[firsts[line] :][start:end], *formula)


@fused
def span(d: int) -> int:
    """The rows whose tiles stay in the processor's cache while others pass by."""
    return max(PACKED // (TILE * d), 1) * TILE


@fused
def dense_block(
    X: Floats, left: Ints, right: Ints, out: Floats, firsts: Ints, packed: Floats, formula: Any
) -> None:
    """`out[firsts[a] + b] = k(X[left[a]], X[right[b]])`. `packed` is scratch for a span."""
    step = span(X.shape[1])
    for start in range(0, len(right), step):
        pack(X, right[start : start + step], packed)
        _against_tiles(X, left, packed, start, min(start + step, len(right)), out, firsts, formula)


@fused
def group_block(
    X: Floats, left: Ints, tiles: Floats, length: int, out: Floats, firsts: Ints, formula: Any
) -> None:
    """`dense_block`, against so many rows that are packed already."""
    d = X.shape[1]
    for start in range(0, length, span(d)):
        end = min(start + span(d), length)
        _against_tiles(X, left, tiles[start * d :], start, end, out, firsts, formula)


@intrinsic  # type: ignore[untyped-decorator]
def _fetch_and_add(_: Any, array: Any, place: Any, amount: Any) -> Any:
    """Add to an integer in an array, in one step that other threads see after earlier ones."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = array_data(context, builder, signature.args[0], arguments[0])
        return builder.atomic_rmw(
            "add", builder.gep(start, [arguments[1]]), arguments[2], "seq_cst"
        )

    return types.int64(array, types.int64, types.int64), emit


@fused
def claim(asked: Ints, count: int) -> int:
    """The place of room for so many values, which is the total that any thread has asked for."""
    return _fetch_and_add(asked, 0, count)  # type: ignore[no-any-return]


@fused
def make_lines(maker: Any, kept: Floats, places: Ints, g: int, rows: Ints) -> bool:
    """Give `places` the lines of `rows` against group g. False if there is no room for them."""
    length, count, shared = maker.lengths[g], 0, 0  # the last has a bit for each new line
    new, firsts = maker.spare[0], maker.spare[1]
    for j in rows:
        if places[g, j] < 0 <= maker.places[g, j]:
            places[g, j] = maker.places[g, j]
        elif places[g, j] < 0:
            is_shared = maker.kinds[j] == maker.group_kinds[g]
            first = claim(maker.asked, length) if is_shared else 0
            if not is_shared or first + length > maker.asked[1]:
                is_shared, first = False, claim(maker.own_asked, length)
                if first + length > maker.own_asked[1]:
                    return False
            new[count], firsts[count], count = j, first, count + 1
            shared |= is_shared << count
    group_block(
        maker.X, new[:count], maker.tiles[maker.starts[g] :], length, kept, firsts, maker.formula
    )
    claim(maker.asked, 0)  # a fence: the values must be seen before their places are
    for k in range(count):
        places[g, new[k]] = firsts[k]
        if shared >> k + 1 & 1:
            maker.places[g, new[k]] = firsts[k]
    return True


@fused
def sparse_block(
    X: Any, left: Ints, right: Ints, out: Floats, firsts: Ints, packed: Floats, formula: Any
) -> None:
    """`dense_block` for `X = (values, columns, starts, squared norms)`. `packed` stays zero."""
    values, columns, starts, squares = X
    for first in range(0, len(right), TILE):
        _scatter(X, right[first : first + TILE], packed, 1.0)
        for a in range(len(left)):
            sums = splat(0.0), splat(0.0)
            for p in range(starts[left[a]], starts[left[a] + 1]):
                sums = _term(sums, values[p], packed, columns[p] * TILE, False)
            _put(out[firsts[a] :][: len(right)], first, sums)
        _scatter(X, right[first : first + TILE], packed, 0.0)
    for a in range(len(left)):
        line = out[firsts[a] :][: len(right)]
        for b in range(len(right) if formula[0] else 0):
            both = squares[left[a]] + squares[right[b]]
            line[b] = both - 2 * line[b]
            if line[b] * CANCELLING < both:
                line[b] = _distance(X, left[a], right[b])
        finish(line, *formula)


@strict
def _scatter(X: Any, rows: Ints, packed: Floats, factor: float) -> None:
    values, columns, starts, _ = X
    for b in range(len(rows)):
        for p in range(starts[rows[b]], starts[rows[b] + 1]):
            packed[columns[p] * TILE + b] = factor * values[p]


@strict
def _distance(X: Any, i: int, j: int) -> float:
    """The squared distance of two sparse rows, term by term."""
    values, columns, starts, _ = X
    p, q, result = starts[i], starts[j], 0.0
    while p < starts[i + 1] or q < starts[j + 1]:
        first = q == starts[j + 1] or (p < starts[i + 1] and columns[p] <= columns[q])
        second = p == starts[i + 1] or (q < starts[j + 1] and columns[q] <= columns[p])
        result += ((values[p] if first else 0.0) - (values[q] if second else 0.0)) ** 2
        p, q = p + first, q + second
    return result


@strict
def given_block(
    G: Floats, left: Ints, right: Ints, norms: Floats, out: Floats, lines: Ints
) -> bool:
    """`out[lines] = G[left, right]`. False if a value is above the product of its rows' norms."""
    fits = True
    for a in range(len(left)):
        source, line, norm = G[left[a]], out[lines[a]], norms[left[a]]
        for b in range(len(right)):
            j = np.uint64(right[b])
            line[b] = source[j]
            fits &= abs(line[b]) <= norm * norms[j]
    return fits


@strict
def asymmetry(G: Floats, norms: Floats) -> float:
    """The largest `|G_ij - G_ji|`, over the product of the rows' norms."""
    worst = 0.0
    for first in range(0, len(G), TILE):  # a band of rows uses all of each cache line of a column
        for j in range(first, len(G)):
            for i in range(first, min(first + TILE, j)):
                if G[i, j] != G[j, i]:
                    worst = max(worst, abs(G[i, j] - G[j, i]) / norms[i] / norms[j])
    return worst


@strict
def add_lines(kept: Floats, fresh: Floats, places: Ints, coef: Floats, sums: Floats) -> None:
    """Add `coef[j, k]` times line j to `sums[0, k]`, and what rounding loses to `sums[1, k]`.

    Line j starts at `kept[places[j]]`, or at `fresh[~places[j]]` if that place is negative.
    """
    for k in range(coef.shape[1]):
        weights, high, low, j = coef[:, k], sums[0, k], sums[1, k], -1
        while j < len(places):
            j, wa, a = _next_line(kept, fresh, places, weights, j)
            j, wb, b = _next_line(kept, fresh, places, weights, j)
            j, wc, c = _next_line(kept, fresh, places, weights, j)
            j, wd, d = _next_line(kept, fresh, places, weights, j)
            for i in range(0, len(high) if wa else 0, LANES):
                count = len(high) - i
                term = fma(splat(wa), load(a, i, count), splat(0.0))
                term = fma(splat(wb), load(b, i, count), term)
                term = fma(splat(wc), load(c, i, count), term)
                term = fma(splat(wd), load(d, i, count), term)
                before = load(high, i, count)
                after = _plus(before, term)
                part = _minus(after, before)  # Knuth's two-sum
                lost = _plus(_minus(before, _minus(after, part)), _minus(term, part))
                store(high, i, count, after)
                store(low, i, count, _plus(load(low, i, count), lost))


@strict
def _next_line(kept: Floats, fresh: Floats, places: Ints, weights: Floats, j: int) -> Any:
    """The next line after j with a weight; past the end, the first line with none."""
    j += 1
    while j < len(places) and weights[j] == 0:
        j += 1
    place, weight = (places[j], weights[j]) if j < len(places) else (places[0], 0.0)
    return j, weight, kept[place:] if place >= 0 else fresh[~place:]


@kernel
def gather(
    kept: Floats, places: Ints, left: Ints, right: Ints, groups: Ints, ranks: Ints, out: Floats
) -> Ints:
    """Fill the lines of `G[left, right]` that the cache holds, and return the others' numbers."""
    missing, count = np.empty(len(left), np.int64), 0
    ends, within = np.empty(len(right), np.int64), np.empty(len(right), np.uint64)
    runs = 0  # of columns in one group
    for b in range(len(right)):
        runs += b == 0 or groups[right[b]] != groups[right[b - 1]]
        ends[runs - 1], within[b] = b + 1, ranks[right[b]]
    for a in range(len(left)):
        first = 0
        for run in range(runs):
            end = ends[run]
            place = places[groups[right[first]], left[a]]
            if place < 0:
                missing[count] = a
                count += 1
                break
            line = kept[place:]
            target, sources = out[a][first:end], within[first:end]
            for b in range(len(target)):
                target[b] = line[sources[b]]
            first = end
    return missing[:count]
