"""Made-up detectors that count photons: microscopes, telescopes and scanners."""

import numpy as np

from sparsecli.imaging.windows import log_uniform
from sparsecli.noise.simulation.scenes import photograph, specimen
from sparsecli.noise.simulation.shot import WHITE, Shot, blur, white_like
from sparsecli.records.kinds import Matrix


def _detected(scene: Matrix, peak: float, rng: np.random.Generator) -> Shot:
    """`peak` photons are expected where the scene is 1."""
    rate = peak * (scene.clip(0) + (log_uniform(rng, 0.003, 0.4) if rng.random() < 0.7 else 0))
    counts = rng.poisson(rate).astype(np.float32)
    # A photomultiplier gives each photon another gain.
    spread = rng.uniform(0.2, 1) ** 2 if rng.random() < 0.5 else 0
    counts = rng.gamma(counts / spread, spread).astype(np.float32) if spread else counts
    typical = np.sqrt(rate.mean())
    read = rng.choice(
        np.array([0, log_uniform(rng, 0.02, 0.5), typical * log_uniform(rng, 0.2, 3)])
    )
    noise = counts - rate + np.float32(read) * white_like(rate, rng)
    variance, choice = rate * (1 + spread) + read**2, rng.random()
    if choice < 0.3:  # Colour filters, intensifiers and resampling mix neighbours.
        noise = blur(noise, rng.uniform(0.4, 1.1)) + rng.random() ** 3 * blur(noise, 2.5)
    elif choice < 0.45:  # A scanner's amplifier lags along the line.
        noise = blur(noise, (0, rng.uniform(0.3, 0.7)))
    gain = np.float32(WHITE / peak * rng.uniform(0.3, 1.3))
    offset = np.float32(rng.choice([0, rng.uniform(0, 10)]))
    noisy, mean = gain * (rate + noise) + offset, gain * rate + offset
    shot = Shot(noisy, mean, "photon", variance.mean(axis=0))
    return shot.in_8_bits() if rng.random() < 0.5 else shot


def _peak(rng: np.random.Generator) -> float:
    return float(log_uniform(rng, *(3, 150) if rng.random() < 0.65 else (0.5, 3000)))


def photon_shot(images: list[Matrix], side: int, rng: np.random.Generator) -> Shot:
    if len(images[0]) == 1 and rng.random() < 0.8:
        return _detected(specimen(images, side, rng), _peak(rng), rng)
    return _detected(photograph(images, side, rng), float(log_uniform(rng, 4, 400)), rng)


def composite_shot(images: list[Matrix], side: int, rng: np.random.Generator) -> Shot:
    """Three stains shown as red, green and blue, each with noise of its own, or one unused."""
    stains = [_detected(specimen(images, side, rng), _peak(rng), rng) for _ in range(3)]
    used = rng.permutation([1, rng.random() < 0.8, rng.random() < 0.6])[:, None, None]
    noisy, mean = np.hstack([[each.noisy, each.mean] for each in stains]) * used.astype("f")
    return Shot(noisy, mean, "composite")
