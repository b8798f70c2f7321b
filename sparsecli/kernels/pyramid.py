"""What lies between the steps of an unrolled model: momentum, and changes of size."""

import numpy as np

from sparsecli.kernels.blocks import Array
from sparsecli.runtime.compiling import kernel


@kernel
def momentum_step(
    start: Array, current: Array, previous: Array, momentum: float, anchor: float
) -> None:
    """Overwrite `previous` with `current`, moved on by momentum and drawn towards `start`."""
    start = start.reshape(-1)
    current = current.reshape(-1)
    previous = previous.reshape(-1)
    for place in range(len(start)):
        here = current[place]
        previous[place] = (
            here + momentum * (here - previous[place]) + anchor * (start[place] - here)
        )


@kernel
def move_holes(
    places: Array,
    start: Array,
    previous: Array,
    planes: Array,
    changes: Array,
    momentum: float,
    anchor: float,
) -> None:
    """Take a `momentum_step` at some flat `places` alone. Add their `changes`, and zero those."""
    planes, changes = planes.reshape(-1), changes.reshape(-1)
    for index, place in enumerate(places):
        here = planes[place]
        planes[place] += (
            changes[place] + momentum * (here - previous[index]) + anchor * (start[index] - here)
        )
        previous[index] = here
        changes[place] = 0


@kernel
def reduce(planes: Array, divisor: int, out: Array) -> None:
    """Fill `out` with the means of squares of `divisor` pixels a side, which is 2 or 4."""
    line = np.empty(planes.shape[2], np.float32)
    share = np.float32(1 / divisor**2)
    for plane in range(len(out)):
        for row in range(out.shape[1]):
            line.fill(0)
            for source in range(row * divisor, (row + 1) * divisor):
                for column in range(len(line)):
                    line[column] += planes[plane, source, column]
            for column in range(out.shape[2]):
                first = column * divisor
                total = line[first] + line[first + 1]
                if divisor > 2:
                    total += line[first + 2] + line[first + 3]
                out[plane, row, column] = total * share


@kernel
def add_enlarged(small: Array, rim: int, divisor: int, out: Array) -> None:
    """Add to `out` the bilinear enlargement of what is within the `rim` of `small`."""
    width = out.shape[2]
    places = (np.arange(max(out.shape[1], width)) + 0.5) / divisor - 0.5 + rim
    before = places.astype(np.uint32)
    shares = (places - before).astype(np.float32)
    upper, lower = np.empty(width, np.float32), np.empty(width, np.float32)
    for plane in range(len(out)):
        reached = rim - 2
        for row in range(out.shape[1]):
            while reached <= before[row]:
                upper, lower, reached = lower, upper, reached + 1
                source = small[plane, reached]
                for column in range(width):
                    left, right = source[before[column]], source[before[column] + np.uint32(1)]
                    lower[column] = left + shares[column] * (right - left)
            share, target = shares[row], out[plane, row]
            for column in range(width):
                target[column] += upper[column] + share * (lower[column] - upper[column])
