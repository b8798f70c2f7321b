"""Upscaling's two loops: each patch finds its atom, and adds what that atom predicts."""

from sparsecli.kernels.blocks import PATCH_AREA, ROW_MULTIPLE, Array, multiply, read_patch
from sparsecli.kernels.vectors import (
    MAX_INDICES,
    at,
    lanes,
    load,
    maximum,
    reduce_argmax,
    splat,
    store,
    tag_indices,
)
from sparsecli.runtime.compiling import kernel

# So many patches, with their scores, fit the first-level cache.
BLOCK = 16


@kernel
def choose_atoms(
    plane: Array, corners: Array, feature_maps: Array, atoms: Array, space: Array, out: Array
) -> None:
    """Write to `out` the atom with the largest correlation, of either sign, with each 8×8 patch.

    Features and atoms come as an even and an odd part, so one product scores an atom and its half
    turn. `atoms` is (groups, 2, features, 64), and `out` indexes (groups, turned, 64).
    """
    even = space[0]
    odd = space[1]
    even_scores = space[2]
    odd_scores = space[3]
    best = space[4]
    for first in range(0, len(corners), BLOCK):
        count = min(BLOCK, len(corners) - first)
        for row in range(count):
            read_patch(plane, corners[first + row], even_scores, row * PATCH_AREA)
            store(best, row * lanes(best), splat(plane, 0))
        multiply(even_scores, feature_maps[0], even, count, False, False)
        multiply(even_scores, feature_maps[1], odd, count, False, False)
        for group in range(len(atoms)):
            multiply(even, atoms[group, 0], even_scores, count, False, False)
            multiply(odd, atoms[group, 1], odd_scores, count, False, False)
            for row in range(count):
                best_scores = load(best, row * lanes(best))
                for lane in range(0, ROW_MULTIPLE, lanes(plane)):
                    place = row * ROW_MULTIPLE + lane
                    index = 2 * group * ROW_MULTIPLE + lane
                    same, opposite = load(even_scores, place), load(odd_scores, place)
                    best_scores = maximum(
                        best_scores, tag_indices(abs(same + opposite), index, MAX_INDICES)
                    )
                    best_scores = maximum(
                        best_scores,
                        tag_indices(abs(same - opposite), index + ROW_MULTIPLE, MAX_INDICES),
                    )
                store(best, row * lanes(best), best_scores)
        for row in range(count):
            out[first + row] = reduce_argmax(load(best, row * lanes(best)), MAX_INDICES)


@kernel
def add_details(
    plane: Array,
    corners: Array,
    sources: Array,
    choices: Array,
    regressions: Array,
    out: Array,
    out_corners: Array,
    places: Array,
    block: Array,
) -> None:
    """Add to `out` the detail that each patch's regression predicts.

    Each of `choices` names a regression and a turn. For each turn, `sources` has the offsets of a
    patch's pixels, and `places` those of its detail.
    """
    _, depth, width = regressions.shape
    for patch, corner in enumerate(corners):
        atom, turn = divmod(choices[patch], len(sources))
        # Regressions ignore a constant. Taking one away makes a flat patch exactly zero.
        level = at(plane, corner)
        for lane in range(0, width, lanes(plane)):
            detail = splat(plane, 0)
            for pixel in range(depth):
                weights = load(regressions, (atom * depth + pixel) * width + lane)
                detail += weights * (at(plane, corner + sources[turn, pixel]) - level)
            store(block, lane, detail)
        for pixel in range(places.shape[1]):
            out[out_corners[patch] + places[turn, pixel]] += block[pixel]
