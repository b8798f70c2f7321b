"""Matching pursuit, plain and orthogonal."""

import numpy as np

from sparsecli.kernels.blocks import Array, maximum
from sparsecli.kernels.codes import (
    INDEPENDENCE,
    LEAST_GAIN,
    append_code,
    copy_scaled,
    fill,
    subtract_row,
)
from sparsecli.kernels.simd import LANES, Vector, best_index, if_greater, load, splat, store, tagged
from sparsecli.runtime.compiling import inlined, kernel


@inlined
def _gains(pull: Vector, remaining: Vector, start: int, positive: bool) -> Vector:
    """How much each atom would lower the squared residual."""
    squares = pull * (abs(pull) if positive else pull)
    return tagged(if_greater(remaining, INDEPENDENCE, squares / remaining, 0), start)


@inlined
def _best_atom(pull: Array, remaining: Array, positive: bool) -> int:
    best = splat(0)
    for start in range(0, len(pull), LANES):
        best = maximum(best, _gains(load(pull, start), load(remaining, start), start, positive))
    return best_index(best)


@inlined
def _masked_gram_row(columns: Array, known: Array, patch: int, atom: int, out: Array) -> None:
    for start in range(0, len(out), LANES):
        products = splat(0)
        for feature in range(len(columns)):
            weight = columns[feature, atom] * known[patch, feature]
            products += load(columns, feature * len(out) + start) * weight
        store(out, start, products)


@inlined
def _back_substitute(basis: Array, chosen: Array, along: Array, size: int, code: Array) -> bool:
    """Turn coordinates along the basis into weights of atoms. Says whether all are positive."""
    positive = True
    for step in range(size - 1, -1, -1):
        weight = along[step]
        for later in range(step + 1, size):
            weight -= basis[step, chosen[later]] * code[chosen[later]]
        code[chosen[step]] = weight / basis[step, chosen[step]]
        positive &= weight > 0
    return positive


@kernel
def orthogonal_pursuit(
    correlations: Array, norms: Array, gram: Array, scratch: Array,
    counts: Array, indices: Array, weights: Array,
    most: int, max_error: float, positive: bool, known: Array, columns: Array,
) -> int:  # fmt: skip
    """Order-recursive OMP on unit atoms, wholly in atom space.

    Row k of `basis` holds every atom's coordinate along the k-th orthonormalised chosen atom.
    With a mask of `known` pixels, `gram` has instead a row per patch: the atoms' squared norms on
    those pixels. `columns` is then the transposed atoms.
    """
    pull, remaining, code, along, masked_row = (
        scratch[0], scratch[1], scratch[2], scratch[3], scratch[4],
    )  # fmt: skip
    basis, chosen = scratch[5:], np.empty(most, np.int64)
    width, masked, end = len(pull), len(known) > 0, 0
    for patch in range(len(norms)):
        counts[patch] = 0
        if norms[patch] <= max_error:
            continue
        copy_scaled(correlations, patch, 1 / norms[patch], pull)
        if masked:
            copy_scaled(gram, patch, 1, remaining)
        else:
            fill(remaining, 1)
        size, error, allowed = 0, 1.0, (max_error / norms[patch]) ** 2
        atom = _best_atom(pull, remaining, positive)
        while remaining[atom] > INDEPENDENCE and (pull[atom] > 0 or not positive):
            gain = pull[atom] ** 2 / remaining[atom]
            if gain <= LEAST_GAIN:
                break
            length = np.sqrt(remaining[atom])
            inverse = np.float32(1) / length
            chosen[size], along[size], basis[size, atom] = atom, pull[atom] * inverse, length
            if positive and not _back_substitute(basis, chosen, along, size + 1, code):
                code[atom] = remaining[atom] = 0
                atom = _best_atom(pull, remaining, positive)
                continue
            size, error = size + 1, error - gain
            if size == most or error <= allowed:
                break
            if masked:
                _masked_gram_row(columns, known, patch, atom, masked_row)
            best, remaining[atom] = splat(0), 0
            for start in range(0, width, LANES):
                row = load(masked_row, start) if masked else load(gram, atom * width + start)
                for step in range(size - 1):
                    row -= load(basis, step * width + start) * basis[step, atom]
                row *= inverse
                values = load(pull, start) - row * along[size - 1]
                left = load(remaining, start) - row * row
                store(basis, (size - 1) * width + start, row)
                store(pull, start, values)
                store(remaining, start, left)
                best = maximum(best, _gains(values, left, start, positive))
            basis[size - 1, atom], atom = length, best_index(best)
        _back_substitute(basis, chosen, along, size, code)
        counts[patch] = append_code(code, norms[patch], indices, weights, end)
        end += counts[patch]
    return 0


@kernel
def matching_pursuit(
    correlations: Array, norms: Array, gram: Array, scratch: Array,
    counts: Array, indices: Array, weights: Array,
    most: int, max_error: float, positive: bool, iterations: int,
) -> int:  # fmt: skip
    """Plain MP on unit atoms. Returns how many patches ran out of iterations."""
    pull, ones, code = scratch[0], scratch[1], scratch[2]
    fill(ones, 1)
    end = unfinished = 0
    for patch in range(len(norms)):
        counts[patch] = 0
        if norms[patch] <= max_error:
            continue
        copy_scaled(correlations, patch, 1 / norms[patch], pull)
        size, error, allowed = 0, 1.0, (max_error / norms[patch]) ** 2
        for _ in range(iterations):
            atom = _best_atom(pull, ones, positive)
            gain = pull[atom] * (abs(pull[atom]) if positive else pull[atom])
            if gain <= LEAST_GAIN:
                break
            size += code[atom] == 0
            code[atom] += pull[atom]
            error -= gain
            if size == most or error <= allowed:
                break
            subtract_row(gram, atom, pull[atom], pull)
        else:
            unfinished += 1
        counts[patch] = append_code(code, norms[patch], indices, weights, end)
        end += counts[patch]
    return unfinished
