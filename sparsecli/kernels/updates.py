"""Dictionary updates that go atom by atom, each seeing the ones before."""

import numpy as np

from sparsecli.kernels.blocks import Array, Real
from sparsecli.kernels.products import add_multiple
from sparsecli.kernels.vectors import lanes, load, maximum, reduce_sum, splat, store
from sparsecli.runtime.compiling import inlined, kernel


@kernel
def block_descent(atoms: Array, second: Array, cross: Array, floor: float) -> None:
    """Sweep once over the padded `atoms`, keeping each in the unit ball and not below `floor`."""
    count, width = atoms.shape
    for atom in range(count):
        if second[atom, atom] <= 0:
            continue
        energy = splat(atoms, 0)
        for start in range(0, width, lanes(atoms)):
            descent = load(cross, atom * width + start)
            for other in range(count):
                descent -= load(atoms, other * width + start) * second[atom, other]
            moved = maximum(load(atoms, atom * width + start) + descent / second[atom, atom], floor)
            store(atoms, atom * width + start, moved)
            energy += moved * moved
        length = max(1.0, np.sqrt(reduce_sum(energy)))
        for start in range(atom * width, (atom + 1) * width, lanes(atoms)):
            store(atoms, start, load(atoms, start) / length)


@inlined
def _dot(a: Array, b: Array) -> Real:
    result = a.dtype.type(0)
    for index in range(len(a)):
        result += a[index] * b[index]
    return result


@kernel
def ksvd_sweep(
    atoms: Array,
    residuals: Array,
    starts: Array,
    users: Array,
    weights: Array,
    floor: float,
    lam: float,
    positive: bool,
    refit_weights: bool,
) -> None:
    """Make K-SVD's sweep in place, with one power step per atom. The codes come as CSC arrays."""
    new = np.empty(atoms.shape[1], atoms.dtype)
    real = atoms.dtype.type
    for atom in range(len(atoms)):
        old = atoms[atom]
        energy = real(0)
        for feature in range(len(new)):
            new[feature] = 0
        for entry in range(starts[atom], starts[atom + 1]):
            add_multiple(residuals[users[entry]], weights[entry], new)
            energy += weights[entry] * weights[entry]
        if energy == 0:
            continue
        for feature in range(len(new)):
            new[feature] = max(old[feature] + new[feature] / energy, floor)
        length = np.sqrt(_dot(new, new))
        if length == 0:
            continue
        for feature in range(len(new)):
            new[feature] /= length
        overlap = _dot(old, new)
        for entry in range(starts[atom], starts[atom + 1]):
            residual, before = residuals[users[entry]], weights[entry]
            after = before
            if refit_weights:
                best = _dot(residual, new) + before * overlap
                after = real(np.copysign(max((best if positive else abs(best)) - lam, 0), best))
            for feature in range(len(new)):
                residual[feature] += before * old[feature] - after * new[feature]
        for feature in range(len(new)):
            old[feature] = new[feature]
