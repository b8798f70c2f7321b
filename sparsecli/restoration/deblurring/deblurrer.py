"""Deblurring a whole image or stack: from its blocks to units of the noise, and back."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.blurs import Blur
from sparsecli.imaging.filling import bridged
from sparsecli.imaging.fourier import Convolver, scene_around, within_frame
from sparsecli.imaging.pixels import usable
from sparsecli.imaging.slabs import Filter
from sparsecli.noise.blurred import Variance
from sparsecli.noise.jpeg import Quantisation
from sparsecli.records.kinds import Dictionary, Matrix
from sparsecli.restoration.deblurring.conditions import Conditions, Extremes, noise_in
from sparsecli.restoration.deblurring.highlights import blown_out, doubt
from sparsecli.restoration.deblurring.prior import Prior
from sparsecli.restoration.deblurring.splitting import Observed, restored
from sparsecli.restoration.deblurring.spots import gathered, has_spots
from sparsecli.restoration.denoising.denoiser import Denoiser
from sparsecli.runtime.feedback import listener

# The denoiser's σ falls from a share of the range to a multiple of the noise, by about this ratio.
_FIRST_SHARE, _LAST_MULTIPLE, _RATIO = 0.22, 2.0, 1.65
# Volumes and spots are smoother than photographs, and go down to this multiple.
_FINE_MULTIPLE = 1.0
_FEWEST_ROUNDS, _MOST_ROUNDS = 5, 10
# Where more than this share is clipped, what lies under it takes so many more rounds to settle.
_MUCH_CLIPPED, _ROUNDS_IF_MUCH_CLIPPED = 0.05, 3
# The weight of the denoised scene against the image, for planes and for volumes.
_TRUSTS = {2: 0.27, 3: 0.16}
# What a block sees beyond twice the blur's reach: planes, rows and columns.
_CONTEXT = (3, 16, 16)
# Light is kept under a Gaussian this wide, except where it is as faint as this share of the noise.
_KEPT_WIDTH, _DARK = 6, 1e-3
_SAMPLED_PLANES, _SAMPLED_SIDE = 5, 768


def _schedule(span: float, last: float, clipped_share: float) -> list[float]:
    """In units of the noise."""
    first = max(_FIRST_SHARE * span, last * _RATIO)
    rounds = min(max(1 + math.ceil(math.log(first / last, _RATIO)), _FEWEST_ROUNDS), _MOST_ROUNDS)
    rounds += _ROUNDS_IF_MUCH_CLIPPED if clipped_share > _MUCH_CLIPPED else 0
    return np.geomspace(first, last, rounds).tolist()


def _with_its_light(scene: Matrix, floor: Matrix, observed: Observed, lens: Convolver) -> Matrix:
    """Holding values above the floor adds light. A smooth gain takes as much away again."""
    counted = observed.known & ~observed.clipped
    seen, made = (
        lens.spread(lens.smoothed(counted * (image - floor), _KEPT_WIDTH)).clip(0) + _DARK
        for image in (observed.image, lens.image_of(scene))
    )
    return floor + (scene - floor) * (seen / made)


def _sample_of(planes: Sequence[NDArray]) -> NDArray:
    """The middles of a few planes, one below the other."""
    places = (np.arange(_SAMPLED_PLANES) + 0.5) / _SAMPLED_PLANES * len(planes)
    chosen = [planes[at] for at in sorted(set(map(int, places)))]
    starts = (max(side - _SAMPLED_SIDE, 0) // 2 for side in chosen[0].shape[:2])
    middle = tuple(slice(start, start + _SAMPLED_SIDE) for start in starts)
    return np.concatenate([plane[middle] for plane in chosen])


@dataclass(frozen=True, kw_only=True)
class Deblurrer:
    """The checked options. With no `sigma`, the noise is estimated."""

    blur: Blur
    shipped: Callable[[str], Dictionary]
    sigma: float | None = None
    strength: float = 1.0
    quantisation: Quantisation | None = None
    way_to_floats: str = "pass the image as floats"

    def _sharpened(self, values: NDArray, conditions: Conditions) -> NDArray:
        """Of (channels, [depth,] height, width)."""
        if len(values) == 3 and np.array_equal(values[1:], values[:-1], equal_nan=True):
            return self._sharpened(values[:1], conditions).repeat(3, axis=0)
        kernel, known, unit = self.blur.kernel.astype(np.float32), usable(values), conditions.sigma
        if not known.any():
            return values
        each = (slice(len(values)), *[None] * kernel.ndim)
        filled = values.astype(np.float64, order="C")
        bridged(filled.reshape(planes := (-1, *values.shape[-2:])), ~known.reshape(planes))
        origin = filled.mean(axis=tuple(range(1, values.ndim)))[each]
        image = ((filled - origin) / unit).astype(np.float32)
        floor = ((conditions.floor - origin) / unit).astype(np.float32)
        model = self.shipped("denoise-gray" if len(values) == 1 else "denoise-rgb")
        spare = [
            side // 2 - reach for side, reach in zip(kernel.shape, self.blur.reach, strict=True)
        ]
        lens = Convolver(kernel, values.shape[1:])
        clipped = filled >= conditions.ceilings[each]
        span, variances = conditions.span / unit, conditions.variances(filled)
        if clipped.any():
            variances = variances + (span * doubt(image / span, clipped, kernel, lens)) ** 2
        observed, prior = Observed(image, variances, known, clipped), Prior(model, spare, floor)
        scene = scene_around(image, kernel)
        if is_spotty := has_spots(image) and not clipped.any() and kernel.min() >= 0:
            scene = gathered(image, scene, lens)
        last = _FINE_MULTIPLE if is_spotty or self.blur.has_depth else _LAST_MULTIPLE
        sigmas = _schedule(span, last, clipped.mean())
        scene = restored(observed, lens, scene, sigmas, prior, _TRUSTS[kernel.ndim])
        if np.isfinite(conditions.floor):
            scene = _with_its_light(scene, floor, observed, lens)
        sharp = np.maximum(within_frame(scene, kernel) * unit + origin, conditions.floor)
        if clipped.any():
            np.maximum(sharp, filled, out=sharp, where=blown_out(clipped, kernel, lens))
        return np.where(known, sharp, values)

    def _block(self, parts: list[tuple[slice, Conditions]], block: NDArray) -> NDArray:
        out = block.astype(np.float64)
        for channels, conditions in parts:
            out[channels] = self._sharpened(block[channels], conditions)
        return out

    def _filter(self, planes: Sequence[NDArray], sample: NDArray) -> Filter:
        if self.blur.has_background:
            listener().warn("much of the kernel is an even background; subtract that from it")
        is_rounded = sample.dtype.kind != "f"
        sample = sample if usable(sample).all() else np.where(usable(sample), sample, np.nan)
        judge = Denoiser(
            method="unrolled",
            shipped=self.shipped,
            sigma=self.sigma,
            quantisation=self.quantisation,
        )
        extremes, parts, variances = Extremes.of(planes), [], []
        for part in judge.parts_of(sample):
            noise = (
                noise_in(part, self.blur.kernel) if self.sigma is None else Variance(self.sigma**2)
            )
            variances.append(noise.usual)
            scale = self.strength**2
            noise = noise._replace(usual=noise.usual * scale, gain=noise.gain * scale)
            if found := Conditions.of(extremes, part.channels, noise, judge.is_told, is_rounded):
                parts.append((part.channels, found))
        if is_rounded and any(x.noise.gain and x.sigma < 1 for _, x in parts):
            listener().warn(f"rounding to integers loses faint light; {self.way_to_floats}")
        listener().found(sigma=float(np.sqrt(np.mean(variances))))
        context = _CONTEXT[-len(self.blur.reach) :]
        margins = [2 * reach + more for reach, more in zip(self.blur.reach, context, strict=True)]
        return Filter(partial(self._block, parts), margins)

    def of_image(self, image: NDArray) -> NDArray:
        """Of (height, width, channels), in its own type."""
        self.blur.require_fit(image.shape[:2])
        return self._filter([image], image).of_image(image)

    def of_stack(self, planes: Sequence[NDArray]) -> Iterator[NDArray]:
        self.blur.require_fit((len(planes), *planes[0].shape[:2]))
        return self._filter(planes, _sample_of(planes)).of_stack(planes)
