"""Noise that is added to a finished picture, compression, and no noise at all."""

import numpy as np
from PIL import Image

from sparsecli.imaging.color import mix, opponent_axes
from sparsecli.imaging.windows import log_uniform
from sparsecli.noise.simulation.scenes import graphic, photograph, specimen
from sparsecli.noise.simulation.shot import WHITE, Shot, blur, white_like
from sparsecli.records.kinds import Matrix

# Up to this σ, grain on a sharp photograph is a part of it, as in a scan of film.
_GRAIN = 3.3
_FILTERS = (Image.Resampling.BICUBIC, Image.Resampling.BILINEAR, Image.Resampling.LANCZOS)


def _picture(images: list[Matrix], side: int, rng: np.random.Generator, graphics: float) -> Matrix:
    choice, channels = rng.random(), len(images[0])
    if choice < graphics:
        return WHITE * graphic(channels, side, rng)
    if choice > 0.93 and channels == 1:
        return WHITE * specimen(images, side, rng)
    return WHITE * photograph(images, side, rng, rng.uniform(1, 4) if choice > 0.82 else 1)


def clean_shot(images: list[Matrix], side: int, rng: np.random.Generator) -> Shot:
    if (choice := rng.random()) < 0.15:  # Fine texture is rare, and the easiest to take for noise.
        draws = (photograph(images, side, rng) for _ in range(12))
        picture = WHITE * max(draws, key=lambda planes: np.median(np.abs(np.diff(planes[0, ::4]))))
    elif choice < 0.6:
        picture = _picture(images, side, rng, graphics=0.3)
    else:
        picture = WHITE * photograph(images, side, rng, rng.uniform(0.8, 1.5))
        grain = white_like(picture, rng) + rng.uniform(0, 2) * white_like(picture[:1], rng)
        grain = blur(grain, rng.uniform(0, 0.8))
        contrast = np.ptp(np.percentile(picture[:, ::4, ::4], [0.5, 99.5])) / WHITE
        picture = picture + grain * np.float32(rng.uniform(0, _GRAIN) * contrast / grain.std())
    picture = np.rint(picture.clip(0, WHITE)) if rng.random() < 0.9 else picture
    return Shot(picture, picture, "none")


def white_shot(images: list[Matrix], side: int, rng: np.random.Generator) -> Shot:
    picture, sigma = _picture(images, side, rng, graphics=0.08), log_uniform(rng, _GRAIN, 80)
    gains = log_uniform(rng, 0.7, 1.4, len(picture), 1, 1) ** (rng.random() < 0.15)
    sigmas = sigma * gains / np.sqrt(np.mean(gains**2))
    noisy = picture + sigmas * white_like(picture, rng)
    shot = Shot(noisy, picture, "white", np.full((side, side), sigma**2))
    return shot.in_8_bits() if rng.random() < 0.6 else shot


def correlated_shot(images: list[Matrix], side: int, rng: np.random.Generator) -> Shot:
    """Blurred grain, in brightness and in chroma; or white noise that was then compressed."""
    picture, choice = _picture(images, side, rng, graphics=0.03), rng.random()
    noise = white_like(picture, rng)
    if choice < 0.6:
        widths = rng.uniform(0.4, 1.3) + rng.uniform(0, 1.5) * np.array([0, 1, 1]) * (choice < 0.3)
        noise = np.stack([blur(plane, width) for plane, width in zip(noise, widths, strict=False)])
        noise[1:] *= rng.choice([0, 1, float(log_uniform(rng, 0.3, 2))], p=[0.15, 0.45, 0.4])
        noise = mix(opponent_axes(len(noise)).T, noise / noise.std())
    shot = Shot(picture + log_uniform(rng, 4, 30) * noise, picture, "correlated")
    return shot.as_jpeg(int(rng.integers(50, 98)), rng) if choice > 0.5 else shot.in_8_bits()


def resized_shot(images: list[Matrix], side: int, rng: np.random.Generator) -> Shot:
    """A noisy picture that was then enlarged, or shrunk."""
    factor = rng.choice([2, 3, 4, rng.uniform(1.2, 4), rng.uniform(0.5, 1.3)])
    picture = WHITE * photograph(images, round(side / factor), rng)
    noise = log_uniform(rng, 5, 35) * white_like(picture, rng)
    method = _FILTERS[rng.integers(3)] if rng.random() < 0.92 else Image.Resampling.NEAREST
    noisy, mean = (
        np.array([Image.fromarray(plane).resize((side, side), method) for plane in planes])
        for planes in ((picture + noise).clip(0, WHITE), picture)
    )
    shot = Shot(noisy, mean, "correlated")
    return shot.as_jpeg(int(rng.integers(70, 98)), rng) if rng.random() < 0.15 else shot.in_8_bits()


def compressed_shot(images: list[Matrix], side: int, rng: np.random.Generator) -> Shot:
    quality = log_uniform(rng, 7, 60) if rng.random() < 0.75 else rng.uniform(60, 96)
    picture = _picture(images, side, rng, graphics=0.06)
    return Shot(picture, picture, "compression").as_jpeg(int(quality), rng)
