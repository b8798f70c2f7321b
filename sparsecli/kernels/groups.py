"""Finding similar 8×8 patches, and restoring each group of them by ridge regression."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from sparsecli.kernels.blocks import PATCH_AREA, Array, Real, add_patch, multiply, read_patch
from sparsecli.kernels.simd import (
    LANES,
    PATCH_SIDE,
    at,
    greater_bits,
    if_greater,
    lane_numbers,
    load,
    splat,
    store,
    tagged,
    total,
)
from sparsecli.runtime.compiling import inlined, kernel

# Neighbouring references then share half of their distances.
STRIDE = PATCH_SIDE // 2
# A row of the search window is a whole number of vectors.
WINDOW_WIDTH = 64
# Groups, and so the rows of their Gram matrix, are no longer than a patch.
ROW = PATCH_AREA
_NEARNESS = np.float32(1e-5)
_ROUNDING = np.float32(4e-6)


@inlined
def _advance(plane: Array, top: int, left: int, halves: Array, distances: Array) -> None:
    """Distances to the window's patches, from those of its left half and of these new columns."""
    pitch, radius = plane.shape[1], len(halves) // 2
    centre = (top + radius) * pitch + left + WINDOW_WIDTH // 2
    for down in range(len(halves)):
        for lane in range(0, WINDOW_WIDTH, LANES):
            other, half = (top + down) * pitch + left + lane, splat(0)
            for row in range(PATCH_SIDE):
                for column in range(row * pitch, row * pitch + STRIDE):
                    difference = load(plane, other + column) - at(plane, centre + column)
                    half += difference * difference
            place = down * WINDOW_WIDTH + lane
            # Among equals the nearest wins, and the tags leave no ties at all.
            away = abs(lane_numbers() + (lane - WINDOW_WIDTH // 2)) + (abs(down - radius) + 1)
            store(distances, place, tagged(half + load(halves, place) + away * _NEARNESS, place))
            store(halves, place, half)


@inlined
def _bound_for(distances: Array, size: int, bound: Real) -> Real:
    """A distance below which lie `size` patches, or slightly fewer. Starts from a guess."""
    low, high, leap = np.float32(0), np.float32(np.inf), np.float32(1.25)
    for _ in range(64):
        counts = splat(0)
        for place in range(0, distances.size, LANES):
            counts += if_greater(bound, load(distances, place), 1, 0)
        count = total(counts)
        if count > size:
            high = bound
        elif count > size - size // 8 - 1:
            return bound
        else:
            low = bound
        if low > 0 and high < np.inf:
            bound = np.sqrt(low) * np.sqrt(high)
        else:
            bound = bound / leap if count > size else bound * leap
            leap = min(leap * leap, np.float32(16))
    return low


@inlined
def _read_group(planes: Array, start: int, corners: Array, count: int, rows: Array) -> None:
    """Patches less their mean patch, which goes to the last of `rows`."""
    for row in range(count):
        read_patch(planes, start + corners[row], rows, row * ROW)
    for lane in range(0, ROW, LANES):
        mean = splat(0)
        for row in range(count):
            mean += load(rows, row * ROW + lane)
        mean *= 1 / count
        for row in range(count):
            store(rows, row * ROW + lane, load(rows, row * ROW + lane) - mean)
        store(rows, (len(rows) - 1) * ROW + lane, mean)


@inlined
def _solve(gram: Array, count: int, ridge: float, rows: Array, out: Array) -> Real:
    """`out = (gram + ridge·I)⁻¹ rows` by Cholesky. Returns about the fit's degrees of freedom."""
    freedom = np.float32(0)
    for row in range(count):
        inverse = np.float32(0)
        # The vector that holds the pivot goes first.
        for turn in range(0, ROW, LANES):
            lane = (row // LANES * LANES + turn) % ROW
            upper, right = load(gram, row * ROW + lane), load(rows, row * ROW + lane)
            for earlier in range(row):
                weight = at(gram, earlier * ROW + row)
                upper -= load(gram, earlier * ROW + lane) * weight
                right -= load(out, earlier * ROW + lane) * weight
            if turn == 0:
                store(gram, row * ROW + lane, upper)
                pivot = max(gram[row, row], np.float32(0)) + ridge
                inverse = np.float32(1) / np.sqrt(pivot)
                freedom += np.float32(1) - ridge / pivot
            store(gram, row * ROW + lane, upper * inverse)
            store(out, row * ROW + lane, right * inverse)
        gram[row, row] = inverse
    for row in range(count - 1, -1, -1):
        for lane in range(0, ROW, LANES):
            right = load(out, row * ROW + lane)
            for later in range(count - 1, row, -1):
                right -= load(out, later * ROW + lane) * at(gram, row * ROW + later)
            store(out, row * ROW + lane, right * gram[row, row])
    return freedom


@kernel
def restore_groups(
    noisy: Array, guide: Array, bordered: Array, tops: Array, variances: Array, size: int,
    ridges: Array, gains: Array, window: Array, search: Array, work: Array,
    sums: Array, weights: Array,
) -> None:  # fmt: skip
    """For references in the rows `tops`, add `Y − gain · (XXᵀ + ridge·I)⁻¹ Y` to `sums`.

    X and Y are the centred group in `guide` and in `noisy`. Patches are matched on `bordered`,
    a plane with half a search window of far-off values around it. `variances` scales the ridge
    and the gain of each reference, and skips those where it is 0.
    """
    halves, distances = search[0], search[1]
    rows, columns, gram, solved = work[0], work[1], work[2], work[3]
    channels, height, width = noisy.shape
    corners = np.empty(ROW, np.int64)
    for top in tops:
        bound, reached = np.float32(1), -1
        for left in range(0, width - PATCH_SIDE + 1, STRIDE):
            variance = variances[top // STRIDE, left // STRIDE]
            if not variance:
                continue
            for edge in range(left + STRIDE * (reached == left), left + PATCH_SIDE, STRIDE):
                _advance(bordered, top, edge, halves, distances)
            bound, reached, count = _bound_for(distances, size, bound), left + STRIDE, 0
            for place in range(0, distances.size, LANES):
                bits = greater_bits(bound, load(distances, place))
                while bits:
                    down, across = divmod(place + trailing_zeros(bits), WINDOW_WIDTH)
                    down, across = down - len(halves) // 2, across - WINDOW_WIDTH // 2
                    corners[count] = (top + down) * width + left + across
                    count, bits = count + 1, bits & (bits - 1)
            for channel in range(channels):
                start = channel * height * width
                _read_group(guide, start, corners, count, rows)
                for row in range(count):
                    for pixel in range(ROW):
                        columns[pixel, row] = at(rows, row * ROW + pixel)
                multiply(rows, columns[:ROW], gram, count, False, False)
                energy = np.float32(0)
                for row in range(count):
                    energy += gram[row, row]
                _read_group(noisy, start, corners, count, rows)
                ridge, gain = ridges[channel] * variance, gains[channel] * variance
                freedom = _solve(gram, count, ridge + _ROUNDING * energy, rows, solved)
                weight = np.float32(1) / (1 + freedom)
                for lane in range(0, ROW, LANES):
                    taper, mean = load(window, lane) * weight, load(rows, ROW * ROW + lane)
                    store(columns, ROW * ROW + lane, taper)
                    for place in range(lane, count * ROW, ROW):
                        patch = load(rows, place) - load(solved, place) * gain
                        store(rows, place, (patch + mean) * taper)
                for row in range(count):
                    add_patch(sums, start + corners[row], rows, row * ROW)
                    add_patch(weights, start + corners[row], columns, ROW * ROW)
