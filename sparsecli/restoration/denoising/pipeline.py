"""Around every method: from a tile of the image to units of σ, and back to the image's values."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging import tiling
from sparsecli.imaging.color import LUMA, mix, opponent_axes
from sparsecli.imaging.filling import bridged
from sparsecli.imaging.pixels import to_type
from sparsecli.noise.clipping import piles_up, tint
from sparsecli.noise.jpeg import Quantisation
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.denoising.method import Job, Method

_TILE_SIDE, _MARGIN, _RIM = 832, 32, 8
# White noise changes no pixel by more than this many σ. A lone photon may be far more.
_LARGEST_CHANGE = 6
# A count of zero is data. Only these kinds of noise were there before the values were clipped.
_CLIPPED_KINDS = ("white", "uneven", "camera")


class Pipeline:
    """`chroma` scales the removal of colour noise."""

    def __init__(
        self, job: Job, method: Method, chroma: float, quantisation: Quantisation | None
    ) -> None:
        self.job, self._method, self._chroma = job, method, chroma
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

    def _change(self, planes: Matrix, levels: Matrix | None, strength: float) -> Matrix:
        """In units of σ. To remove more, the method is shown a fainter image."""
        fainter = np.array([1, *[max(self._chroma, 1)] * 2], "f")[: len(planes), None, None]
        planes = planes / (fainter := fainter * np.float32(strength))
        change = self._method(planes, levels) - planes
        if self.job.noise.kind == "white":
            change = change.clip(-_LARGEST_CHANGE, _LARGEST_CHANGE)
        change[1:] *= min(self._chroma, 1)
        return mix(opponent_axes(len(planes)).T, change * fainter)

    def restored(self, tile: tiling.Tile, strength: float = 1) -> NDArray:
        """All that the tile sees, unrounded, as (height, width, channels)."""
        job = self.job
        values = np.moveaxis(tile.read(job.image), -1, 0).astype(job.sigmas.dtype, order="C")
        unknown = ~np.isfinite(values)
        kept, values = values[unknown], bridged(values, unknown)
        levels = job.levels_at(*tile.pixels)
        change = job.sigmas * self._change(job.standardised(values), levels, strength)
        if self._quantisation:
            brightness = change[0] if job.channels == 1 else mix(LUMA, change)
            change += self._quantisation.allowed(brightness, tile.corner) - brightness
        values += change
        sigmas = job.sigmas * strength * (1 if levels is None else levels)
        tints = [
            (at, way * tint(way * (values[at] - x), sigmas[at])) for at, x, way in self._clipped
        ]
        for channel, amount in tints:
            values[channel] -= amount
        np.clip(values, job.bounds[:, :1, None], job.bounds[:, 1:, None], out=values)
        values[unknown] = kept
        return np.moveaxis(values, 0, -1)

    def run(self, out: NDArray) -> None:
        parts = [self.tile_at(tile.inner) for tile in tiling.tiles(out.shape, _TILE_SIDE)]
        tiling.fill(out, parts, lambda tile: to_type(self.restored(tile), out.dtype))
