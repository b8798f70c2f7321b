"""Products with sparse codes, given as the CSR arrays `starts`, `indices` and `weights`."""

import numpy as np

from sparsecli.kernels.blocks import Array
from sparsecli.runtime.compiling import inlined, kernel


@inlined
def add_multiple(source: Array, scale: float, out: Array) -> None:
    for index in range(len(source)):
        out[index] += scale * source[index]


@kernel
def add_product(
    starts: Array, indices: Array, weights: Array, atoms: Array, sign: float, out: Array
) -> None:
    """Add `sign · codes @ atoms` to `out`."""
    for row in range(len(out)):
        for entry in range(starts[row], starts[row + 1]):
            add_multiple(atoms[indices[entry]], out.dtype.type(sign) * weights[entry], out[row])


@inlined
def _add_statistics(
    starts: Array, indices: Array, weights: Array, rows: Array, second: Array, cross: Array
) -> None:
    for row in range(len(rows)):
        first, end = np.uint64(starts[row]), np.uint64(starts[row + 1])
        for entry in range(first, end):
            atom = indices[entry]
            weight = weights[entry]
            other = first
            add_multiple(rows[row], weight, cross[atom])
            while other < end:
                second[atom, indices[other]] += weight * weights[other]
                other += np.uint64(1)


@kernel
def add_statistics(
    starts: Array, indices: Array, weights: Array, rows: Array, second: Array, cross: Array
) -> None:
    """Add `codes.T @ codes` to `second`, and `codes.T @ rows` to `cross`."""
    # Unsigned indices spare a test of the sign at each use.
    _add_statistics(starts, indices.view(np.uint32), weights, rows, second, cross)
