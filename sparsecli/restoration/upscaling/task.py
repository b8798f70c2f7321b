"""The task of enlarging a picture."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.resampling import resize
from sparsecli.models.coupled import SCALES
from sparsecli.models.enlarger import scales_of
from sparsecli.records.kinds import Matrix, Model
from sparsecli.restoration.engine import UNLIMITED, Block, Cutting, Plan, restore
from sparsecli.restoration.shipped import shipped
from sparsecli.restoration.upscaling.coupled import CoupledUpscaler
from sparsecli.restoration.upscaling.halos import limit_halos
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

    def __call__(self, volume: Volume) -> Iterator[NDArray]:
        scales, kind = SCALES if self.model is None else scales_of(self.model), METHODS[self.method]
        height, width = size = size_for(volume.size, self.scale, self.size, scales[0])
        check_size(
            pixels=height * width, size=height * width * volume.channels * volume.dtype.itemsize
        )
        factor = self.scale or max(height / volume.size[0], width / volume.size[1])
        upscalers = [
            kind(self.model or shipped(kind.shipped(x)), x) for x in passes_for(factor, scales)
        ]
        listener().found(method=self.method)
        margin = int(np.ceil(_reach_and_scale(upscalers)[0])) + _FILTER_REACH
        plan = Plan(partial(_enlarge, upscalers, size), slice(None), limits=UNLIMITED)
        cutting = Cutting(_TILE_SIDE, margin, rim=margin, mirror="symmetric")
        return once_if_neutral(lambda volume: restore(volume, [plan], cutting, size), volume)


def _reach_and_scale(upscalers: list[Upscaler]) -> tuple[float, int]:
    reach, scale = 0.0, 1
    for each in upscalers:
        reach, scale = reach + each.reach / scale, scale * each.scale
    return reach, scale


def _enlarge(upscalers: list[Upscaler], size: tuple[int, int], block: Block) -> Matrix:
    """Apply each upscaler in turn, and then shrink to the block's part of `size`."""
    large = small = block.planes[:, 0]
    for upscaler in upscalers:
        large = upscaler(large)
    edges, (reach, scale) = block.tile.edges(size), _reach_and_scale(upscalers)
    height, width = (len(each) - 1 for each in edges)
    (top, bottom), (left, right) = (np.round((x[[0, -1]] - reach) * scale, 6) for x in edges)
    if (bottom - top, right - left) == (height, width) and not top % 1 and not left % 1:
        large = large[:, int(top) : int(bottom), int(left) : int(right)]
    else:
        large = resize(large, height, width, (left, top, right, bottom))
    if upscalers[0].limits_halos:
        large = limit_halos(large, small, partial(block.tile.nearest, size=size))
    return large[:, None]
