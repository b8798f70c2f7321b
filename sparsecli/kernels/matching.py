"""PatchMatch (Barnes et al., 2009) on 8×8 patches, and the votes of the matches.

Patches are named by the flat offsets of their corners. Of the planes, the first `colours` may
differ by a constant between two patches at little cost, and the others describe texture.
"""

import numpy as np

from sparsecli.kernels.blocks import PATCH_AREA, Array, Real, add_patch_part, load_patch_part
from sparsecli.kernels.vectors import lanes, load, reduce_sum, splat
from sparsecli.runtime.compiling import inlined, kernel

# The share of a difference in mean colour that is forgiven, and made up for in the vote.
FORGIVEN = 0.7


@inlined
def _compare(planes: Array, target: int, source: int) -> tuple[Real, Real]:
    """Return the sum of two patches' differences in one plane, and that of their squares."""
    sums = squares = splat(planes, 0)
    for lane in range(0, PATCH_AREA, lanes(planes)):
        difference = load_patch_part(planes, target, lane) - load_patch_part(planes, source, lane)
        sums += difference
        squares += difference * difference
    return reduce_sum(sums), reduce_sum(squares)


@inlined
def _distance(planes: Array, colours: int, target: int, source: int, limit: Real) -> Real:
    """Return the distance between two patches, or only a part of it once that is past `limit`."""
    distance = np.float32(0)
    area = planes.shape[1] * planes.shape[2]
    for plane in range(len(planes)):
        sums, squares = _compare(planes, plane * area + target, plane * area + source)
        if plane < colours:
            squares -= np.float32(FORGIVEN / PATCH_AREA) * sums * sums
        distance += squares
        if distance > limit:
            break
    return distance


@kernel
def improve(
    planes: Array,
    colours: int,
    targets: Array,
    is_source: Array,
    draws: Array,
    step: int,
    matches: Array,
    distances: Array,
) -> None:
    """Improve the `matches` in one sweep: forwards if `step` is 1, and backwards if it is -1.

    Each target tries its neighbours' matches, and then ones at ever smaller random distances from
    its own. `matches` has an entry for each pixel, and `draws` are uniform from -1 to 1.
    """
    height, width = planes.shape[1:]
    drawn = 0
    for turn in range(len(targets)):
        number = turn if step > 0 else len(targets) - 1 - turn
        target = targets[number]
        best = matches[target]
        least = _distance(planes, colours, target, best, np.float32(np.inf))
        radius = max(height, width)
        trial = 0
        while radius:
            if trial < 2:  # Propagation, from the neighbour in the row and then in the column.
                shift = step * (width if trial else 1)
                neighbour = target - shift
                other = matches[neighbour] + shift if 0 <= neighbour < len(matches) else -1
            else:  # Random search.
                down = round(radius * draws[drawn])
                across = round(radius * draws[drawn + 1])
                other = best + down * width + across
                radius //= 2
                drawn = (drawn + 2) % (len(draws) - 1)
            trial += 1
            if other != best and 0 <= other < len(is_source) and is_source[other]:
                distance = _distance(planes, colours, target, other, least)
                if distance < least:
                    best, least = other, distance
        matches[target], distances[number] = best, least


@kernel
def vote(
    planes: Array,
    colours: int,
    targets: Array,
    matches: Array,
    weights: Array,
    window: Array,
    sums: Array,
) -> None:
    """Add each match at its target. `sums` has one more plane, for the weights."""
    area = planes.shape[1] * planes.shape[2]
    for number, target in enumerate(targets):
        for plane in range(len(sums)):
            here = plane * area + target
            there = plane * area + matches[target]
            shift = 0.0
            if plane < colours:
                shift = FORGIVEN / PATCH_AREA * _compare(planes, here, there)[0]
            for lane in range(0, PATCH_AREA, lanes(planes)):
                share = load(window, lane) * weights[number]
                if plane < len(planes):
                    share *= load_patch_part(planes, there, lane) + shift
                add_patch_part(sums, here, lane, share)
