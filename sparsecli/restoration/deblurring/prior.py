"""What sharp scenes look like: the denoiser, on planes or on slices of a volume."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from sparsecli.records.kinds import Matrix
from sparsecli.restoration.priors import LocalNoise, Prior, model_prior, shipped_prior
from sparsecli.restoration.shipped import shipped
from sparsecli.runtime.parallel import run_all

# A volume with fewer planes is never cut across them.
_LEAST_DEPTH = 16


def _denoise(prior: Prior, planes: Matrix, sigma: float, turns: int) -> None:
    """The planes are turned another way in each round, so that the model's own errors cancel."""
    planes = np.rot90(planes, turns, (1, 2))
    planes[...] = prior(planes, LocalNoise.white(planes, sigma))


@dataclass(frozen=True, eq=False)
class ScenePrior:
    """The `spare` pixels at each end of each axis hardly reach the image, and are left alone."""

    floor: Matrix
    spare: Sequence[int]

    def __call__(self, scene: Matrix, sigma: float, rounds_left: int) -> Matrix:
        """Denoise in place. A volume is sliced along each axis in turn, and last into planes."""
        seen = scene[:, *(slice(each, -each or None) for each in self.spare)]
        if scene.ndim == 3:
            _denoise(shipped_prior, seen, sigma, rounds_left)
        else:
            axis = rounds_left % 3 if seen.shape[1] >= _LEAST_DEPTH else 0
            # The model of real noise is the one that has seen specimens.
            prior = model_prior(shipped(f"denoise-{'gray' if len(scene) == 1 else 'rgb'}-real"))
            run_all(
                partial(_denoise, prior, sigma=sigma, turns=rounds_left // 3),
                np.moveaxis(seen, 1 + axis, 0),
            )
        return np.maximum(scene, self.floor, out=scene)
