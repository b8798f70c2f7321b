"""The lasso's homotopy path (LARS), where atom j costs `λ·costs[j]`.

On a fixed support everything is linear in λ: the correlations are `intercept + λ·slope` and the
weights are `fit − λ·drift`, where `intercept` and `fit` belong to the least-squares solution. So
the next atom to enter maximises `|intercept| / (cost − sign(intercept)·slope)`, and a step is much
like OMP's.

A row of `basis` is one orthonormal direction in the span of the support: first its product with
every atom, then, from column `width`, its own weights on the support's slots. Beyond `width`,
`intercept` holds minus the fit and `slope` the drift, so one formula updates all. Their steps along
each direction are in `intercept_steps` and `slope_steps`.
"""

import numpy as np

from sparsecli.kernels.blocks import Array
from sparsecli.kernels.codes import (
    BLOCK_ROWS,
    NOT_CONVERGED,
    UNRELIABLE,
    append_code,
    copy_row,
    correlation_row,
    fill,
    orthogonalise,
)
from sparsecli.kernels.masked import list_features, masked_gram_row
from sparsecli.kernels.vectors import (
    Vector,
    at,
    fast_divide,
    fast_maximum,
    greater_bits,
    if_greater,
    lane_numbers,
    lanes,
    load,
    reduce_argmax,
    reduce_max,
    splat,
    store,
    tag_indices,
)
from sparsecli.runtime.compiling import inlined, kernel

# Correlations are at most 1, so no atom enters at a λ above 1 / _MIN_DENOMINATOR.
_MIN_DENOMINATOR = 1e-30


@inlined
def _entry_levels(
    intercept: Vector, slope: Vector, costs: Array, start: int, noise: float, positive: bool
) -> Vector:
    """Return roughly the λ at which each atom would enter, tagged with its index.

    An atom whose correlation is under `noise` never enters.
    """
    own = load(costs, start)
    denominator = fast_maximum(if_greater(intercept, 0, own - slope, own + slope), _MIN_DENOMINATOR)
    numerator = (intercept if positive else abs(intercept)) - noise
    return tag_indices(fast_divide(numerator, denominator), start, len(costs))


@inlined
def _entry_level(
    intercept: Array, slope: Array, costs: Array, atom: int, noise: float, positive: bool
) -> float:
    """Return the exact λ at which an atom would enter. One that nearly ties follows at once."""
    denominator = costs[atom] - (slope[atom] if intercept[atom] > 0 else -slope[atom])
    numerator = (intercept[atom] if positive else abs(intercept[atom])) - noise
    return numerator / max(denominator, _MIN_DENOMINATOR)


@inlined
def _next_to_enter(
    intercept: Array, slope: Array, costs: Array, noise: float, positive: bool
) -> int:
    best = splat(intercept, 0)
    for start in range(0, len(costs), lanes(intercept)):
        values, rates = load(intercept, start), load(slope, start)
        best = fast_maximum(best, _entry_levels(values, rates, costs, start, noise, positive))
    return reduce_argmax(best, len(costs))


@inlined
def _any_sign_changes(
    intercept: Array, slope: Array, signs: Array, width: int, used: int, level: float
) -> bool:
    """Return whether a weight has changed its sign by the time that λ is down to `level`."""
    bits = 0
    for start in range(width, used, lanes(intercept)):
        against = (load(intercept, start) + load(slope, start) * level) * load(signs, start - width)
        bits |= greater_bits(against, 0)
    return bits != 0


@inlined
def _rotate_slot_into_last_row(
    basis: Array, intercept_steps: Array, slope_steps: Array, column: int, last: int, used: int
) -> None:
    """Apply Givens rotations, after which only the last direction involves the leaving atom."""
    pitch = basis.shape[1]
    for row in range(last):
        if basis[row, column] == 0:
            continue
        radius = np.sqrt(basis[row, column] ** 2 + basis[last, column] ** 2)
        sine = basis[row, column] / radius
        cosine = basis[last, column] / radius
        for start in range(0, used, lanes(basis)):
            upper = load(basis, row * pitch + start)
            lower = load(basis, last * pitch + start)
            store(basis, row * pitch + start, upper * cosine - lower * sine)
            store(basis, last * pitch + start, upper * sine + lower * cosine)
        for each in (intercept_steps, slope_steps):
            each[row], each[last] = (
                each[row] * cosine - each[last] * sine,
                each[row] * sine + each[last] * cosine,
            )


@inlined
def _kkt_violation(
    correlations: Array,
    gram: Array,
    rows: Array,
    support: Array,
    signs: Array,
    size: int,
    code: Array,
    costs: Array,
    level: float,
    positive: bool,
) -> float:
    """Return how far `code` is from the optimality (KKT) conditions, worked out afresh."""
    width = len(code)
    worst = splat(code, 0)
    for start in range(0, width, lanes(code)):
        part = load(correlations, start)
        for slot in range(size):
            part -= load(gram, rows[slot] * width + start) * code[support[slot]]
        store(correlations, start, part)
        worst = fast_maximum(worst, (part if positive else abs(part)) - load(costs, start) * level)
    violation = np.float64(reduce_max(worst))
    for slot in range(size):
        atom = support[slot]
        violation = max(violation, level * costs[atom] - signs[slot] * correlations[atom])
    return violation


@kernel
def follow_path(
    patches: Array,
    columns: Array,
    gram: Array,
    block: Array,
    scratch: Array,
    counts: Array,
    indices: Array,
    weights: Array,
    status: Array,
    targets: Array,
    all_costs: Array,
    max_errors: Array,
    nonzeros: int,
    positive: bool,
    lasso: bool,
    iterations: int,
    margin: float,
    independence: float,
    noise: float,
    kkt_tol: float,
    kkt_share: float,
    known: Array,
    whole_gram: Array,
    ridges: Array,
    path: Array,
) -> None:
    """Lower λ from where the code is zero to `targets`, to `max_errors`, or to `nonzeros` atoms.

    With a mask of `known` features, `gram` is working space with a row for each slot, made from
    `whole_gram` and `ridges`. Without `lasso` no atom ever leaves. If `path` has rows, each gets a
    kink's weights and then its λ.

    Kinks within `margin` of the end are skipped. A code that misses the optimality conditions by
    more than `kkt_tol`, or than `kkt_share` of λ, is unreliable.
    """
    width = columns.shape[1]
    pitch = scratch.shape[1]
    step = lanes(gram)
    real = gram.dtype.type
    intercept = scratch[0]
    slope = scratch[1]
    intercept_steps = scratch[2]
    slope_steps = scratch[3]
    signs = scratch[4]
    code, costs, basis = scratch[5, :width], scratch[6, :width], scratch[8:]
    support = np.empty(len(basis), np.int64)
    features = np.empty(len(columns), np.int64)
    masked = len(known) > 0
    n_listed, are_missing = 0, True
    end = 0
    rows = np.empty(len(basis), np.int64) if masked else support
    for slot in range(len(basis)):
        rows[slot] = slot
    for patch in range(len(patches)):
        correlations = block[correlation_row(patches, patch, columns, block)]
        if masked:
            n_listed, are_missing = list_features(known[patch], width, features)
        own_costs = all_costs[min(patch, len(all_costs) - 1)]
        copy_row(block, patch % BLOCK_ROWS, intercept[:width])
        copy_row(all_costs, patch, costs)
        fill(intercept[width:], 0)
        fill(slope, 0)
        # The squared residual is error + λ²·curvature.
        error, curvature = 1.0, 0.0
        size = 0
        level = 1 / _MIN_DENOMINATOR
        entered = -1
        used = width
        atom = _next_to_enter(intercept, slope, costs, noise, positive)
        n_kinks = 0
        while max_errors[patch] < 1:
            # Find the next kink: the λ at which an atom enters, or a slot leaves.
            leaving = -1
            stop = targets[patch]
            event = _entry_level(intercept, slope, costs, atom, noise, positive)
            if lasso and _any_sign_changes(intercept, slope, signs, width, used, event):
                for slot in range(size):
                    fit = -intercept[width + slot] * signs[slot]
                    drift = slope[width + slot] * signs[slot]
                    if drift < 0 and fit < event * drift and slot != entered:
                        leaving = slot
                        event = fit / drift
            if error < max_errors[patch]:
                stop = max(stop, np.sqrt((max_errors[patch] - error) / curvature))
            if not event > stop + margin:
                event = stop
            remaining = real(1)
            if event > stop and leaving < 0:
                if size < len(basis):
                    if masked:
                        listed = features[:n_listed]
                        masked_gram_row(
                            columns, whole_gram, ridges, listed, are_missing, atom, gram[size]
                        )
                    support[size] = atom
                    remaining = gram[rows[size], atom]
                    for row in range(size):
                        remaining -= at(basis, row * pitch + atom) ** 2
                costs[atom] = np.inf  # It cannot enter again.
                if size != nonzeros and (size == len(basis) or not remaining > independence):
                    atom = _next_to_enter(intercept, slope, costs, noise, positive)
                    continue
            level = min(level, event)
            if len(path):
                for slot in range(size):
                    weight = -intercept[width + slot] - level * slope[width + slot]
                    path[n_kinks, support[slot]] = 0 if slot == leaving and event > stop else weight
                path[n_kinks, width] = level
            if event <= stop or (leaving < 0 and size == nonzeros):
                break
            if n_kinks == iterations:
                status[patch] = NOT_CONVERGED
                break
            n_kinks += 1
            # Add a direction to the basis, or rotate one out, and update everything along it.
            inverse = real(1) / np.sqrt(remaining)
            if leaving < 0:
                row = entered = size
                sign = real(1)
                signs[row] = np.copysign(1, intercept[atom])
                intercept_steps[row] = intercept[atom] * inverse
                slope_steps[row] = (signs[row] * own_costs[atom] - slope[atom]) * inverse
                if width + size == used:
                    for earlier in range(size):
                        store(basis, earlier * pitch + used, splat(basis, 0))
                    used += step
                size += 1
            else:
                row = size - 1
                sign = real(-1)
                entered = -1
                _rotate_slot_into_last_row(
                    basis, intercept_steps, slope_steps, width + leaving, row, used
                )
                size -= 1
                copy_row(all_costs, patch, costs)
                for slot in range(size + 1):
                    if slot != leaving:
                        costs[support[slot]] = np.inf
            error -= sign * intercept_steps[row] ** 2
            curvature += sign * slope_steps[row] ** 2
            intercept_step = sign * intercept_steps[row]
            slope_step = sign * slope_steps[row]
            best = splat(intercept, 0)
            numbers = lane_numbers(intercept)
            for start in range(0, used, step):
                if leaving >= 0:
                    direction = load(basis, row * pitch + start)
                else:
                    if start < width:
                        direction = load(gram, rows[row] * width + start)
                    else:
                        direction = if_greater(abs(numbers + (start - width - row)), 0, 0, 1)
                    direction = orthogonalise(direction, basis, 0, row * pitch, atom, start)
                    direction *= inverse
                    store(basis, row * pitch + start, direction)
                values = load(intercept, start) - direction * intercept_step
                rates = load(slope, start) + direction * slope_step
                store(intercept, start, values)
                store(slope, start, rates)
                if start < width:
                    levels = _entry_levels(values, rates, costs, start, noise, positive)
                    best = fast_maximum(best, levels)
            atom = reduce_argmax(best, width)
            if leaving >= 0:  # The last slot moves into the gap.
                support[leaving], signs[leaving] = support[size], signs[size]
                gap, last = width + leaving, width + size
                intercept[gap], slope[gap] = intercept[last], slope[last]
                intercept[last] = slope[last] = 0
                for earlier in range(size):
                    basis[earlier, gap] = basis[earlier, last]
                    basis[earlier, last] = 0
                if masked:
                    copy_row(gram, size, gram[leaving])
        for slot in range(size):
            weight = -intercept[width + slot] - level * slope[width + slot]
            code[support[slot]] = weight if weight * signs[slot] > 0 or not lasso else 0
        violation = _kkt_violation(
            correlations, gram, rows, support, signs, size, code, own_costs, level, positive
        )
        if not violation <= kkt_tol or (level > 0 and violation > kkt_share * level):
            status[patch] = UNRELIABLE
        counts[patch] = append_code(code, indices, weights, end)
        end += counts[patch]
