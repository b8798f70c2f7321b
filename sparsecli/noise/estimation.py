"""Measuring the noise of (channels, height, width) planes with the trained estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging import tiling
from sparsecli.imaging.blocks import in_whole_blocks
from sparsecli.imaging.dct import BLOCK_SIDE, blocks_of
from sparsecli.imaging.filling import fill_gaps
from sparsecli.imaging.filters import local_mean
from sparsecli.imaging.pixels import usable, value_range
from sparsecli.noise.description import SOURCES, Noise, Source, Traits
from sparsecli.noise.features import Reference, block_features
from sparsecli.noise.network import LEVEL_FLOOR, REACH, WIDTH, Estimator
from sparsecli.noise.spectrum import N_BANDS, normalised
from sparsecli.records.kinds import Matrix
from sparsecli.runtime.parallel import ordered_map, run_all, spans

_BLOCKS_PER_TILE_SIDE = 64
# More blocks than this would not change a summary.
_SUMMARISED = 2**15
# A chance below the first counts as none, and one above the second as certain.
_UNSURE = (0.2, 0.8)
# Factors on the odds against a clean image. Fine texture can pass for any noise but white noise.
_TRUST_IN_WHITE, _TRUST_IN_OTHERS = 4, 1 / 30
# Levels that differ by less than this factor are as good as the same.
_EVEN = 1.1
# The estimator's error in the logarithm of the level of real noise.
DOUBT = 0.35
# The width, in blocks, over which levels are evened, and the largest factor by which one may move.
_EVENING_WIDTH, _EVENING_LIMIT = 1.2, 1.3


@cache
def _estimator() -> Estimator:
    with (files("sparsecli") / "data" / "estimator.npy").open("rb") as file:
        record = np.load(file)
    return Estimator({name: record[name].astype(np.float32) for name in record.dtype.names})


def grid_size(planes: NDArray) -> tuple[int, ...]:
    return tuple(-(-side // BLOCK_SIDE) for side in planes.shape[1:])


def whole_blocks(planes: NDArray, blocks: tiling.Window) -> NDArray:
    """Return the pixels of some blocks, mirrored past the image's edge, and with gaps filled."""
    part = planes[:, *(slice(BLOCK_SIDE * each.start, BLOCK_SIDE * each.stop) for each in blocks)]
    part = in_whole_blocks(part)
    return fill_gaps(part, ~usable(part))


@dataclass(frozen=True, eq=False)
class Survey:
    """What the estimator makes of each block of one image, before it has seen the whole."""

    reference: Reference
    channels: int
    blocks: NDArray[np.float16]
    brightness: NDArray

    @classmethod
    def of(cls, planes: NDArray, reference: Reference | None = None) -> "Survey":
        reference, size = reference or Reference.of(planes, value_range(planes)), grid_size(planes)
        blocks, brightness = np.empty((*size, WIDTH), np.float16), np.empty(size)

        def look(tile: tiling.Tile) -> None:
            pixels = whole_blocks(planes, tile.outer)
            features = np.pad(
                block_features(pixels, reference), [(REACH,), (REACH,), (0,)], "symmetric"
            )
            blocks[tile.inner] = np.moveaxis(
                tile.trim(np.moveaxis(_estimator().local(features), -1, 0)), 0, -1
            )
            means = blocks_of(pixels, BLOCK_SIDE)[..., ::3, ::3].mean(axis=(0, -2, -1), dtype=float)
            brightness[tile.inner] = tile.trim(means)

        run_all(look, tiling.tiles(size, _BLOCKS_PER_TILE_SIDE, REACH + 2))
        return cls(reference, len(planes), blocks, brightness)


@dataclass(frozen=True, eq=False)
class Summary:
    """What holds for all blocks of an image, or for all the planes of a stack."""

    vectors: tuple[Matrix, Matrix]
    chances: dict[Source, float]

    @classmethod
    def of(cls, surveys: Sequence[Survey]) -> "Summary":
        step = sum(each.brightness.size for each in surveys) // _SUMMARISED | 1
        sample = [each.blocks.reshape(-1, WIDTH)[::step] for each in surveys]
        vectors = _estimator().summaries(np.concatenate(sample, dtype=np.float32))
        log_odds = _estimator().linear("source", vectors[1]).astype(float)
        odds = np.exp(log_odds - log_odds.max())
        return cls(vectors, dict(zip(SOURCES, (odds / odds.sum()).tolist(), strict=True)))

    def _sigmas(self, survey: Survey) -> NDArray:
        blocks = survey.blocks.reshape(-1, WIDTH)
        logs = ordered_map(
            lambda span: _estimator().levels(blocks[span].astype(np.float32), self.vectors),
            spans(len(blocks), _BLOCKS_PER_TILE_SIDE**2),
        )
        levels = np.exp(np.concatenate(list(logs)).clip(max=15), dtype=float) - LEVEL_FLOOR
        return levels.clip(0).reshape(survey.brightness.shape) * survey.reference.unit

    def _chance_of_noise(self) -> float:
        none, white = self.chances["none"], self.chances["white"] + self.chances["uneven"]
        noise = _TRUST_IN_WHITE * white + _TRUST_IN_OTHERS * max(1 - none - white, 0)
        return noise / (noise + none)

    def noise_in(self, survey: Survey) -> Noise:
        """Return the noise of one of the surveyed images, or of another plane of their stack."""
        channels, late = survey.channels, self.vectors[1]
        noisy = sum(chance for source, chance in self.chances.items() if source != "none")
        chances = {x: chance / (noisy or 1) for x, chance in self.chances.items() if x != "none"}
        # Evenly lit counts look like clipped white noise, but their zeros are data.
        if survey.reference.is_counts:
            chances["photon"] += chances["white"] + chances["uneven"]
            chances["white"] = chances["uneven"] = 0.0
        sigmas = _evened(self._sigmas(survey))
        # White noise whose levels hardly differ is even, whichever of the two it was called.
        is_even = np.percentile(sigmas, 95) < _EVEN * np.percentile(sigmas, 5)
        # Noise that is surely white is level and even, however the estimate wavers.
        other = 1 - _belief(chances["white"] + (chances["uneven"] if is_even else 0))
        sigmas = _belief(self._chance_of_noise()) * (
            other * sigmas + (1 - other) * np.median(sigmas)
        )
        bands = _estimator().linear("spectrum", late).reshape(-1, N_BANDS, N_BANDS)[:channels]
        gains = np.exp(_estimator().linear("channels", late)[:channels].astype(float))
        described = replace(
            Noise.white(1.0, channels),
            gains=gains / np.sqrt(np.mean(gains**2)),
            spectrum=normalised(np.exp(2 * other * bands.astype(float))),
            traits=Traits(*map(_belief, Traits.of(chances))),
            doubt=DOUBT * other,
            source=max(chances, key=chances.__getitem__),
            brightness=survey.brightness,
        )
        return described.with_sigmas(sigmas)


def _evened(sigmas: NDArray) -> NDArray:
    """Return levels without their jitter, which the model would take for changes in brightness."""
    unit = sigmas.max() or 1.0
    variances = local_mean(np.square(sigmas / unit).astype(np.float32), _EVENING_WIDTH)
    smooth = unit * np.sqrt(variances, dtype=float)
    return smooth.clip(sigmas / _EVENING_LIMIT, sigmas * _EVENING_LIMIT)


def _belief(chance: float) -> float:
    return float(np.interp(chance, _UNSURE, (0, 1)))


def _sigma_along_lines(planes: NDArray) -> float:
    """Return the σ of white noise by the median second difference, where no block fits."""
    with np.errstate(invalid="ignore", over="ignore"):
        differences = np.diff(planes.astype(np.float64), 2, axis=1 + np.argmax(planes.shape[1:]))
    sizes = np.abs(differences[usable(differences)])
    return float(np.median(sizes) / (0.6745 * np.sqrt(6))) if len(sizes) > 8 else 0.0


def estimate_noise(planes: NDArray) -> Noise:
    """Return the noise of grey or RGB planes of any type. NaN counts for nothing."""
    if min(planes.shape[1:]) < BLOCK_SIDE:
        return Noise.white(_sigma_along_lines(planes), len(planes))
    survey = Survey.of(planes)
    if not np.ptp(survey.reference.bounds):
        return Noise.white(0.0, len(planes))
    return Summary.of([survey]).noise_in(survey)
