"""What sharp scenes look like: the denoiser, on planes or on slices of a volume."""

from collections.abc import Sequence

import numpy as np

from sparsecli.records.kinds import Matrix
from sparsecli.restoration.priors import LocalNoise, Prior
from sparsecli.runtime.parallel import run_all

# A volume with fewer planes is never cut across them.
_LEAST_DEPTH = 16


class ScenePrior:
    """It leaves alone the `spare` pixels at each end of each axis, which hardly reach the image."""

    def __init__(self, prior: Prior, spare: Sequence[int], floor: Matrix) -> None:
        self._prior, self._floor = prior, floor
        self._seen = (slice(None), *(slice(each, -each or None) for each in spare))

    def __call__(self, scene: Matrix, sigma: float, rounds_left: int) -> Matrix:
        """Denoise in place. A volume is sliced along each axis in turn, and last into planes."""

        def denoise(planes: Matrix) -> None:
            planes[...] = self._prior(planes, LocalNoise.white(planes, sigma))

        seen = scene[self._seen]
        if scene.ndim == 3:
            denoise(seen)
        else:
            axis = rounds_left % 3 if seen.shape[1] >= _LEAST_DEPTH else 0
            run_all(denoise, np.moveaxis(seen, 1 + axis, 0))
        return np.maximum(scene, self._floor, out=scene)
