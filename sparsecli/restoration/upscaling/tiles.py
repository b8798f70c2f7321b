"""Upscaling to any size, tile by tile and in any units."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging import tiling
from sparsecli.imaging.filling import bridged
from sparsecli.imaging.pixels import is_neutral, to_type, usable
from sparsecli.imaging.resampling import resize
from sparsecli.records.kinds import Dictionary, Matrix
from sparsecli.restoration.upscaling.halos import without_halos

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

    def __init__(self, model: Dictionary, scale: int) -> None: ...

    def __call__(self, planes: Matrix) -> Matrix:
        """Enlarge (channels, height, width) planes, but for `reach` pixels along each edge."""


def _reach_and_scale(upscalers: list[Upscaler]) -> tuple[float, int]:
    reach, scale = 0.0, 1
    for each in upscalers:
        reach, scale = reach + each.reach / scale, scale * each.scale
    return reach, scale


def _enlarged(planes: Matrix, edges: list[NDArray], upscalers: list[Upscaler]) -> Matrix:
    """`edges` say where the new rows, and the new columns, begin and end among the old ones."""
    large, (reach, scale) = planes, _reach_and_scale(upscalers)
    for upscaler in upscalers:
        large = upscaler(large)
    size = [len(each) - 1 for each in edges]
    (top, bottom), (left, right) = (np.round((x[[0, -1]] - reach) * scale, 6) for x in edges)
    if [bottom - top, right - left] == size and not top % 1 and not left % 1:
        return large[:, int(top) : int(bottom), int(left) : int(right)]
    return resize(large, size[0], size[1], (left, top, right, bottom))


def enlarge(image: NDArray, size: tuple[int, int], upscalers: list[Upscaler]) -> NDArray:
    """Each upscaler in turn, and then down to the height and the width in `size`."""
    if image.shape[2] == 3 and is_neutral(image):
        return enlarge(image[..., :1], size, upscalers).repeat(3, axis=2)
    out = np.empty((*size, image.shape[2]), image.dtype)

    def write(tile: tiling.Tile) -> None:
        window, edges = [], []
        for span, corner, old, new in zip(tile.inner, tile.corner, tile.size, size, strict=True):
            window.append(part := slice(span.start * new // old, span.stop * new // old))
            edges.append(np.arange(part.start, part.stop + 1) * old / new - corner)
        rows, columns = (((each[:-1] + each[1:]) / 2).astype(int) for each in edges)
        values = np.moveaxis(tile.read(image, "symmetric"), -1, 0)
        unknown = ~usable(values)
        filled = bridged(values.astype(np.float64, order="C"), unknown)
        origin = filled.mean(axis=(1, 2), keepdims=True)
        unit = np.ptp(filled, axis=(1, 2)).max() or 1.0
        planes = ((filled - origin) / unit).astype(np.float32)
        large = _enlarged(planes, edges, upscalers)
        if upscalers[0].limits_halos:
            large = without_halos(large, planes, rows, columns)
        exact = np.float32 if image.dtype.kind != "f" and image.itemsize < 4 else np.float64
        large = to_type(large * exact(unit) + origin.astype(exact), image.dtype)
        if unknown.any():
            np.copyto(large, values[:, rows][..., columns], where=unknown[:, rows][..., columns])
        for channel, plane in enumerate(large):
            out[window[0], window[1], channel] = plane

    margin = int(np.ceil(_reach_and_scale(upscalers)[0])) + _FILTER_REACH
    tiling.each(tiling.tiles(image.shape, _TILE_SIDE, margin, margin), write)
    return out
