"""The noise of a detector whose gain and offset are known."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import BLOCK_SIDE
from sparsecli.imaging.filling import blur
from sparsecli.noise.blocks import blocks_of
from sparsecli.noise.description import BlockMap, Noise
from sparsecli.noise.estimation import grid_size, pixels_of
from sparsecli.runtime.parallel import spans

_BLOCK_ROWS = 32
# A block with fewer photons than this tells less of its brightness than its neighbours do.
_FEW_PHOTONS = 16


@dataclass(frozen=True)
class Detector:
    """A value's variance is `gain · (value − offset) + read_noise²`."""

    gain: float
    offset: float = 0.0
    read_noise: float = 0.0

    def noise_in(self, image: NDArray) -> Noise:
        rows, columns = grid_size(image)
        bands = (pixels_of(image, (x, slice(0, columns)), (0, 0)) for x in spans(rows, _BLOCK_ROWS))
        brightness = np.vstack([blocks_of(x).mean(axis=(0, -1), dtype=float) for x in bands])
        rates = ((brightness - self.offset) / self.gain).clip(-1e30, 1e30).astype(np.float32)
        around = (blur(rates, 1) / blur(np.ones_like(rates), 1)).clip(0)
        doubt = _FEW_PHOTONS / (_FEW_PHOTONS + BLOCK_SIDE**2 * around)
        rates = (rates + doubt * (around - rates)).clip(0).astype(float)
        sigmas = np.sqrt(self.gain**2 * rates + self.read_noise**2)
        return Noise.by_block("photon", BlockMap(sigmas), brightness=brightness)
