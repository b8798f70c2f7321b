"""Made-up detectors that count photons: microscopes, telescopes, scanners and X-ray panels."""

import numpy as np

from sparsecli.imaging.windows import log_uniform
from sparsecli.noise.simulation.camera import bayer_sites
from sparsecli.noise.simulation.scenes import glare, photograph, specimen
from sparsecli.noise.simulation.shot import WHITE, Shot, blur, row_noise, white_like
from sparsecli.records.kinds import Matrix


def _demosaiced(noise: Matrix, rng: np.random.Generator) -> Matrix:
    """Return the noise as a colour sensor gives it, in one colour or in a mix of them."""
    sites, width = bayer_sites(noise.shape[1:], rng), rng.uniform(0.5, 1)
    colours = blur(noise[:, None] * sites, width) / blur(sites, width)
    mixed = np.tensordot(rng.dirichlet([0.5, 1, 0.5]).astype(np.float32), colours, (0, 1))
    return mixed + rng.random() ** 2 / 4 * noise


def _correlated(noise: Matrix, rng: np.random.Generator) -> Matrix:
    """Return the noise after whatever mixes neighbouring pixels, with its variance unchanged."""
    choice, mixed = rng.random(), noise
    if choice < 0.18:
        mixed = _demosaiced(noise, rng)
    elif choice < 0.33:  # Intensifiers and resampling.
        mixed = blur(noise, rng.uniform(0.4, 1.1)) + rng.random() ** 3 * blur(noise, 2.5)
    elif choice < 0.46:  # A scanner's amplifier lags along the line.
        lag = rng.uniform(0.3, 0.7)
        mixed = blur(noise, (0, lag) if rng.random() < 0.8 else (lag, 0))
    return mixed * (noise.std() / (mixed.std() + 1e-12))


def _detected(scene: Matrix, peak: float, rng: np.random.Generator) -> Shot:
    """Return the detector's image, where `peak` photons are expected for a scene of 1."""
    background = log_uniform(rng, 0.003, 0.4) if rng.random() < 0.7 else 0
    rate = peak * (scene.clip(0) + background)
    counts, variance = rng.poisson(rate).astype(np.float32), rate.mean(axis=0)
    if rng.random() < 0.45:  # A photomultiplier gives each photon another gain.
        spread = rng.uniform(0.2, 1) ** 2
        counts = rng.gamma(counts / spread, spread).astype(np.float32)
        variance = variance * (1 + spread)
    typical = np.sqrt(np.median(rate))
    read = rng.choice(
        np.array([0, log_uniform(rng, 0.02, 0.5), typical * log_uniform(rng, 0.2, 3)])
    )
    read_noise = white_like(rate, rng)
    if rng.random() < 0.15:
        read_noise += row_noise(rate.shape[1:], rng)
    noise = _correlated(counts - rate + np.float32(read) * read_noise, rng)
    gain = np.float32(WHITE / peak * rng.uniform(0.3, 1.3))
    offset = np.float32(rng.choice([0, rng.uniform(0, 10)]))
    noisy, mean = gain * (rate + noise) + offset, gain * rate + offset
    return Shot(noisy, mean, "photon", gain**2 * (variance + read**2))


def _peak(rng: np.random.Generator) -> float:
    return float(log_uniform(rng, *(3, 150) if rng.random() < 0.65 else (0.3, 3000)))


def _compressed_counts(scene: Matrix, rng: np.random.Generator) -> Shot:
    """Return the root or the logarithm of counts, as a radiograph or a stretched sky shows them."""
    rate = log_uniform(rng, 10, 300) * log_uniform(rng, 2, 300) ** scene.clip(0, 1)
    counts = np.maximum(rate + _correlated(rng.poisson(rate) - rate, rng), 1).astype(np.float32)
    power, sign = rng.choice([0.02, rng.uniform(0.1, 0.7)]), rng.choice([-1, 1, 1])
    gain = sign * WHITE / (np.ptp(counts**power) + 1e-6)
    noisy, mean = ((gain * each**power).astype(np.float32) for each in (counts, rate))
    variance = (gain * power * rate ** (power - 1)) ** 2 * rate
    return Shot(noisy - noisy.min(), mean - noisy.min(), "photon", variance.mean(axis=0))


def photon_shot(images: list[Matrix], side: int, rng: np.random.Generator) -> Shot:
    if len(images[0]) == 1 and rng.random() < 0.75:
        scene, peak = specimen(images, side, rng), _peak(rng)
    else:
        scene, peak = photograph(images, side, rng), float(log_uniform(rng, 0.15, 400))
    choice = rng.random()
    if choice < 0.14:
        return _compressed_counts(scene, rng)
    if choice < 0.22:
        return _detected(scene + glare(side, rng), peak, rng)
    shot = _detected(scene, peak, rng)
    return shot.in_8_bits() if choice < 0.6 else shot


def composite_shot(images: list[Matrix], side: int, rng: np.random.Generator) -> Shot:
    """Return three stains shown as red, green and blue. Each has its own noise, or is unused."""
    stains = [_detected(specimen(images, side, rng), _peak(rng), rng) for _ in range(3)]
    used = rng.permutation([1, rng.random() < 0.8, rng.random() < 0.6])[:, None, None]
    noisy, mean = np.hstack([[each.noisy, each.clean] for each in stains]) * used.astype("f")
    return Shot(noisy, mean, "composite")
