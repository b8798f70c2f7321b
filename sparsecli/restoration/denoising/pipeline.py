"""Around every method: from a tile of the image to units of σ, and back to the image's values."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging import tiling
from sparsecli.imaging.color import LUMA, mix, opponent_axes
from sparsecli.imaging.pixels import to_type
from sparsecli.noise.clipping import piles_up, tint
from sparsecli.noise.jpeg import Quantisation
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.denoising.method import Job, Method

_TILE_SIDE, _MARGIN, _RIM = 592, 32, 8
# White noise changes no pixel by more than this many σ. A lone photon may be far more.
_LARGEST_CHANGE = 6
# A count of zero is data. Only these kinds of noise were there before the values were clipped.
_CLIPPED_KINDS = ("white", "uneven", "camera")
# Counts are measurements: their mean under a Gaussian this wide is kept.
_KEPT_WIDTH = 6
# Real specimens have more fine grain than made-up ones, so a share of what is this wide stays.
_GRAIN_WIDTH, _GRAIN_SHARE = 0.7, 0.07


def _keeping_means(change: NDArray, grain: float) -> NDArray:
    from scipy.ndimage import gaussian_filter  # Slow to import, and only photons need it.

    if grain:
        change = change - grain * gaussian_filter(change, _GRAIN_WIDTH, axes=(1, 2))
    return change - gaussian_filter(change, _KEPT_WIDTH, axes=(1, 2), truncate=3)


class Pipeline:
    """`chroma` scales the removal of colour noise."""

    def __init__(
        self, job: Job, method: Method, chroma: float, quantisation: Quantisation | None = None,
        keeps_means: bool = True,
    ) -> None:  # fmt: skip
        self.job, self._method, self._chroma = job, method, chroma
        self._keeps_means = keeps_means and job.noise.kind == "photon"
        self._grain = 0.0 if job.noise.is_nearly_white else _GRAIN_SHARE
        # Keeping to the file's cosines would put back any other noise.
        self._quantisation = quantisation if job.noise.kind == "compression" else None
        self._clipped = [
            (channel, float(bound), inward)
            for channel in range(job.channels * (job.noise.kind in _CLIPPED_KINDS))
            for bound, inward in zip(job.bounds[channel], (1, -1), strict=True)
            if piles_up(job.image[..., channel], float(bound), job.sigmas[channel].item())
        ]
        self._rim = max(_RIM, *((job.dictionary and job.dictionary.patch_shape) or (0,)))

    def tile_at(self, window: tiling.Window) -> tiling.Tile:
        return tiling.Tile(self.job.image.shape[:2], window, max(_MARGIN, self._rim), self._rim)

    def change_in(self, planes: Matrix, levels: Matrix | None, strength: float = 1) -> Matrix:
        """Of `standardised` planes. To remove more, the method is shown a fainter image."""
        fainter = np.array([1, *[max(self._chroma, 1)] * 2], "f")[: len(planes), None, None]
        planes = planes / (fainter := fainter * np.float32(strength))
        change = self._method(planes, levels) - planes
        if self.job.noise.kind == "white":
            change = change.clip(-_LARGEST_CHANGE, _LARGEST_CHANGE)
        elif self._keeps_means:
            change = _keeping_means(change, self._grain)
        change[1:] *= min(self._chroma, 1)
        return change * fainter

    def restored(self, tile: tiling.Tile, strength: float = 1) -> NDArray:
        """All that the tile sees, unrounded, as (height, width, channels)."""
        seen, levels = tile.read(self.job.image), self.job.levels_at(*tile.pixels)
        change = self.change_in(self.job.standardised(self.job.finite(seen)), levels, strength)
        return self.changed(seen, change, strength * (1 if levels is None else levels), tile.corner)

    def changed(
        self, seen: NDArray, change: Matrix, levels: NDArray | float, corner: tuple[int, int]
    ) -> NDArray:
        """A part of the image, whose first pixel is at `corner`, after a change in units of σ."""
        job, values = self.job, np.moveaxis(seen, -1, 0)
        change = job.sigmas * mix(opponent_axes(job.channels).T, change)
        if self._quantisation:
            brightness = change[0] if job.channels == 1 else mix(LUMA, change)
            change += self._quantisation.allowed(brightness, corner) - brightness
        out, sigmas = values + change, job.sigmas * levels
        tints = [(at, way * tint(way * (out[at] - x), sigmas[at])) for at, x, way in self._clipped]
        for channel, amount in tints:
            out[channel] -= amount
        np.clip(out, job.bounds[:, :1, None], job.bounds[:, 1:, None], out=out)
        if seen.dtype.kind == "f":
            np.copyto(out, values, where=~np.isfinite(values))
        return np.moveaxis(out, 0, -1)

    def tiles(self) -> list[tiling.Tile]:
        return [self.tile_at(each.inner) for each in tiling.tiles(self.job.image.shape, _TILE_SIDE)]

    def run(self, out: NDArray) -> None:
        tiling.fill(out, self.tiles(), lambda tile: to_type(self.restored(tile), out.dtype))
