"""What the solver kernels share.

Each takes `correlations`, patches @ atoms.T, and `gram`, atoms @ atoms.T, with rows padded by
zero atoms, and the patches' `norms`. It appends each patch's code to the CSR arrays `counts`,
`indices` and `weights`. A patch is scaled to unit norm first, so that no square overflows and
one tolerance suits all units.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from sparsecli.kernels.blocks import Array, maximum
from sparsecli.kernels.simd import LANES, greater_bits, largest, load, splat, store
from sparsecli.runtime.compiling import inlined, kernel

# An atom with less than this share of its squared norm outside the chosen ones adds only rounding.
INDEPENDENCE = np.float32(1e-5)
# A smaller drop in a unit patch's squared residual is rounding too.
LEAST_GAIN = np.float32(1e-10)


@kernel
def row_norms(patches: Array) -> Array:
    """Euclidean norms in float64, which holds the square of any float32."""
    norms = np.empty(len(patches))
    for row in range(len(patches)):
        energy = 0.0
        for feature in range(patches.shape[1]):
            energy += np.float64(patches[row, feature]) ** 2
        norms[row] = np.sqrt(energy)
    return norms


@inlined
def fill(row: Array, value: float) -> None:
    for start in range(0, len(row), LANES):
        store(row, start, splat(value))


@inlined
def copy_scaled(rows: Array, row: int, scale: float, out: Array) -> None:
    for start in range(0, len(out), LANES):
        store(out, start, load(rows, row * len(out) + start) * scale)


@inlined
def subtract_row(rows: Array, row: int, scale: float, out: Array) -> None:
    for start in range(0, len(out), LANES):
        store(out, start, load(out, start) - load(rows, row * len(out) + start) * scale)


@inlined
def largest_magnitude(row: Array, positive: bool) -> float:
    best = splat(0)
    for start in range(0, len(row), LANES):
        values = load(row, start)
        best = maximum(best, values if positive else abs(values))
    return largest(best)


@inlined
def find_above(row: Array, bound: float, found: Array) -> int:
    """List the places where `abs(row) > bound`, in order, and count them."""
    count = 0
    for start in range(0, len(row), LANES):
        bits = greater_bits(abs(load(row, start)), bound)
        while bits:
            found[count] = start + trailing_zeros(bits)
            count += 1
            bits &= bits - 1
    return count


@inlined
def times_gram(code: Array, gram: Array, support: Array, out: Array) -> int:
    """`out = code @ gram`, reading only the rows of nonzeros. Lists and counts those."""
    size = find_above(code, 0, support)
    for start in range(0, len(out), LANES):
        product = splat(0)
        for slot in range(size):
            product += load(gram, support[slot] * len(out) + start) * code[support[slot]]
        store(out, start, product)
    return size


@inlined
def append_code(code: Array, scale: float, indices: Array, weights: Array, end: int) -> int:
    """Move the nonzeros of a dense code to the CSR arrays at `end`, leaving zeros. Counts them."""
    count = find_above(code, 0, indices[end:])
    for entry in range(end, end + count):
        weights[entry] = code[indices[entry]] * scale
        code[indices[entry]] = 0
    return count
