"""A made-up image with its truth, and the things that may befall any image."""

from dataclasses import dataclass, replace
from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sparsecli.imaging.dct import BLOCK_SIDE, blocks_of
from sparsecli.imaging.pixels import to_type
from sparsecli.imaging.windows import log_uniform
from sparsecli.noise.description import Noise, Source, Traits
from sparsecli.noise.spectrum import band_variances, normalised
from sparsecli.records.kinds import Matrix

WHITE = 255
_BRIGHTNESS_BINS = 8
# In blocks. A narrower mean would tell the model about the very noise that it is to remove.
_MEASURING_WIDTH = 3


@dataclass(frozen=True)
class Shot:
    """`noisy` and `clean` are (channels, height, width), with white at 255.

    `variance` is that of each pixel, where a formula gives it.
    """

    noisy: Matrix
    clean: Matrix
    source: Source
    variance: NDArray | None = None

    def in_8_bits(self) -> "Shot":
        noisy = np.rint(self.noisy.clip(0, WHITE))
        return replace(self, noisy=noisy, clean=self.clean.clip(0, WHITE))

    def as_jpeg(self, quality: int, rng: np.random.Generator) -> "Shot":
        """Compress it. Some pictures were cropped afterwards, which shifts their blocks."""
        top, left = rng.integers(BLOCK_SIDE, size=2) if rng.random() < 0.15 else (0, 0)
        pixels = np.pad(np.moveaxis(self.noisy, 0, -1), [(top, 0), (left, 0), (0, 0)], "edge")
        subsampling = rng.choice(["4:2:0", "4:2:2", "4:4:4"], p=[0.6, 0.25, 0.15])
        image = Image.fromarray(to_type(pixels.squeeze(), np.uint8))
        image.save(file := BytesIO(), "JPEG", quality=quality, subsampling=str(subsampling))
        saved = np.atleast_3d(np.asarray(Image.open(file)))[top:, left:]
        noisy = np.moveaxis(saved, -1, 0).astype(np.float32)
        return Shot(noisy, self.clean.clip(0, WHITE), self.source)

    def random_bounds(self, rng: np.random.Generator) -> NDArray:
        """Return its least and greatest value, or at times those of a larger image around it."""
        low, high = self.noisy.min(), self.noisy.max()
        if rng.random() < 0.35:
            low = min(low, low * rng.random() ** 2)
            high = max(high, high + (WHITE - high) * rng.random())
        return np.array([low, high], np.float32)

    def variances(self) -> NDArray:
        """Return each pixel's variance: the formula's, or else a measured, smooth one."""
        if self.variance is not None:
            return self.variance
        squares = blocks_of(self.noisy - self.clean, BLOCK_SIDE).var(axis=(-2, -1)).mean(axis=0)
        brightness = block_means(self.clean.mean(axis=0))
        bins = np.array_split(np.argsort(brightness, axis=None), _BRIGHTNESS_BINS)
        knots, heights = ([x.take(each).mean() for each in bins] for x in (brightness, squares))
        expected = np.interp(brightness, knots, heights) + 1e-6
        expected *= blur(squares, _MEASURING_WIDTH) / blur(expected, _MEASURING_WIDTH)
        return expected.repeat(BLOCK_SIDE, axis=0).repeat(BLOCK_SIDE, axis=1)

    def noise(self) -> Noise:
        """Return the true description of its noise."""
        variances, errors = self.variances(), self.noisy - self.clean
        white = Noise.white(1.0, len(errors))
        if not variances.any():
            return white.with_sigmas(variances)
        # The brightest places must not decide the spectrum alone.
        errors = errors / np.sqrt(variances + 0.1 * np.median(variances) + 1e-3 * variances.mean())
        errors = errors.astype(np.float32)
        powers = errors.var(axis=(1, 2)) + 1e-3
        measured = replace(
            white,
            gains=np.sqrt(powers / powers.mean()),
            spectrum=normalised(band_variances(errors).mean(axis=(1, 2))),
            traits=Traits.of({self.source: 1.0}),
            source=self.source,
        )
        return measured.with_sigmas(np.sqrt(block_means(variances)))


def block_means(planes: NDArray) -> NDArray:
    return blocks_of(planes, BLOCK_SIDE).mean(axis=(-2, -1))


def blur(planes: NDArray, width: float | tuple[float, float]) -> Matrix:
    from scipy.ndimage import gaussian_filter  # Slow to import, and only training needs it.

    return gaussian_filter(planes, width, output=np.float32, axes=(-2, -1), truncate=3)


def white_like(planes: NDArray, rng: np.random.Generator) -> Matrix:
    return rng.standard_normal(planes.shape, np.float32)


def row_noise(size: tuple[int, ...], rng: np.random.Generator) -> Matrix:
    """Return an offset for each row or for each column, small beside noise of σ 1."""
    shape = (size[0], 1) if rng.random() < 0.6 else (1, size[1])
    return rng.standard_normal(shape, np.float32) * log_uniform(rng, 0.08, 0.6)
