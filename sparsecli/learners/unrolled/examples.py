"""Training pairs: crops of clean images with made-up noise or holes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.color import mix, opponent_axes
from sparsecli.imaging.dct import BANDS, BLOCK_DCT, BLOCK_SIDE
from sparsecli.imaging.filling import smooth_fill
from sparsecli.imaging.resampling import resize
from sparsecli.records.kinds import Matrix

CROP = 64
# The share of batches whose noise is not white, by number of channels.
_CORRELATED_SHARE = {1: 0.15, 3: 0.2}
NEGLIGIBLE_NOISE = 0.03


@dataclass(frozen=True)
class Batch:
    """Arrays are (channels, crops, height, width), in opponent colours."""

    damaged: Matrix
    clean: Matrix
    # A squared error so small that lowering it further is not worth the model's capacity.
    good_enough: float
    holes: Matrix | None = None
    spectrum: Matrix | None = None


def random_window(image: Matrix, side: int, rng: np.random.Generator) -> Matrix:
    """A square of the image, turned and mirrored, and half of the time in other hues."""
    top, left = (rng.integers(length - side + 1) for length in image.shape[1:])
    window = np.rot90(image[:, top : top + side, left : left + side], int(rng.integers(4)), (1, 2))
    window = window[rng.permutation(len(window))] if rng.random() < 0.5 else window
    return window[:, :: rng.choice([-1, 1])]


def random_crops(images: list[Matrix], count: int, rng: np.random.Generator) -> Matrix:
    crops = [
        random_window(images[index], CROP, rng) * rng.choice([-1, 1], p=[0.2, 0.8])
        for index in rng.integers(len(images), size=count)
    ]
    planes = mix(opponent_axes(len(crops[0])), np.stack(crops, axis=1, dtype=np.float32))
    return planes - planes.mean(axis=(2, 3), keepdims=True)


def _log_uniform(rng: np.random.Generator, low: float, high: float, *shape: int) -> NDArray:
    return np.exp(rng.uniform(np.log(low), np.log(high), shape))


def _correlate(noise: Matrix, rng: np.random.Generator) -> Matrix:
    """Blur and sharpen white noise as demosaicing and a camera's processing do, chroma most."""
    angle = 2 * np.pi * np.hypot(np.fft.fftfreq(CROP)[:, None], np.fft.rfftfreq(CROP))
    luma_blur = rng.uniform(0, 1.1)
    chroma_blur = luma_blur + _log_uniform(rng, 0.1, 2.5)
    filters = []
    for channel, blur in enumerate([luma_blur, chroma_blur, chroma_blur][: len(noise)]):
        power = np.exp(-((angle * blur) ** 2)) + _log_uniform(rng, 3e-4, 0.1)
        power += rng.uniform(0, 1) ** 2 * np.exp(-((angle * blur * 3) ** 2))
        gain = _log_uniform(rng, 0.25, 1.2) if channel else 1
        sharpening = 1 + rng.uniform(0, 1) ** 2 * (1 - np.exp(-(angle**2))) * (channel == 0)
        response = np.sqrt(power) * sharpening
        filters.append(response * gain / np.sqrt(np.mean(response**2)))
    filtered = np.fft.irfft2(np.fft.rfft2(noise) * np.array(filters)[:, None])
    return (filtered / filtered.std()).astype(np.float32)


def _spectrum(noise: Matrix) -> Matrix:
    cells = CROP // BLOCK_SIDE
    blocks = noise.reshape(len(noise), -1, BLOCK_SIDE, cells, BLOCK_SIDE).swapaxes(2, 3)
    power = np.mean((blocks.reshape(len(noise), -1, BLOCK_SIDE**2) @ BLOCK_DCT.T) ** 2, axis=1)
    return np.sqrt(power @ BANDS / BANDS.sum(axis=0))


def noisy(clean: Matrix, rng: np.random.Generator) -> Batch:
    """Add noise, and measure everything in units of its σ."""
    channels, count = clean.shape[:2]
    noise = rng.standard_normal(clean.shape, np.float32)
    sigma, spectrum = _log_uniform(rng, 10, 75, count, 1, 1), None
    sigma = np.where(rng.random(sigma.shape) < 0.12, _log_uniform(rng, 1, 10, *sigma.shape), sigma)
    if rng.random() < _CORRELATED_SHARE[channels]:
        noise, sigma = _correlate(noise, rng), _log_uniform(rng, 2, 25, count, 1, 1)
        # Real noise varies over the picture, and its spectrum is only ever estimated.
        spectrum = _spectrum(noise)
        spectrum *= rng.lognormal(0, 0.12, spectrum.shape).astype(np.float32)
        noise *= np.exp(0.2 * resize(rng.standard_normal((count, 3, 3), np.float32), CROP, CROP))
    clean = (clean * (255 / sigma)).astype(np.float32)
    return Batch(clean + noise, clean, NEGLIGIBLE_NOISE, spectrum=spectrum)


def _strokes(rng: np.random.Generator) -> NDArray[np.bool_]:
    """Scratches, specks and letter-like marks."""
    rows, columns = np.ogrid[:CROP, :CROP]
    holes = np.zeros((CROP, CROP), bool)
    radius, length = _log_uniform(rng, 0.6, 5), _log_uniform(rng, 6, 50)
    cover, upright = rng.uniform(0.1, 0.35), rng.uniform(0, 0.8)
    while holes.mean() < cover:
        angle = rng.integers(2) * np.pi / 2 if rng.random() < upright else rng.uniform(0, np.pi)
        down, right = rows - rng.uniform(0, CROP), columns - rng.uniform(0, CROP)
        along = np.abs(down * np.sin(angle) + right * np.cos(angle))
        across = down * np.cos(angle) - right * np.sin(angle)
        beyond = np.maximum(along - length * rng.uniform(0.1, 0.6), 0)
        holes |= beyond**2 + across**2 <= (radius * rng.uniform(0.8, 1.2)) ** 2
    return holes


def _random_holes(rng: np.random.Generator) -> NDArray[np.bool_]:
    if rng.random() < 0.55:
        return _strokes(rng)
    return rng.random((CROP, CROP)) < min(rng.uniform(0.25, 1.0), rng.uniform(0.75, 0.92))


def holed(clean: Matrix, rng: np.random.Generator) -> Batch:
    holes = np.stack([_random_holes(rng) for _ in range(clean.shape[1])])
    clean = clean * np.float32(255)
    return Batch(smooth_fill(clean, holes), clean, 10.0, holes=holes.astype(np.float32))


TASKS = {"denoise": noisy, "inpaint": holed}
