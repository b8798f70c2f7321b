"""Iterative solvers for the lasso. Each returns how many patches ran out of iterations."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from sparsecli.kernels.blocks import Array, clip, maximum
from sparsecli.kernels.codes import append_code, copy_scaled, subtract_row, times_gram
from sparsecli.kernels.simd import (
    LANES,
    Vector,
    greater_bits,
    if_greater,
    largest,
    load,
    splat,
    store,
    total,
)
from sparsecli.runtime.compiling import inlined, kernel


@inlined
def _violation(code: Vector, pull: Vector, lam: float, positive: bool) -> Vector:
    """How far each weight is from the optimality conditions."""
    on_support = abs(pull - if_greater(code, 0, lam, -lam))
    return if_greater(abs(code), 0, on_support, (pull if positive else abs(pull)) - lam)


@kernel
def soft_thresholding(
    correlations: Array, norms: Array, gram: Array, scratch: Array,
    counts: Array, indices: Array, weights: Array,
    lam: float, positive: bool, iterations: int, tol: float, step: float, accelerate: bool,
) -> int:  # fmt: skip
    """ISTA, or FISTA whose momentum restarts whenever it points uphill."""
    target, code, product = scratch[0], scratch[1], scratch[2]
    last_code, last_pull = scratch[3], scratch[4]
    support = np.empty(len(code), np.int64)
    end = unfinished = 0
    for patch in range(len(norms)):
        counts[patch] = 0
        if norms[patch] == 0:
            continue
        copy_scaled(correlations, patch, 1 / norms[patch], target)
        level, pace, momentum = lam / norms[patch], 1.0, 0.0
        for iteration in range(iterations + 1):
            times_gram(code, gram, support, product)
            if tol > 0 and (iteration % 4 == 0 or iteration == iterations):
                worst = splat(0)
                for start in range(0, len(code), LANES):
                    pull = load(target, start) - load(product, start)
                    worst = maximum(worst, _violation(load(code, start), pull, level, positive))
                if largest(worst) <= tol:
                    break
            if iteration == iterations:
                unfinished += tol > 0
                break
            uphill = splat(0)
            for start in range(0, len(code), LANES):
                old, pull = load(code, start), load(target, start) - load(product, start)
                ahead, moved = old, old + pull * step
                if accelerate:
                    ahead = old + (old - load(last_code, start)) * momentum
                    moved = ahead + (pull + (pull - load(last_pull, start)) * momentum) * step
                    store(last_code, start, old)
                    store(last_pull, start, pull)
                shrink = step * level
                new = maximum(moved - shrink, 0) if positive else moved - clip(moved, shrink)
                uphill += (ahead - new) * (new - old)
                store(code, start, new)
            if accelerate:
                pace = 1.0 if total(uphill) > 0 else pace
                next_pace = (1 + np.sqrt(1 + 4 * pace**2)) / 2
                pace, momentum = next_pace, (pace - 1) / next_pace
        counts[patch] = append_code(code, norms[patch], indices, weights, end)
        end += counts[patch]
    return unfinished


@inlined
def _descend(gram: Array, atom: int, lam: float, positive: bool, pull: Array, code: Array) -> None:
    """Set one weight to its best value, given the others."""
    alone = pull[atom] + code[atom] * gram[atom, atom]
    size = (alone if positive else abs(alone)) - lam
    weight = np.float32(np.copysign(size, alone) / gram[atom, atom] if size > 0 else 0)
    if weight != code[atom]:
        subtract_row(gram, atom, weight - code[atom], pull)
        code[atom] = weight


@kernel
def coordinate_descent(
    correlations: Array, norms: Array, gram: Array, scratch: Array,
    counts: Array, indices: Array, weights: Array,
    lam: float, positive: bool, iterations: int, tol: float,
) -> int:  # fmt: skip
    """Cyclic descent. A sweep visits only the weights that break the optimality conditions."""
    pull, code = scratch[0], scratch[1]
    end = unfinished = 0
    for patch in range(len(norms)):
        counts[patch] = 0
        if norms[patch] == 0:
            continue
        copy_scaled(correlations, patch, 1 / norms[patch], pull)
        level = np.float32(lam / norms[patch])
        for _ in range(iterations):
            settled = True
            for start in range(0, len(code), LANES):
                wrong = _violation(load(code, start), load(pull, start), level, positive)
                bits = greater_bits(wrong, tol)
                settled &= bits == 0
                while bits:
                    _descend(gram, start + trailing_zeros(bits), level, positive, pull, code)
                    bits &= bits - 1
            if settled:
                break
        else:
            unfinished += tol > 0
        counts[patch] = append_code(code, norms[patch], indices, weights, end)
        end += counts[patch]
    return unfinished
