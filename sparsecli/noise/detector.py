"""The noise of a detector whose gain and offset are known."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import BLOCK_SIDE, blocks_of
from sparsecli.imaging.filters import local_mean
from sparsecli.noise.description import Noise, Traits
from sparsecli.noise.estimation import grid_size, whole_blocks
from sparsecli.runtime.parallel import spans

_BLOCK_ROWS = 32
# A block with fewer photons than this tells less of its brightness than its neighbours do.
_FEW_PHOTONS = 1000


@dataclass(frozen=True)
class Detector:
    """A value's variance is `gain · (value − offset) + read_noise²`."""

    gain: float
    offset: float = 0.0
    read_noise: float = 0.0

    def noise_in(self, planes: NDArray) -> Noise:
        if not self.gain:
            return Noise.white(self.read_noise, len(planes))
        rows, columns = grid_size(planes)
        bands = (whole_blocks(planes, (x, slice(0, columns))) for x in spans(rows, _BLOCK_ROWS))
        means = [blocks_of(band, BLOCK_SIDE).mean(axis=(0, -2, -1), dtype=float) for band in bands]
        brightness = np.vstack(means)
        rates = ((brightness - self.offset) / self.gain).clip(-1e30, 1e30).astype(np.float32)
        around = local_mean(rates, 1).clip(0)
        share = _FEW_PHOTONS / (_FEW_PHOTONS + BLOCK_SIDE**2 * around)
        rates = (rates + share * (around - rates)).clip(0).astype(float)
        brightness = self.offset + self.gain * rates
        white, traits = Noise.white(1.0, len(planes)), Traits(measurement=1.0)
        photons = replace(white, traits=traits, source="photon", brightness=brightness)
        return photons.with_sigmas(np.hypot(self.gain * np.sqrt(rates), self.read_noise))
