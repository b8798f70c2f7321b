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
    """`out += sign · codes @ atoms`."""
    for row in range(len(out)):
        for entry in range(starts[row], starts[row + 1]):
            add_multiple(atoms[indices[entry]], out.dtype.type(sign) * weights[entry], out[row])


@inlined
def _add_statistics(
    starts: Array, indices: Array, weights: Array, rows: Array, second: Array, cross: Array
) -> None:
    """Indices are unsigned here, which spares a test of the sign at each use."""
    for row in range(len(rows)):
        first, end = np.uint64(starts[row]), np.uint64(starts[row + 1])
        for entry in range(first, end):
            atom, weight, other = indices[entry], weights[entry], first
            add_multiple(rows[row], weight, cross[atom])
            while other < end:
                second[atom, indices[other]] += weight * weights[other]
                other += np.uint64(1)


@kernel
def add_statistics(
    starts: Array, indices: Array, weights: Array, rows: Array, second: Array, cross: Array
) -> None:
    """`second += codes.T @ codes` and `cross += codes.T @ rows`."""
    _add_statistics(starts, indices.view(np.uint32), weights, rows, second, cross)
