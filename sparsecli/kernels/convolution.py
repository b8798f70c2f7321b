"""Correlating many planes with small filters.

A plane is a flat row, so a filter's taps are offsets, and a vector holds neighbouring pixels.
"""

from sparsecli.kernels.blocks import Array
from sparsecli.kernels.vectors import at, lanes, load, maximum, splat, store
from sparsecli.runtime.compiling import kernel

PLANES_AT_ONCE = 4


@kernel
def correlate(
    planes: Array,
    taps: Array,
    filters: Array,
    start: int,
    stop: int,
    add: bool,
    floor: float,
    out: Array,
) -> None:
    """Set `out[n, p]` to `max(floor, Σₖ filters[n, k] · planes.flat[p + taps[k]])`.

    With `add`, the sum starts from what `out` holds. `filters` is grouped as (n // 4, k, n % 4). Up
    to a vector beyond `stop` is written too.
    """
    pitch = out.shape[1]
    for place in range(start, stop, lanes(planes)):
        for group in range(len(filters)):
            first = group * PLANES_AT_ONCE * pitch + place
            sum0 = sum1 = sum2 = sum3 = splat(planes, 0)
            if add:
                sum0, sum1 = load(out, first), load(out, first + pitch)
                sum2, sum3 = load(out, first + 2 * pitch), load(out, first + 3 * pitch)
            for k in range(len(taps)):
                pixels = load(planes, place + at(taps, k))
                tap = group * len(taps) + k
                sum0 += pixels * at(filters, tap * PLANES_AT_ONCE)
                sum1 += pixels * at(filters, tap * PLANES_AT_ONCE + 1)
                sum2 += pixels * at(filters, tap * PLANES_AT_ONCE + 2)
                sum3 += pixels * at(filters, tap * PLANES_AT_ONCE + 3)
            store(out, first, maximum(sum0, floor))
            store(out, first + pitch, maximum(sum1, floor))
            store(out, first + 2 * pitch, maximum(sum2, floor))
            store(out, first + 3 * pitch, maximum(sum3, floor))
