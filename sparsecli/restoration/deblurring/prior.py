"""What sharp scenes look like: a network that has learned the errors of each round's fit.

Those are no white noise. They are ripples, and detail that the blur has not let through.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.color import from_opponent, to_opponent
from sparsecli.imaging.operators import Blur
from sparsecli.models.unet.inputs import condition_count
from sparsecli.models.unet.network import UNet
from sparsecli.models.unet.weights import weights_of
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.deblurring.splitting import TRUSTS
from sparsecli.restoration.priors import UNBOUNDED
from sparsecli.restoration.shipped import shipped
from sparsecli.runtime.parallel import run_all

# A volume with fewer planes is never cut across them.
_LEAST_DEPTH = 16
# In cycles a pixel: where the rings begin in which the network is told what the fit has restored.
_RINGS = np.array([0, 0.05, 0.1, 0.16, 0.24, 0.34])
_SAMPLED_FREQUENCIES = 48

# Takes (1 or 3, height, width), its error at each pixel, and the numbers of `_conditions`.
Network = Callable[[Matrix, Matrix, Matrix], Matrix]


def as_network(unet: UNet) -> Network:
    return lambda planes, levels, conditions: unet.denoise(planes, levels, UNBOUNDED, conditions)


@cache
def _shipped(channels: int) -> Network:
    return as_network(UNet(weights_of(shipped("deblur-rgb" if channels == 3 else "deblur-gray"))))


def shipped_network(planes: Matrix, levels: Matrix, conditions: Matrix) -> Matrix:
    return _shipped(len(planes))(planes, levels, conditions)


def _restored_shares(blur: Blur, ridge: float, axis: int | None) -> NDArray:
    """Return the share of each ring that the fit takes from the image, in slices along `axis`."""
    steps = [side // _SAMPLED_FREQUENCIES + 1 for side in blur.power.shape]
    power = blur.power[tuple(slice(None, None, step) for step in steps)]
    frequencies = np.ix_(*(x[::step] for x, step in zip(blur.frequencies, steps, strict=True)))
    radii = np.sqrt(sum(np.square(x) for at, x in enumerate(frequencies) if at != axis))
    rings = np.broadcast_to(np.searchsorted(_RINGS, radii, "right") - 1, power.shape).ravel()
    sums = np.bincount(rings, (power / (power + ridge)).ravel(), len(_RINGS))
    return sums / np.bincount(rings, minlength=len(_RINGS)).clip(1)


@dataclass(frozen=True, eq=False)
class ScenePrior:
    """`levels` is the noise at each pixel of the scene, as a multiple of the usual.

    `doubt` is 0 for an exact PSF, and 1 for one that was estimated. The `spare` pixels at each end
    of each axis hardly reach the image, and are left alone.
    """

    network: Network
    blur: Blur
    levels: Matrix
    floor: Matrix
    doubt: float = 0.0
    spare: Sequence[int] = (0, 0, 0)

    def _conditions(
        self, sigma: float, rounds_left: int, axis: int | None, channels: int
    ) -> Matrix:
        shares = _restored_shares(self.blur, TRUSTS[self.blur.psf.ndim] / sigma**2, axis)
        facts = [*(2 * shares - 1), np.log(sigma) - 1, rounds_left == 0, axis is not None]
        numbers = np.array([*facts, self.doubt], np.float32)
        return np.pad(numbers, (0, condition_count(channels) - len(numbers)))

    def __call__(self, scene: Matrix, sigma: float, rounds_left: int) -> Matrix:
        """Improve it in place. A volume is sliced along each axis in turn, and last into planes."""
        spare = zip(self.spare, scene.shape[1:], strict=False)
        window = tuple(slice(each, side - each) for each, side in spare)
        seen = scene[:, *window]
        levels = np.broadcast_to(np.float32(sigma) * self.levels, scene.shape[1:])[window]
        if scene.ndim == 3 and len(scene) == 3:
            seen[...] = self.network(seen, levels, self._conditions(sigma, rounds_left, None, 3))
        else:
            seen[...] = from_opponent(
                self._by_planes(to_opponent(seen), levels, sigma, rounds_left)
            )
        return np.maximum(scene, self.floor, out=scene)

    def _by_planes(self, scene: Matrix, levels: Matrix, sigma: float, rounds_left: int) -> Matrix:
        axis = None
        if scene.ndim == 4:
            axis = rounds_left % 3 if scene.shape[1] >= _LEAST_DEPTH else 0
        conditions = self._conditions(sigma, rounds_left, axis, 1)

        def improve(work: tuple[Matrix, Matrix]) -> None:
            plane, levels = work
            plane[...] = self.network(plane[None], levels, conditions)[0]

        def slices(array: Matrix) -> Matrix:
            return array[None] if axis is None else np.moveaxis(array, axis, 0)

        run_all(
            improve, [x for each in scene for x in zip(slices(each), slices(levels), strict=True)]
        )
        return scene
