"""Denoising on atoms that are learned from the noisy image itself."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsecli.imaging.color import opponent_axes
from sparsecli.imaging.dct import overcomplete_dct
from sparsecli.noise.description import Noise
from sparsecli.patches.cutting import Grid, Shape, cut
from sparsecli.records.kinds import Dictionary, Matrix, Preprocessing
from sparsecli.restoration.atoms import opponent_atoms, without_means
from sparsecli.restoration.denoising import patch
from sparsecli.restoration.denoising.method import Job
from sparsecli.runtime.feedback import listener

_SHAPE, _ATOMS, _ROUNDS = (8, 8), 256, 10
_TRAINING_PATCHES = 100_000


def _sample(job: Job, shape: Shape, rng: np.random.Generator) -> Matrix:
    """Centred patches in opponent colours and units of σ."""
    lacking = [(0, max(0, side - has)) for side, has in zip(shape, job.image.shape, strict=False)]
    image = np.pad(job.image, [*lacking, (0, 0)], "reflect") if np.any(lacking) else job.image
    grid = Grid.over(image.shape, shape, 1)
    count = min(len(grid), _TRAINING_PATCHES // job.channels)
    corners = grid.corners(np.sort(rng.choice(len(grid), count, replace=False)))
    patches = cut(np.moveaxis(image, -1, 0), shape, corners)
    patches[~np.isfinite(patches).all(axis=1)] = 0
    planes = job.standardised(patches.reshape(count, job.channels, -1).swapaxes(0, 1))
    return without_means(np.concatenate(planes, axis=1), job.channels)


def _ksvd(patches: Matrix, atoms: Matrix, rng: np.random.Generator) -> tuple[Matrix, ...]:
    # Importing the learners and solvers would add a quarter to every other method's start-up.
    from sparsecli.learners.ksvd import Ksvd
    from sparsecli.solvers.omp import Omp

    solver = Omp(max_error=patch.noise_norm(atoms.shape[1]))
    return Ksvd(iterations=_ROUNDS)(patches, atoms, solver, rng)


def _learn(job: Job) -> Dictionary:
    """The result is an ordinary dictionary."""
    from sparsecli.learners.renewal import unit_atoms

    start, channels, rng = job.dictionary, job.channels, np.random.default_rng(job.seed)
    shape = (start and start.patch_shape) or _SHAPE
    if start is None or start.channels == channels:
        atoms = opponent_atoms(start) if start else overcomplete_dct(shape, _ATOMS, channels)
    else:
        atoms = np.kron(np.eye(channels, dtype=np.float32), opponent_atoms(start))
    atoms, objective, usage = _ksvd(_sample(job, shape, rng), atoms, rng)
    coloured = opponent_axes(channels).T @ atoms.reshape(len(atoms), channels, -1)
    return Dictionary(
        unit_atoms(coloured.reshape(atoms.shape), -np.inf, rng), objective, usage,
        patch_shape=shape, color_space="gray" if channels == 1 else "rgb",
        preprocessing=Preprocessing(("center",)), options={"method": "ksvd", "seed": job.seed},
    )  # fmt: skip


class KsvdOnNoisy(patch.Patchwise):
    @staticmethod
    def shipped(noise: Noise, channels: int) -> None:
        return None

    def __init__(self, job: Job) -> None:
        listener().learned(learned := _learn(job))
        super().__init__(replace(job, dictionary=learned))


def reference(noisy: NDArray) -> NDArray:
    """Elad and Aharon (2006), on one plane with noise of σ 1.

    From cosines, ten rounds of K-SVD lower `Σ ‖α‖₀` subject to `‖patch − αD‖ ≤ 1.15 σ √n`.
    """
    patches = sliding_window_view(noisy, _SHAPE).reshape(-1, np.prod(_SHAPE))
    cosines, rng = overcomplete_dct(_SHAPE, _ATOMS), np.random.default_rng(0)
    atoms = without_means(_ksvd(without_means(patches, 1), cosines, rng)[0], 1)
    return patch.reference(noisy, atoms)
