"""Iterative hard thresholding. `thresholds` holds each patch's τ."""

import numpy as np

from sparsecli.kernels.blocks import (
    Array,
)
from sparsecli.kernels.codes import (
    DIVERGED,
    UNFINISHED,
    append_code,
    correlated,
    fill,
    find_above,
    largest_magnitude,
    times_gram,
)
from sparsecli.kernels.vectors import (
    if_greater,
    lanes,
    load,
    maximum,
    reduce_max,
    reduce_sum,
    splat,
    store,
)
from sparsecli.runtime.compiling import inlined, kernel

# Turns "above τ" into "at least τ".
_JUST_BELOW = 1 - 2e-7
# A unit patch's squared residual that only divergence reaches.
_BLOWN_UP = 1e3
# A smaller correlation with a unit patch's residual is rounding.
_LEAST_PULL = 1e-5


@inlined
def _threshold_step(
    code: Array, pull: Array, step: float, threshold: float, most: int, positive: bool,
    found: Array, moved: Array, out: Array,
) -> int:  # fmt: skip
    """Write to `out` the `most` largest entries of `code + step·pull` that reach `threshold`."""
    for start in range(0, len(code), lanes(code)):
        values = load(code, start) + load(pull, start) * step
        store(moved, start, maximum(values, 0) if positive else values)
    # The old support shows how large an entry must be to count, so few need to be ranked.
    size, bound = find_above(code, 0, found), code.dtype.type(np.inf)
    for slot in range(size):
        bound = min(bound, abs(moved[found[slot]]))
    if size == most - 1:
        outside = splat(code, 0)
        for start in range(0, len(code), lanes(code)):
            newcomers = if_greater(abs(load(code, start)), 0, 0, abs(load(moved, start)))
            outside = maximum(outside, newcomers)
        bound = min(bound, reduce_max(outside))
    elif size < most:
        bound = code.dtype.type(0)
    count, kept = find_above(moved, np.maximum(bound, threshold) * _JUST_BELOW, found), 0
    if count > most:
        for entry in range(count):
            atom, slot = found[entry], kept
            while slot > 0 and abs(moved[found[slot - 1]]) < abs(moved[atom]):
                found[slot] = found[slot - 1]
                slot -= 1
            found[slot], kept = atom, min(kept + 1, most)
    fill(out, 0)
    for slot in range(min(count, most)):
        out[found[slot]] = moved[found[slot]]
    return min(count, most)


@inlined
def _dot(a: Array, b: Array) -> float:
    products = splat(a, 0)
    for start in range(0, len(a), lanes(a)):
        products += load(a, start) * load(b, start)
    return reduce_sum(products)


@inlined
def _add_scaled(a: Array, b: Array, scale: float, out: Array) -> None:
    for start in range(0, len(a), lanes(a)):
        store(out, start, load(a, start) + load(b, start) * scale)


@kernel
def fixed_steps(
    patches: Array, columns: Array, gram: Array, ahead: Array, scratch: Array,
    counts: Array, indices: Array, weights: Array, verdicts: Array,
    thresholds: Array, most: int, positive: bool, iterations: int, tol: float, step: float,
) -> None:  # fmt: skip
    """The textbook iteration."""
    code, pull, moved, trial = scratch[0], scratch[1], scratch[2], scratch[3]
    found, end = np.empty(len(code), np.int64), 0
    for patch in range(len(patches)):
        target, level = ahead[correlated(patches, patch, columns, ahead)], thresholds[patch]
        for _ in range(iterations):
            times_gram(code, gram, found, pull)
            # The residual is 1 − 2·code·target + code·gram·code; a zero code's is 1.
            if not _dot(code, pull) - 2 * _dot(code, target) < _BLOWN_UP:
                verdicts[patch] = DIVERGED
                return
            _add_scaled(target, pull, -1, pull)
            _threshold_step(code, pull, step, level, most, positive, found, moved, trial)
            _add_scaled(trial, code, -1, moved)
            code, trial = trial, code
            if largest_magnitude(moved) < tol * step:
                break
        else:
            verdicts[patch] = UNFINISHED * (tol > 0)
        counts[patch] = append_code(code, indices, weights, end)
        end += counts[patch]


@inlined
def _improve_weights(
    gram: Array, positive: bool, found: Array, code: Array, pull: Array, way: Array, effect: Array
) -> float:
    """The best gradient step that keeps the support. Returns the gradient's size there before."""
    for start in range(0, len(code), lanes(code)):
        store(way, start, if_greater(abs(load(code, start)), 0, load(pull, start), 0))
    size = times_gram(way, gram, found, effect)
    curvature = _dot(way, effect)
    if curvature <= 0:
        return 0
    step = _dot(way, way) / curvature
    for slot in range(size if positive else 0):
        if way[found[slot]] < 0:
            step = min(step, -_JUST_BELOW * code[found[slot]] / way[found[slot]])
    _add_scaled(code, way, step, code)
    _add_scaled(pull, effect, -step, pull)
    return largest_magnitude(way)


@kernel
def adaptive_steps(
    patches: Array, columns: Array, gram: Array, ahead: Array, scratch: Array,
    counts: Array, indices: Array, weights: Array, verdicts: Array,
    thresholds: Array, most: int, positive: bool, iterations: int, tol: float, first_step: float,
) -> None:  # fmt: skip
    """Alternate a line search on the support with a thresholded step that must lower the cost.

    The threshold falls gradually: each step lets in one more atom at most, since similar atoms
    that enter together crowd out better ones. `thresholds` are those that suit `first_step`.
    """
    code, trial, change, effect = scratch[0], scratch[1], scratch[2], scratch[3]
    found, end = np.empty(len(code), np.int64), 0
    for patch in range(len(patches)):
        pull = ahead[correlated(patches, patch, columns, ahead)]
        penalty = thresholds[patch] ** 2 / (2 * first_step)
        size, step = 0, first_step
        for _ in range(iterations):
            gradient = _improve_weights(gram, positive, found, code, pull, change, effect)
            level, room = max(np.sqrt(2 * step * penalty), _LEAST_PULL * step), min(most, size + 1)
            count = _threshold_step(code, pull, step, level, room, positive, found, change, trial)
            _add_scaled(trial, code, -1, change)
            if times_gram(change, gram, found, effect) <= size == count and gradient < tol:
                break
            gain = _dot(change, pull) - _dot(change, effect) / 2 - penalty * (count - size)
            if gain > 0:
                _add_scaled(pull, effect, -1, pull)
                code, trial, size, step = trial, code, count, first_step
            else:
                step /= 2
        else:
            verdicts[patch] = UNFINISHED * (tol > 0)
        counts[patch] = append_code(code, indices, weights, end)
        end += counts[patch]
