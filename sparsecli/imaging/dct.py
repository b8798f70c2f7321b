"""Cosine bases, and the cosines of an image's blocks."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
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


def blocks_of(planes: NDArray, side: int, stride: int | None = None) -> NDArray:
    """Return a view of the whole blocks of planes, as (..., rows, columns, side, side)."""
    windows = sliding_window_view(planes, (side, side), axis=(-2, -1))
    return windows[..., :: stride or side, :: stride or side, :, :]


@cache
def block_basis(side: int) -> Matrix:
    """Return the cosines of a square block, a flattened one in each row."""
    return np.kron(cosine_basis(side), cosine_basis(side)).astype(np.float32)


def block_cosines(planes: NDArray, side: int, stride: int | None = None) -> NDArray:
    """Return the cosine transform of each of `blocks_of`, in the same shape."""
    blocks = blocks_of(planes, side, stride)
    return (blocks.reshape(-1, side**2) @ block_basis(side).T).reshape(blocks.shape)


BLOCK_SIDE = 8
FREQUENCY = np.hypot(*np.indices((BLOCK_SIDE, BLOCK_SIDE))).ravel()
RING_EDGES = (1.5, 2.5, 3.7, 5.1, 7.0)
# Which cosines of a block lie in each of six rings of frequency, (64, 6). The mean is in none.
RINGS = np.eye(len(RING_EDGES) + 1, dtype=np.float32)[np.digitize(FREQUENCY, RING_EDGES)]
RINGS[0] = 0
