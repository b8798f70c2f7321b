"""Finding similar 8×8 patches, and restoring each group of them by ridge regression."""

import numpy as np

from sparsecli.kernels.blocks import PATCH_SIDE, Array, add_patch, read_patch
from sparsecli.kernels.ridge import ROW, find_bound, regress_group
from sparsecli.kernels.vectors import (
    MAX_INDICES,
    at,
    greater_bits,
    lane_numbers,
    lanes,
    load,
    splat,
    store,
    tag_indices,
    trailing_zeros,
)
from sparsecli.runtime.compiling import inlined, kernel

# Neighbouring references then share half of their distances.
STRIDE = PATCH_SIDE // 2
# A row of the search window is a whole number of vectors.
WINDOW_WIDTH = 64
_NEARNESS = np.float32(1e-5)


@inlined
def _update_distances(plane: Array, top: int, left: int, halves: Array, distances: Array) -> None:
    """Set the `distances` to the window's patches, from their left `halves` and new columns."""
    pitch = plane.shape[1]
    radius = len(halves) // 2
    centre = (top + radius) * pitch + left + WINDOW_WIDTH // 2
    for down in range(len(halves)):
        for lane in range(0, WINDOW_WIDTH, lanes(plane)):
            other = (top + down) * pitch + left + lane
            half = splat(plane, 0)
            for row in range(PATCH_SIDE):
                for column in range(row * pitch, row * pitch + STRIDE):
                    difference = load(plane, other + column) - at(plane, centre + column)
                    half += difference * difference
            place = down * WINDOW_WIDTH + lane
            # Among equals the nearest wins, and the tags leave no ties at all.
            away = abs(lane_numbers(plane) + (lane - WINDOW_WIDTH // 2)) + (abs(down - radius) + 1)
            distance = half + load(halves, place) + away * _NEARNESS
            store(distances, place, tag_indices(distance, place, MAX_INDICES))
            store(halves, place, half)


@kernel
def restore_groups(
    noisy: Array,
    guide: Array,
    bordered: Array,
    tops: Array,
    variances: Array,
    size: int,
    ridges: Array,
    gains: Array,
    window: Array,
    search: Array,
    work: Array,
    sums: Array,
    weights: Array,
) -> None:
    """For references in the rows `tops`, add `Y − gain · (XXᵀ + ridge·I)⁻¹ Y` to `sums`.

    X and Y are the centred group in `guide` and in `noisy`. Patches are matched on `bordered`,
    a plane with half a search window of far-off values around it. `variances` scales the ridge
    and the gain of each reference, and skips those where it is 0.
    """
    halves, distances = search[0], search[1]
    guides, rows, columns, gram = work[0], work[1], work[2], work[3]
    channels, height, width = noisy.shape
    corners = np.empty(ROW, np.int64)
    for top in tops:
        bound = np.float32(1)
        reached = -1
        for left in range(0, width - PATCH_SIDE + 1, STRIDE):
            variance = variances[top // STRIDE, left // STRIDE]
            if not variance:
                continue
            # The reference before may have measured this one's left half.
            first_edge = left + STRIDE if reached == left else left
            for edge in range(first_edge, left + PATCH_SIDE, STRIDE):
                _update_distances(bordered, top, edge, halves, distances)
            bound = find_bound(distances, size, bound)
            reached = left + STRIDE
            count = 0
            for place in range(0, distances.size, lanes(distances)):
                bits = greater_bits(bound, load(distances, place))
                while bits:
                    down, across = divmod(place + trailing_zeros(bits), WINDOW_WIDTH)
                    down = down - len(halves) // 2
                    across = across - WINDOW_WIDTH // 2
                    corners[count] = (top + down) * width + left + across
                    count += 1
                    bits &= bits - 1
            for channel in range(channels):
                start = channel * height * width
                for row in range(count):
                    read_patch(guide, start + corners[row], guides, row * ROW)
                    read_patch(noisy, start + corners[row], rows, row * ROW)
                ridge, gain = ridges[channel] * variance, gains[channel] * variance
                regress_group(guides, rows, count, ridge, gain, window, columns, gram)
                for row in range(count):
                    add_patch(sums, start + corners[row], rows, row * ROW)
                    add_patch(weights, start + corners[row], columns, ROW * ROW)
