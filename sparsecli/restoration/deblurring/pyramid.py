"""A free kernel, found from coarse to fine on a few regions of a picture."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sparsecli.imaging.masks import dilate
from sparsecli.imaging.psf import Psf
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.deblurring import cartoons
from sparsecli.restoration.deblurring.light import Curve
from sparsecli.restoration.deblurring.regions import Grey
from sparsecli.restoration.deblurring.solver import try_out

_ZOOM, _FIRST_SIDE, _ROUNDS, _REGIONS = 2**0.5, 5, 5, 3
# Windows have this side, or so many times the kernel's. A larger kernel than this is enlarged.
_WINDOW, _KERNELS_ACROSS, _LARGEST = 256, 5, 55
# The price of an edge falls from round to round, so that strong ones count first.
_FIRST_LAMBDA, _FALL = 0.004, 1.1
_RIDGE, _FINE_RIDGE, _FINE_SMOOTH, _FINE_FAINT, _REFINEMENTS = 0.01, 0.003, 0.02, 0.02, 2
_TRIMS, _LEAST_KEPT = np.array([0.8, 0.62, 0.48, 0.36, 0.26]), 0.25


class Recipe(NamedTuple):
    """Too bold a one lets the kernel grow into the scene's lines, and too shy a one shrink."""

    # Of the largest side.
    share: float
    # The σ of a scene's own edges.
    softness: float
    last_lambda: float
    # Whether edges are shunned that have an opposite one within the kernel's reach.
    shuns_lines: bool


def _enlarged(kernel: NDArray, zoom: float) -> NDArray:
    side = int(len(kernel) * zoom) | 1
    places = (np.indices((side, side)) - side // 2) / zoom + len(kernel) // 2 + 1
    large = ndimage.map_coordinates(np.pad(kernel, 1), places, order=1)
    return large / large.sum()


def _trusted(spoilt: NDArray[np.bool_], reach: int, grid: tuple[int, ...]) -> Matrix:
    """Return 1 where a pixel's blur falls wholly on sound pixels, on a periodic grid."""
    weights = np.zeros(grid, np.float32)
    for each, bad in zip(weights, spoilt, strict=True):
        inner = tuple(slice(reach, side - reach) for side in bad.shape)
        each[inner] = ~dilate(bad, reach)[inner]
    return weights


def _windows(grey: Grey, kernel: NDArray) -> tuple[Matrix, NDArray[np.bool_]]:
    return grey.best(max(_WINDOW, _KERNELS_ACROSS * len(kernel)), _REGIONS)


def _by_cartoons(
    windows: Matrix, spoilt: NDArray, kernel: NDArray, lams: NDArray, recipe: Recipe
) -> NDArray:
    side, whole = len(kernel), cartoons.periodic(windows, len(kernel))
    weights, blurred = _trusted(spoilt, side // 2 + 1, whole.shape), cartoons.gradients(whole)
    if recipe.shuns_lines:
        weights *= cartoons.one_sidedness(blurred, side)
    for lam in lams.tolist():
        edges = cartoons.gradients(cartoons.cartoon(whole, kernel, lam))
        edges *= cartoons.are_strongest(edges * weights, side)
        edges = ndimage.gaussian_filter(edges, recipe.softness, radius=1, axes=(2, 3))
        kernel = cartoons.pruned(cartoons.fit_kernel(edges, blurred, kernel, _RIDGE, _RIDGE))
    return kernel


def _by_detail(windows: Matrix, scenes: Matrix, spoilt: NDArray, kernel: NDArray) -> NDArray:
    sharp, blurred = (
        cartoons.gradients(cartoons.periodic(x, len(kernel))) for x in (scenes, windows)
    )
    weights = _trusted(spoilt, len(kernel) // 2 + 1, sharp.shape[1:])
    blurred -= cartoons.blurred(sharp * (1 - weights), kernel)
    kernel = cartoons.fit_kernel(sharp * weights, blurred, kernel, _FINE_RIDGE, _FINE_SMOOTH)
    return cartoons.pruned(kernel, _FINE_FAINT)


@dataclass(frozen=True, eq=False)
class Estimate:
    """`small` is the kernel of `grey`, which is the picture shrunk by `factor`."""

    small: NDArray
    grey: Grey
    factor: float
    most: int

    @classmethod
    def of(cls, grey: Grey, most: int, recipe: Recipe) -> "Estimate":
        largest, kernel, zoom = max(most * recipe.share, _FIRST_SIDE), np.ones((1, 1)), 1.0
        levels = math.ceil(math.log(largest / _FIRST_SIDE, _ZOOM)) + 1
        lams = np.maximum(_FIRST_LAMBDA / _FALL ** np.arange(levels * _ROUNDS), recipe.last_lambda)
        for left, own in zip(range(levels)[::-1], lams.reshape(levels, -1), strict=True):
            shrunk, side = grey.shrunk(factor := _ZOOM**-left), int(largest * factor) + 2
            kernel, zoom = cartoons.centred(_enlarged(kernel, zoom), 3, side), _ZOOM
            kernel = _by_cartoons(*_windows(shrunk, kernel), kernel, own, recipe)
            if len(cartoons.centred(kernel)) * _ZOOM > _LARGEST:
                break
        return cls(kernel, shrunk, factor, max(3, int(most * factor)))

    @property
    def kernel(self) -> NDArray:
        small = cartoons.centred(self.small, most=self.most)
        return small if self.factor == 1 else _enlarged(small, 1 / self.factor)

    def trimmed(self) -> list["Estimate"]:
        """Return it within ever smaller circles, and as its main island.

        A kernel grows tails and islands where it follows the scene's own lines.
        """
        smooth = ndimage.gaussian_filter(self.small, 2, mode="constant")
        peak = np.unravel_index(smooth.argmax(), smooth.shape)
        distances = np.hypot(*(np.indices(smooth.shape) - np.reshape(peak, (2, 1, 1))))
        labels, _ = ndimage.label(dilate(self.small > 0, 1))
        main = labels == np.bincount(labels.ravel(), self.small.ravel()).argmax()
        radii = distances[self.small > 0].max() * _TRIMS
        parts = [self.small * x for x in (main, *(distances <= radius for radius in radii))]
        return [replace(self, small=x / x.sum()) for x in parts if _LEAST_KEPT < x.sum() < 0.99]

    def refined(self, curve: Curve | None, misfit: float) -> "Estimate":
        """Return it fitted to all the detail of the deblurred regions, and not just to edges."""
        kernel, span = self.small, np.float32(self.grey.span)
        windows, spoilt = _windows(self.grey, kernel)
        values = windows * span + np.float32(self.grey.low if curve else span)

        def light(values: Matrix) -> Matrix:
            return ((curve.to_light(values) if curve else values) / span).astype(np.float32)

        for _ in range(_REFINEMENTS):
            kernel = cartoons.centred(kernel, 2, self.most)
            scenes = try_out(values, spoilt, Psf.of(kernel), misfit * float(span), curve)
            kernel = _by_detail(light(values), light(scenes), spoilt, kernel)
        return replace(self, small=kernel)
