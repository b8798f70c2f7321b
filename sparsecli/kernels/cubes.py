"""Finding similar 4×4×4 cubes, and restoring each group of them by ridge regression."""

import numpy as np

from sparsecli.kernels.blocks import Array
from sparsecli.kernels.ridge import ROW, find_bound, regress_group
from sparsecli.kernels.vectors import (
    MAX_INDICES,
    at,
    greater_bits,
    lanes,
    load,
    store,
    tag_indices,
    trailing_zeros,
)
from sparsecli.runtime.compiling import inlined, kernel

SIDE = 4
# The search sees a box of this many voxels a side, with the reference's corner at `MIDDLE`.
BOX, MIDDLE = 16, 6
# The cubes whose corners lie within this many planes, rows and columns of the box are candidates.
SPAN = 12
_FAR_OFF = np.float32(1e15)


@inlined
def _copy_box(volume: Array, front: int, top: int, left: int, box: Array) -> None:
    """Copy the search box out of the volume, with far-off values where it reaches outside."""
    depth, height, width = volume.shape
    for plane in range(BOX):
        for row in range(BOX):
            start = (plane * BOX + row) * BOX
            z = front + plane
            y = top + row
            inside = 0 <= z < depth and 0 <= y < height
            first = (z * height + y) * width + left
            if inside and 0 <= left <= width - BOX:
                for column in range(BOX):
                    box[np.uint64(start + column)] = at(volume, first + column)
                continue
            for column in range(BOX):
                known = inside and 0 <= left + column < width
                box[start + column] = at(volume, first + column) if known else _FAR_OFF


@inlined
def _measure_distances(box: Array, penalties: Array, distances: Array) -> None:
    """Fill the (SPAN, SPAN, BOX) `distances`. `penalties` rule out cubes that wrap around a row."""
    reference = (MIDDLE * BOX + MIDDLE) * BOX + MIDDLE
    for plane in range(SPAN):
        for lane in range(0, SPAN * BOX, lanes(box)):
            place, corner = plane * SPAN * BOX + lane, plane * BOX * BOX + lane
            distance = load(penalties, place)
            for z in range(SIDE):
                for y in range(SIDE):
                    for voxel in range((z * BOX + y) * BOX, (z * BOX + y) * BOX + SIDE):
                        difference = load(box, corner + voxel) - at(box, reference + voxel)
                        distance += difference * difference
            store(distances, place, tag_indices(distance, place, MAX_INDICES))


@inlined
def _read_cube(volume: Array, corner: int, lines: Array, rows: Array, row: int) -> None:
    for line in range(SIDE * SIDE):
        for x in range(SIDE):
            rows[np.uint64(row), np.uint64(line * SIDE + x)] = at(volume, corner + lines[line] + x)


@inlined
def _add_cube(flat: Array, corner: int, lines: Array, rows: Array, row: int) -> None:
    for line in range(SIDE * SIDE):
        for x in range(SIDE):
            flat[np.uint64(corner + lines[line] + x)] += at(rows, row * ROW + line * SIDE + x)


@kernel
def restore_cubes(
    noisy: Array,
    guide: Array,
    references: Array,
    size: int,
    ridge: float,
    window: Array,
    penalties: Array,
    box: Array,
    distances: Array,
    work: Array,
    sums: Array,
    weights: Array,
) -> None:
    """Do as `restore_groups` does, on (channels, depth, height, width) volumes.

    Cubes are matched on the first channel. `references` has a row for each group: the plane, the
    row and the column of its reference's corner.
    """
    guides, rows, columns, gram = work[0], work[1], work[2], work[3]
    channels, depth, height, width = noisy.shape
    lines = np.array([(z * height + y) * width for z in range(SIDE) for y in range(SIDE)])
    corners = np.empty(ROW, np.int64)
    bound = np.float32(1)
    flat_sums, flat_weights = sums.reshape(-1), weights.reshape(-1)
    for number in range(len(references)):
        front = references[number, 0] - MIDDLE
        top = references[number, 1] - MIDDLE
        left = references[number, 2] - MIDDLE
        count = 0
        _copy_box(guide[0], front, top, left, box)
        _measure_distances(box, penalties, distances)
        bound = find_bound(distances, size, bound)
        for place in range(0, distances.size, lanes(distances)):
            bits = greater_bits(min(bound, _FAR_OFF), load(distances, place))
            while bits:
                line, x = divmod(place + trailing_zeros(bits), BOX)
                corners[count] = (
                    ((front + line // SPAN) * height + top + line % SPAN) * width + left + x
                )
                count += 1
                bits &= bits - 1
        if not count:
            continue
        for channel in range(channels):
            start = channel * depth * height * width
            for row in range(count):
                _read_cube(guide, start + corners[row], lines, guides, row)
                _read_cube(noisy, start + corners[row], lines, rows, row)
            regress_group(guides, rows, count, ridge, ridge, window, columns, gram)
            for row in range(count):
                _add_cube(flat_sums, start + corners[row], lines, rows, row)
                _add_cube(flat_weights, start + corners[row], lines, columns, ROW)
