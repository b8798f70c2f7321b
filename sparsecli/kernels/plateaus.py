"""Bounds on what a pixel may become when it is enlarged, which keep halos off flat areas."""

from sparsecli.kernels.blocks import Array
from sparsecli.kernels.vectors import lanes, load, maximum, minimum, splat, store
from sparsecli.runtime.compiling import kernel

# Pixels within this share of the local range count as equal, and so many of them as a plateau.
TOLERANCE, TINY, PLATEAU = 0.03, 1e-20, 6.0
# The overshoot, in local ranges, that each pixel short of a plateau allows.
SLACK = 0.3


@kernel
def bounds(plane: Array, width: int, size: int, lower: Array, upper: Array) -> None:
    """Fill in each pixel's `lower` and `upper` bound, from the 5×5 pixels around it.

    All three arrays are flat, and a vector longer than `size`.
    """
    for place in range(2 * width + 2, size - 2 * width - 2, lanes(plane)):
        low = high = load(plane, place)
        for row in range(place - width, place + 2 * width, width):
            for other in range(row - 1, row + 2):
                low = minimum(low, load(plane, other))
                high = maximum(high, load(plane, other))
        sharpness = 1 / (TOLERANCE * (high - low) + TINY)
        at_low = at_high = splat(plane, 0)
        for row in range(place - 2 * width, place + 3 * width, width):
            for other in range(row - 2, row + 3):
                at_low += maximum(1 - abs(load(plane, other) - low) * sharpness, 0)
                at_high += maximum(1 - abs(load(plane, other) - high) * sharpness, 0)
        others = 25 - at_low - at_high
        slack = SLACK * (high - low)
        store(lower, place, low - slack * maximum(minimum(PLATEAU - at_low, others), 0))
        store(upper, place, high + slack * maximum(minimum(PLATEAU - at_high, others), 0))
