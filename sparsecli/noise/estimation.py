"""Measuring an image's noise with the trained estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging import tiling
from sparsecli.imaging.dct import BLOCK_SIDE, N_BANDS
from sparsecli.imaging.filling import bridged
from sparsecli.noise.blocks import FLOOR, band_powers, blocks_of
from sparsecli.noise.description import KINDS, BlockMap, Kind, Noise, channel_variances
from sparsecli.noise.jpeg import Quantisation
from sparsecli.noise.network import REACH, WIDTH, Estimator
from sparsecli.noise.scaling import Scaling
from sparsecli.records.kinds import Matrix
from sparsecli.runtime.parallel import ordered_map, run_all, spans

_BLOCKS_PER_TILE_SIDE = 64
# More blocks than this would not change the summary.
_SUMMARISED = 2**15
# White noise is one level for the whole image if nearly all blocks are within this factor.
_EVEN = 1.5
# Taking a camera's noise for compression would keep it, so that needs these odds.
_ODDS_FOR_COMPRESSION = 10
# Between these chances that the image is clean, ever less is removed.
_DOUBTFUL = (0.05, 0.5)
# Scaling channels apart lets the picture's detail into the chroma, so it must be worth it.
_UNEQUAL_GAINS = 1.15


@cache
def _estimator() -> Estimator:
    with (files("sparsecli") / "data" / "estimator.npy").open("rb") as file:
        record = np.load(file)
    return Estimator({name: record[name] for name in record.dtype.names})


def pixels_of(image: NDArray, blocks: tiling.Window, origin: tuple[int, int]) -> NDArray:
    """Finite (channels, height, width) planes of whole blocks, mirrored past the image's edge."""
    window, padding = [], [(0, 0)]
    for span, start, length in zip(blocks, origin, image.shape, strict=False):
        first, last = start + span.start * BLOCK_SIDE, start + span.stop * BLOCK_SIDE
        window.append(slice(max(first, 0), last))
        padding.append((max(-first, 0), max(last - length, 0)))
    planes = np.pad(np.moveaxis(image[tuple(window)], -1, 0), padding, "symmetric")
    return bridged(planes, ~np.isfinite(planes))


def grid_size(image: NDArray, origin: tuple[int, int] = (0, 0)) -> tuple[int, ...]:
    return tuple(-((x - side) // BLOCK_SIDE) for side, x in zip(image.shape, origin, strict=False))


@dataclass(frozen=True, eq=False)
class Survey:
    """What the estimator makes of each block of one image, before it has seen the whole."""

    scaling: Scaling
    origin: tuple[int, int]
    blocks: NDArray[np.float16]
    brightness: NDArray

    @classmethod
    def of(cls, image: NDArray, scaling: Scaling) -> "Survey":
        top, left = scaling.quantisation.origin if scaling.quantisation else (0, 0)
        origin = (-(-top % BLOCK_SIDE), -(-left % BLOCK_SIDE))
        size = grid_size(image, origin)
        blocks, brightness = np.empty((*size, WIDTH), np.float16), np.empty(size)

        def look(tile: tiling.Tile) -> None:
            planes = pixels_of(image, tile.outer, origin)
            features = np.pad(scaling.features(planes), [(REACH,), (REACH,), (0,)], "symmetric")
            blocks[tile.inner] = tile.trim(_estimator().local(features))
            sample = blocks_of(planes[0])[..., :: BLOCK_SIDE // 2 + 1]
            brightness[tile.inner] = tile.trim(sample.mean(axis=-1, dtype=float))

        run_all(look, tiling.tiles(size, _BLOCKS_PER_TILE_SIDE, REACH + 1))
        return cls(scaling, origin, blocks, brightness)

    def sigmas(self, summary: Matrix, belief: float) -> BlockMap:
        blocks = self.blocks.reshape(-1, WIDTH)
        logs = ordered_map(
            lambda span: _estimator().levels(blocks[span].astype(np.float32), summary),
            spans(len(blocks), _BLOCKS_PER_TILE_SIDE**2),
        )
        relative = np.expm1(np.concatenate(list(logs)).clip(0, 15), dtype=float)
        sigmas = relative.reshape(self.brightness.shape) * (belief * FLOOR * self.scaling.unit)
        return BlockMap(sigmas, self.origin)


def _likeliest(log_odds: NDArray) -> tuple[Kind, float]:
    """The kind, and the share of its level that is to be believed."""
    odds = np.exp(log_odds - log_odds.max())
    chances = dict(zip(KINDS, odds / odds.sum(), strict=True))
    # Doubt between two kinds of noise is no doubt that there is some.
    if not (belief := float(np.interp(chances.pop("none"), _DOUBTFUL, (1, 0)))):
        return "none", 0.0
    chances["compression"] /= _ODDS_FOR_COMPRESSION
    return max(chances, key=chances.__getitem__), belief


@dataclass(frozen=True, eq=False)
class Verdict:
    """What holds for all blocks of an image, or of all the planes of a stack."""

    summary: Matrix
    kind: Kind
    belief: float
    spectrum: NDArray

    @classmethod
    def on(cls, surveys: Sequence[Survey], channels: int) -> "Verdict":
        step = sum(each.brightness.size for each in surveys) // _SUMMARISED | 1
        sample = [each.blocks.reshape(-1, WIDTH)[::step] for each in surveys]
        summary = _estimator().summary(np.concatenate(sample, dtype=np.float32))
        spectrum = np.exp(_estimator().spectrum(summary).reshape(-1, N_BANDS)[:channels])
        spectrum /= np.sqrt(channel_variances(spectrum, channels).mean())
        return cls(summary, *_likeliest(_estimator().kind(summary)), spectrum)

    def noise_in(self, survey: Survey) -> Noise:
        if self.kind == "none":
            return Noise("none", 0.0)
        sigmas, kind = survey.sigmas(self.summary, self.belief), self.kind
        if kind == "white":
            low, middle, high = np.percentile(sigmas.values, [3, 50, 97])
            if high < _EVEN * low:
                return Noise("white", float(middle))
            kind = "uneven"
        return Noise.by_block(kind, sigmas, spectrum=self.spectrum, brightness=survey.brightness)


def _white_gains(image: NDArray) -> NDArray | None:
    """Each channel's share of white noise, by the finest band of a sample of blocks."""
    step = int(np.sqrt(image[..., 0].size / _SUMMARISED)) + BLOCK_SIDE
    blocks = blocks_of(np.moveaxis(image, -1, 0), step).reshape(image.shape[2], -1, BLOCK_SIDE**2)
    blocks = blocks[:, np.isfinite(blocks).all(axis=(0, 2))].astype(np.float64)
    blocks -= blocks[..., :1]
    powers = band_powers(blocks / (np.abs(blocks).max(initial=0) or 1))[..., -2:].sum(axis=-1)
    # A clipped channel has less noise only in places, and those are not the noisiest.
    variances = np.percentile(powers, 60, axis=1) if powers.size else np.zeros(1)
    if not variances.min() or variances.max() < _UNEQUAL_GAINS**2 * variances.min():
        return None
    return np.sqrt(variances / variances.mean())


def _along_lines(image: NDArray) -> float:
    """For images too thin for blocks: the median second difference, as for white noise."""
    lines = image if image.shape[0] > image.shape[1] else image.swapaxes(0, 1)
    with np.errstate(invalid="ignore"):
        differences = np.abs(np.diff(lines.astype(np.float64), 2, axis=0))
    differences = differences[np.isfinite(differences)]
    return float(np.median(differences) / (0.6745 * np.sqrt(6))) if len(differences) > 8 else 0.0


def estimate_noise(
    image: NDArray, bounds: NDArray, quantisation: Quantisation | None = None
) -> Noise:
    """Of a grey or RGB image. `bounds` holds each channel's least and greatest finite value."""
    if min(image.shape[:2]) < BLOCK_SIDE:
        return Noise("white", _along_lines(image))
    survey = Survey.of(image, Scaling.of(image, bounds, quantisation))
    noise = Verdict.on([survey], image.shape[2]).noise_in(survey)
    if noise.kind == "white" and image.shape[2] > 1:
        return Noise("white", noise.sigma, _white_gains(image))
    return noise
