"""Products with sparse codes, given as the CSR arrays `starts`, `indices` and `weights`."""

from sparsecli.kernels.blocks import Array
from sparsecli.runtime.compiling import inlined, kernel


@inlined
def add_multiple(source: Array, scale: float, out: Array) -> None:
    for index in range(len(out)):
        out[index] += scale * source[index]


@kernel
def add_product(
    starts: Array, indices: Array, weights: Array, atoms: Array, sign: float, out: Array
) -> None:
    """`out += sign · codes @ atoms`."""
    for row in range(len(out)):
        for entry in range(starts[row], starts[row + 1]):
            add_multiple(atoms[indices[entry]], out.dtype.type(sign) * weights[entry], out[row])


@kernel
def add_statistics(
    starts: Array, indices: Array, weights: Array, rows: Array, second: Array, cross: Array
) -> None:
    """`second += codes.T @ codes` and `cross += codes.T @ rows`."""
    for row in range(len(rows)):
        for entry in range(starts[row], starts[row + 1]):
            atom, weight = indices[entry], weights[entry]
            add_multiple(rows[row], weight, cross[atom])
            for other in range(starts[row], starts[row + 1]):
                second[atom, indices[other]] += weight * weights[other]
