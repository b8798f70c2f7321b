"""Cosine bases, and the frequency bands in which noise is described."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.records.kinds import Matrix


def cosine_basis(length: int) -> NDArray:
    """The orthonormal DCT-II, a row per frequency."""
    basis = np.cos(np.pi * np.outer(np.arange(length), np.arange(length) + 0.5) / length)
    return basis / np.linalg.norm(basis, axis=1, keepdims=True)


def overcomplete_dct(shape: tuple[int, int], n_atoms: int, channels: int = 1) -> Matrix:
    """Separable cosines as in Elad and Aharon (2006), lowest frequencies first."""
    per_channel = -(-n_atoms // channels)
    rows = 1 if shape[0] == 1 else max(1, round(np.sqrt(per_channel * shape[0] / shape[1])))
    counts = (per_channel, 1) if shape[1] == 1 else (rows, -(-per_channel // rows))
    axes = []
    for length, count in zip(shape, counts, strict=True):
        waves = np.cos(np.pi * np.outer(np.arange(count), np.arange(length)) / max(count, length))
        waves[1:] -= waves[1:].mean(axis=1, keepdims=True)
        axes.append(waves)
    order = np.argsort(np.add.outer(*map(np.arange, counts)).ravel(), kind="stable")
    atoms = np.einsum("af,kc->akcf", np.kron(*axes)[order], cosine_basis(channels))
    atoms = atoms.reshape(-1, channels * shape[0] * shape[1])[:n_atoms]
    norms = np.linalg.norm(atoms, axis=1, keepdims=True)
    return (atoms / np.maximum(norms, 1e-12)).astype(np.float32)


BLOCK_SIDE = 8
BLOCK_DCT = np.kron(cosine_basis(BLOCK_SIDE), cosine_basis(BLOCK_SIDE)).astype(np.float32)
FREQUENCY = np.hypot(*np.indices((BLOCK_SIDE, BLOCK_SIDE))).ravel()
_BAND_EDGES = [1.5, 2.5, 3.7, 5.1, 7.0]
N_BANDS = len(_BAND_EDGES) + 1


def band_of(shape: tuple[int, int]) -> NDArray[np.int64]:
    """The band of each cosine in a patch of any shape. The mean is put in the first."""
    down, across = (np.arange(side) * BLOCK_SIDE / side for side in shape)
    return np.digitize(np.hypot(down[:, None], across).ravel(), _BAND_EDGES)


# Which coefficients of a block are in each band, (64, N_BANDS). The mean is in none.
BANDS = np.eye(N_BANDS, dtype=np.float32)[band_of((BLOCK_SIDE, BLOCK_SIDE))]
BANDS[0] = 0
