"""Matching pursuit: plain, orthogonal and joint. All take unit atoms, and stay in atom space.

`pull` holds the residual's correlation with each atom, and `remaining` each atom's squared norm
outside the span of the chosen ones. Row k of `basis` holds every atom's coordinate along the k-th
orthonormalised chosen atom. `allowed` is the squared residual at which each patch may stop.
"""

import numpy as np

from sparsecli.kernels.blocks import (
    Array,
    Real,
)
from sparsecli.kernels.codes import (
    DOUBTFUL,
    UNFINISHED,
    append_code,
    copy_row,
    correlate,
    correlated,
    masked_gram_row,
    orthogonalised,
    subtract_row,
)
from sparsecli.kernels.vectors import (
    Vector,
    at,
    fast_divide,
    fast_maximum,
    lanes,
    load,
    reduce_argmax,
    splat,
    store,
    tag_indices,
)
from sparsecli.runtime.compiling import inlined, kernel

# No atom is passed over for its weights while the code is under this share of `heaviest`.
LIGHT = 0.01
# An atom that is within this factor of being dependent makes a first try doubtful.
_SHAKY = 100
# So many patches are pursued together, each with these rows of `scratch` to itself.
IN_STEP = 2
_REMAINING, _ALONG, _INVERSES, _FOUND, _MASKED_ROW, BASIS = range(6)


@inlined
def _gains(pull: Vector, remaining: Vector, floors: Array, start: int, positive: bool) -> Vector:
    """How much each atom would lower the squared residual, with its index in the low bits."""
    squares = pull * (abs(pull) if positive else pull)
    return tag_indices(
        fast_divide(squares, fast_maximum(remaining, load(floors, start))), start, len(floors)
    )


@inlined
def _best_atom(pull: Array, remaining: Array, floors: Array, positive: bool) -> int:
    best = splat(pull, 0)
    for start in range(0, len(pull), lanes(pull)):
        gains = _gains(load(pull, start), load(remaining, start), floors, start, positive)
        best = fast_maximum(best, gains)
    return reduce_argmax(best, len(pull))


@inlined
def _back_substitute(
    basis: Array, chosen: Array, inverses: Array, along: Array, size: int, found: Array
) -> tuple[Real, Real]:
    """Turn coordinates along the basis into weights. Gives the least and their sum of squares."""
    least, energy, width = np.inf, 0.0, basis.shape[1]
    for step in range(size - 1, -1, -1):
        weight, later = along[step], size - 1
        while later > step:
            weight -= at(basis, step * width + at(chosen, later)) * at(found, later)
            later -= 1
        found[step] = weight = weight * inverses[step]
        least, energy = min(least, weight), energy + weight * weight
    return least, energy


@inlined
def _pays(gain: float, before: float, after: float, heaviest: float) -> bool:
    """Whether a drop in the squared residual is worth a rise in the code's squared length."""
    return after < (LIGHT * heaviest) ** 2 or after - before < gain * heaviest**2


@inlined
def _append_sorted(
    chosen: Array, found: Array, size: int, indices: Array, weights: Array, end: int
) -> None:
    """Counting ranks has no branch for the processor to guess wrong."""
    for step in range(size):
        place = end
        for other in range(size):
            place += chosen[other] < chosen[step]
        indices[place], weights[place] = chosen[step], found[step]


@inlined
def _weigh(own: Array, chosen: Array, size: int) -> tuple[Real, Real]:
    return _back_substitute(own[BASIS:], chosen, own[_INVERSES], own[_ALONG], size, own[_FOUND])


@inlined
def _pursue_in_step(
    pulls: Array, columns: Array, gram: Array, scratch: Array, verdicts: Array,
    chosen: Array, sizes: Array, spare: Array, hefts: Array,
    positive: bool, floors: Array, independence: float, least_gain: float, heaviest: float,
    known: Array, features: Array,
) -> None:  # fmt: skip
    """Choose atoms for a few patches, until each has used up its `spare` squared residual.

    A step must wait for the last one's arg-max. The patches take turns, so that the processor has
    another's step to work on meanwhile. Past a patch's chosen atoms lies its next candidate.
    """
    width, height, most = scratch.shape[1], len(scratch) // IN_STEP, chosen.shape[1]
    masked, first_try, busy, turn = len(known) > 0, heaviest == np.inf, 0, np.uint32(0)
    for each in range(len(pulls)):
        lengths = scratch[each * height + _REMAINING]
        chosen[each, 0] = _best_atom(pulls[each], lengths, floors, positive)
        sizes[each], hefts[each], busy = 0, 0, busy + (spare[each] > 0)
    while busy:
        member = turn = np.uint32((turn + 1) % IN_STEP)
        if not spare[member] > 0:
            continue
        size, top = sizes[member], member * height
        atom, pull, remaining = chosen[member, size], member * width, (top + _REMAINING) * width
        correlation, rest = at(pulls, pull + atom), at(scratch, remaining + atom)
        energy = correlation * (abs(correlation) if positive else correlation)
        if not energy > least_gain * max(rest, independence):
            spare[member], busy = 0, busy - 1
            continue
        scratch[np.uint32(top + _INVERSES), size] = inverse = pulls.dtype.type(1) / np.sqrt(rest)
        scratch[np.uint32(top + _ALONG), size] = step = correlation * inverse
        if positive or not first_try or not rest > _SHAKY * independence:
            own = scratch[top : top + height]
            least, heft = _weigh(own, chosen[member], size + 1)
            if first_try and not rest > _SHAKY * independence:
                verdicts[member] = DOUBTFUL
            pays = _pays(step * step, hefts[member], heft, heaviest)
            if not (rest > independence and pays and (least > 0 or not positive)):
                own[_REMAINING, atom] = np.inf
                chosen[member, size] = _best_atom(pulls[member], own[_REMAINING], floors, positive)
                continue
            hefts[member] = heft
        sizes[member], spare[member] = size + 1, spare[member] - step * step
        if size + 1 == most or not spare[member] > 0:
            spare[member], busy = 0, busy - 1
            continue
        rows, row = gram, atom * width
        if masked:
            masked_gram_row(columns, known[member], features, atom, scratch[top + _MASKED_ROW])
            rows, row = scratch, (top + _MASKED_ROW) * width
            scratch[top + _REMAINING, atom] = np.inf
        best, basis, new = splat(pulls, 0), (top + BASIS) * width, (top + BASIS + size) * width
        for start in range(0, width, lanes(pulls)):
            direction = orthogonalised(load(rows, row + start), scratch, basis, new, atom, start)
            direction *= inverse
            values = load(pulls, pull + start) - direction * step
            left = load(scratch, remaining + start) - direction * direction
            store(scratch, new + start, direction)
            store(pulls, pull + start, values)
            store(scratch, remaining + start, left)
            best = fast_maximum(best, _gains(values, left, floors, start, positive))
        chosen[member, sizes[member]] = reduce_argmax(best, width)


@kernel
def orthogonal_pursuit(
    patches: Array, columns: Array, gram: Array, ahead: Array, scratch: Array,
    counts: Array, indices: Array, weights: Array, verdicts: Array,
    allowed: Array, most: int, positive: bool, lengths: Array, floors: Array,
    independence: float, least_gain: float, heaviest: float, known: Array,
) -> None:  # fmt: skip
    """Order-recursive OMP. `lengths` are the atoms' squared norms, on `known` features if any.

    An atom is judged as if at least its entry of `floors` remained of it. It is passed over if
    under `independence` remains, or if it gains too little for the weights that it takes: only
    explaining the whole patch is worth a code as long as `heaviest`.
    """
    chosen, sizes = np.empty((IN_STEP, most), np.uint32), np.empty(IN_STEP, np.uint32)
    spare, hefts, features = np.zeros(IN_STEP), np.zeros(IN_STEP), np.empty(len(columns), np.int64)
    height, end = len(scratch) // IN_STEP, 0
    for first in range(0, len(patches), IN_STEP):
        row, count = correlated(patches, first, columns, ahead), min(IN_STEP, len(patches) - first)
        for member in range(count):
            copy_row(lengths, first + member, scratch[member * height + _REMAINING])
            spare[member] = max(1 - allowed[first + member], 0)
        _pursue_in_step(
            ahead[row : row + count], columns, gram, scratch, verdicts[first:], chosen, sizes,
            spare, hefts, positive, floors, independence, least_gain, heaviest, known[first:],
            features,
        )  # fmt: skip
        for member in range(count):
            own, size = scratch[member * height :], sizes[member]
            _weigh(own, chosen[member], size)
            _append_sorted(chosen[member], own[_FOUND], size, indices, weights, end)
            counts[first + member], end = size, end + size


@inlined
def _best_shared_atom(pulls: Array, run: int, remaining: Array, floor: float) -> int:
    best, width = splat(pulls, 0), len(remaining)
    for start in range(0, width, lanes(pulls)):
        energy = splat(pulls, 0)
        for member in range(run):
            values = load(pulls, member * width + start)
            energy += values * values
        best = fast_maximum(
            best, tag_indices(energy / fast_maximum(load(remaining, start), floor), start, width)
        )
    return reduce_argmax(best, width)


@kernel
def joint_pursuit(
    patches: Array, columns: Array, gram: Array, pulls: Array, scratch: Array,
    counts: Array, indices: Array, weights: Array, verdicts: Array,
    allowed: Array, most: int, most_in_run: int, lengths: Array, floor: float,
    independence: float, least_gain: float, heaviest: float,
) -> None:  # fmt: skip
    """`orthogonal_pursuit` with one support for each run of patches, which is of unit length."""
    remaining, inverses, found = scratch[0], scratch[1], scratch[2]
    along, basis = scratch[3 : 3 + most_in_run], scratch[3 + most_in_run :]
    chosen, width, end = np.empty(most, np.uint32), len(remaining), 0
    for first in range(0, len(patches), most_in_run):
        run = min(most_in_run, len(patches) - first)
        correlate(patches, first, run, columns, pulls)
        copy_row(lengths, 0, remaining)
        size, error, heft, atom = 0, 1.0, 0.0, _best_shared_atom(pulls, run, remaining, floor)
        while error > run * allowed[first]:
            inverse, energy, after = scratch.dtype.type(1) / np.sqrt(remaining[atom]), 0.0, 0.0
            chosen[size], inverses[size] = atom, inverse
            for member in range(run):
                along[member, size] = pulls[member, atom] * inverse
                energy += pulls[member, atom] ** 2
            if not energy > least_gain * max(remaining[atom], independence):
                break
            for member in range(run if heaviest < np.inf else 0):
                own = along[member]
                after += _back_substitute(basis, chosen, inverses, own, size + 1, found)[1]
            gain = energy * inverse**2
            if remaining[atom] < _SHAKY * independence and heaviest == np.inf:
                verdicts[first] = DOUBTFUL
            if not (remaining[atom] > independence and _pays(gain, heft, after, heaviest)):
                remaining[atom] = np.inf
                atom = _best_shared_atom(pulls, run, remaining, floor)
                continue
            size, error, heft = size + 1, error - gain, after
            if size == most:
                break
            best = splat(pulls, 0)
            for start in range(0, width, lanes(pulls)):
                row = load(gram, atom * width + start)
                direction = orthogonalised(row, basis, 0, (size - 1) * width, atom, start) * inverse
                left, squares = load(remaining, start) - direction * direction, splat(pulls, 0)
                store(basis, (size - 1) * width + start, direction)
                store(remaining, start, left)
                for member in range(run):
                    step = at(along, member * width + size - 1)
                    values = load(pulls, member * width + start) - direction * step
                    store(pulls, member * width + start, values)
                    squares += values * values
                best = fast_maximum(
                    best, tag_indices(squares / fast_maximum(left, floor), start, width)
                )
            atom = reduce_argmax(best, width)
        for member in range(run):
            _back_substitute(basis, chosen, inverses, along[member], size, found)
            _append_sorted(chosen, found, size, indices, weights, end)
            counts[first + member], end = size, end + size


@kernel
def matching_pursuit(
    patches: Array, columns: Array, gram: Array, ahead: Array, scratch: Array,
    counts: Array, indices: Array, weights: Array, verdicts: Array,
    allowed: Array, most: int, positive: bool, least_gain: float, iterations: int,
) -> None:  # fmt: skip
    code, width, end = scratch[0], len(gram), 0
    for patch in range(len(patches)):
        pull, size, error = ahead[correlated(patches, patch, columns, ahead)], 0, 1.0
        for _ in range(iterations if allowed[patch] < 1 else 0):
            best = splat(pull, 0)
            for start in range(0, len(pull), lanes(pull)):
                values = load(pull, start)
                gains = values * (abs(values) if positive else values)
                best = fast_maximum(best, tag_indices(gains, start, width))
            atom = reduce_argmax(best, width)
            gain = pull[atom] * (abs(pull[atom]) if positive else pull[atom])
            if gain <= least_gain:
                break
            size += code[atom] == 0
            code[atom] += pull[atom]
            error -= gain
            if size == most or error <= allowed[patch]:
                break
            subtract_row(gram, atom, pull[atom], pull)
        else:
            verdicts[patch] = UNFINISHED * (allowed[patch] < 1)
        counts[patch] = append_code(code, indices, weights, end)
        end += counts[patch]
