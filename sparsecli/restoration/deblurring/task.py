"""The task of deblurring a picture or a stack."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.filters import local_mean
from sparsecli.imaging.operators import Blur, Mask
from sparsecli.imaging.pixels import in_units
from sparsecli.imaging.psf import Psf
from sparsecli.noise.blurred import Variance
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.deblurring.measuring import Limits, measure_noise
from sparsecli.restoration.deblurring.prior import ScenePrior
from sparsecli.restoration.deblurring.richardson_lucy import has_spots, richardson_lucy
from sparsecli.restoration.deblurring.saturation import blown_out, saturation_variance
from sparsecli.restoration.deblurring.splitting import Observed, half_quadratic_splitting
from sparsecli.restoration.engine import Block, Cutting, Plan, needs_dither, restore
from sparsecli.restoration.priors import shipped_prior
from sparsecli.restoration.volume import Volume, once_if_neutral
from sparsecli.runtime.feedback import listener

_TILE_SIDE, _COLUMN_SIDE, _SLAB_DEPTH = 1024, 192, 64
# The denoiser's σ falls from a share of the range to a multiple of the noise, by about this ratio.
_FIRST_SHARE, _LAST_MULTIPLE, _RATIO = 0.22, 2.0, 1.65
# Volumes and spots are smoother than photographs, and go down to this multiple.
_FINE_MULTIPLE = 1.0
_FEWEST_ROUNDS, _MOST_ROUNDS = 5, 10
# Where more than this share is clipped, what lies under it takes so many more rounds to settle.
_MUCH_CLIPPED, _ROUNDS_IF_MUCH_CLIPPED = 0.05, 3
# The weight of the denoised scene against the image, for planes and for volumes.
_TRUSTS = {2: 0.2, 3: 0.115}
# Light is kept under a Gaussian this wide, except where it is as faint as this share of the noise.
_KEPT_WIDTH, _DARK = 6, 1e-3
# Variances are kept within these multiples of the usual one, or the solver would need more steps.
_VARIANCES, _VARIANCE_WIDTH = (0.2, 1e4), 1.5


def cutting_for(psf: Psf, margins: list[int]) -> Cutting:
    """Return tiles for a flat PSF, and columns through slabs for one with depth."""
    if not psf.has_depth:
        return Cutting(_TILE_SIDE, margin=max(margins))
    return Cutting(
        _COLUMN_SIDE, margin=max(margins[1:]), depth=_SLAB_DEPTH, depth_margin=margins[0]
    )


@dataclass(frozen=True)
class Deblurring:
    """The checked options of `sparsecli.deblur`."""

    psf: Psf
    sigma: float | str | None = None
    strength: float = 1.0

    def __call__(self, volume: Volume) -> Iterator[NDArray]:
        self.psf.require_fit((len(volume), *volume.size) if self.psf.has_depth else volume.size)
        if self.psf.has_background:
            listener().warn("much of the kernel is an even background; subtract that from it")
        return once_if_neutral(self._deblur, volume)

    def _deblur(self, volume: Volume) -> Iterator[NDArray]:
        sigma = None if self.sigma is None else in_units("sigma", self.sigma, volume.white)
        parts, all_limits, plans = (
            list(measure_noise(volume, self.psf.kernel, sigma)),
            Limits.of(volume),
            [],
        )
        listener().found(sigma=float(np.sqrt(np.mean([noise.usual for _, noise in parts]))))
        for channels, noise in parts:
            if (limits := all_limits.select(channels)).span > 0:
                least = limits.least_variance(sigma is not None, volume.is_rounded)
                usual = max(noise.usual * self.strength**2, least)
                noise = noise._replace(usual=usual, gain=noise.gain * self.strength**2)
                dithers = needs_dither(volume, limits.span) or noise.gain > 0
                solve = partial(self._solve, noise, limits)
                plans.append(Plan(solve, channels, usual**0.5, (limits.floor, np.inf), dithers))
        # A block sees some context beyond twice the blur's reach.
        context = (3, 16, 16)[-len(self.psf.reach) :]
        margins = [2 * reach + more for reach, more in zip(self.psf.reach, context, strict=True)]
        return restore(volume, plans, cutting_for(self.psf, margins))

    def _solve(self, noise: Variance, limits: Limits, block: Block) -> Matrix:
        def shaped(values: NDArray) -> NDArray:
            return values if self.psf.has_depth else values[:, 0]

        image, kernel = shaped(block.planes), self.psf.kernel.astype(np.float32)
        blur, span = Blur(kernel, image.shape[1:]), limits.span / block.unit
        floor = shaped(block.scale(limits.floor))
        clipped = image >= shaped(block.scale(limits.ceilings)) - _DARK
        variances: Matrix = np.ones(1, np.float32)
        if noise.gain:  # Unsmoothed, dark noise would be trusted more than bright noise.
            values = local_mean(image, _VARIANCE_WIDTH) * block.unit + shaped(block.origin)
            variances = (noise.at(values) / noise.usual).clip(*_VARIANCES).astype(np.float32)
        if clipped.any():
            variances = variances + span**2 * saturation_variance(image / span, clipped, blur)
        observed, scene = (
            Observed(image, variances, shaped(block.known), clipped),
            blur.extend(image),
        )
        if is_spotty := has_spots(image) and not clipped.any() and kernel.min() >= 0:
            scene = richardson_lucy(image, scene, blur)
        last = _FINE_MULTIPLE if is_spotty or self.psf.has_depth else _LAST_MULTIPLE
        sigmas = _schedule(span, last, clipped.mean())
        spare = [
            side // 2 - reach for side, reach in zip(kernel.shape, self.psf.reach, strict=True)
        ]
        prior = ScenePrior(shipped_prior, spare, floor)
        scene = half_quadratic_splitting(observed, blur, scene, sigmas, prior, _TRUSTS[kernel.ndim])
        if np.isfinite(limits.floor):
            scene = _conserve_flux(scene, floor, observed, blur)
        sharp = blur.crop(scene)
        if clipped.any():
            np.maximum(sharp, image, out=sharp, where=blown_out(clipped, blur))
        return sharp.reshape(block.planes.shape)


def _schedule(span: float, last: float, clipped_share: float) -> list[float]:
    """Return the denoiser's σ for each round, in units of the noise."""
    first = max(_FIRST_SHARE * span, last * _RATIO)
    rounds = min(max(1 + math.ceil(math.log(first / last, _RATIO)), _FEWEST_ROUNDS), _MOST_ROUNDS)
    if clipped_share > _MUCH_CLIPPED:
        rounds += _ROUNDS_IF_MUCH_CLIPPED
    return np.geomspace(first, last, rounds).tolist()


def _conserve_flux(scene: Matrix, floor: Matrix, observed: Observed, blur: Blur) -> Matrix:
    """Return the scene less the light that holding it above the floor added, by a smooth gain."""
    counted = Mask(observed.known & ~observed.clipped)
    made = blur.forward(scene)
    light, lack = (
        blur.adjoint(blur.gaussian(counted.forward(each), _KEPT_WIDTH))
        for each in (made - floor, observed.image - made)
    )
    return scene + (scene - floor) * np.maximum(lack / (light.clip(0) + _DARK), -1)
