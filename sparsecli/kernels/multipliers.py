"""ADMM's regression step, on arrays with a column for each patch."""

from sparsecli.kernels.blocks import Array
from sparsecli.kernels.codes import correlate
from sparsecli.runtime.compiling import inlined, kernel


@inlined
def _regress_tile(
    codes: Array,
    values: Array,
    targets: Array,
    gains: Array,
    moves: Array,
    rotated: Array,
    transposed: Array,
    relaxation: float,
    wide: Array,
    narrow: Array,
    first: int,
) -> None:
    n_atoms, rank = rotated.shape
    span = slice(first, first + wide.shape[1])
    for atom in range(n_atoms):
        code, value, row = codes[atom, span], values[atom, span], wide[atom]
        for patch in range(len(code)):
            row[patch] = code[patch] + code[patch] - value[patch]
    correlate(transposed, 0, rank, wide[:n_atoms], narrow)
    for axis in range(rank):
        target, gain = targets[axis, span], gains[axis, span]
        move, row = moves[axis, span], narrow[axis]
        for patch in range(len(move)):
            row[patch] = move[patch] = (target[patch] - row[patch]) * gain[patch]
    correlate(rotated, 0, n_atoms, narrow[:rank], wide)
    for atom in range(n_atoms):
        code, value, row = codes[atom, span], values[atom, span], wide[atom]
        for patch in range(len(code)):
            moved = value[patch] + relaxation * (code[patch] - value[patch]) + row[patch]
            code[patch] = value[patch] = moved


@kernel
def regress(
    codes: Array,
    values: Array,
    targets: Array,
    gains: Array,
    moves: Array,
    rotated: Array,
    transposed: Array,
    relaxation: float,
    wide: Array,
    narrow: Array,
) -> None:
    """Update the arrays in place, as many patches at a time as `wide` and `narrow` hold.

    moves = gains · (targets − rotatedᵀ @ (2·codes − values))
    codes = values = values + relaxation · (codes − values) + rotated @ moves
    """
    for first in range(0, codes.shape[1], wide.shape[1]):
        _regress_tile(
            codes,
            values,
            targets,
            gains,
            moves,
            rotated,
            transposed,
            codes.dtype.type(relaxation),
            wide,
            narrow,
            first,
        )
