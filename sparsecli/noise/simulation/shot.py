"""A made-up image with its truth, and the things that befall any image."""

from dataclasses import dataclass, replace
from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sparsecli.imaging.pixels import to_type
from sparsecli.noise.description import Kind
from sparsecli.noise.jpeg import Quantisation
from sparsecli.records.kinds import Matrix

WHITE = 255


@dataclass(frozen=True)
class Shot:
    """`noisy` and `mean` are (channels, height, width), with white at 255.

    `variance` is that of each pixel, where a formula gives it.
    """

    noisy: Matrix
    mean: Matrix
    kind: Kind
    variance: Matrix | None = None
    quantisation: Quantisation | None = None

    def in_8_bits(self) -> "Shot":
        return replace(
            self, noisy=np.rint(self.noisy.clip(0, WHITE)), mean=self.mean.clip(0, WHITE)
        )

    def as_jpeg(self, quality: int, rng: np.random.Generator) -> "Shot":
        """Some were cropped before they were saved again, and some lost their tables."""
        shift = rng.integers(8, size=2) * (rng.random() < 0.15)
        pixels = np.pad(
            np.moveaxis(self.noisy, 0, -1), [(shift[0], 0), (shift[1], 0), (0, 0)], "edge"
        )
        subsampling = rng.choice(["4:2:0", "4:2:2", "4:4:4"], p=[0.6, 0.25, 0.15])
        image = Image.fromarray(to_type(pixels.squeeze(), np.uint8))
        image.save(file := BytesIO(), "JPEG", quality=quality, subsampling=str(subsampling))
        saved = np.atleast_3d(np.asarray(Image.open(file)))[shift[0] :, shift[1] :]
        known = not shift.any() and rng.random() < 0.7
        return Shot(
            np.moveaxis(saved, -1, 0).astype(np.float32), self.mean.clip(0, WHITE), self.kind,
            quantisation=Quantisation.of_quality(quality) if known else None,
        )  # fmt: skip


def blur(planes: NDArray, width: float | tuple[float, float]) -> Matrix:
    from scipy.ndimage import gaussian_filter  # Slow to import, and only training blurs.

    return gaussian_filter(planes, width, output=np.float32, axes=(-2, -1), truncate=3)


def white_like(planes: NDArray, rng: np.random.Generator) -> Matrix:
    return rng.standard_normal(planes.shape, np.float32)
