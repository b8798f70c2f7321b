"""Made-up hot pixels, as they look after demosaicing."""

from io import BytesIO

import numpy as np
from scipy.ndimage import convolve, gaussian_filter

from helpers import as_bytes, as_file, noisy, read

HUES = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0.3, 0.15]])
SQUARE = np.outer([1, 2, 1], [1, 2, 1]) / 4
CROSS = np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 4


def places(shape, rng):
    corners = np.mgrid[: shape[0] - 20 : 32, : shape[1] - 20 : 32].reshape(2, -1)
    return tuple(corners + rng.integers(0, 20, corners.shape))


def with_dots(scene, rng, width):
    spikes, at = np.zeros(scene.shape), places(scene.shape, rng)
    spikes[at] = rng.choice(HUES, len(at[0])) * rng.uniform(90, 220, (len(at[0]), 1))
    dots = gaussian_filter(spikes, (width, width, 0), mode="constant") * 2 * np.pi * width**2
    return as_bytes(scene + dots), as_bytes(scene)


def demosaiced(scene, rng, follows_green=False, quality=None):
    """Bilinear, either of each colour or of its difference from green."""
    sites = np.eye(3)[(np.indices(scene.shape[:2]) % 2).sum(axis=0)].transpose(2, 0, 1)

    def develop(raw):
        green = convolve(raw * sites[1], CROSS, mode="mirror")
        guide = green * follows_green
        red, blue = (guide + convolve((raw - guide) * x, SQUARE, mode="mirror") for x in sites[::2])
        picture = as_bytes(255 * np.dstack([red, green, blue]).clip(0) ** (1 / 2.2))
        return read(BytesIO(as_file(picture, "JPEG", quality=quality))) if quality else picture

    raw = ((scene.clip(0).transpose(2, 0, 1) / 255) ** 2.2 * sites).sum(axis=0)
    hot, at = raw.copy(), places(scene.shape, rng)
    hot[at] = rng.uniform(0.6, 1, len(at[0])).clip(raw[at])
    return develop(hot), develop(raw)


KINDS = {
    **{f"width {x}": lambda *args, x=x: with_dots(*args, x) for x in (0.5, 0.7, 0.9, 1.1, 1.4)},
    "bilinear": demosaiced,
    "by green": lambda *args: demosaiced(*args, follows_green=True),
    "JPEG": lambda *args: demosaiced(*args, quality=95),
}


def pair(kind, photo, exposure, seed=0):
    """The photograph with hot pixels, and without."""
    return KINDS[kind](noisy(photo * exposure, 2, seed), np.random.default_rng(seed))
