"""Convolutional codes, as lists of their nonzeros.

An image is flat here, and has a rim of zeros as wide as a filter. `known` is laid out alike, and is
1 where a sample counts. A nonzero has the `corner` of the window that its filter covers, its
filter's number in `atoms`, and a weight. `taps` are the offsets of a window's samples from its
corner. `strips` hold each filter in pieces of `SHORT` samples, whose offsets are `starts`.
"""

import numpy as np

from sparsecli.kernels.blocks import Array, Real
from sparsecli.kernels.vectors import (
    SHORT,
    Vector,
    at,
    if_greater,
    lanes,
    load,
    load_short,
    reduce_sum,
    splat,
    store,
)
from sparsecli.runtime.compiling import inlined, kernel

# So many filters are correlated at once.
FILTERS_AT_ONCE = 4
# Neighbours in the list overlap, so that each must wait for the last. So many parts take turns.
_PARTS = 4
# A filter with less of its squared length than this on known samples is not used.
_LEAST_SEEN = 1e-12


@inlined
def _dot(image: Array, corner: int, strips: Array, atom: int, starts: Array) -> Real:
    """Return the product of a filter with the window at `corner`."""
    first = atom * strips.shape[1]
    total = splat(load_short(strips, first), 0)
    for piece in range(len(starts)):
        window = load_short(image, corner + at(starts, piece))
        total += window * load_short(strips, first + piece * SHORT)
    return reduce_sum(total)


@inlined
def _seen(known: Array, corner: int, strips: Array, atom: int, starts: Array) -> Real:
    """Return a filter's squared length on the known samples of the window at `corner`."""
    first = atom * strips.shape[1]
    total = splat(load_short(strips, first), 0)
    for piece in range(len(starts)):
        strip = load_short(strips, first + piece * SHORT)
        total += load_short(known, corner + at(starts, piece)) * strip * strip
    return reduce_sum(total)


@inlined
def _add(
    image: Array, known: Array, corner: int, strips: Array, atom: int, starts: Array, weight: Real
) -> None:
    """Add a multiple of a filter to the known samples of the window at `corner`."""
    first = atom * strips.shape[1]
    for piece in range(len(starts)):
        offset = corner + at(starts, piece)
        strip = load_short(strips, first + piece * SHORT) * load_short(known, offset)
        store(image, offset, load_short(image, offset) + strip * weight)


@inlined
def _keep_stronger(
    best: Vector, winner: Vector, correlations: Vector, cost: Real, atom: int, positive: bool
) -> tuple[Vector, Vector]:
    excess = (correlations if positive else abs(correlations)) - cost
    return if_greater(excess, best, excess, best), if_greater(excess, best, atom, winner)


@inlined
def _strongest(
    residual: Array, corner: int, filters: Array, taps: Array, costs: Array, positive: bool
) -> Vector:
    """Return, for a run of places, the filter whose correlation most exceeds its cost, or −1."""
    size = len(taps)
    best = splat(residual, 0)
    winner = splat(residual, -1)
    for atom in range(0, len(filters), FILTERS_AT_ONCE):
        sum0 = sum1 = sum2 = sum3 = splat(residual, 0)
        for tap in range(size):
            samples = load(residual, corner + at(taps, tap))
            first = atom * size + tap
            sum0 += samples * at(filters, first)
            sum1 += samples * at(filters, first + size)
            sum2 += samples * at(filters, first + 2 * size)
            sum3 += samples * at(filters, first + 3 * size)
        best, winner = _keep_stronger(best, winner, sum0, at(costs, atom), atom, positive)
        best, winner = _keep_stronger(best, winner, sum1, at(costs, atom + 1), atom + 1, positive)
        best, winner = _keep_stronger(best, winner, sum2, at(costs, atom + 2), atom + 2, positive)
        best, winner = _keep_stronger(best, winner, sum3, at(costs, atom + 3), atom + 3, positive)
    return winner


@kernel
def grow(
    residual: Array,
    rows: Array,
    width: int,
    filters: Array,
    taps: Array,
    costs: Array,
    positive: bool,
    corners: Array,
    atoms: Array,
    weights: Array,
) -> tuple[Array, Array, Array]:
    """Return a tile's sorted nonzeros, with a weight of 0 for the strongest filter at each place.

    The tile has `width` places from each of the corners in `rows` on.
    """
    room = len(corners) + len(rows) * width
    new_corners = np.empty(room, corners.dtype)
    new_atoms = np.empty(room, atoms.dtype)
    new_weights = np.empty(room, weights.dtype)
    winners = np.empty(width + lanes(residual), residual.dtype)
    old = new = np.uint64(0)
    one = np.uint64(1)
    for row in rows:
        for column in range(0, width, lanes(residual)):
            found = _strongest(residual, row + column, filters, taps, costs, positive)
            store(winners, column, found)
        for column in range(width):
            corner = row + column
            winner = np.int32(at(winners, column))
            while old < len(corners) and corners[old] == corner:
                new_corners[new], new_atoms[new] = corner, atoms[old]
                new_weights[new] = weights[old]
                if atoms[old] == winner:
                    winner = np.int32(-1)
                old += one
                new += one
            new_corners[new], new_atoms[new], new_weights[new] = corner, winner, 0
            new += np.uint64(winner >= 0)
    return new_corners[:new], new_atoms[:new], new_weights[:new]


@inlined
def _drop_zeros(corners: Array, atoms: Array, weights: Array, seen: Array, count: int) -> int:
    kept = np.uint64(0)
    for entry in range(count):
        corners[kept], atoms[kept] = corners[entry], atoms[entry]
        weights[kept], seen[kept] = weights[entry], seen[entry]
        kept += np.uint64(weights[entry] != 0)
    return int(np.int64(kept))


@kernel
def descend(
    residual: Array,
    known: Array,
    strips: Array,
    starts: Array,
    costs: Array,
    positive: bool,
    sweeps: int,
    relaxation: float,
    corners: Array,
    atoms: Array,
    weights: Array,
) -> tuple[int, float, float]:
    """Sweep over the nonzeros by coordinate descent, and move those that stay so to the front.

    Return their number, their penalty, and the least that the first sweep lowered the objective by.
    """
    real = residual.dtype.type
    count = len(corners)
    seen = np.empty(count, residual.dtype)
    for each in range(count):
        seen[each] = max(_seen(known, corners[each], strips, atoms[each], starts), _LEAST_SEEN)
    gain = 0.0
    for sweep in range(sweeps):
        part = -(-count // _PARTS)
        for turn in range(part * _PARTS):
            entry = np.uint64(turn % _PARTS * part + turn // _PARTS)
            if entry >= count:
                continue
            corner, atom, old = corners[entry], atoms[entry], weights[entry]
            pull = _dot(residual, corner, strips, atom, starts) + old * seen[entry]
            cost = at(costs, atom)
            best = max(pull - cost, real(0)) + (real(0) if positive else min(pull + cost, real(0)))
            best /= seen[entry]
            if sweep == 0:
                gain += seen[entry] * (best - old) ** 2 / 2
            # Going further than the best is faster, unless that would pass through zero.
            further = old + real(relaxation) * (best - old)
            new = further if min(further * best, old * best) > 0 else best
            weights[entry] = new
            _add(residual, known, corner, strips, atom, starts, old - new)
        count = _drop_zeros(corners, atoms, weights, seen, count)
    penalty = 0.0
    for each in range(count):
        penalty += at(costs, atoms[each]) * abs(weights[each])
    return count, penalty, gain


@kernel
def add_filters(
    image: Array,
    known: Array,
    strips: Array,
    starts: Array,
    corners: Array,
    atoms: Array,
    weights: Array,
) -> None:
    """Add Σ dₖ ∗ αₖ to the known samples of the image."""
    for entry in range(len(corners)):
        _add(image, known, corners[entry], strips, atoms[entry], starts, weights[entry])


@kernel
def add_windows(
    image: Array, taps: Array, corners: Array, atoms: Array, weights: Array, sums: Array
) -> None:
    """Add each nonzero's window, times its weight, to its filter's row of `sums`.

    As a map from filters to images, `add_filters` has this as its adjoint.
    """
    for entry in range(len(corners)):
        row, corner, weight = sums[atoms[entry]], corners[entry], weights[entry]
        for tap in range(len(taps)):
            row[tap] += weight * at(image, corner + taps[tap])
