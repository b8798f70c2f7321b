"""Matching pursuit: plain, orthogonal and joint. All take unit atoms, and stay in atom space.

`pull` holds the residual's correlation with each atom, and `remaining` each atom's squared norm
outside the span of the chosen ones. Row k of `basis` holds every atom's coordinate along the k-th
orthonormalised chosen atom. `allowed` is the squared residual at which each patch may stop.
"""

import numpy as np

from sparsecli.kernels.blocks import Array, Real
from sparsecli.kernels.codes import (
    DOUBTFUL,
    UNFINISHED,
    append_code,
    copy_row,
    correlate,
    correlated,
    masked_gram_row,
    subtract_row,
)
from sparsecli.kernels.lanes import Lanes, best_index, lanes, larger, load, splat, store, tagged
from sparsecli.kernels.simd import at
from sparsecli.runtime.compiling import inlined, kernel

# No atom is passed over for its weights while the code is under this share of `heaviest`.
LIGHT = 0.01
# An atom that is within this factor of being dependent makes a first try doubtful.
_SHAKY = 100


@inlined
def _gains(pull: Lanes, remaining: Lanes, floors: Array, start: int, positive: bool) -> Lanes:
    """How much each atom would lower the squared residual, with its index in the low bits."""
    squares = pull * (abs(pull) if positive else pull)
    return tagged(squares / larger(remaining, load(floors, start)), start, len(floors))


@inlined
def _best_atom(pull: Array, remaining: Array, floors: Array, positive: bool) -> int:
    best = splat(pull, 0)
    for start in range(0, len(pull), lanes(pull)):
        gains = _gains(load(pull, start), load(remaining, start), floors, start, positive)
        best = larger(best, gains)
    return best_index(best, len(pull))


@inlined
def _orthogonalised(rows: Array, row: int, basis: Array, size: int, atom: int, start: int) -> Lanes:
    """A part of an atom's Gram row, without what the first `size` directions explain."""
    width = basis.shape[1]
    rest = load(rows, row * width + start)
    for step in range(size):
        rest -= load(basis, step * width + start) * at(basis, step * width + atom)
    return rest


@inlined
def _back_substitute(
    basis: Array, chosen: Array, inverses: Array, along: Array, size: int, found: Array
) -> tuple[Real, Real]:
    """Turn coordinates along the basis into weights. Gives the least and their sum of squares."""
    least, energy, width = np.inf, 0.0, basis.shape[1]
    for start in range(0, size, lanes(found)):
        store(found, start, load(along, start))
    for step in range(size - 1, -1, -1):
        found[step] = weight = found[step] * inverses[step]
        for earlier in range(step):
            found[earlier] -= at(basis, earlier * width + chosen[step]) * weight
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
    remaining, along, inverses, found = scratch[0], scratch[1], scratch[2], scratch[3]
    masked_row, basis = scratch[4:5], scratch[5:]
    chosen, features = np.empty(most, np.int32), np.empty(len(columns), np.int64)
    width, masked, end, one = len(remaining), len(known) > 0, 0, scratch.dtype.type(1)
    watchful = positive or heaviest < np.inf
    for patch in range(len(patches)):
        pull = ahead[correlated(patches, patch, columns, ahead)]
        copy_row(lengths, patch, remaining)
        size, error, heft, atom = 0, 1.0, 0.0, _best_atom(pull, remaining, floors, positive)
        while error > allowed[patch]:
            energy = pull[atom] * (abs(pull[atom]) if positive else pull[atom])
            if not energy > least_gain * max(remaining[atom], independence):
                break
            inverse = one / np.sqrt(remaining[atom])
            chosen[size], inverses[size], along[size] = atom, inverse, pull[atom] * inverse
            usable = remaining[atom] > independence
            if usable and watchful:
                least, after = _back_substitute(basis, chosen, inverses, along, size + 1, found)
                usable = (least > 0 or not positive) and _pays(
                    along[size] ** 2, heft, after, heaviest
                )
                heft = after if usable else heft
            if remaining[atom] < _SHAKY * independence and heaviest == np.inf:
                verdicts[patch] = DOUBTFUL
            if not usable or masked:
                remaining[atom] = np.inf
            if not usable:
                atom = _best_atom(pull, remaining, floors, positive)
                continue
            step, size, error = along[size], size + 1, error - along[size] ** 2
            if size == most or error <= allowed[patch]:
                break
            if masked:
                masked_gram_row(columns, known[patch], features, atom, masked_row[0])
            rows, row = (masked_row, np.uint32(0)) if masked else (gram, atom)
            best = splat(pull, 0)
            for start in range(0, width, lanes(pull)):
                direction = _orthogonalised(rows, row, basis, size - 1, atom, start) * inverse
                values = load(pull, start) - direction * step
                left = load(remaining, start) - direction * direction
                store(basis, (size - 1) * width + start, direction)
                store(pull, start, values)
                store(remaining, start, left)
                best = larger(best, _gains(values, left, floors, start, positive))
            atom = best_index(best, width)
        _back_substitute(basis, chosen, inverses, along, size, found)
        _append_sorted(chosen, found, size, indices, weights, end)
        counts[patch], end = size, end + size


@inlined
def _best_shared_atom(pulls: Array, run: int, remaining: Array, floor: float) -> int:
    best, width = splat(pulls, 0), len(remaining)
    for start in range(0, width, lanes(pulls)):
        energy = splat(pulls, 0)
        for member in range(run):
            values = load(pulls, member * width + start)
            energy += values * values
        best = larger(best, tagged(energy / larger(load(remaining, start), floor), start, width))
    return best_index(best, width)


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
    chosen, width, end = np.empty(most, np.int32), len(remaining), 0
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
                direction = _orthogonalised(gram, atom, basis, size - 1, atom, start) * inverse
                left, squares = load(remaining, start) - direction * direction, splat(pulls, 0)
                store(basis, (size - 1) * width + start, direction)
                store(remaining, start, left)
                for member in range(run):
                    step = at(along, member * width + size - 1)
                    values = load(pulls, member * width + start) - direction * step
                    store(pulls, member * width + start, values)
                    squares += values * values
                best = larger(best, tagged(squares / larger(left, floor), start, width))
            atom = best_index(best, width)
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
                best = larger(best, tagged(gains, start, width))
            atom = best_index(best, width)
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
