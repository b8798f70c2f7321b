"""Denoising on atoms that are learned from the noisy image itself."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsecli.imaging.color import opponent_axes, to_opponent
from sparsecli.imaging.dct import overcomplete_dct
from sparsecli.imaging.pixels import usable
from sparsecli.noise.description import Noise
from sparsecli.patches.cutting import Grid, Shape, cut
from sparsecli.records.kinds import Dictionary, Matrix, Preprocessing
from sparsecli.restoration.atoms import opponent_atoms, without_means
from sparsecli.restoration.denoising import patch
from sparsecli.runtime.feedback import listener

_SHAPE, _ATOMS, _ROUNDS = (8, 8), 256, 10
_TRAINING_PATCHES = 100_000


def _sample(planes: NDArray, sigma: float, shape: Shape, rng: np.random.Generator) -> Matrix:
    """Return centred patches in opponent colours and units of σ."""
    lacking = [(0, max(0, side - has)) for side, has in zip(shape, planes.shape[1:], strict=True)]
    planes = np.pad(planes, [(0, 0), *lacking], "reflect") if np.any(lacking) else planes
    grid = Grid.over(planes.shape[1:], shape, 1)
    count = min(len(grid), _TRAINING_PATCHES // len(planes))
    patches = cut(planes, shape, grid.corners(np.sort(rng.choice(len(grid), count, replace=False))))
    patches[~usable(patches).all(axis=1)] = 0
    patches = without_means(patches.astype(float), len(planes)) / sigma
    colours = to_opponent(patches.reshape(count, len(planes), -1).swapaxes(0, 1))
    return np.concatenate(colours.clip(-1e7, 1e7), axis=1, dtype=np.float32)


def _ksvd(patches: Matrix, atoms: Matrix, rng: np.random.Generator) -> tuple[Matrix, ...]:
    # Importing the learners and solvers would add a quarter to every other method's start-up.
    from sparsecli.learners.ksvd import Ksvd
    from sparsecli.solvers.omp import Omp

    solver = Omp(max_error=patch.noise_norm(atoms.shape[1]))
    return Ksvd(iterations=_ROUNDS)(patches, atoms, solver, rng)


def learn_on_noisy(
    planes: NDArray, noise: Noise, start: Dictionary | None, seed: int
) -> Dictionary:
    """Return an ordinary dictionary, and hand it to the listener."""
    from sparsecli.learners.renewal import unit_atoms

    channels, rng = len(planes), np.random.default_rng(seed)
    shape = (start and start.patch_shape) or _SHAPE
    if start is None or start.channels == channels:
        atoms = opponent_atoms(start) if start else overcomplete_dct(shape, _ATOMS, channels)
    else:
        atoms = np.kron(np.eye(channels, dtype=np.float32), opponent_atoms(start))
    atoms, objective, usage = _ksvd(_sample(planes, noise.sigma, shape, rng), atoms, rng)
    coloured = opponent_axes(channels).T @ atoms.reshape(len(atoms), channels, -1)
    learned = Dictionary(
        unit_atoms(coloured.reshape(atoms.shape), -np.inf, rng),
        objective,
        usage,
        patch_shape=shape,
        color_space="gray" if channels == 1 else "rgb",
        preprocessing=Preprocessing(("center",)),
        options={"method": "ksvd", "seed": seed},
    )
    listener().learned(learned)
    return learned


def reference(noisy: NDArray) -> NDArray:
    """Denoise one plane with noise of σ 1, after Elad and Aharon (2006).

    From cosines, ten rounds of K-SVD lower `Σ ‖α‖₀` subject to `‖patch − αD‖ ≤ 1.15 σ √n`.
    """
    patches = sliding_window_view(noisy, _SHAPE).reshape(-1, np.prod(_SHAPE))
    cosines, rng = overcomplete_dct(_SHAPE, _ATOMS), np.random.default_rng(0)
    atoms = without_means(_ksvd(without_means(patches, 1), cosines, rng)[0], 1)
    return patch.reference(noisy, atoms)
