"""What groups of patches and of cubes share: choosing the nearest, and the ridge regression.

A group is the first `count` of `rows`, and its mean is kept in the last.
"""

import numpy as np

from sparsecli.kernels.blocks import PATCH_AREA, Array, Real, multiply
from sparsecli.kernels.vectors import at, if_greater, lanes, load, reduce_sum, splat, store
from sparsecli.runtime.compiling import inlined

# Groups, and so the rows of their Gram matrix, are no longer than a patch.
ROW = PATCH_AREA
_ROUNDING = np.float32(4e-6)


@inlined
def find_bound(distances: Array, size: int, bound: Real) -> Real:
    """Return a distance below which lie `size` patches, or slightly fewer. `bound` is a guess."""
    low, high, factor = np.float32(0), np.float32(np.inf), np.float32(1.25)
    for _ in range(64):
        counts = splat(distances, 0)
        for place in range(0, distances.size, lanes(distances)):
            counts += if_greater(bound, load(distances, place), 1, 0)
        count = reduce_sum(counts)
        if count > size:
            high = bound
        elif count > size - size // 8 - 1:
            return bound
        else:
            low = bound
        if low > 0 and high < np.inf:
            bound = np.sqrt(low) * np.sqrt(high)
        else:
            bound = bound / factor if count > size else bound * factor
            factor = min(factor * factor, np.float32(16))
    return low


@inlined
def _centre(rows: Array, count: int) -> None:
    for lane in range(0, ROW, lanes(rows)):
        mean = splat(rows, 0)
        for row in range(count):
            mean += load(rows, row * ROW + lane)
        mean *= 1 / count
        for row in range(count):
            store(rows, row * ROW + lane, load(rows, row * ROW + lane) - mean)
        store(rows, ROW * ROW + lane, mean)


@inlined
def _cholesky_solve(gram: Array, count: int, ridge: float, rows: Array, out: Array) -> Real:
    """Set `out` to `(gram + ridge·I)⁻¹ rows`. Return roughly the fit's degrees of freedom."""
    degrees_of_freedom = np.float32(0)
    for row in range(count):
        inverse = np.float32(0)
        # The vector that holds the pivot goes first.
        for turn in range(0, ROW, lanes(rows)):
            lane = (row // lanes(rows) * lanes(rows) + turn) % ROW
            upper = load(gram, row * ROW + lane)
            right = load(rows, row * ROW + lane)
            for earlier in range(row):
                weight = at(gram, earlier * ROW + row)
                upper -= load(gram, earlier * ROW + lane) * weight
                right -= load(out, earlier * ROW + lane) * weight
            if turn == 0:
                store(gram, row * ROW + lane, upper)
                pivot = max(gram[row, row], np.float32(0)) + ridge
                inverse = np.float32(1) / np.sqrt(pivot)
                degrees_of_freedom += np.float32(1) - ridge / pivot
            store(gram, row * ROW + lane, upper * inverse)
            store(out, row * ROW + lane, right * inverse)
        gram[row, row] = inverse
    for row in range(count - 1, -1, -1):
        for lane in range(0, ROW, lanes(rows)):
            right = load(out, row * ROW + lane)
            for later in range(count - 1, row, -1):
                right -= load(out, later * ROW + lane) * at(gram, row * ROW + later)
            store(out, row * ROW + lane, right * gram[row, row])
    return degrees_of_freedom


@inlined
def regress_group(
    guides: Array,
    rows: Array,
    count: int,
    ridge: float,
    gain: float,
    window: Array,
    columns: Array,
    gram: Array,
) -> None:
    """Turn the noisy `rows` Y into `Y − gain · (XXᵀ + ridge·I)⁻¹ Y`, where X is `guides`.

    Both are centred first. The result is tapered by `window` and weighted, and the last of
    `columns` is left with those weights.
    """
    _centre(guides, count)
    _centre(rows, count)
    for row in range(count):
        for pixel in range(ROW):
            columns[pixel, row] = at(guides, row * ROW + pixel)
    multiply(guides, columns[:ROW], gram, count, False, False)
    energy = np.float32(0)
    solved = guides
    for row in range(count):
        energy += gram[row, row]
    weight = np.float32(1) / (
        1 + _cholesky_solve(gram, count, ridge + _ROUNDING * energy, rows, solved)
    )
    for lane in range(0, ROW, lanes(rows)):
        taper = load(window, lane) * weight
        mean = load(rows, ROW * ROW + lane)
        store(columns, ROW * ROW + lane, taper)
        for place in range(lane, count * ROW, ROW):
            store(rows, place, (load(rows, place) - load(solved, place) * gain + mean) * taper)
