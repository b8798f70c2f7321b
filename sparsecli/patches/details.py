"""Whole images as filters code them: in their colour space, and apart from their smooth part."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from sparsecli.imaging.color import from_rgb
from sparsecli.imaging.pixels import type_range
from sparsecli.imaging.splines import fit_knots, spline
from sparsecli.patches.cutting import Shape, with_depth
from sparsecli.patches.missing import Mask
from sparsecli.patches.rasters import Raster
from sparsecli.records.kinds import Matrix


def knot_spacings(shape: Shape) -> Shape:
    """Return the samples from one knot of the smooth part to the next: half a filter's side."""
    depth, *sides = with_depth(shape)
    return (1 if depth == 1 else max(2, depth // 2), *(max(2, side // 2) for side in sides))


class View(NamedTuple):
    """(channels, depth, height, width) planes. `known` has one channel, or is None for all."""

    planes: Matrix
    known: Mask | None

    @classmethod
    def of(cls, part: Raster, space: str, dtype: DTypeLike) -> "View":
        """Return a grey or RGB raster in a colour space, divided by its type's range."""
        sides = with_depth(part.values.shape[:-1])
        planes = np.moveaxis(part.values, -1, 0).astype(dtype, order="C").reshape(-1, *sides)
        planes /= type_range(part.values.dtype)
        if len(planes) == 3 or space != "gray":
            planes = from_rgb(planes if len(planes) == 3 else planes.repeat(3, axis=0), space)
        return cls(planes, None if part.holes is None else ~part.holes.reshape(1, *sides))

    def crop(self, *spans: slice) -> "View":
        window = (slice(None), *spans)
        known = (
            None if self.known is None or self.known[window].all() else self.known[window].copy()
        )
        return View(self.planes[window].copy(), known)

    def size(self) -> int:
        """Return the number of known pixels."""
        return self.planes[0].size if self.known is None else int(np.count_nonzero(self.known))

    def split(self, shape: Shape) -> tuple["View", Matrix]:
        """Return the detail for filters of this shape, and the knots of the smooth part."""
        spacings = knot_spacings(shape)
        knots = fit_knots(self.planes, spacings, self.known)
        detail = self.planes - spline(knots, self.planes.shape[1:], spacings)
        if self.known is not None:
            detail *= self.known
        return View(detail, self.known), knots


class Scale(NamedTuple):
    """The root mean square of images' detail, and their mean magnitude."""

    contrast: float
    brightness: float


class ScaleMeter:
    """Measures the scale of the known samples in a stream of views."""

    def __init__(self) -> None:
        self._energy = self._magnitude = 0.0
        self._count = 0

    def add(self, view: View, detail: View) -> None:
        magnitudes, samples = np.abs(view.planes), detail.planes.ravel()
        rounding = 16 * np.finfo(samples.dtype).eps * magnitudes.max()
        if max(samples.max(), -samples.min()) > rounding:
            self._energy += float(np.einsum("i,i", samples, samples, dtype=float))
        known = True if view.known is None else view.known
        self._magnitude += float(magnitudes.sum(dtype=float, where=known))
        self._count += view.size() * len(view.planes)

    def result(self) -> Scale:
        count = max(self._count, 1)
        return Scale((self._energy / count) ** 0.5, self._magnitude / count)


def scale_of(views: Iterable[View], shape: Shape) -> Scale:
    meter = ScaleMeter()
    for view in views:
        meter.add(view, view.split(shape)[0])
    return meter.result()
