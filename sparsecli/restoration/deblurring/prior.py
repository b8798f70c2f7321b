"""What sharp scenes look like: the denoiser's model, on planes or on slices of a volume."""

from collections.abc import Sequence

import numpy as np

from sparsecli.imaging.color import mix, opponent_axes
from sparsecli.models.unrolled import Network
from sparsecli.records.kinds import Dictionary, Matrix
from sparsecli.runtime.parallel import run_all

_RIM = 4
# A volume with fewer planes is never cut across them.
_LEAST_DEPTH = 16


class Prior:
    """It leaves alone the `spare` pixels at each end of each axis, which hardly reach the image."""

    def __init__(self, model: Dictionary, spare: Sequence[int], floor: Matrix) -> None:
        self._network, self._floor = Network(model), floor
        self._seen = (slice(None), *(slice(each, -each or None) for each in spare))

    def _clean(self, planes: Matrix, sigma: float) -> None:
        axes = opponent_axes(len(planes))
        rimmed = np.pad(mix(axes / sigma, planes), [(0,), (_RIM,), (_RIM,)], "reflect")
        planes[...] = mix(axes.T * sigma, self._network.denoise(rimmed)[:, _RIM:-_RIM, _RIM:-_RIM])

    def __call__(self, scene: Matrix, sigma: float, rounds_left: int) -> Matrix:
        """A volume is sliced along each axis in turn, and at last into its own planes."""
        seen = scene[self._seen]
        if scene.ndim == 3:
            self._clean(seen, sigma)
        else:
            axis = 1 + rounds_left % 3 * (seen.shape[1] >= _LEAST_DEPTH)
            run_all(lambda planes: self._clean(planes, sigma), np.moveaxis(seen, axis, 0))
        return np.maximum(scene, self._floor, out=scene)
