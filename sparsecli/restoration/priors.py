"""A prior is a denoiser: what clean images look like, applied at a given noise."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.color import from_opponent, to_opponent
from sparsecli.models.patchwise.network import PatchNetwork
from sparsecli.models.unet.inputs import conditions
from sparsecli.models.unet.network import UNet
from sparsecli.models.unet.weights import weights_of
from sparsecli.noise.clipping import tint
from sparsecli.noise.description import Noise
from sparsecli.noise.photons import NO_LINE, PhotonLine, photon_line
from sparsecli.records.kinds import Matrix, Model
from sparsecli.restoration.engine import Block
from sparsecli.restoration.shipped import shipped

UNBOUNDED = np.array([-np.inf, np.inf], np.float32).reshape(2, 1, 1, 1)
# Where there is no noise, a prior is told of this little, so that it need not divide by zero.
_LEAST_LEVEL = 1e-3
# Between these distances from white noise, both of the shipped models have a say.
_NEARLY_WHITE = (0.15, 0.4)


@dataclass(frozen=True, eq=False)
class LocalNoise:
    """The noise of (channels, height, width) planes, in their own units.

    `levels` is its σ at each pixel. `bounds` is (2, channels, 1, 1): the image's least and greatest
    value, at which it may have been clipped. `photons` says how the variance follows the values.
    """

    description: Noise
    levels: Matrix
    bounds: NDArray
    photons: PhotonLine = NO_LINE

    @classmethod
    def white(cls, planes: Matrix, sigma: float) -> "LocalNoise":
        levels = np.full(planes.shape[1:], sigma, np.float32)
        return cls(Noise.white(sigma, len(planes)), levels, UNBOUNDED)

    @classmethod
    def in_block(
        cls, block: Block, noise: Noise, pixels: list[NDArray], bounds: NDArray
    ) -> "LocalNoise":
        """Return the noise at these rows and columns of its own, in the block's working units."""
        levels = noise.levels_at(*pixels) * np.float32(noise.sigma / block.unit)
        # Rounding must not move a clipped pixel off its bound.
        ends = [block.scale(bounds[0]) + _LEAST_LEVEL, block.scale(bounds[1]) - _LEAST_LEVEL]
        gain, zero, share = photon_line(noise)
        line = PhotonLine(gain / block.unit, (zero - block.origin[:, 0]) / block.unit, share)
        return cls(noise, np.maximum(levels, _LEAST_LEVEL), np.array(ends)[:, :, 0], line)


# Returns grey or RGB planes less their noise. It is called from any thread.
Prior = Callable[[Matrix, LocalNoise], Matrix]


class PatchPrior(ABC):
    """A prior on overlapping patches, which knows nothing of an image's edges or of clipping."""

    rim = 8

    @abstractmethod
    def denoise(self, colours: Matrix, levels: Matrix, noise: Noise) -> Matrix:
        """Return planes in opponent colours less their noise."""

    def __call__(self, planes: Matrix, noise: LocalNoise) -> Matrix:
        rim, (low, high), levels = self.rim, noise.bounds, noise.levels
        colours = np.pad(to_opponent(planes), [(0,), (rim,), (rim,)], "reflect")
        colours = self.denoise(colours, np.pad(levels, rim, "reflect"), noise.description)
        clean = from_opponent(colours[:, rim:-rim, rim:-rim])
        darker = tint((planes - low) / levels, (clean - low) / levels)
        lighter = tint((high - planes) / levels, (high - clean) / levels)
        # A count of zero is data.
        share = 1 - noise.description.traits.measurement
        return clean + (share * levels * (lighter - darker)).astype(np.float32)


class _PatchwisePrior(PatchPrior):
    def __init__(self, model: Model) -> None:
        self._model, self._for_white = model, PatchNetwork(model)

    def denoise(self, colours: Matrix, levels: Matrix, noise: Noise) -> Matrix:
        rings = noise.ring_levels()
        network = PatchNetwork(self._model, rings) if np.ptp(rings) else self._for_white
        return network.denoise(colours, levels)


@lru_cache(maxsize=4)
def model_prior(model: Model) -> Prior:
    """Return the prior of a trained denoiser."""
    if model.architecture == "patchwise":
        return _PatchwisePrior(model)
    network = UNet(weights_of(model))

    def denoise(planes: Matrix, noise: LocalNoise) -> Matrix:
        return network.denoise(planes, noise.levels, noise.bounds, conditions(noise.description))

    return denoise


def share_of_white(noise: Noise) -> float:
    """Return 1 for noise that is white, even and sure, and 0 for noise that is far from that."""
    distance = max(np.abs(conditions(noise)).max(), noise.unevenness)
    return float(np.interp(distance, _NEARLY_WHITE, (1, 0)))


def shipped_prior(planes: Matrix, noise: LocalNoise) -> Matrix:
    """Pass smoothly from the model of white noise to that of real noise, by the noise's numbers."""
    name = "denoise-gray" if len(planes) == 1 else "denoise-rgb"
    share = share_of_white(noise.description)
    if share == 0:
        return model_prior(shipped(f"{name}-real"))(planes, noise)
    as_white = replace(noise, description=Noise.white(noise.description.sigma, len(planes)))
    white = model_prior(shipped(name))(planes, as_white)
    if share == 1:
        return white
    return share * white + (1 - share) * model_prior(shipped(f"{name}-real"))(planes, noise)
