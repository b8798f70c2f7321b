"""Adding the detail that each patch's own regression predicts."""

from sparsecli.kernels.blocks import Array
from sparsecli.kernels.simd import LANES, at, kernel, load, splat, store


@kernel
def add_details(
    patches: Array, rows: Array, choices: Array, regressions: Array, turns: Array,
    corners: Array, places: Array, block: Array, out: Array,
) -> None:  # fmt: skip
    """Each of `rows` has a choice of regression and turn. `places` are turned offsets in `out`."""
    _, depth, width = regressions.shape
    for entry, row in enumerate(rows):
        atom, turn = divmod(choices[entry], len(turns))
        for lane in range(0, width, LANES):
            detail = splat(0)
            for pixel in range(depth):
                weights = load(regressions, (atom * depth + pixel) * width + lane)
                detail += weights * at(patches, row * depth + turns[turn, pixel])
            store(block, lane, detail)
        for pixel in range(places.shape[1]):
            out[corners[row] + places[turn, pixel]] += block[pixel]
