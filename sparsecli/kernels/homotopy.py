"""The lasso's homotopy path, where atom j costs `λ·costs[j]`.

On a fixed support everything is linear in λ: the correlations are `pull + λ·slope` and the
weights are `fit − λ·drift`, where `pull` and `fit` belong to the least-squares solution. So the
next atom to enter maximises `|pull| / (cost − sign(pull)·slope)`, and a step is much like OMP's.

A row of `basis` is one orthonormal direction in the span of the support: first its product with
every atom, then, from column `width`, its own weights on the support's slots. Beyond `width`,
`pull` holds minus the fit and `slope` the drift, so one formula updates all.
"""

import numpy as np

from sparsecli.kernels.blocks import (
    Array,
)
from sparsecli.kernels.codes import (
    AHEAD,
    DOUBTFUL,
    UNFINISHED,
    append_code,
    copy_row,
    correlated,
    fill,
    masked_gram_row,
    orthogonalised,
)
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

# Correlations are at most 1, so no atom enters at a λ above 1 / _LEAST_ROOM.
_LEAST_ROOM = 1e-30


@inlined
def _entry_levels(
    pull: Vector, slope: Vector, costs: Array, start: int, noise: float, positive: bool
) -> Vector:
    """Roughly the λ at which each atom would enter. A correlation under `noise` is no reason to."""
    own = load(costs, start)
    room = fast_maximum(if_greater(pull, 0, own - slope, own + slope), _LEAST_ROOM)
    return tag_indices(
        fast_divide((pull if positive else abs(pull)) - noise, room), start, len(costs)
    )


@inlined
def _entry_level(
    pull: Array, slope: Array, costs: Array, atom: int, noise: float, positive: bool
) -> float:
    """The same for one atom, exactly. Of two that nearly tie, the second follows at once."""
    room = costs[atom] - (slope[atom] if pull[atom] > 0 else -slope[atom])
    return ((pull[atom] if positive else abs(pull[atom])) - noise) / max(room, _LEAST_ROOM)


@inlined
def _next_to_enter(pull: Array, slope: Array, costs: Array, noise: float, positive: bool) -> int:
    best = splat(pull, 0)
    for start in range(0, len(costs), lanes(pull)):
        values, rates = load(pull, start), load(slope, start)
        best = fast_maximum(best, _entry_levels(values, rates, costs, start, noise, positive))
    return reduce_argmax(best, len(costs))


@inlined
def _any_leaves(
    pull: Array, slope: Array, signs: Array, width: int, used: int, level: float
) -> bool:
    """Whether a weight has changed its sign by the time that λ is down to `level`."""
    bits = 0
    for start in range(width, used, lanes(pull)):
        against = (load(pull, start) + load(slope, start) * level) * load(signs, start - width)
        bits |= greater_bits(against, 0)
    return bits != 0


@inlined
def _rotate_slot_into_last_row(
    basis: Array, along: Array, tilt: Array, column: int, last: int, used: int
) -> None:
    """Givens rotations, after which only the last direction involves the leaving atom."""
    pitch = basis.shape[1]
    for row in range(last):
        if basis[row, column] == 0:
            continue
        radius = np.sqrt(basis[row, column] ** 2 + basis[last, column] ** 2)
        sine, cosine = basis[row, column] / radius, basis[last, column] / radius
        for start in range(0, used, lanes(basis)):
            upper, lower = load(basis, row * pitch + start), load(basis, last * pitch + start)
            store(basis, row * pitch + start, upper * cosine - lower * sine)
            store(basis, last * pitch + start, upper * sine + lower * cosine)
        for each in (along, tilt):
            each[row], each[last] = (
                each[row] * cosine - each[last] * sine,
                each[row] * sine + each[last] * cosine,
            )


@inlined
def _violation(
    correlations: Array, gram: Array, rows: Array, chosen: Array, signs: Array, size: int,
    code: Array, costs: Array, level: float, positive: bool,
) -> float:  # fmt: skip
    """How far `code` is from the optimality conditions, worked out afresh."""
    width, worst = len(code), splat(code, 0)
    for start in range(0, width, lanes(code)):
        pull = load(correlations, start)
        for slot in range(size):
            pull -= load(gram, rows[slot] * width + start) * code[chosen[slot]]
        store(correlations, start, pull)
        worst = fast_maximum(worst, (pull if positive else abs(pull)) - load(costs, start) * level)
    violation = np.float64(reduce_max(worst))
    for slot in range(size):
        atom = chosen[slot]
        violation = max(violation, level * costs[atom] - signs[slot] * correlations[atom])
    return violation


@kernel
def follow_path(
    patches: Array, columns: Array, gram: Array, ahead: Array, scratch: Array,
    counts: Array, indices: Array, weights: Array, verdicts: Array,
    targets: Array, all_costs: Array, allowed: Array, nonzeros: int, positive: bool, lasso: bool,
    iterations: int, margin: float, independence: float, noise: float, slack: float,
    share: float, known: Array, ridges: Array, path: Array,
) -> None:  # fmt: skip
    """Lower λ from where the code is zero to `targets`, to `allowed`, or to `nonzeros` atoms.

    With a mask of `known` features, `gram` is working space with a row for each slot. Without
    `lasso` no atom ever leaves. If `path` has rows, each gets a kink's weights and then its λ.
    Kinks within `margin` of the end are skipped. A code that misses the optimality conditions by
    more than `slack`, or than a `share` of λ, is doubtful.
    """
    width, pitch, step, real = columns.shape[1], scratch.shape[1], lanes(gram), gram.dtype.type
    pull, slope, along, tilt, signs = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    code, costs, basis = scratch[5, :width], scratch[6, :width], scratch[8:]
    chosen, features = np.empty(len(basis), np.int64), np.empty(len(columns), np.int64)
    masked, end = len(known) > 0, 0
    rows = np.empty(len(basis), np.int64) if masked else chosen
    for slot in range(len(basis)):
        rows[slot] = slot
    for patch in range(len(patches)):
        correlations = ahead[correlated(patches, patch, columns, ahead)]
        own_costs = all_costs[min(patch, len(all_costs) - 1)]
        copy_row(ahead, patch % AHEAD, pull[:width])
        copy_row(all_costs, patch, costs)
        fill(pull[width:], 0)
        fill(slope, 0)
        # The squared residual is error + λ²·steepness. An infinite cost keeps an atom out.
        size, error, steepness, level, entered, used = 0, 1.0, 0.0, 1 / _LEAST_ROOM, -1, width
        atom = _next_to_enter(pull, slope, costs, noise, positive)
        turns = 0
        while allowed[patch] < 1:
            leaving, stop = -1, targets[patch]
            event = _entry_level(pull, slope, costs, atom, noise, positive)
            if lasso and _any_leaves(pull, slope, signs, width, used, event):
                for slot in range(size):
                    fit, drift = (
                        -pull[width + slot] * signs[slot],
                        slope[width + slot] * signs[slot],
                    )
                    if drift < 0 and fit < event * drift and slot != entered:
                        leaving, event = slot, fit / drift
            if error < allowed[patch]:
                stop = max(stop, np.sqrt((allowed[patch] - error) / steepness))
            event = event if event > stop + margin else stop
            remaining = real(1)
            if event > stop and leaving < 0:
                if size < len(basis):
                    if masked:
                        masked_gram_row(columns, known[patch], features, atom, gram[size])
                        gram[size, atom] += ridges[atom]
                    chosen[size] = atom
                    remaining = gram[rows[size], atom]
                    for row in range(size):
                        remaining -= at(basis, row * pitch + atom) ** 2
                costs[atom] = np.inf
                if size != nonzeros and (size == len(basis) or not remaining > independence):
                    atom = _next_to_enter(pull, slope, costs, noise, positive)
                    continue
            level = min(level, event)
            if len(path):
                for slot in range(size):
                    weight = -pull[width + slot] - level * slope[width + slot]
                    path[turns, chosen[slot]] = 0 if slot == leaving and event > stop else weight
                path[turns, width] = level
            if event <= stop or (leaving < 0 and size == nonzeros):
                break
            if turns == iterations:
                verdicts[patch] = UNFINISHED
                break
            turns += 1
            inverse = real(1) / np.sqrt(remaining)
            if leaving < 0:
                row, sign, entered, signs[size] = size, real(1), size, np.copysign(1, pull[atom])
                along[row] = pull[atom] * inverse
                tilt[row] = (signs[row] * own_costs[atom] - slope[atom]) * inverse
                if width + size == used:
                    for earlier in range(size):
                        store(basis, earlier * pitch + used, splat(basis, 0))
                    used += step
                size += 1
            else:
                row, sign, entered = size - 1, real(-1), -1
                _rotate_slot_into_last_row(basis, along, tilt, width + leaving, row, used)
                size -= 1
                copy_row(all_costs, patch, costs)
                for slot in range(size + 1):
                    if slot != leaving:
                        costs[chosen[slot]] = np.inf
            error -= sign * along[row] ** 2
            steepness += sign * tilt[row] ** 2
            pull_step, slope_step = sign * along[row], sign * tilt[row]
            best, numbers = splat(pull, 0), lane_numbers(pull)
            for start in range(0, used, step):
                if leaving >= 0:
                    direction = load(basis, row * pitch + start)
                else:
                    if start < width:
                        direction = load(gram, rows[row] * width + start)
                    else:
                        direction = if_greater(abs(numbers + (start - width - row)), 0, 0, 1)
                    direction = orthogonalised(direction, basis, 0, row * pitch, atom, start)
                    direction *= inverse
                    store(basis, row * pitch + start, direction)
                values = load(pull, start) - direction * pull_step
                rates = load(slope, start) + direction * slope_step
                store(pull, start, values)
                store(slope, start, rates)
                if start < width:
                    best = fast_maximum(
                        best, _entry_levels(values, rates, costs, start, noise, positive)
                    )
            atom = reduce_argmax(best, width)
            if leaving >= 0:  # The last slot moves into the gap.
                chosen[leaving], signs[leaving] = chosen[size], signs[size]
                gap, last = width + leaving, width + size
                pull[gap], slope[gap] = pull[last], slope[last]
                pull[last] = slope[last] = 0
                for earlier in range(size):
                    basis[earlier, gap] = basis[earlier, last]
                    basis[earlier, last] = 0
                if masked:
                    copy_row(gram, size, gram[leaving])
        for slot in range(size):
            weight = -pull[width + slot] - level * slope[width + slot]
            code[chosen[slot]] = weight if weight * signs[slot] > 0 or not lasso else 0
        violation = _violation(
            correlations, gram, rows, chosen, signs, size, code, own_costs, level, positive
        )
        if not violation <= slack or (level > 0 and violation > share * level):
            verdicts[patch] = DOUBTFUL
        counts[patch] = append_code(code, indices, weights, end)
        end += counts[patch]
