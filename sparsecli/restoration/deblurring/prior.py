"""What sharp scenes look like: the denoiser, on planes or on slices of a volume."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sparsecli.records.kinds import Matrix
from sparsecli.restoration.priors import LocalNoise, Prior, model_prior, shipped_prior
from sparsecli.restoration.shipped import shipped
from sparsecli.runtime.parallel import run_all

# A volume with fewer planes is never cut across them.
_LEAST_DEPTH = 16


def _denoise(prior: Prior, planes: Matrix, levels: Matrix, turns: int) -> None:
    """The planes are turned another way in each round, so that the model's own errors cancel."""
    planes, levels = (np.rot90(x, turns, (-2, -1)) for x in (planes, levels))
    planes[...] = prior(planes, replace(LocalNoise.white(planes, 1), levels=levels))


@dataclass(frozen=True, eq=False)
class ScenePrior:
    """`levels` is the noise at each pixel of the scene, as a multiple of the usual.

    The `spare` pixels at each end of each axis hardly reach the image, and are left alone.
    """

    levels: Matrix
    floor: Matrix
    spare: Sequence[int]

    def __call__(self, scene: Matrix, sigma: float, rounds_left: int) -> Matrix:
        """Denoise in place. A volume is sliced along each axis in turn, and last into planes."""
        window = tuple(slice(each, -each or None) for each in self.spare)
        seen = scene[:, *window]
        levels = np.broadcast_to(np.float32(sigma) * self.levels, scene.shape[1:])[window]
        if scene.ndim == 3:
            _denoise(shipped_prior, seen, levels, rounds_left)
        else:
            axis = rounds_left % 3 if seen.shape[1] >= _LEAST_DEPTH else 0
            slices = zip(np.moveaxis(seen, 1 + axis, 0), np.moveaxis(levels, axis, 0), strict=True)
            # The model of real noise is the one that has seen specimens.
            prior = model_prior(shipped(f"denoise-{'gray' if len(scene) == 1 else 'rgb'}-real"))
            run_all(lambda each: _denoise(prior, *each, rounds_left // 3), slices)
        return np.maximum(scene, self.floor, out=scene)
