"""First atoms, and new ones in place of those that are unused or copies of others."""

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparsecli.kernels.codes import row_norms
from sparsecli.records.kinds import Matrix

# Correlations from which two atoms do the same work, and from which they are the same.
ALIKE, SAME = 0.9, 0.999
# An atom that carries less than this share of the median atom's energy counts as unused.
IDLE = 0.25
# A residual this much smaller than its patch is rounding.
_ROUNDING = 1e-5
# So many patches are drawn for each atom that is wanted: at first, and as a replacement.
_DRAWN_AT_FIRST, _DRAWN_LATER = 20, 4


def unit_atoms(
    rows: NDArray, floor: float, rng: np.random.Generator, dtype: DTypeLike = np.float32
) -> Matrix:
    """Return the rows scaled to unit length, with noise in place of blank ones."""
    rows = np.maximum(rows, floor, dtype=np.float64, order="C")
    blank = ~rows.any(axis=1)
    noise = rng.standard_normal((blank.sum(), rows.shape[1]))
    rows[blank] = np.abs(noise) if floor == 0 else noise
    return (rows / row_norms(rows)[:, None]).astype(dtype)


def from_patches(
    patches: Matrix, n_atoms: int, rng: np.random.Generator, dtype: DTypeLike = np.float32
) -> Matrix:
    """Return unit atoms from distinct patches that are not blank, drawn at random."""
    count = min(len(patches), _DRAWN_AT_FIRST * n_atoms)
    rows = patches[rng.choice(len(patches), count, replace=False)]
    distinct = {row.tobytes(): row for row in rows[rows.any(axis=1)]}
    atoms = np.zeros((n_atoms, patches.shape[1]))
    for atom, row in zip(atoms, distinct.values(), strict=False):
        atom[:] = row
    return unit_atoms(atoms, -np.inf, rng, dtype)


def renew(
    atoms: Matrix,
    energy: NDArray,
    patches: Matrix,
    residuals: Matrix,
    errors: Matrix,
    floor: float,
    max_coherence: float,
    min_energy: float,
    rng: np.random.Generator,
) -> NDArray[np.int64]:
    """Replace redundant atoms in place with badly coded patches, and return their numbers.

    An atom is redundant if its correlation with a more used one is over `max_coherence`, or if it
    has no more than `min_energy` times the median atom's energy.
    """
    order = np.argsort(-energy, kind="stable")
    similar = np.abs(atoms[order] @ atoms[order].T) > max_coherence
    unused = energy[order] <= min_energy * np.median(energy)
    redundant = order[np.tril(similar, -1).any(axis=1) | unused]
    worst = np.argsort(-errors, kind="stable")[: _DRAWN_LATER * len(redundant)]
    rows = (patches if floor == 0 else residuals)[worst]
    norms = np.linalg.norm(rows, axis=1)
    # With few patches, all that is left of one may be rounding, or more of its own atom.
    new = norms > _ROUNDING * np.linalg.norm(patches[worst], axis=1)
    new &= np.abs(rows @ atoms.T).max(axis=1) < SAME * norms
    rows = rng.permutation(rows[new])[: len(redundant)]
    rows = np.pad(rows, [(len(redundant) - len(rows), 0), (0, 0)])
    atoms[redundant] = unit_atoms(rows, floor, rng, atoms.dtype)
    return redundant
