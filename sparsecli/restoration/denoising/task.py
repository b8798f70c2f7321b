"""The task of denoising a picture or a stack."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.color import from_opponent, to_opponent
from sparsecli.imaging.dct import BLOCK_SIDE
from sparsecli.imaging.filters import low_pass
from sparsecli.imaging.pixels import in_units, require_white, value_range
from sparsecli.io.lazy import lazy_map
from sparsecli.noise.description import Noise
from sparsecli.noise.detector import Detector
from sparsecli.noise.jpeg import Quantisation
from sparsecli.noise.spectrum import colour_variances
from sparsecli.patches.dictionaries import require_channels
from sparsecli.records.kinds import Dictionary, Matrix, Model
from sparsecli.restoration.denoising import spectra
from sparsecli.restoration.denoising.bars import WithinBars
from sparsecli.restoration.denoising.measuring import Measured, measure, report
from sparsecli.restoration.denoising.methods import METHODS, Setting, unrolled
from sparsecli.restoration.denoising.stabilising import Stabilised
from sparsecli.restoration.denoising.stacks import StackDenoiser, slabs_for
from sparsecli.restoration.denoising.stripes import without_stripes
from sparsecli.restoration.engine import Block, Cutting, Plan, needs_dither, restore
from sparsecli.restoration.priors import LocalNoise, Prior
from sparsecli.restoration.residuals import SIGNIFICANT, significant
from sparsecli.restoration.volume import Volume, once_if_neutral
from sparsecli.runtime.feedback import listener

# A measurement keeps its mean under a Gaussian this wide.
_KEPT_WIDTH = 6
# At a strength this far from 1, in its logarithm, the model takes the noise just as it is told.
_INSISTENCE = 0.25


@dataclass(frozen=True, kw_only=True)
class Denoising:
    """The checked options of `sparsecli.denoise`."""

    method: str
    dictionary: Dictionary | Model | None = None
    sigma: float | str | None = None
    gain: float | None = None
    offset: float = 0.0
    jpeg_quality: int | None = None
    stripes: str | None = None
    strength: float = 1.0
    chroma: float = 1.0
    grain: float = 0.0
    seed: int = 0
    # Whether many channels are one signal, and what they tell of each of the volume's own.
    joins_channels: bool = False
    bands: Sequence[spectra.Band | None] = ()

    def __call__(self, volume: Volume) -> Iterator[NDArray]:
        if self._needs_colour:
            return self._denoise(self._even(volume))
        return once_if_neutral(lambda grey: self._denoise(self._even(grey)), volume)

    @property
    def _needs_colour(self) -> bool:
        return self.dictionary is not None and self.dictionary.channels == 3

    def prepare(self, volume: Volume) -> Volume:
        """Return what is measured and restored."""
        return self._even(volume if self._needs_colour else volume.grey_if_neutral())

    def _even(self, volume: Volume) -> Volume:
        if self.stripes is None:
            return volume
        planes = lazy_map(partial(without_stripes, direction=self.stripes), volume.planes)
        return replace(volume, planes=planes)

    def _denoise(self, volume: Volume) -> Iterator[NDArray]:
        if len(volume) > 1 and min(volume.size) < BLOCK_SIDE:
            return (next(self._denoise(replace(volume, planes=[x]))) for x in volume.planes)
        if self.joins_channels and len(volume) == 1 and volume.channels >= spectra.FEWEST_BANDS:
            bands = self._join(list(volume.planes[0]), volume)
            return replace(self, joins_channels=False, bands=bands)._denoise(volume)
        parts = self.measure(volume)
        return restore(volume, self.plans(volume, parts), self.cutting(volume, parts))

    def for_bands(self, cube: Volume) -> list["Denoising"]:
        """Return the task for each of the grey planes that are the channels of one picture."""
        bands = self._join(lazy_map(itemgetter(0), self._even(cube).planes), cube)
        return [replace(self, bands=[band]) for band in bands] or [self] * len(cube)

    def _join(self, bands: Sequence[NDArray], cube: Volume) -> list[spectra.Band | None]:
        def denoise(image: Matrix, noise: Noise) -> Matrix:
            volume, part = Volume.of(image[None]), Measured(slice(1), image[None], noise)
            plans = replace(self, grain=0.0).plans(volume, [part])
            return next(restore(volume, plans, Cutting()))[0]

        return spectra.join(bands, self._detector(cube), denoise) if self.strength else []

    def plans(self, volume: Volume, parts: list[Measured]) -> list[Plan]:
        return [self._plan(volume, part) for part in parts if part.noise.sigma * self.strength]

    def cutting(self, volume: Volume, parts: list[Measured]) -> Cutting:
        has_work = any(part.noise.sigma * self.strength for part in parts)
        return slabs_for(volume) if has_work and len(volume) > 1 else Cutting()

    def measure(self, volume: Volume) -> list[Measured]:
        """Return each group of channels with its noise, and report that."""
        require_channels(self.dictionary, volume.channels)
        detector = self._detector(volume)
        colours = None if self.dictionary is None else self._needs_colour
        parts = list(measure(volume, detector, colours, self.bands))
        listener().found(method=self.method, **report([part.noise for part in parts]))
        is_varied = any(np.ptp(value_range(each)) for part in parts for each in part.planes)
        has_work = detector or self.stripes or self.bands or any(x.noise.sigma for x in parts)
        if is_varied and self.strength and not has_work:
            listener().warn("next to no noise was found or removed; if there is some, give `sigma`")
        return parts

    def _detector(self, volume: Volume) -> Detector | None:
        if self.sigma is None and self.gain is None:
            return None
        sigma = in_units("sigma", self.sigma or 0, volume.white)
        return Detector(self.gain or 0, self.offset, sigma)

    def _plan(self, volume: Volume, part: Measured) -> Plan:
        noise, bounds = self._to_remove(part.noise), value_range(part.planes)
        setting = Setting(part.planes, noise, self.dictionary, self.seed)
        method = METHODS[self.method].prior(setting)
        # A user's model may have learned this very noise, as it is.
        prior = partial(
            self._apply, method if isinstance(self.dictionary, Model) else Stabilised(method)
        )
        if part.band:
            solve = partial(self._solve_band, part.band, prior, noise)
        elif part.noise_in is None:
            solve = partial(
                self._solve_picture, WithinBars(prior), noise, bounds, self._jpeg(volume)
            )
        else:
            stack = StackDenoiser(prior, unrolled(setting), noise, part.repeated, volume.per_step)
            solve = partial(self._solve_stack, stack, part, bounds)
        dithers = needs_dither(volume, np.ptp(bounds)) or noise.traits.measurement > 0.5
        return Plan(solve, part.channels, noise.sigma, dithers=dithers)

    def _jpeg(self, volume: Volume) -> Quantisation | None:
        if self.jpeg_quality is None:
            return volume.jpeg
        return Quantisation.of_quality(
            self.jpeg_quality, require_white(volume.white, "`jpeg_quality`") / 255
        )

    def _to_remove(self, noise: Noise) -> Noise:
        """Return the noise as `strength` and `chroma` would have it."""
        spectrum = noise.spectrum.copy()
        spectrum[1:] *= max(self.chroma, 1) ** 2
        growth = float(colour_variances(spectrum).mean() / noise.colour_variances.mean())
        insistence = abs(np.log(self.strength * growth**0.5)) / _INSISTENCE
        told = replace(
            noise, spectrum=spectrum / growth, doubt=noise.doubt * max(1 - insistence, 0)
        )
        return told.scaled(self.strength * growth**0.5)

    def _apply(self, prior: Prior, planes: Matrix, noise: LocalNoise) -> Matrix:
        """Return the prior's result with its faint points. A measurement keeps its local mean."""
        clean, description = prior(planes, noise), noise.description
        # A camera's processing leaves outliers, which its levels do not foretell.
        threshold = SIGNIFICANT * np.exp(description.doubt * (1 - description.traits.measurement))
        removed, kept = to_opponent(planes - clean), to_opponent(clean)
        clean = clean + from_opponent(significant(removed, kept, noise.levels[None], threshold))
        if share := description.traits.measurement:
            clean = clean + share * low_pass(planes - clean, _KEPT_WIDTH)
        return clean

    def _finish(self, planes: Matrix, clean: Matrix, noise: Noise) -> Matrix:
        """Return it with the grain and the colour noise that are to stay."""
        if self.grain or self.chroma < 1:
            removed = to_opponent(planes - clean)
            # The light that the noise took from a photograph is no part of its grain.
            removed[0] -= noise.traits.tone_curve * low_pass(removed[0], _KEPT_WIDTH)
            shares = np.array([self.grain, *[max(1 - self.chroma, 0)] * 2], np.float32)
            clean = clean + from_opponent(shares[: len(planes), None, None] * removed)
        return clean

    def _solve_picture(
        self, prior: Prior, noise: Noise, bounds: NDArray, jpeg: Quantisation | None, block: Block
    ) -> Matrix:
        planes = block.planes[:, 0]
        clean = prior(planes, LocalNoise.in_block(block, noise, block.tile.pixels, bounds))
        if jpeg and (share := noise.traits.compression):
            clean -= share * jpeg.excess(clean - planes, block.unit, block.tile.corner)
        return self._finish(planes, clean, noise)[:, None]

    def _solve_band(self, band: spectra.Band, prior: Prior, noise: Noise, block: Block) -> Matrix:
        clean = band.denoise(block, prior, self.strength)
        return self._finish(block.planes[:, 0], clean, noise)[:, None]

    def _solve_stack(
        self, stack: StackDenoiser, part: Measured, bounds: NDArray, block: Block
    ) -> Matrix:
        # They are those of one plane, and others may well be brighter or darker.
        bounds = np.array([min(bounds[0], block.low.min()), max(bounds[1], block.high.max())])

        def noise_in(planes: Matrix) -> tuple[LocalNoise, bool]:
            assert part.noise_in is not None
            noise, is_alike = part.noise_in(planes * block.unit + block.origin[:, 0])
            pixels = [np.arange(side) for side in planes.shape[1:]]
            return LocalNoise.in_block(block, self._to_remove(noise), pixels, bounds), is_alike

        result = stack.denoise(block.planes.swapaxes(0, 1), noise_in)
        for planes, clean in zip(block.planes.swapaxes(0, 1), result, strict=True):
            clean[...] = self._finish(planes, clean, stack.noise)
        return result.swapaxes(0, 1)
