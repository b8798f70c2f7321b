"""First atoms, and new ones in place of those that are unused or copies of others."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.records.kinds import Matrix

_DUPLICATE = 0.9
# An atom that carries less than this share of the median atom's energy counts as unused.
_IDLE = 0.25
_ROUNDING, _SAME = 1e-5, 0.999


def unit_atoms(rows: NDArray, floor: float, rng: np.random.Generator) -> Matrix:
    """Scale rows to unit length, with noise in place of blank ones."""
    rows = np.maximum(rows, floor, dtype=np.float64)
    blank = ~rows.any(axis=1)
    noise = rng.standard_normal((blank.sum(), rows.shape[1]))
    rows[blank] = np.abs(noise) if floor == 0 else noise
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def from_patches(patches: Matrix, n_atoms: int, rng: np.random.Generator) -> Matrix:
    """Distinct patches that are not blank, drawn at random."""
    rows = patches[rng.choice(len(patches), min(len(patches), 20 * n_atoms), replace=False)]
    distinct = {row.tobytes(): row for row in rows if row.any()}
    atoms = np.zeros((n_atoms, patches.shape[1]))
    for atom, row in zip(atoms, distinct.values(), strict=False):
        atom[:] = row
    return unit_atoms(atoms, -np.inf, rng)


def renew(
    atoms: Matrix, energy: NDArray, patches: Matrix, residuals: Matrix, errors: Matrix,
    floor: float, rng: np.random.Generator,
) -> NDArray[np.int64]:  # fmt: skip
    """Replace idle and duplicate `atoms` in place with badly coded patches, and list them."""
    order = np.argsort(-energy, kind="stable")
    similar = np.abs(atoms[order] @ atoms[order].T) > _DUPLICATE
    spare = order[np.tril(similar, -1).any(axis=1) | (energy[order] <= _IDLE * np.median(energy))]
    worst = np.argsort(-errors, kind="stable")[: 4 * len(spare)]
    rows = (patches if floor == 0 else residuals)[worst]
    norms = np.linalg.norm(rows, axis=1)
    # With few patches, all that is left of one may be rounding, or more of its own atom.
    new = norms > _ROUNDING * np.linalg.norm(patches[worst], axis=1)
    new &= np.abs(rows @ atoms.T).max(axis=1) < _SAME * norms
    rows = rng.permutation(rows[new])[: len(spare)]
    atoms[spare] = unit_atoms(np.pad(rows, [(len(spare) - len(rows), 0), (0, 0)]), floor, rng)
    return spare
