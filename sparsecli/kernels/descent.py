"""Iterative solvers for the lasso. `levels` holds each patch's λ."""

import numpy as np

from sparsecli.kernels.blocks import (
    Array,
)
from sparsecli.kernels.codes import (
    UNFINISHED,
    append_code,
    correlated,
    subtract_row,
    times_gram,
)
from sparsecli.kernels.vectors import (
    Vector,
    greater_bits,
    if_greater,
    lanes,
    load,
    maximum,
    minimum,
    reduce_max,
    reduce_sum,
    splat,
    store,
    trailing_zeros,
)
from sparsecli.runtime.compiling import inlined, kernel

_CHECK_EVERY = 4


@inlined
def _violation(code: Vector, pull: Vector, lam: Vector | float, positive: bool) -> Vector:
    """How far each weight is from the optimality conditions."""
    on_support = abs(pull - if_greater(code, 0, lam, 0 - lam))
    return if_greater(abs(code), 0, on_support, (pull if positive else abs(pull)) - lam)


@kernel
def soft_thresholding(
    patches: Array, columns: Array, gram: Array, ahead: Array, scratch: Array,
    counts: Array, indices: Array, weights: Array, verdicts: Array,
    levels: Array, positive: bool, iterations: int, tol: float, step: float, accelerate: bool,
) -> None:  # fmt: skip
    """ISTA, or FISTA whose momentum restarts whenever it points uphill."""
    code, product, last_code, last_pull = scratch[0], scratch[1], scratch[2], scratch[3]
    support, end = np.empty(len(code), np.int64), 0
    for patch in range(len(patches)):
        target = ahead[correlated(patches, patch, columns, ahead)]
        level, pace, momentum = levels[patch], 1.0, 0.0
        for iteration in range(iterations + 1):
            times_gram(code, gram, support, product)
            if tol > 0 and (iteration % _CHECK_EVERY == 0 or iteration == iterations):
                worst = splat(code, 0)
                for start in range(0, len(code), lanes(code)):
                    pull = load(target, start) - load(product, start)
                    worst = maximum(worst, _violation(load(code, start), pull, level, positive))
                if reduce_max(worst) <= tol:
                    break
            if iteration == iterations:
                verdicts[patch] = UNFINISHED * (tol > 0)
                break
            uphill, shrink = splat(code, 0), step * level
            for start in range(0, len(code), lanes(code)):
                old, pull = load(code, start), load(target, start) - load(product, start)
                leading, moved = old, old + pull * step
                if accelerate:
                    leading = old + (old - load(last_code, start)) * momentum
                    moved = leading + (pull + (pull - load(last_pull, start)) * momentum) * step
                    store(last_code, start, old)
                    store(last_pull, start, pull)
                taken = minimum(moved, shrink)
                new = moved - (taken if positive else maximum(taken, -shrink))
                uphill += (leading - new) * (new - old)
                store(code, start, new)
            if accelerate:
                pace = 1.0 if reduce_sum(uphill) > 0 else pace
                next_pace = (1 + np.sqrt(1 + 4 * pace**2)) / 2
                pace, momentum = next_pace, (pace - 1) / next_pace
        counts[patch] = append_code(code, indices, weights, end)
        end += counts[patch]


@inlined
def _descend(gram: Array, atom: int, lam: float, positive: bool, pull: Array, code: Array) -> None:
    """Set one weight to its best value, given the others."""
    alone = pull[atom] + code[atom] * gram[atom, atom]
    size = (alone if positive else abs(alone)) - lam
    old, code[atom] = code[atom], np.copysign(size, alone) / gram[atom, atom] if size > 0 else 0
    if code[atom] != old:
        subtract_row(gram, atom, code[atom] - old, pull)


@kernel
def coordinate_descent(
    patches: Array, columns: Array, gram: Array, ahead: Array, scratch: Array,
    counts: Array, indices: Array, weights: Array, verdicts: Array,
    levels: Array, all_costs: Array, positive: bool, iterations: int, tol: float,
) -> None:  # fmt: skip
    """Cyclic descent. A sweep visits only the weights that break the optimality conditions."""
    code, lams, end = scratch[0], scratch[1], 0
    for patch in range(len(patches)):
        pull = ahead[correlated(patches, patch, columns, ahead)]
        costs = all_costs[min(patch, len(all_costs) - 1)]
        for start in range(0, len(code), lanes(code)):
            store(lams, start, load(costs, start) * levels[patch])
        for _ in range(iterations):
            settled = True
            for start in range(0, len(code), lanes(code)):
                own = load(lams, start)
                wrong = _violation(load(code, start), load(pull, start), own, positive)
                bits = greater_bits(wrong, tol)
                settled &= bits == 0
                while bits:
                    atom = start + trailing_zeros(bits)
                    _descend(gram, atom, lams[atom], positive, pull, code)
                    bits &= bits - 1
            if settled:
                break
        else:
            verdicts[patch] = UNFINISHED * (tol > 0)
        counts[patch] = append_code(code, indices, weights, end)
        end += counts[patch]
