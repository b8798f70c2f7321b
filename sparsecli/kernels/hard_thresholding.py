"""Iterative hard thresholding. `thresholds` holds each patch's τ."""

import numpy as np

from sparsecli.kernels.blocks import Array
from sparsecli.kernels.codes import (
    DIVERGED,
    NOT_CONVERGED,
    append_code,
    correlation_row,
    fill,
    find_above,
    max_abs,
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
_DIVERGED_ERROR = 1e3
# A smaller correlation with a unit patch's residual is rounding.
_LEAST_CORRELATION = 1e-5


@inlined
def _threshold_step(
    code: Array,
    correlations: Array,
    step: float,
    threshold: float,
    max_nonzeros: int,
    positive: bool,
    found: Array,
    moved: Array,
    out: Array,
) -> int:
    """Write to `out` the largest entries of `code + step·correlations`, and return their number.

    They must reach `threshold`, and no more than `max_nonzeros` are kept.
    """
    for start in range(0, len(code), lanes(code)):
        values = load(code, start) + load(correlations, start) * step
        store(moved, start, maximum(values, 0) if positive else values)
    # The old support shows how large an entry must be to count, so few need to be ranked.
    size = find_above(code, 0, found)
    bound = code.dtype.type(np.inf)
    for slot in range(size):
        bound = min(bound, abs(moved[found[slot]]))
    if size == max_nonzeros - 1:
        outside = splat(code, 0)
        for start in range(0, len(code), lanes(code)):
            newcomers = if_greater(abs(load(code, start)), 0, 0, abs(load(moved, start)))
            outside = maximum(outside, newcomers)
        bound = min(bound, reduce_max(outside))
    elif size < max_nonzeros:
        bound = code.dtype.type(0)
    count = find_above(moved, np.maximum(bound, threshold) * _JUST_BELOW, found)
    kept = 0
    if count > max_nonzeros:  # An insertion sort keeps the largest.
        for entry in range(count):
            atom = found[entry]
            slot = kept
            while slot > 0 and abs(moved[found[slot - 1]]) < abs(moved[atom]):
                found[slot] = found[slot - 1]
                slot -= 1
            found[slot] = atom
            kept = min(kept + 1, max_nonzeros)
    fill(out, 0)
    for slot in range(min(count, max_nonzeros)):
        out[found[slot]] = moved[found[slot]]
    return min(count, max_nonzeros)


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
    patches: Array,
    columns: Array,
    gram: Array,
    block: Array,
    scratch: Array,
    counts: Array,
    indices: Array,
    weights: Array,
    status: Array,
    thresholds: Array,
    max_nonzeros: int,
    positive: bool,
    iterations: int,
    tol: float,
    step: float,
) -> None:
    """Code by the textbook iteration, with a constant step."""
    code, correlations, moved, trial = scratch[0], scratch[1], scratch[2], scratch[3]
    found = np.empty(len(code), np.int64)
    end = 0
    for patch in range(len(patches)):
        target = block[correlation_row(patches, patch, columns, block)]
        level = thresholds[patch]
        for _ in range(iterations):
            times_gram(code, gram, found, correlations)
            # The residual is 1 − 2·code·target + code·gram·code; a zero code's is 1.
            if not _dot(code, correlations) - 2 * _dot(code, target) < _DIVERGED_ERROR:
                status[patch] = DIVERGED
                return
            _add_scaled(target, correlations, -1, correlations)
            _threshold_step(
                code, correlations, step, level, max_nonzeros, positive, found, moved, trial
            )
            _add_scaled(trial, code, -1, moved)
            code, trial = trial, code
            if max_abs(moved) < tol * step:
                break
        else:
            if tol > 0:
                status[patch] = NOT_CONVERGED
        counts[patch] = append_code(code, indices, weights, end)
        end += counts[patch]


@inlined
def _line_search(
    gram: Array,
    positive: bool,
    found: Array,
    code: Array,
    correlations: Array,
    direction: Array,
    product: Array,
) -> float:
    """Take the best gradient step on the support, and return the gradient's largest entry."""
    for start in range(0, len(code), lanes(code)):
        store(direction, start, if_greater(abs(load(code, start)), 0, load(correlations, start), 0))
    size = times_gram(direction, gram, found, product)
    curvature = _dot(direction, product)
    if curvature <= 0:
        return 0
    step = _dot(direction, direction) / curvature
    if positive:
        for slot in range(size):
            if direction[found[slot]] < 0:
                step = min(step, -_JUST_BELOW * code[found[slot]] / direction[found[slot]])
    _add_scaled(code, direction, step, code)
    _add_scaled(correlations, product, -step, correlations)
    return max_abs(direction)


@kernel
def adaptive_steps(
    patches: Array,
    columns: Array,
    gram: Array,
    block: Array,
    scratch: Array,
    counts: Array,
    indices: Array,
    weights: Array,
    status: Array,
    thresholds: Array,
    max_nonzeros: int,
    positive: bool,
    iterations: int,
    tol: float,
    first_step: float,
) -> None:
    """Alternate a line search on the support with a thresholded step that must lower the cost.

    The threshold falls gradually: each step lets in one more atom at most, since similar atoms
    that enter together crowd out better ones. `thresholds` are those that suit `first_step`.
    """
    code, trial, change, product = scratch[0], scratch[1], scratch[2], scratch[3]
    found = np.empty(len(code), np.int64)
    end = 0
    for patch in range(len(patches)):
        correlations = block[correlation_row(patches, patch, columns, block)]
        penalty = thresholds[patch] ** 2 / (2 * first_step)
        size = 0
        step = first_step
        for _ in range(iterations):
            gradient = _line_search(gram, positive, found, code, correlations, change, product)
            level = max(np.sqrt(2 * step * penalty), _LEAST_CORRELATION * step)
            max_count = min(max_nonzeros, size + 1)
            count = _threshold_step(
                code, correlations, step, level, max_count, positive, found, change, trial
            )
            _add_scaled(trial, code, -1, change)
            n_changed = times_gram(change, gram, found, product)
            if n_changed <= size and count == size and gradient < tol:
                break
            gain = _dot(change, correlations) - _dot(change, product) / 2 - penalty * (count - size)
            if gain > 0:
                _add_scaled(correlations, product, -1, correlations)
                code, trial, size, step = trial, code, count, first_step
            else:
                step /= 2
        else:
            if tol > 0:
                status[patch] = NOT_CONVERGED
        counts[patch] = append_code(code, indices, weights, end)
        end += counts[patch]
