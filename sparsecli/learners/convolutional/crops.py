"""A sample of crops, of bounded size, from a stream of images of any length."""

import heapq
import math
from collections.abc import Iterable
from itertools import pairwise, product

import numpy as np
from numpy.typing import DTypeLike

from sparsecli.errors import SparsecliError
from sparsecli.patches.cutting import Shape, has_depth, require_patches, with_depth
from sparsecli.patches.details import Scale, ScaleMeter, View
from sparsecli.patches.missing import NOTHING_KNOWN
from sparsecli.patches.rasters import Raster
from sparsecli.patches.sampling import parts_in

_MOST_SAMPLES = 2**23
# The most places along each axis of a crop, unless the filters are large.
_FLAT_PLACES, _DEEP_PLACES = (1, 128, 128), (20, 40, 64)


def _cuts(length: int, places: int, side: int) -> list[slice]:
    count = math.ceil(length / max(places - side + 1, 4 * side - 3))
    return [slice(*ends) for ends in pairwise(np.linspace(0, length, count + 1, dtype=int))]


def sample_crops(
    images: Iterable[Raster],
    shape: Shape,
    space: str | None,
    highpass: bool,
    dtype: DTypeLike,
    rng: np.random.Generator,
) -> tuple[list[View], Scale]:
    """Return a uniform sample of crops, and their scale. With no `space`, any colour is kept."""
    places = _DEEP_PLACES if has_depth(shape) else _FLAT_PLACES
    kept: list[tuple[float, int, View]] = []
    samples, number, channels = 0, 0, 0
    meter = ScaleMeter()
    for raster in images:
        require_patches(raster.values, shape, "filter")
        for part in parts_in(raster, space):
            view = View.of(part, space or ("rgb" if part.values.shape[-1] == 3 else "gray"), dtype)
            meter.add(view, detail := view.split(shape)[0])
            view = detail if highpass else view
            channels = max(channels, len(view.planes))
            for window in product(*map(_cuts, view.planes.shape[1:], places, with_depth(shape))):
                if (crop := view.crop(*window)).size():
                    heapq.heappush(kept, (rng.random(), number, crop))
                    samples, number = samples + crop.planes.size, number + 1
                while samples > _MOST_SAMPLES and len(kept) > 1:
                    samples -= heapq.heappop(kept)[2].planes.size
    if not kept:
        raise SparsecliError(NOTHING_KNOWN if channels else "there are no images to learn from")
    crops = [
        crop._replace(planes=np.broadcast_to(crop.planes, (channels, *crop.planes.shape[1:])))
        for _, _, crop in sorted(kept)
    ]
    return crops, meter.result()
