"""Independent components, as an ordinary dictionary."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import require_at_least
from sparsecli.learners.alternation import Learned
from sparsecli.learners.pca import CHUNK, as_learned, leading_axes
from sparsecli.records.kinds import Matrix
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.parallel import ordered_map, spans

# It has converged when no component's correlation with its last self is further than this from 1.
_TOLERANCE = 1e-5


def reference(patches: NDArray, rotation: NDArray, iterations: int) -> NDArray:
    """Return the mixing directions of symmetric FastICA on Z, the centred and whitened patches.

        W ← E[tanh(ZWᵀ)ᵀ Z] − E[1 − tanh²(ZWᵀ)]·W,   then the nearest rotation to that

    Hyvärinen (1999).
    """
    centred = patches - patches.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    white = centred @ axes / np.sqrt(variances)
    for _ in range(iterations):
        g = np.tanh(white @ rotation.T)
        g_prime = np.mean(1 - g**2, axis=0)
        rotation = _nearest_rotation(g.T @ white / len(white) - g_prime[:, None] * rotation)
    return rotation * np.sqrt(variances) @ axes.T


def _nearest_rotation(matrix: NDArray) -> NDArray:
    left, _, right = np.linalg.svd(matrix)
    return left @ right


@dataclass(frozen=True, kw_only=True)
class Ica:
    """Symmetric FastICA. The objective is the sources' mean log cosh."""

    iterations: int = 200

    def __post_init__(self) -> None:
        require_at_least(1, iterations=self.iterations)

    def __call__(self, patches: Matrix, n_atoms: int | None, rng: np.random.Generator) -> Learned:
        dtype = patches.dtype
        centred = patches - patches.mean(axis=0, dtype=float).astype(dtype)
        deviations, axes, _ = leading_axes(centred, n_atoms)
        white = centred @ (axes.T / deviations).astype(dtype)
        objective = []
        rotation = _nearest_rotation(rng.standard_normal((len(axes), len(axes)))).astype(dtype)

        def contrast(span: slice) -> tuple[NDArray, float]:
            sources = white[span] @ rotation.T
            g = np.tanh(sources)
            g_prime = len(g) - np.einsum("pa,pa->a", g, g)
            # log cosh s = |s| − log(1 + |tanh s|), which cannot overflow.
            cost = np.sum(np.abs(sources) - np.log(1 + np.abs(g)))
            return g.T @ white[span] - g_prime[:, None] * rotation, float(cost)

        for number in range(1, self.iterations + 1):
            steps, costs = zip(*ordered_map(contrast, spans(len(white), CHUNK)), strict=True)
            before = rotation
            rotation = _nearest_rotation(np.sum(steps, axis=0, dtype=float)).astype(dtype)
            objective.append(sum(costs) / white.size)
            listener().progress(number, self.iterations, objective[-1])
            if np.abs(np.sum(before * rotation, axis=1)).min() > 1 - _TOLERANCE:
                break
        return as_learned(rotation * deviations @ axes, np.array(objective), dtype)
