"""The lasso's homotopy path.

On a fixed support everything is linear in λ: the correlations are `pull + λ·slope` and the
weights are `fit − λ·drift`, where `pull` and `fit` belong to the least-squares solution. So the
next atom to enter maximises `|pull| / (1 − sign(pull)·slope)`, and a step has the shape of OMP's.

A row of `basis` is one orthonormal direction in the span of the support: first its product with
every atom, then, from column `width`, its own weights on the support's slots.
"""

import numpy as np

from sparsecli.kernels.blocks import Array, best_of, maximum
from sparsecli.kernels.codes import INDEPENDENCE, append_code, copy_scaled, fill
from sparsecli.kernels.simd import LANES, if_greater, lane_numbers, load, splat, store
from sparsecli.runtime.compiling import inlined, kernel

# Below this share of the largest correlation, the path's events are rounding.
_LEAST_LAMBDA = 1e-6


@inlined
def _next_to_enter(
    pull: Array, slope: Array, remaining: Array, floor: Array, width: int, positive: bool
) -> tuple[float, int]:
    best, where, numbers = splat(0), splat(0), lane_numbers()
    for start in range(0, width, LANES):
        values, rate = load(pull, start), load(slope, start)
        room = if_greater(values, 0, 1 - rate, 1 + rate)
        level = (maximum(values, 0) if positive else abs(values)) / maximum(room, 1e-6)
        level = if_greater(load(remaining, start), load(floor, start), level, 0)
        where = if_greater(level, best, numbers + start, where)
        best = maximum(level, best)
    return best_of(best, where)


@inlined
def _rotate_slot_into_last_row(
    basis: Array, along: Array, tilt: Array, column: int, last: int
) -> None:
    """Givens rotations, after which only the last direction involves the leaving atom."""
    pitch = basis.shape[1]
    for row in range(last):
        if basis[row, column] == 0:
            continue
        radius = np.sqrt(basis[row, column] ** 2 + basis[last, column] ** 2)
        sine, cosine = basis[row, column] / radius, basis[last, column] / radius
        for start in range(0, pitch, LANES):
            upper, lower = load(basis, row * pitch + start), load(basis, last * pitch + start)
            store(basis, row * pitch + start, upper * cosine - lower * sine)
            store(basis, last * pitch + start, upper * sine + lower * cosine)
        for each in (along, tilt):
            each[row], each[last] = (
                each[row] * cosine - each[last] * sine,
                each[row] * sine + each[last] * cosine,
            )


@kernel
def follow_path(
    correlations: Array, norms: Array, gram: Array, scratch: Array,
    counts: Array, indices: Array, weights: Array,
    most: int, max_error: float, positive: bool, lam: float, iterations: int, tol: float,
) -> int:  # fmt: skip
    """Lower λ from where the code is zero until `lam`, `max_error` or `most` atoms.

    Beyond `width`, `pull` holds minus the fit and `slope` the drift, so one pass updates all.
    Returns how many patches ran out of iterations.
    """
    width, pitch = len(gram), scratch.shape[1]
    pull, slope, remaining, floor = scratch[0], scratch[1], scratch[2], scratch[3]
    lengths, code, along, tilt = scratch[4:5], scratch[5, :width], scratch[6], scratch[7]
    signs, basis, chosen = scratch[8], scratch[9:], np.empty(most, np.int64)
    for atom in range(width):
        lengths[0, atom], floor[atom] = gram[atom, atom], INDEPENDENCE * gram[atom, atom]
    end = unfinished = 0
    for patch in range(len(norms)):
        counts[patch] = 0
        if norms[patch] <= max_error:
            continue
        copy_scaled(correlations, patch, 1 / norms[patch], pull[:width])
        copy_scaled(lengths, 0, 1, remaining)
        fill(pull[width:], 0)
        fill(slope, 0)
        # The squared residual is error + λ²·steepness.
        size, error, steepness, allowed = 0, 1.0, 0.0, (max_error / norms[patch]) ** 2
        level, target, entered = np.inf, lam / norms[patch], -1
        for _ in range(iterations):
            entry, atom = _next_to_enter(pull, slope, remaining, floor, width, positive)
            if size == 0:
                target = max(target, _LEAST_LAMBDA * entry)
            leaving, event = -1, entry
            for slot in range(size):
                fit, drift = -pull[width + slot] * signs[slot], slope[width + slot] * signs[slot]
                if drift < 0 and fit < event * drift and slot != entered:
                    leaving, event = slot, fit / drift
            stop = target
            if size and error < allowed:
                stop = max(stop, np.sqrt((allowed - error) / steepness))
            event = event if event > stop + tol else stop
            level = min(level, event)
            if event <= stop or (leaving < 0 and size == most):
                break
            if leaving < 0:
                row, sign, entered = size, np.float32(1), size
                chosen[row], signs[row] = atom, np.sign(pull[atom])
                inverse = np.float32(1) / np.sqrt(remaining[atom])
                along[row], tilt[row] = pull[atom] * inverse, (signs[row] - slope[atom]) * inverse
                for start in range(0, pitch, LANES):
                    if start < width:
                        direction = load(gram, atom * width + start)
                    else:
                        direction = if_greater(abs(lane_numbers() + (start - width - row)), 0, 0, 1)
                    for step in range(row):
                        direction -= load(basis, step * pitch + start) * basis[step, atom]
                    store(basis, row * pitch + start, direction * inverse)
                size += 1
            else:
                row, sign, entered = size - 1, np.float32(-1), -1
                _rotate_slot_into_last_row(basis, along, tilt, width + leaving, row)
                size -= 1
            error -= sign * along[row] ** 2
            steepness += sign * tilt[row] ** 2
            for start in range(0, pitch, LANES):
                direction = load(basis, row * pitch + start)
                store(pull, start, load(pull, start) - direction * (sign * along[row]))
                store(slope, start, load(slope, start) + direction * (sign * tilt[row]))
                store(remaining, start, load(remaining, start) - direction * (direction * sign))
            if leaving < 0:
                remaining[atom] = 0
                continue
            # The last slot moves into the gap.
            chosen[leaving], signs[leaving] = chosen[size], signs[size]
            gap, last = width + leaving, width + size
            pull[gap], slope[gap] = pull[last], slope[last]
            pull[last] = slope[last] = 0
            for step in range(size):
                basis[step, gap] = basis[step, last]
                basis[step, last] = 0
        else:
            unfinished += 1
        for slot in range(size):
            weight = -pull[width + slot] - level * slope[width + slot]
            code[chosen[slot]] = weight if weight * signs[slot] > 0 else 0
        counts[patch] = append_code(code, norms[patch], indices, weights, end)
        end += counts[patch]
    return unfinished
