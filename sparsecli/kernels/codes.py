"""What the solver kernels share.

Each takes `patches` of unit length, so that no square overflows and one tolerance suits all units;
`columns`, the transposed atoms; and `gram`, atoms @ atoms.T. The last two have their rows padded by
zero atoms. `block` and `scratch` are working space. A kernel appends each patch's code to the CSR
arrays `counts`, `indices` and `weights`, and notes in `status` where it has fallen short.
"""

import numpy as np

from sparsecli.kernels.blocks import Array
from sparsecli.kernels.vectors import (
    Vector,
    at,
    greater_bits,
    lanes,
    load,
    load_like,
    maximum,
    reduce_max,
    splat,
    store,
    trailing_zeros,
)
from sparsecli.runtime.compiling import inlined, kernel

# The status of a code. An unreliable one may have been spoilt by rounding.
CONVERGED, NOT_CONVERGED, UNRELIABLE, DIVERGED = range(4)
# So many patches have their correlations made together. They stay in the first-level cache.
BLOCK_ROWS = 8
# Between these, no square of a row's values has overflowed, and none that counts has vanished.
_LEAST_ENERGY, _MOST_ENERGY = 1e-280, 1e280
_LEAST_NORM = np.finfo(np.float64).tiny


@inlined
def _norm(rows: Array, first: int, end: int) -> float:
    """Return the Euclidean norm of some rows of a C-contiguous array, taken together."""
    places = range(first * rows.shape[1], end * rows.shape[1])
    energy = 0.0
    for place in places:
        energy += np.float64(at(rows, place)) ** 2
    if rows.itemsize < 8 or _LEAST_ENERGY < energy < _MOST_ENERGY or np.isnan(energy):
        return np.sqrt(energy)
    norm = 0.0
    for place in places:
        norm = np.hypot(norm, at(rows, place))
    return norm


@kernel
def row_norms(rows: Array) -> Array:
    """Return each row's Euclidean norm in float64, at any scale."""
    norms = np.empty(len(rows))
    in_order = np.ascontiguousarray(rows)
    for row in range(len(rows)):
        norms[row] = _norm(in_order, row, row + 1)
    return norms


@kernel
def normalize_rows(rows: Array, run: int, out: Array, norms: Array) -> bool:
    """Divide each `run` of rows by its norm, or by 1 if blank. Return whether all are finite."""
    for first in range(0, len(rows), run):
        norm = _norm(rows, first, min(first + run, len(rows)))
        if not np.isfinite(norm):
            return False
        if norm <= _LEAST_NORM:
            norm = 1.0
        inverse = 1 / norm
        for row in range(first, min(first + run, len(rows))):
            norms[row] = norm
            for feature in range(rows.shape[1]):
                out[row, feature] = rows[row, feature] * inverse
    return True


@kernel
def restore_units(
    starts: Array,
    indices: Array,
    weights: Array,
    norms: Array,
    scales: Array,
    trusted_norm: float,
    max_scale: float,
    status: Array,
) -> None:
    """Turn the codes of unit patches and scaled atoms into true ones, and mark the unreliable.

    A code longer than `trusted_norm` has atoms that nearly cancel, which magnifies their rounding.
    One that is scaled by more than `max_scale`, up or down, may not fit its type.
    """
    for patch in range(len(norms)):
        energy, fits = 0.0, True
        for entry in range(starts[patch], starts[patch + 1]):
            scale = scales[np.uint32(indices[entry])] * norms[patch]
            energy += np.float64(weights[entry]) ** 2
            if not 1 / max_scale <= scale <= max_scale:
                fits = False
            weights[entry] *= scale
        if not (fits and energy <= trusted_norm**2):
            status[patch] = UNRELIABLE


@inlined
def correlate(patches: Array, first: int, count: int, columns: Array, out: Array) -> None:
    """Set `out` to `patches[first : first + count] @ columns`, with `count` rounded up to fours.

    BLAS is slower on so few rows, and more rows would push the Gram matrix out of the cache.
    """
    depth, width = columns.shape
    last = len(patches) - 1
    for start in range(0, width, lanes(columns)):
        for row in range(0, count, 4):
            a = min(first + row, last) * depth
            b = min(first + row + 1, last) * depth
            c = min(first + row + 2, last) * depth
            d = min(first + row + 3, last) * depth
            sum_a = sum_b = sum_c = sum_d = splat(columns, 0)
            for feature in range(depth):
                column = load(columns, feature * width + start)
                sum_a += column * at(patches, a + feature)
                sum_b += column * at(patches, b + feature)
                sum_c += column * at(patches, c + feature)
                sum_d += column * at(patches, d + feature)
            store(out, row * width + start, sum_a)
            store(out, (row + 1) * width + start, sum_b)
            store(out, (row + 2) * width + start, sum_c)
            store(out, (row + 3) * width + start, sum_d)


@inlined
def correlation_row(patches: Array, patch: int, columns: Array, block: Array) -> int:
    """Return the row of `block` that holds a patch's correlations. Patches must come in turn."""
    if patch % BLOCK_ROWS == 0:
        correlate(patches, patch, BLOCK_ROWS, columns, block)
    return patch % BLOCK_ROWS


@inlined
def orthogonalise(rest: Vector, rows: Array, first: int, end: int, atom: int, start: int) -> Vector:
    """Return a part of an atom's Gram row, less what the basis `rows.flat[first:end]` explains."""
    while first < end:  # LLVM would unroll a range, which costs more than it saves here.
        rest -= load_like(rest, rows, first + start) * at(rows, first + atom)
        first += rows.shape[1]
    return rest


@inlined
def fill(row: Array, value: float) -> None:
    for start in range(0, len(row), lanes(row)):
        store(row, start, splat(row, value))


@inlined
def copy_row(rows: Array, row: int, out: Array) -> None:
    """Copy `rows[row]` to `out`. If there is only one row, it serves every patch."""
    for start in range(0, len(out), lanes(out)):
        store(out, start, load(rows, min(row, len(rows) - 1) * len(out) + start))


@inlined
def subtract_row(rows: Array, row: int, scale: float, out: Array) -> None:
    """Subtract `scale · rows[row]` from `out`."""
    for start in range(0, len(out), lanes(out)):
        store(out, start, load(out, start) - load(rows, row * len(out) + start) * scale)


@inlined
def max_abs(row: Array) -> float:
    best = splat(row, 0)
    for start in range(0, len(row), lanes(row)):
        best = maximum(best, abs(load(row, start)))
    return reduce_max(best)


@inlined
def find_above(row: Array, bound: float, found: Array) -> int:
    """List in `found` the places where `abs(row) > bound`, in order, and return their number."""
    count = 0
    for start in range(0, len(row), lanes(row)):
        bits = greater_bits(abs(load(row, start)), bound)
        while bits:
            found[count] = start + trailing_zeros(bits)
            count += 1
            bits &= bits - 1
    return count


@inlined
def times_gram(code: Array, gram: Array, support: Array, out: Array) -> int:
    """Set `out` to `code @ gram`, list the nonzeros in `support`, and return their number."""
    size = find_above(code, 0, support)
    for start in range(0, len(out), lanes(out)):
        product = splat(out, 0)
        for slot in range(size):
            product += load(gram, support[slot] * len(out) + start) * code[support[slot]]
        store(out, start, product)
    return size


@inlined
def append_code(code: Array, indices: Array, weights: Array, end: int) -> int:
    """Move a dense code's nonzeros to the CSR arrays at `end`, and return their number."""
    count = find_above(code, 0, indices[end:])
    for entry in range(end, end + count):
        weights[entry] = code[indices[entry]]
        code[indices[entry]] = 0
    return count
