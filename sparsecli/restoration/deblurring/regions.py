"""The parts of a picture that say most about its blur: edges in all directions, and no lamps."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsecli.imaging.color import LUMA
from sparsecli.imaging.filling import fill_gaps
from sparsecli.imaging.masks import dilate
from sparsecli.imaging.pixels import usable, value_range
from sparsecli.imaging.resampling import resize
from sparsecli.imaging.tiling import Window
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.deblurring.saturation import NIGHT
from sparsecli.runtime.parallel import spans

# Windows start on a grid of so many steps to their side.
_STEPS, _BAND_ROWS, _SCORED_SIDE = 4, 256, 1200
_NEARLY_WHITE, _LEAST_CLIPPED = 0.975, 4
_GLOWING, _GLARE = 0.96, 4


@dataclass(frozen=True, eq=False)
class Grey:
    """A picture's brightness as `(value − low) / span`, and where it is clipped or unknown."""

    values: Matrix
    spoilt: NDArray[np.bool_]
    low: float
    span: float

    @classmethod
    def of(cls, planes: NDArray) -> "Grey":
        low, high = value_range(planes)
        span = (high - low) or 1.0
        weights = LUMA if len(planes) == 3 else np.full(len(planes), 1 / len(planes))
        values, spoilt = np.empty(planes.shape[1:], np.float32), np.zeros(planes.shape[1:], bool)
        is_clipped = sum(np.count_nonzero(x == high) for x in planes) >= _LEAST_CLIPPED
        for band in spans(len(values), _BAND_ROWS):
            part = planes[:, band]
            shares = (np.where(usable(part), part, np.nan) - low) / span
            values[band] = np.tensordot(weights, shares, 1)
            spoilt[band] = is_clipped & (np.tensordot(weights, shares > _NEARLY_WHITE, 1) > 0.5)
        gaps = np.isnan(values)
        # White paper is no lamp, and it is all that a page has.
        spoilt &= spoilt.mean() < 0.25
        return cls(fill_gaps(values[None], gaps[None])[0], spoilt | gaps, low, span)

    def by_night(self, planes: NDArray) -> "Grey | None":
        """Return a dark picture with its shadows raised, and without any lamp or its glare.

        By day, a single clipped colour is too common to be shunned.
        """
        if np.median(self.values[::4, ::4]) > NIGHT or not self.spoilt.any():
            return None
        lamps = (planes > self.low + _GLOWING * self.span).any(axis=0) | self.spoilt
        return Grey(np.sqrt(self.values.clip(0)), dilate(lamps, _GLARE), 0, 1)

    def part(self, window: Window) -> "Grey":
        return Grey(self.values[window], self.spoilt[window], self.low, self.span)

    def shrunk(self, factor: float) -> "Grey":
        if factor == 1:
            return self
        height, width = size = [max(1, round(side * factor)) for side in self.values.shape]
        spoilt = np.zeros(size, bool)
        places = self.spoilt.nonzero()
        spoilt[
            tuple(
                x * new // old for x, new, old in zip(places, size, self.spoilt.shape, strict=True)
            )
        ] = True
        return Grey(resize(self.values[None], height, width)[0], spoilt, self.low, self.span)

    def best(self, side: int, count: int) -> tuple[Matrix, NDArray[np.bool_]]:
        """Return up to `count` windows that hardly overlap, and where each is spoilt."""
        height, width = shape = [min(side, each) for each in self.values.shape]
        if all(own < 1.25 * side for own in self.values.shape):
            return self.values[None], self.spoilt[None]
        scores, cell = self._scores(shape)
        windows = list[Window]()
        while len(windows) < count and scores.max() >= 0:
            row, column = np.unravel_index(scores.argmax(), scores.shape)
            top, left = row * cell[0], column * cell[1]
            windows.append(np.s_[top : top + height, left : left + width])
            near = (slice(max(x - _STEPS + 2, 0), x + _STEPS - 1) for x in (row, column))
            scores[*near] = -1
        return np.array([self.values[x] for x in windows]), np.array(
            [self.spoilt[x] for x in windows]
        )

    def _scores(self, shape: list[int]) -> tuple[NDArray, list[int]]:
        """Return each window's energy of edges in its weakest direction, and the grid's steps."""
        cell = [-(-side // _STEPS) for side in shape]
        skip = min(max(1, min(cell) // 24, max(self.values.shape) // _SCORED_SIDE), *cell)
        coarse, good = self.values[::skip, ::skip], ~self.spoilt[::skip, ::skip]
        down, across = (np.gradient(coarse, axis=axis) * good for axis in (0, 1))
        starts = [
            np.arange(0, x, step) // skip for x, step in zip(self.values.shape, cell, strict=True)
        ]
        counts = [
            (x - own) // step + 1
            for x, own, step in zip(self.values.shape, shape, cell, strict=True)
        ]

        def sums(products: NDArray) -> NDArray:
            cells = np.add.reduceat(np.add.reduceat(products, starts[0], 0), starts[1], 1)
            cells = np.pad(cells, (0, _STEPS))
            return sliding_window_view(cells, (_STEPS,) * 2).sum(axis=(2, 3))[
                : counts[0], : counts[1]
            ]

        yy, xx, xy = sums(down * down), sums(across * across), sums(down * across)
        weakest = (yy + xx) / 2 - np.hypot((yy - xx) / 2, xy)
        clean = sums(good.astype(np.float32)) / sums(np.ones(good.shape, np.float32))
        return weakest.clip(0) * clean**10, cell
