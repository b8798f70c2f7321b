"""Noise that is added to a finished picture, compression, and no noise at all."""

from dataclasses import replace

import numpy as np
from PIL import Image

from sparsecli.imaging.color import mix, opponent_axes
from sparsecli.imaging.resampling import resize
from sparsecli.imaging.windows import log_uniform
from sparsecli.noise.simulation.scenes import glare, graphic, photograph, specimen, surface
from sparsecli.noise.simulation.shot import WHITE, Shot, blur, row_noise, white_like
from sparsecli.records.kinds import Matrix

# Up to this σ, grain on a sharp photograph is a part of it, as in a scan of film.
_GRAIN = 3.5
_FILTERS = (Image.Resampling.BICUBIC, Image.Resampling.BILINEAR, Image.Resampling.LANCZOS)


def picture(images: list[Matrix], side: int, rng: np.random.Generator, graphics: float) -> Matrix:
    """Return a clean picture with white at 255. A share of them are `graphics`."""
    choice, channels = rng.random(), len(images[0])
    if choice < graphics:
        return WHITE * graphic(channels, side, rng)
    if choice > 0.96 and channels == 1:
        return WHITE * specimen(images, side, rng)
    return WHITE * photograph(images, side, rng, rng.uniform(1, 4) if choice > 0.88 else 1)


def clean_shot(images: list[Matrix], side: int, rng: np.random.Generator) -> Shot:
    if (choice := rng.random()) < 0.1:
        clean = WHITE * surface(len(images[0]), side, rng)
    elif choice < 0.45:  # Fine texture is rare, and the easiest to take for noise.
        draws = (photograph(images, side, rng, float(log_uniform(rng, 0.5, 1.3))) for _ in range(4))
        clean = max(draws, key=lambda planes: np.median(np.abs(np.diff(planes[0, ::4]))))
        clean = clean ** log_uniform(rng, 0.5, 2) + rng.uniform(-0.5, 1) * (clean - blur(clean, 1))
        clean = WHITE * ((clean - clean.mean()) * log_uniform(rng, 0.2, 2) + rng.uniform(0.25, 0.7))
    elif choice < 0.72:
        clean = picture(images, side, rng, graphics=0.3)
    else:
        clean = WHITE * photograph(images, side, rng, rng.uniform(0.8, 1.5))
        grain = white_like(clean, rng) + rng.uniform(0, 2) * white_like(clean[:1], rng)
        grain = blur(grain, rng.uniform(0, 0.8))
        contrast = np.ptp(np.percentile(clean[:, ::4, ::4], [0.5, 99.5])) / WHITE
        clean = clean + grain * np.float32(rng.uniform(0, _GRAIN) * contrast / grain.std())
    clean = np.rint(clean.clip(0, WHITE)) if rng.random() < 0.9 else clean
    return Shot(clean, clean, "none", np.zeros((side, side)))


def white_shot(images: list[Matrix], side: int, rng: np.random.Generator) -> Shot:
    """Return white noise on any picture: one with crushed shadows, or with very bright lights."""
    clean, sigma = picture(images, side, rng, graphics=0.08), log_uniform(rng, 4, 80)
    noise, choice = sigma * white_like(clean, rng), rng.random()
    if rng.random() < 0.15:
        gains = log_uniform(rng, 0.6, 1.6, len(clean), 1, 1)
        noise *= gains / np.sqrt(np.mean(gains**2))
    if choice < 0.15:
        clean = (clean - np.quantile(clean[:, ::4, ::4], rng.uniform(0.1, 0.8))).clip(0)
    elif choice > 0.8:
        clean = clean * rng.random() + WHITE * glare(side, rng)
    shot = Shot(clean + noise, clean, "white", np.full((side, side), sigma**2))
    if choice > 0.92:
        full = clean.max() * rng.uniform(0.3, 1) + 2 * WHITE
        return replace(shot, noisy=np.minimum(shot.noisy, full), clean=np.minimum(clean, full))
    return shot.in_8_bits() if choice < 0.6 else shot


def uneven_shot(images: list[Matrix], side: int, rng: np.random.Generator) -> Shot:
    """Return white noise that is stronger in some places, as after a lens's shading is undone."""
    clean = picture(images, side, rng, graphics=0.03)
    slope = resize(rng.standard_normal((1, 2, 2), np.float32), side, side)[0]
    sigmas = log_uniform(rng, 5, 40) * np.exp(slope / slope.std() * rng.uniform(0.15, 0.5))
    shot = Shot(clean + sigmas * white_like(clean, rng), clean, "uneven", sigmas**2)
    return shot.in_8_bits() if rng.random() < 0.5 else shot


def correlated_shot(images: list[Matrix], side: int, rng: np.random.Generator) -> Shot:
    """Return blurred grain, row noise, or white noise that was then compressed."""
    clean, choice = picture(images, side, rng, graphics=0.03), rng.random()
    noise = white_like(clean, rng)
    if choice < 0.5:
        widths = np.full((len(noise), 2), rng.uniform(0.4, 1.3))
        if rng.random() < 0.3:
            widths[:, rng.integers(2)] *= rng.random()
        if rng.random() < 0.5:
            widths[1:] += rng.uniform(0, 1.5)
        noise = np.stack([blur(x, tuple(width)) for x, width in zip(noise, widths, strict=True)])
        noise[1:] *= rng.choice([0, 1, float(log_uniform(rng, 0.3, 2))], p=[0.15, 0.45, 0.4])
        noise = mix(opponent_axes(len(noise)).T, noise / noise.std())
    elif choice < 0.65:
        noise += 1.5 * row_noise((side, side), rng)
    shot = Shot(clean + log_uniform(rng, 4, 35) * noise, clean, "correlated")
    if choice > 0.65 or rng.random() < 0.15:
        return shot.as_jpeg(int(rng.integers(50, 99)), rng)
    return shot.in_8_bits()


def resized_shot(images: list[Matrix], side: int, rng: np.random.Generator) -> Shot:
    """Return a noisy picture that was then enlarged, or shrunk."""
    factor = rng.choice([2, 3, 4, rng.uniform(1.2, 4), rng.uniform(0.5, 1.3)])
    small = WHITE * photograph(images, round(side / factor), rng)
    noise = log_uniform(rng, 5, 35) * white_like(small, rng)
    kernel = _FILTERS[rng.integers(3)] if rng.random() < 0.92 else Image.Resampling.NEAREST
    noisy = resize((small + noise).clip(0, WHITE), side, side, kernel=kernel)
    shot = Shot(noisy, resize(small, side, side, kernel=kernel), "correlated")
    return shot.as_jpeg(int(rng.integers(70, 98)), rng) if rng.random() < 0.15 else shot.in_8_bits()


def compressed_shot(images: list[Matrix], side: int, rng: np.random.Generator) -> Shot:
    quality = log_uniform(rng, 7, 60) if rng.random() < 0.75 else rng.uniform(60, 96)
    clean = picture(images, side, rng, graphics=0.06)
    return Shot(clean, clean, "compression").as_jpeg(int(quality), rng)
