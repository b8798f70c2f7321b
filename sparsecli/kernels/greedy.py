"""Matching pursuit: plain, orthogonal and joint. All take unit atoms, and stay in atom space.

`correlations` holds the residual's product with each atom, and `remaining` each atom's squared norm
outside the span of the support. Row k of `basis` holds every atom's coordinate along the k-th
orthonormalised atom of the support. `max_errors` has the squared residual at which each patch may
stop.
"""

import numpy as np

from sparsecli.kernels.blocks import Array, Real
from sparsecli.kernels.codes import (
    NOT_CONVERGED,
    UNRELIABLE,
    append_code,
    copy_row,
    correlate,
    correlation_row,
    orthogonalise,
    subtract_row,
)
from sparsecli.kernels.masked import list_features, masked_gram_row, masked_lengths
from sparsecli.kernels.vectors import (
    Vector,
    at,
    fast_divide,
    fast_maximum,
    lanes,
    load,
    load_wide,
    reduce_argmax,
    splat,
    store,
    tag_indices,
    wide_lanes,
)
from sparsecli.runtime.compiling import inlined, kernel

# No atom is passed over for its weights while the code is under this share of `max_norm`.
SAFE_SHARE = 0.01
# An atom that is within this factor of being dependent makes a first try unreliable.
_NEARLY_DEPENDENT = 100
# So many patches are pursued in turns, each with these rows of `scratch` to itself.
INTERLEAVED = 2
_REMAINING, _COORDINATES, _INVERSES, _SOLUTION, _MASKED_ROW, BASIS = range(6)


@inlined
def _gains(
    correlations: Vector, remaining: Vector, floors: Array, start: int, positive: bool
) -> Vector:
    """Return how much each atom would lower the squared residual, tagged with its index."""
    squares = correlations * (abs(correlations) if positive else correlations)
    gains = fast_divide(squares, fast_maximum(remaining, load(floors, start)))
    return tag_indices(gains, start, len(floors))


@inlined
def _best_atom(correlations: Array, remaining: Array, floors: Array, positive: bool) -> int:
    best = splat(correlations, 0)
    for start in range(0, len(correlations), lanes(correlations)):
        gains = _gains(load(correlations, start), load(remaining, start), floors, start, positive)
        best = fast_maximum(best, gains)
    return reduce_argmax(best, len(correlations))


@inlined
def _back_substitute(
    basis: Array, support: Array, inverses: Array, coordinates: Array, size: int, solution: Array
) -> tuple[Real, Real]:
    """Turn coordinates along the basis into weights. Return the least, and the sum of squares."""
    least = np.inf
    energy = 0.0
    width = basis.shape[1]
    for step in range(size - 1, -1, -1):
        weight = coordinates[step]
        later = size - 1
        while later > step:
            weight -= at(basis, step * width + at(support, later)) * at(solution, later)
            later -= 1
        solution[step] = weight = weight * inverses[step]
        least = min(least, weight)
        energy += weight * weight
    return least, energy


@inlined
def _is_worthwhile(gain: float, before: float, after: float, max_norm: float) -> bool:
    """Return whether a drop in the squared residual is worth a rise in the code's squared norm."""
    return after < (SAFE_SHARE * max_norm) ** 2 or after - before < gain * max_norm**2


@inlined
def _append_sorted(
    support: Array, solution: Array, size: int, indices: Array, weights: Array, end: int
) -> None:
    """Write a code to the CSR arrays in the order of its atoms.

    Counting ranks, unlike sorting, compiles to no branch for the processor to guess wrong.
    """
    for step in range(size):
        place = end
        for other in range(size):
            if support[other] < support[step]:
                place += 1
        indices[place], weights[place] = support[step], solution[step]


@inlined
def _solve_weights(own: Array, support: Array, size: int) -> tuple[Real, Real]:
    """Call `_back_substitute` on one patch's rows of `scratch`, and return what it does."""
    return _back_substitute(
        own[BASIS:], support, own[_INVERSES], own[_COORDINATES], size, own[_SOLUTION]
    )


@inlined
def _pursue_interleaved(
    correlations: Array,
    columns: Array,
    gram: Array,
    scratch: Array,
    status: Array,
    support: Array,
    sizes: Array,
    excess: Array,
    code_energies: Array,
    positive: bool,
    floors: Array,
    independence: float,
    min_gain: float,
    max_norm: float,
    masked: bool,
    ridges: Array,
    features: Array,
    are_missing: bool,
) -> None:
    """Choose atoms for a few patches, until each has removed its `excess` squared residual.

    A step must wait for the last one's arg-max. The patches take turns, so that the processor has
    another's step to work on meanwhile. Past the end of a patch's support lies its next candidate.
    """
    width = scratch.shape[1]
    height = len(scratch) // INTERLEAVED
    first_try = max_norm == np.inf
    n_active = 0
    for each in range(len(correlations)):
        lengths = scratch[each * height + _REMAINING]
        support[each, 0] = _best_atom(correlations[each], lengths, floors, positive)
        sizes[each] = code_energies[each] = 0
        if excess[each] > 0:
            n_active += 1
    turn = np.uint32(0)
    while n_active:
        member = turn = np.uint32((turn + 1) % INTERLEAVED)
        if not excess[member] > 0:
            continue
        size = sizes[member]
        atom = support[member, size]
        top = member * height
        correlations_at = member * width
        remaining_at = (top + _REMAINING) * width
        correlation = at(correlations, correlations_at + atom)
        rest = at(scratch, remaining_at + atom)
        energy = correlation * (abs(correlation) if positive else correlation)
        if not energy > min_gain * max(rest, independence):
            excess[member] = 0
            n_active -= 1
            continue
        inverse = correlations.dtype.type(1) / np.sqrt(rest)
        step = correlation * inverse
        scratch[np.uint32(top + _INVERSES), size] = inverse
        scratch[np.uint32(top + _COORDINATES), size] = step
        # Only in these cases may the atom be refused, for which the weights must be known.
        if positive or not first_try or not rest > _NEARLY_DEPENDENT * independence:
            own = scratch[top : top + height]
            least, code_energy = _solve_weights(own, support[member], size + 1)
            if first_try and not rest > _NEARLY_DEPENDENT * independence:
                status[member] = UNRELIABLE
            worthwhile = _is_worthwhile(step * step, code_energies[member], code_energy, max_norm)
            if not (rest > independence and worthwhile and (least > 0 or not positive)):
                own[_REMAINING, atom] = np.inf
                support[member, size] = _best_atom(
                    correlations[member], own[_REMAINING], floors, positive
                )
                continue
            code_energies[member] = code_energy
        sizes[member] = size + 1
        excess[member] -= step * step
        if size + 1 == support.shape[1] or not excess[member] > 0:
            excess[member] = 0
            n_active -= 1
            continue
        rows = gram
        row = atom * width
        if masked:
            masked_gram_row(
                columns, gram, ridges, features, are_missing, atom, scratch[top + _MASKED_ROW]
            )
            rows = scratch
            row = (top + _MASKED_ROW) * width
            scratch[top + _REMAINING, atom] = np.inf
        basis = (top + BASIS) * width
        new = (top + BASIS + size) * width
        for start in range(0, width, wide_lanes(scratch)):
            whole = orthogonalise(load_wide(rows, row + start), scratch, basis, new, atom, start)
            store(scratch, new + start, whole * inverse)
        # One pass updates the correlations, and finds the next atom.
        best = splat(correlations, 0)
        for start in range(0, width, lanes(correlations)):
            direction = load(scratch, new + start)
            values = load(correlations, correlations_at + start) - direction * step
            left = load(scratch, remaining_at + start) - direction * direction
            store(correlations, correlations_at + start, values)
            store(scratch, remaining_at + start, left)
            best = fast_maximum(best, _gains(values, left, floors, start, positive))
        support[member, sizes[member]] = reduce_argmax(best, width)


@kernel
def orthogonal_pursuit(
    patches: Array,
    columns: Array,
    gram: Array,
    block: Array,
    scratch: Array,
    counts: Array,
    indices: Array,
    weights: Array,
    status: Array,
    max_errors: Array,
    max_nonzeros: int,
    positive: bool,
    lengths: Array,
    floors: Array,
    independence: float,
    min_gain: float,
    max_norm: float,
    known: Array,
    ridges: Array,
) -> None:
    """Code by order-recursive OMP on any `known` features. `lengths` are the atoms' squared norms.

    An atom is ranked as if at least its entry of `floors` remained of it. It is passed over if
    under `independence` remains, or if it gains too little for the weights that it takes: only
    explaining the whole patch is worth a code whose norm is `max_norm`.
    """
    support = np.empty((INTERLEAVED, max_nonzeros), np.uint32)
    sizes = np.empty(INTERLEAVED, np.uint32)
    excess = np.zeros(INTERLEAVED)
    code_energies = np.zeros(INTERLEAVED)
    features = np.empty(len(columns), np.int64)
    height = len(scratch) // INTERLEAVED
    end = 0
    masked = len(known) > 0
    n_listed, are_missing = 0, True
    # A masked patch goes alone, so that the rows of its features stay in the first-level cache.
    together = 1 if masked else INTERLEAVED
    for first in range(0, len(patches), together):
        row = correlation_row(patches, first, columns, block)
        count = min(together, len(patches) - first)
        if masked:
            n_listed, are_missing = list_features(known[first], columns.shape[1], features)
        listed = features[:n_listed]
        for member in range(count):
            remaining = scratch[member * height + _REMAINING]
            masked_lengths(columns, lengths, ridges, listed, are_missing, remaining)
            excess[member] = max(1 - max_errors[first + member], 0)
        _pursue_interleaved(
            block[row : row + count],
            columns,
            gram,
            scratch,
            status[first:],
            support,
            sizes,
            excess,
            code_energies,
            positive,
            floors,
            independence,
            min_gain,
            max_norm,
            masked,
            ridges,
            listed,
            are_missing,
        )
        for member in range(count):
            own, size = scratch[member * height :], sizes[member]
            _solve_weights(own, support[member], size)
            _append_sorted(support[member], own[_SOLUTION], size, indices, weights, end)
            counts[first + member] = size
            end += size


@inlined
def _best_shared_atom(correlations: Array, run: int, remaining: Array, floor: float) -> int:
    best = splat(correlations, 0)
    width = len(remaining)
    for start in range(0, width, lanes(correlations)):
        energy = splat(correlations, 0)
        for member in range(run):
            values = load(correlations, member * width + start)
            energy += values * values
        gains = energy / fast_maximum(load(remaining, start), floor)
        best = fast_maximum(best, tag_indices(gains, start, width))
    return reduce_argmax(best, width)


@kernel
def joint_pursuit(
    patches: Array,
    columns: Array,
    gram: Array,
    correlations: Array,
    scratch: Array,
    counts: Array,
    indices: Array,
    weights: Array,
    status: Array,
    max_errors: Array,
    max_nonzeros: int,
    run_length: int,
    lengths: Array,
    floor: float,
    independence: float,
    min_gain: float,
    max_norm: float,
) -> None:
    """Code by simultaneous OMP, with one support for each run of patches.

    Each run is of unit length as a whole. The limits are those of `orthogonal_pursuit`.
    """
    remaining, inverses, solution = scratch[0], scratch[1], scratch[2]
    coordinates, basis = scratch[3 : 3 + run_length], scratch[3 + run_length :]
    support = np.empty(max_nonzeros, np.uint32)
    width = len(remaining)
    end = 0
    for first in range(0, len(patches), run_length):
        run = min(run_length, len(patches) - first)
        correlate(patches, first, run, columns, correlations)
        copy_row(lengths, 0, remaining)
        size = 0
        error = 1.0
        code_energy = 0.0
        atom = _best_shared_atom(correlations, run, remaining, floor)
        while error > run * max_errors[first]:
            inverse = scratch.dtype.type(1) / np.sqrt(remaining[atom])
            energy = 0.0
            after = 0.0
            support[size], inverses[size] = atom, inverse
            for member in range(run):
                coordinates[member, size] = correlations[member, atom] * inverse
                energy += correlations[member, atom] ** 2
            if not energy > min_gain * max(remaining[atom], independence):
                break
            if max_norm < np.inf:
                for member in range(run):
                    own = coordinates[member]
                    after += _back_substitute(basis, support, inverses, own, size + 1, solution)[1]
            gain = energy * inverse**2
            if remaining[atom] < _NEARLY_DEPENDENT * independence and max_norm == np.inf:
                status[first] = UNRELIABLE
            worthwhile = _is_worthwhile(gain, code_energy, after, max_norm)
            if not (remaining[atom] > independence and worthwhile):
                remaining[atom] = np.inf
                atom = _best_shared_atom(correlations, run, remaining, floor)
                continue
            size += 1
            error -= gain
            code_energy = after
            if size == max_nonzeros:
                break
            best = splat(correlations, 0)
            for start in range(0, width, lanes(correlations)):
                row = load(gram, atom * width + start)
                direction = orthogonalise(row, basis, 0, (size - 1) * width, atom, start) * inverse
                left = load(remaining, start) - direction * direction
                squares = splat(correlations, 0)
                store(basis, (size - 1) * width + start, direction)
                store(remaining, start, left)
                for member in range(run):
                    step = at(coordinates, member * width + size - 1)
                    values = load(correlations, member * width + start) - direction * step
                    store(correlations, member * width + start, values)
                    squares += values * values
                gains = squares / fast_maximum(left, floor)
                best = fast_maximum(best, tag_indices(gains, start, width))
            atom = reduce_argmax(best, width)
        for member in range(run):
            _back_substitute(basis, support, inverses, coordinates[member], size, solution)
            _append_sorted(support, solution, size, indices, weights, end)
            counts[first + member] = size
            end += size


@kernel
def matching_pursuit(
    patches: Array,
    columns: Array,
    gram: Array,
    block: Array,
    scratch: Array,
    counts: Array,
    indices: Array,
    weights: Array,
    status: Array,
    max_errors: Array,
    max_nonzeros: int,
    positive: bool,
    min_gain: float,
    iterations: int,
) -> None:
    """Code by matching pursuit, which changes only the weight of the atom that it picks."""
    code = scratch[0]
    width = len(gram)
    end = 0
    for patch in range(len(patches)):
        correlations = block[correlation_row(patches, patch, columns, block)]
        size = 0
        error = 1.0
        if max_errors[patch] >= 1:
            counts[patch] = 0
            continue
        for _ in range(iterations):
            best = splat(correlations, 0)
            for start in range(0, len(correlations), lanes(correlations)):
                values = load(correlations, start)
                gains = values * (abs(values) if positive else values)
                best = fast_maximum(best, tag_indices(gains, start, width))
            atom = reduce_argmax(best, width)
            correlation = correlations[atom]
            gain = correlation * (abs(correlation) if positive else correlation)
            if gain <= min_gain:
                break
            if code[atom] == 0:
                size += 1
            code[atom] += correlation
            error -= gain
            if size == max_nonzeros or error <= max_errors[patch]:
                break
            subtract_row(gram, atom, correlation, correlations)
        else:
            status[patch] = NOT_CONVERGED
        counts[patch] = append_code(code, indices, weights, end)
        end += counts[patch]
