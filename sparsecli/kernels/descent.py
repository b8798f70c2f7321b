"""Iterative solvers for the lasso. `levels` holds each patch's λ."""

import numpy as np

from sparsecli.kernels.blocks import Array
from sparsecli.kernels.codes import (
    NOT_CONVERGED,
    append_code,
    correlation_row,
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
def _kkt_violation(
    code: Vector, correlations: Vector, lam: Vector | float, positive: bool
) -> Vector:
    """Return how far each weight is from the optimality (KKT) conditions."""
    on_support = abs(correlations - if_greater(code, 0, lam, 0 - lam))
    return if_greater(
        abs(code), 0, on_support, (correlations if positive else abs(correlations)) - lam
    )


@kernel
def soft_thresholding(
    patches: Array,
    columns: Array,
    gram: Array,
    block: Array,
    scratch: Array,
    counts: Array,
    indices: Array,
    weights: Array,
    status: Array,
    levels: Array,
    positive: bool,
    iterations: int,
    tol: float,
    step: float,
    accelerate: bool,
) -> None:
    """Code by ISTA, or by FISTA with a momentum that restarts whenever it points uphill."""
    code = scratch[0]
    product = scratch[1]
    last_code = scratch[2]
    last_correlations = scratch[3]
    support = np.empty(len(code), np.int64)
    end = 0
    for patch in range(len(patches)):
        target = block[correlation_row(patches, patch, columns, block)]
        level = levels[patch]
        t = 1.0
        momentum = 0.0
        for iteration in range(iterations + 1):
            times_gram(code, gram, support, product)
            if tol > 0 and (iteration % _CHECK_EVERY == 0 or iteration == iterations):
                worst = splat(code, 0)
                for start in range(0, len(code), lanes(code)):
                    correlations = load(target, start) - load(product, start)
                    worst = maximum(
                        worst, _kkt_violation(load(code, start), correlations, level, positive)
                    )
                if reduce_max(worst) <= tol:
                    break
            if iteration == iterations:
                if tol > 0:
                    status[patch] = NOT_CONVERGED
                break
            uphill = splat(code, 0)
            threshold = step * level
            for start in range(0, len(code), lanes(code)):
                old = load(code, start)
                correlations = load(target, start) - load(product, start)
                extrapolated = old
                moved = old + correlations * step
                if accelerate:
                    extrapolated = old + (old - load(last_code, start)) * momentum
                    moved = (
                        extrapolated
                        + (
                            correlations
                            + (correlations - load(last_correlations, start)) * momentum
                        )
                        * step
                    )
                    store(last_code, start, old)
                    store(last_correlations, start, correlations)
                taken = minimum(moved, threshold)
                new = moved - (taken if positive else maximum(taken, -threshold))
                uphill += (extrapolated - new) * (new - old)
                store(code, start, new)
            if accelerate:
                if reduce_sum(uphill) > 0:
                    t = 1.0
                next_t = (1 + np.sqrt(1 + 4 * t**2)) / 2
                momentum = (t - 1) / next_t
                t = next_t
        counts[patch] = append_code(code, indices, weights, end)
        end += counts[patch]


@inlined
def _update_weight(
    gram: Array, atom: int, lam: float, positive: bool, correlations: Array, code: Array
) -> None:
    """Set one weight to its best value, given the others."""
    partial = correlations[atom] + code[atom] * gram[atom, atom]
    size = (partial if positive else abs(partial)) - lam
    old = code[atom]
    code[atom] = np.copysign(size, partial) / gram[atom, atom] if size > 0 else 0
    if code[atom] != old:
        subtract_row(gram, atom, code[atom] - old, correlations)


@kernel
def coordinate_descent(
    patches: Array,
    columns: Array,
    gram: Array,
    block: Array,
    scratch: Array,
    counts: Array,
    indices: Array,
    weights: Array,
    status: Array,
    levels: Array,
    all_costs: Array,
    positive: bool,
    iterations: int,
    tol: float,
) -> None:
    """Code by cyclic coordinate descent. A sweep visits only the weights that are not optimal."""
    code = scratch[0]
    lams = scratch[1]
    end = 0
    for patch in range(len(patches)):
        correlations = block[correlation_row(patches, patch, columns, block)]
        costs = all_costs[min(patch, len(all_costs) - 1)]
        for start in range(0, len(code), lanes(code)):
            store(lams, start, load(costs, start) * levels[patch])
        for _ in range(iterations):
            converged = True
            for start in range(0, len(code), lanes(code)):
                thresholds = load(lams, start)
                violations = _kkt_violation(
                    load(code, start), load(correlations, start), thresholds, positive
                )
                bits = greater_bits(violations, tol)
                while bits:
                    converged = False
                    atom = start + trailing_zeros(bits)
                    _update_weight(gram, atom, lams[atom], positive, correlations, code)
                    bits &= bits - 1
            if converged:
                break
        else:
            if tol > 0:
                status[patch] = NOT_CONVERGED
        counts[patch] = append_code(code, indices, weights, end)
        end += counts[patch]
