"""The clean images of methods that make their own training pairs."""

import heapq
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.imaging.color import from_rgb
from sparsecli.imaging.pixels import as_image, unit_planes
from sparsecli.imaging.tiling import tiles
from sparsecli.patches.cutting import require_patches
from sparsecli.patches.sampling import parts_in
from sparsecli.records.kinds import Matrix

_TILE_SIDE = 768
_MOST_PIXELS = 48_000_000


def sample_tiles(images: Iterable[NDArray], gray: bool, seed: int) -> list[Matrix]:
    """A uniform sample of planes, each stretched to span 0 to 1. All are grey, or all are RGB."""
    rng, pixels, number = np.random.default_rng(seed), 0, 0
    kept: list[tuple[float, int, Matrix]] = []
    for image in map(as_image, images):
        require_patches(image, (1, 1))
        for part in parts_in(image, None):
            for tile in tiles(part.shape, _TILE_SIDE):
                planes = unit_planes(part[tile.inner])
                planes = from_rgb(planes, "gray") if gray and len(planes) == 3 else planes
                if span := np.ptp(planes):
                    heapq.heappush(kept, (rng.random(), number, (planes - planes.min()) / span))
                    pixels, number = pixels + planes[0].size, number + 1
                while pixels > _MOST_PIXELS:
                    pixels -= heapq.heappop(kept)[2][0].size
    if not kept:
        raise SparsecliError("there is nothing to learn from: every image is blank")
    channels = max(len(planes) for _, _, planes in kept)
    kept.sort(key=lambda entry: entry[1])
    return [np.repeat(planes, channels // len(planes), axis=0) for _, _, planes in kept]
