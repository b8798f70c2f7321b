"""Made-up blurs, their errors, and made-up volumes, for training the deblurring prior."""

from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter, map_coordinates

from sparsecli.imaging.psf import psf_from
from sparsecli.imaging.windows import log_uniform


def shake(side: int, rng: np.random.Generator) -> NDArray:
    """Return the trace of a point on a trembling path, which dwells here and there."""
    steps = gaussian_filter(rng.normal(size=(2, 400)), (0, rng.uniform(8, 50)))
    path = (steps + rng.normal(0, 0.6 * steps.std(), (2, 1))).cumsum(axis=1)
    path -= path.mean(axis=1, keepdims=True)
    path = path * (side // 2 - 1.5) / np.abs(path).max() + side // 2
    fine, _, _ = np.histogram2d(*path, bins=4 * side, range=[(-0.5, side - 0.5)] * 2)
    fine = gaussian_filter(fine, 4 * rng.uniform(0.25, 0.6), mode="constant")
    kernel = fine.reshape(side, 4, side, 4).sum(axis=(1, 3))
    return kernel / kernel.sum()


def flat_blur(rng: np.random.Generator) -> NDArray:
    kind = rng.random()
    if kind < 0.62:
        return shake(2 * int(rng.integers(4, 17)) + 1, rng)
    if kind < 0.75:
        return psf_from(disk=rng.uniform(1, 7)).kernel
    if kind < 0.86:
        return psf_from(motion=(rng.uniform(3, 25), rng.uniform(0, 180))).kernel
    return psf_from(gaussian=rng.uniform(0.6, 2.6) * rng.uniform(0.85, 1.15, 2)).kernel


def mistaken(kernel: NDArray, size: float, rng: np.random.Generator) -> NDArray:
    """Return the kernel as an estimate might have it: bent, uneven, and without its faint parts."""
    places = np.indices(kernel.shape) - np.reshape(kernel.shape, (2, 1, 1)) // 2
    bend = np.tensordot(rng.normal(0, 0.035 * size, (2, 2)), places, 1)
    wrong = map_coordinates(kernel, np.indices(kernel.shape) + bend, order=1)
    wrong = gaussian_filter(wrong, rng.uniform(0, 0.55) * size**0.5, mode="constant")
    wrong *= np.exp(0.9 * size * gaussian_filter(rng.normal(size=kernel.shape), 1))
    wrong = (wrong - rng.uniform(0, 0.05) * size * wrong.max()).clip(0)
    return wrong / wrong.sum()


def processed(
    image: NDArray, sigmas: NDArray, rng: np.random.Generator, may_compress: bool
) -> NDArray:
    """Return it with what a camera adds after the blur: coarse grain, sharpening and JPEG."""
    grain = gaussian_filter(rng.normal(size=image.shape), (0, *[rng.uniform(0.5, 1.3)] * 2))
    image = image + rng.uniform(0, 0.8) * sigmas * grain / grain.std()
    image += rng.uniform(0, 0.4) ** 2 * 4 * (image - gaussian_filter(image, (0, 1, 1)))
    if may_compress and rng.random() < 0.6:
        pixels = np.moveaxis(image, 0, 2).round().clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels.squeeze()).save(
            file := BytesIO(), "JPEG", quality=int(rng.integers(75, 98))
        )
        image += np.moveaxis(np.atleast_3d(Image.open(file)) - 1.0 * pixels, 2, 0)
    return image.astype(np.float32)


def specimen(side: int, rng: np.random.Generator) -> NDArray:
    """Return a volume of tissues with folded borders, sheets and fibres, with white at 255."""

    def field(width: float) -> NDArray:
        values = gaussian_filter(rng.standard_normal((side,) * 3, np.float32), width, mode="wrap")
        return values / values.std()

    width = rng.uniform(2, 6)
    height = field(width) + rng.uniform(0, 0.4) * field(width / 2.5) + rng.random() * field(9)
    borders = np.sort(rng.normal(0, 0.8, rng.integers(1, 5)))
    volume = rng.random(len(borders) + 1)[np.searchsorted(borders, height)]
    if rng.random() < 0.4:
        volume = volume * rng.random() + (np.hypot(field(4), field(4)) < rng.uniform(0.1, 0.3))
    volume *= 1 + rng.uniform(0, 0.12) * field(rng.uniform(0.7, 3)) + rng.uniform(0, 0.2) * field(8)
    volume = gaussian_filter(volume, log_uniform(rng, 0.4, 1.1)).clip(0)
    return 255 * volume / volume.max()
