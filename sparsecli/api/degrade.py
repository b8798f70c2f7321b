from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from numpy.typing import NDArray

from sparsecli.api.blurs import Blurs
from sparsecli.api.jobs import Job, Stack
from sparsecli.api.planes import Planes
from sparsecli.errors import OptionError, require_at_least
from sparsecli.imaging.operators import Mask
from sparsecli.imaging.pixels import in_units, parse_amount
from sparsecli.imaging.psf import Numbers
from sparsecli.io.gaps import put_back
from sparsecli.io.image import Page
from sparsecli.restoration import degrading
from sparsecli.runtime.options import given

# Keeps the seeds of planes apart from those of other images.
_SEEDS_PER_PLANE = 2**32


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
        return Job(partial(self._spoil, seed), self.blurs.group)

    def holes(self, size: tuple[int, ...], seed: int) -> NDArray:
        """Return the missing pixels. They are alike in every page, as one mask serves a stack."""
        return degrading.missing_pixels(size, self.missing, seed)

    def _spoil(self, seed: int, stack: Stack) -> Iterator[Page]:
        sigma = in_units("noise", self.noise, stack.white)
        psfs = self.blurs.psfs_for(stack)
        pages = stack.filter(partial(degrading.blur, psfs)) if psfs else stack.pages
        for page, number in zip(pages, stack.numbers.ravel().tolist(), strict=True):
            if self.downscale > 1:
                shrink = partial(degrading.shrink, self.downscale)
                [page] = Stack.of(page).resize(shrink, 1 / self.downscale)
            if sigma:
                add_noise = partial(degrading.add_noise, sigma, seed + number * _SEEDS_PER_PLANE)
                [page] = Stack.of(page).filter(add_noise)
            if self.missing:
                known = Mask(~self.holes(page.pixels.shape, seed)[..., None])
                page = put_back(page, known.forward(page.pixels))
            yield page
