"""Principal and independent components, as ordinary dictionaries."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError, require_at_least
from sparsecli.learners.alternation import Learned
from sparsecli.patches.preprocessing import NULL_LEVEL, principal_axes
from sparsecli.records.kinds import Matrix
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.parallel import ordered_map, spans

_CHUNK = 4096


def _leading_axes(patches: Matrix, n_atoms: int | None) -> tuple[NDArray, NDArray, NDArray]:
    """The levels and axes that are asked for, and the levels of the rest."""
    levels, axes = principal_axes(patches[span] for span in spans(len(patches), _CHUNK))
    rank = int(np.sum(levels > NULL_LEVEL * levels[0]))
    if not rank:
        raise SparsecliError("the patches are all blank, so they have no components")
    if (n_atoms := n_atoms or rank) > rank:
        raise SparsecliError(f"the patches have rank {rank}, so `n_atoms` cannot be {n_atoms}")
    return levels[:n_atoms], axes[:n_atoms], levels[n_atoms:]


def _learned(atoms: NDArray, objective: NDArray) -> Learned:
    peaks = np.take_along_axis(atoms, np.abs(atoms).argmax(axis=1, keepdims=True), axis=1)
    atoms = atoms * np.sign(peaks) / np.linalg.norm(atoms, axis=1, keepdims=True)
    usage = np.ones(len(atoms), np.float32)
    return Learned(atoms.astype(np.float32, order="C"), objective.astype(np.float32), usage)


@dataclass(frozen=True, kw_only=True)
class Pca:
    """Eigenvectors of Σ, largest first. The objective is what each further one leaves."""

    def __call__(self, patches: Matrix, n_atoms: int | None, rng: np.random.Generator) -> Learned:
        levels, axes, rest = _leading_axes(patches, n_atoms)
        left = np.sum(rest**2) + np.cumsum(levels[::-1] ** 2)[::-1] - levels**2
        return _learned(axes, left / 2)


@dataclass(frozen=True, kw_only=True)
class Ica:
    """Symmetric FastICA (Hyvärinen, 1999). The objective is the sources' mean log cosh."""

    iterations: int = 200

    def __post_init__(self) -> None:
        require_at_least(1, iterations=self.iterations)

    def __call__(self, patches: Matrix, n_atoms: int | None, rng: np.random.Generator) -> Learned:
        levels, axes, _ = _leading_axes(patches, n_atoms)
        white = patches @ (axes.T / levels).astype(np.float32)
        rotation, objective = _nearest_rotation(rng.standard_normal((len(axes), len(axes)))), []

        def contrast(span: slice) -> tuple[NDArray, float]:
            sources = white[span] @ rotation.T
            slopes = np.tanh(sources)
            bends = len(slopes) - np.einsum("pa,pa->a", slopes, slopes)
            # log cosh s = |s| − log(1 + |tanh s|), which cannot overflow.
            cost = np.sum(np.abs(sources) - np.log(1 + np.abs(slopes)))
            return slopes.T @ white[span] - bends[:, None] * rotation, float(cost)

        for number in range(1, self.iterations + 1):
            steps, costs = zip(*ordered_map(contrast, spans(len(white), _CHUNK)), strict=True)
            before, rotation = rotation, _nearest_rotation(np.sum(steps, axis=0, dtype=float))
            objective.append(sum(costs) / white.size)
            listener().progress(number, self.iterations, objective[-1])
            if np.abs(np.sum(before * rotation, axis=1)).min() > 1 - 1e-5:
                break
        return _learned(rotation * levels @ axes, np.array(objective))


def _nearest_rotation(matrix: NDArray) -> Matrix:
    left, _, right = np.linalg.svd(matrix)
    return (left @ right).astype(np.float32)
