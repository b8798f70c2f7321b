"""Matching pursuit, plain and orthogonal."""

import numpy as np

from sparsecli.kernels.blocks import Array, best_of, maximum
from sparsecli.kernels.codes import (
    INDEPENDENCE,
    LEAST_GAIN,
    append_code,
    copy_scaled,
    fill,
    subtract_row,
)
from sparsecli.kernels.simd import (
    LANES,
    if_greater,
    inlined,
    kernel,
    lane_numbers,
    load,
    splat,
    store,
)


@inlined
def _best_atom(pull: Array, remaining: Array, positive: bool) -> tuple[float, int]:
    """The atom that lowers the squared residual most, and by how much."""
    best, where, numbers = splat(0), splat(0), lane_numbers()
    for start in range(0, len(pull), LANES):
        values, left = load(pull, start), load(remaining, start)
        if positive:
            values = maximum(values, 0)
        gain = if_greater(left, INDEPENDENCE, values * values / left, 0)
        where = if_greater(gain, best, numbers + start, where)
        best = maximum(gain, best)
    return best_of(best, where)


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
        while size < most and error > allowed:
            gain, atom = _best_atom(pull, remaining, positive)
            if gain <= LEAST_GAIN:
                break
            length = np.sqrt(remaining[atom])
            inverse = np.float32(1) / length
            chosen[size], along[size], basis[size, atom] = atom, pull[atom] * inverse, length
            if positive and not _back_substitute(basis, chosen, along, size + 1, code):
                code[atom] = remaining[atom] = 0
                continue
            size, error = size + 1, error - gain
            if size == most or error <= allowed:
                break
            if masked:
                _masked_gram_row(columns, known, patch, atom, masked_row)
            for start in range(0, width, LANES):
                row = load(masked_row, start) if masked else load(gram, atom * width + start)
                for step in range(size - 1):
                    row -= load(basis, step * width + start) * basis[step, atom]
                row *= inverse
                store(basis, (size - 1) * width + start, row)
                store(pull, start, load(pull, start) - row * along[size - 1])
                store(remaining, start, load(remaining, start) - row * row)
            remaining[atom] = 0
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
            gain, atom = _best_atom(pull, ones, positive)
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
