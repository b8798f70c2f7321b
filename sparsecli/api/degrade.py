from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sparsecli.api.blurs import Blurs
from sparsecli.api.jobs import Job, Stack
from sparsecli.api.planes import Planes
from sparsecli.errors import OptionError, require_at_least
from sparsecli.imaging.bands import Banding
from sparsecli.imaging.filters import REACH
from sparsecli.imaging.operators import Mask
from sparsecli.imaging.pixels import in_units, parse_amount
from sparsecli.imaging.psf import Numbers
from sparsecli.io.gaps import put_back
from sparsecli.io.image import Image, Page
from sparsecli.restoration import degrading
from sparsecli.runtime.options import given

# Keeps the seeds of planes apart from those of other images.
_SEEDS_PER_PLANE = 2**32
_BICUBIC_REACH = 2


def degrade(
    image: NDArray,
    *,
    kernel: NDArray | None = None,
    gaussian: Numbers | None = None,
    disk: float | None = None,
    motion: Numbers | None = None,
    aperture: float | None = None,
    wavelength: Numbers | None = None,
    immersion: float | None = None,
    confocal: bool = False,
    voxel_size: Numbers | None = None,
    noise: float | str | None = None,
    missing: float | None = None,
    downscale: int | None = None,
    data_range: float | None = None,
    nodata: float | None = None,
    axes: str | None = None,
    seed: int = 0,
) -> NDArray:
    """Blur an image, shrink it, add white noise, and set a share of its pixels to 0, in that order.

    Parameters
    ----------
    image : (height, width) or (height, width, channels) array, or one with `axes`
    kernel, gaussian, disk, motion, aperture, wavelength, immersion, confocal, voxel_size : optional
        One blur, as in `deblur`. The image is mirrored beyond its edges.
    noise : float or str, optional
        A σ in the image's units, or like "10%" of `data_range`. Only integers are clipped.
    missing : float, optional
        From 0 to 1. The pixels are `default_rng(seed).random((height, width)) < missing`.
    downscale : int, optional
        Crop to a multiple of this, and divide the size by it, with bicubic weights.
    data_range : float, optional
        The value of white. A float image needs it for a percentage.
    nodata : float, optional
        The value that marks missing pixels. They stay, as do those of a masked array.
    axes : str, optional
        A letter of T, Z, C, Y, X and S for each axis, as in 'ZYX'. Each plane gets noise of its
        own, and the same missing pixels. The last of two or four samples along S is alpha.
    seed : int
        For the noise and the missing pixels.

    Returns
    -------
    array
        In the image's type and units.

    Examples
    --------
    >>> noisy = sparsecli.degrade(np.zeros((200, 400)), noise=5, downscale=2)
    >>> noisy.shape, round(noisy.std())
    ((100, 200), 5)
    """
    blurs = Blurs.of(
        kernel, gaussian, disk, motion, aperture, wavelength, immersion, confocal, voxel_size
    )
    job = Degradation.of(blurs, noise, missing, downscale).job(seed)
    return job.on_array(Planes.of(image, axes, nodata, is_stack=blurs.has_depth), data_range)


@dataclass(frozen=True)
class Degradation:
    """The checked options of `degrade`."""

    blurs: Blurs
    noise: float | str
    missing: float
    downscale: int

    @classmethod
    def of(
        cls,
        blurs: Blurs,
        noise: float | str | None = None,
        missing: float | None = None,
        downscale: int | None = None,
    ) -> "Degradation":
        if not (blurs.stated or given(noise=noise, missing=missing, downscale=downscale)):
            raise OptionError("give `noise`, `missing`, `downscale`, or a blur such as `gaussian`")
        parse_amount("noise", noise or 0)
        require_at_least(1, downscale=downscale)
        if missing is not None and not 0 <= missing <= 1:
            raise OptionError(f"`missing` must be from 0 to 1, not {missing}")
        return cls(blurs, noise or 0, missing or 0, downscale or 1)

    def job(self, seed: int) -> Job:
        """Return the job for one image."""
        draws = _Draws(self, seed)
        return Job(self._resample, self.blurs.group, self._banding, draws.spoil)

    def holes(self, size: tuple[int, ...], seed: int) -> NDArray:
        """Return the missing pixels. They are alike in every page, as one mask serves a stack."""
        return degrading.missing_pixels(size, self.missing, np.random.default_rng(seed))

    def _banding(self, image: Image) -> Banding:
        height, width = (side // self.downscale for side in image.first.pixels.shape[:2])
        margin = self.blurs.reach if self.blurs.stated else 0
        if self.downscale > 1:
            margin += _BICUBIC_REACH * self.downscale + REACH
        return Banding(margin, (height, width), Fraction(1, self.downscale), exact=True)

    def _resample(self, stack: Stack) -> Iterator[Page]:
        psfs = self.blurs.psfs_for(stack)
        for page in stack.filter(partial(degrading.blur, psfs)) if psfs else stack.pages:
            if self.downscale > 1:
                shrink = partial(degrading.shrink, self.downscale)
                [page] = Stack.of(page).resize(shrink, 1 / self.downscale)
            yield page


class _Draws:
    """The random steps. A plane's draws run on from each of its bands to the next."""

    def __init__(self, degradation: Degradation, seed: int) -> None:
        self._degradation, self._seed = degradation, seed
        self._generators: dict[int, list[np.random.Generator]] = {}

    def spoil(self, stack: Stack) -> Page:
        [page], number = stack.pages, stack.start + stack.numbers.item()
        seeds = self._seed + number * _SEEDS_PER_PLANE, self._seed
        generators = list(map(np.random.default_rng, seeds))
        if stack.image and stack.image.part.band:
            generators = self._generators.setdefault(number, generators)
        if sigma := in_units("noise", self._degradation.noise, stack.white):
            [page] = stack.filter(partial(degrading.add_noise, sigma, generators[0]))
        if share := self._degradation.missing:
            holes = degrading.missing_pixels(page.pixels.shape, share, generators[1])
            page = put_back(page, Mask(~holes[..., None]).forward(page.pixels))
        return page
