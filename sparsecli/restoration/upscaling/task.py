"""The task of enlarging a picture."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.pixels import to_type
from sparsecli.imaging.resampling import resize
from sparsecli.models.coupled import SCALES
from sparsecli.models.enlarger import scales_of
from sparsecli.records.kinds import Matrix, Model
from sparsecli.restoration.engine import UNLIMITED, Block, Cutting, Plan, restore
from sparsecli.restoration.shipped import shipped
from sparsecli.restoration.upscaling import halos, tone
from sparsecli.restoration.upscaling.coupled import CoupledUpscaler
from sparsecli.restoration.upscaling.sizes import Size, passes_for, size_for
from sparsecli.restoration.upscaling.unrolled import UnrolledUpscaler
from sparsecli.restoration.volume import Volume, once_if_neutral
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.limits import check_size

_TILE_SIDE = 256
# Of the filter that shrinks to the size that is asked for, in the input's pixels.
_FILTER_REACH = 3


class Upscaler(Protocol):
    """A method, ready for one whole factor."""

    scale: int
    reach: int
    limits_halos: bool

    @staticmethod
    def shipped(scale: int) -> str: ...

    def __init__(self, model: Model, scale: int) -> None: ...

    def __call__(self, planes: Matrix) -> Matrix:
        """Enlarge (channels, height, width) planes, but for `reach` pixels along each edge."""


METHODS: dict[str, type[Upscaler]] = {"unrolled": UnrolledUpscaler, "coupled": CoupledUpscaler}


@dataclass(frozen=True)
class Upscaling:
    """The checked options of `sparsecli.upscale`."""

    method: str
    model: Model | None = None
    scale: float | None = None
    size: Size | None = None
    fit: bool = False
    wrap: bool = False

    @property
    def scales(self) -> tuple[int, ...]:
        return SCALES if self.model is None else scales_of(self.model)

    def size_for(self, before: tuple[int, ...]) -> tuple[int, int]:
        return size_for(before, self.scale, self.size, self.scales[0], self.fit)

    def __call__(self, volume: Volume) -> Iterator[NDArray]:
        scales, kind = self.scales, METHODS[self.method]
        height, width = size = self.size_for(volume.size)
        if size == volume.size:
            return (to_type(planes, volume.dtype) for planes in volume.planes)
        check_size(
            pixels=height * width, size=height * width * volume.channels * volume.dtype.itemsize
        )
        factor = self.scale or max(height / volume.size[0], width / volume.size[1])
        upscalers = [
            kind(self.model or shipped(kind.shipped(x)), x) for x in passes_for(factor, scales)
        ]
        listener().found(method=self.method)
        reach, scale = _reach_and_scale(upscalers)
        is_whole = size == tuple(scale * side for side in volume.size)
        margin = math.ceil(reach) + tone.RIM + (0 if is_whole else _FILTER_REACH)
        plan = Plan(partial(_enlarge, upscalers, size, volume.white), slice(None), limits=UNLIMITED)
        cutting = Cutting(
            _TILE_SIDE, margin, rim=margin, mirror="wrap" if self.wrap else "symmetric"
        )
        return once_if_neutral(lambda volume: restore(volume, [plan], cutting, size), volume)


def _reach_and_scale(upscalers: list[Upscaler]) -> tuple[float, int]:
    reach, scale = 0.0, 1
    for each in upscalers:
        reach, scale = reach + each.reach / scale, scale * each.scale
    return reach, scale


def _enlarge(
    upscalers: list[Upscaler], size: tuple[int, int], white: float | None, block: Block
) -> Matrix:
    """Apply each upscaler in turn, and then shrink to the block's part of `size`."""
    large = small = block.planes[:, 0]
    for upscaler in upscalers:
        large = upscaler(large)
    reach, scale = _reach_and_scale(upscalers)
    rim = math.ceil(reach)
    spare = round((rim - reach) * scale)
    large = large[:, spare : large.shape[1] - spare, spare : large.shape[2] - spare]
    if (bounds := _bounds(block, white, upscalers[0].limits_halos)) is not None:
        inner = np.s_[:, rim:-rim, rim:-rim]
        large = tone.keep_tone(large, small[inner], bounds[0][inner], bounds[1][inner])
    edges = block.tile.edges(size)
    height, width = (len(each) - 1 for each in edges)
    (top, bottom), (left, right) = (np.round((x[[0, -1]] - rim) * scale, 6) for x in edges)
    if (bottom - top, right - left) == (height, width) and not top % 1 and not left % 1:
        return large[:, None, int(top) : int(bottom), int(left) : int(right)]
    large = resize(large, height, width, (left, top, right, bottom))
    return (large if bounds is None else large.clip(*block.tile.nearest(bounds, size)))[:, None]


def _bounds(block: Block, white: float | None, limits_halos: bool) -> Matrix | None:
    """Return the least and the greatest value within each small pixel, if anything limits them."""
    small = block.planes[:, 0]
    bounds = np.stack(list(map(halos.bounds, small)), axis=1) if limits_halos else None
    if white is None:
        return bounds
    ends = (
        block.scale(np.minimum(block.low, 0))[:, 0],
        block.scale(np.maximum(block.high, white))[:, 0],
    )
    return np.broadcast_to(ends, (2, *small.shape)) if bounds is None else bounds.clip(*ends)
