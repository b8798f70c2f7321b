"""Removing the offset and the gain that each column of a sensor has of its own."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.pixels import usable, value_range
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.denoising.stripes.fitting import (
    BANDS,
    ODD,
    fit,
    in_bands,
    medians,
    running_median,
    smooth,
)
from sparsecli.runtime.parallel import run_all, spans

# The axis of (channels, height, width) that numbers the stripes of each direction.
AXES = {"columns": 2, "rows": 1}
_LEAST_SIDE, _SAMPLED_ROWS, _ROWS_AT_ONCE = 2 * BANDS, 1024, 256


def _neighbours(columns: Matrix) -> tuple[Matrix, Matrix]:
    wide = np.pad(columns, [(1,), (0,)], "reflect")
    return wide[:-2], wide[2:]


def _from_beside(columns: Matrix) -> Matrix:
    beside = np.add(*_neighbours(columns)) / 2
    return np.where(np.isfinite(beside + columns), beside, columns)


def _is_clipped(columns: Matrix) -> NDArray[np.bool_]:
    return (columns == 0) | (columns == 1)


def _light(columns: Matrix) -> Matrix:
    """Return the scene at each column, without the column's own noise."""
    wide = np.pad(columns, [(3, 2), (0, 0)], "reflect")
    return smooth(smooth((wide[:-5] + wide[1:-4] + wide[4:-1] + wide[5:]) / 4, 0), 1)


def _dead(columns: Matrix) -> NDArray[np.bool_]:
    """Return the columns that are far outside what both neighbours show, nearly all along."""
    left, right = _neighbours(columns)
    outside = np.abs(columns - columns.clip(np.minimum(left, right), np.maximum(left, right)))
    usual = running_median(np.nan_to_num(medians(np.abs(columns - left))[:, 0]), 8)[:, None]
    bands = (medians(in_bands(outside)) > usual[:, None]).sum(axis=1)
    return (medians(outside) > ODD * usual) & (bands >= BANDS - 1)


class _Stripes(NamedTuple):
    """A column's stripe is `offset + gain · (light − middle)`. Each field is (columns, 1).

    Values run from 0 to 1, where they may have been clipped.
    """

    offsets: Matrix
    gains: Matrix
    middles: Matrix
    is_dead: NDArray[np.bool_]

    @classmethod
    def of(cls, columns: Matrix) -> "_Stripes":
        columns = np.where(is_dead := _dead(columns), _from_beside(columns), columns)
        seen = np.where(_is_clipped(columns), np.nan, columns)
        offsets = fit(seen, np.ones_like(seen))
        middles = medians(light := _light(columns - offsets))
        found = cls(offsets, fit(seen - offsets, np.nan_to_num(light - middles)), middles, is_dead)
        # Stripes may have hidden some dead columns.
        return found._replace(is_dead=is_dead | _dead(found.remove(columns)))

    def remove(self, columns: Matrix) -> Matrix:
        even = columns - self.offsets
        light = _light(np.where(self.is_dead, _from_beside(even), even))
        even -= self.gains * np.nan_to_num(light - self.middles)
        # Of a clipped pixel, nobody knows how much of the stripe it shows.
        is_clipped = _is_clipped(columns)
        bounds = np.minimum(columns, even), np.maximum(columns, even)
        for _ in range(2):
            np.copyto(even, _from_beside(even).clip(*bounds), where=is_clipped)
        return np.where(self.is_dead, _from_beside(even), even).clip(0, 1)


def _remove_stripes(columns: NDArray) -> None:
    """Change (columns, rows) floats in place."""
    low, high = value_range(columns)
    if min(columns.shape) < _LEAST_SIDE or low == high:
        return

    def scaled(rows: slice) -> Matrix:
        values = np.where(usable(columns[:, rows]), columns[:, rows], np.nan)
        return np.ascontiguousarray((values - low) / (high - low), np.float32)

    stripes = _Stripes.of(scaled(slice(None, None, -(-columns.shape[1] // _SAMPLED_ROWS))))

    def change(rows: slice) -> None:
        values = scaled(rows)
        columns[:, rows] += np.nan_to_num(stripes.remove(values) - values) * (high - low)

    run_all(change, spans(columns.shape[1], _ROWS_AT_ONCE))


def without_stripes(planes: NDArray, direction: str) -> NDArray:
    """Return (channels, height, width) planes as floats. Gaps stay as they are."""
    even = planes.astype(np.result_type(planes, np.float32))
    for columns in even.swapaxes(1, AXES[direction]):
        _remove_stripes(columns)
    return even
