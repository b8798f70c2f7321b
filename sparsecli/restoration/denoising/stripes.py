"""Removing the offset and the gain that each column of a sensor has of its own.

A stripe makes the same step from its neighbour in every row, and a scene does not. So the usual
steps are summed into a profile. Each octave of that profile counts as stripes as far as bands of
rows agree on it, which is a Wiener filter whose noise is the scene.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsecli.imaging.pixels import usable
from sparsecli.runtime.parallel import ordered_map, spans

# The axis of (channels, height, width) that numbers the stripes of each direction.
AXES = {"columns": 2, "rows": 1}
_BANDS, _MOST_ROWS, _COLUMNS_AT_ONCE = 8, 1024, 256
_LEAST_SIDE = 16
# A step further than this from its column's usual one, in median distances, is the scene's.
_NEAR, _ROUNDS = 5.0, 4
# Each coarser octave of stripes has at most this multiple of the power of the one before. White
# stripes have about half. Anything more is the scene's shading.
_RISES = (4.0, 1.5, 0.6, 0.6, 0.6, 0.6)
# So many σ from the usual, a column is an odd one and a step is an edge. So many from none,
# stripes are there.
_ODD, _SURE = 4.5, 5
_SIGMA_PER_MEDIAN = 1.4826


def _running_median(values: NDArray, reach: int) -> NDArray:
    return np.median(sliding_window_view(np.pad(values, reach, "reflect"), 2 * reach + 1), axis=1)


def _smooth(profiles: NDArray, octave: int) -> NDArray:
    """Return a step of the à trous transform."""
    gap = 2**octave
    wide = np.pad(profiles, [*[(0,)] * (profiles.ndim - 1), (gap,)], "symmetric")
    return (wide[..., : -2 * gap] + wide[..., 2 * gap :]) / 4 + profiles / 2


def _medians(values: NDArray) -> NDArray:
    """Return medians along the last axis, without NaN. NumPy's own goes line by line."""
    middles = np.isfinite(values).sum(axis=-1, keepdims=True) // 2
    return np.take_along_axis(np.sort(values), middles, -1)


def _in_bands(lines: NDArray) -> NDArray:
    return lines[:, : lines.shape[1] // _BANDS * _BANDS].reshape(len(lines), _BANDS, -1)


def _first_guess(steps: NDArray, pattern: NDArray) -> tuple[NDArray, NDArray]:
    """Return what `_usual_steps` starts from, and how far the steps scatter in each line."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.where(pattern, steps / pattern, np.nan)
    usual, by_band = np.nan_to_num(_medians(ratios)), _medians(_in_bands(ratios))
    distances = np.abs(_in_bands(steps) - by_band * _in_bands(pattern)).reshape(len(steps), -1)
    # A pole may fill most of a column, but it ends somewhere.
    least = np.argsort(np.abs(by_band), axis=1)[:, 0]
    is_large = np.abs(usual) > _ODD * _SIGMA_PER_MEDIAN * np.median(np.abs(usual))
    usual = np.where(is_large, np.take_along_axis(by_band[..., 0], least, 1), usual)
    return np.nan_to_num(usual), np.nan_to_num(_medians(distances))


def _usual_steps(steps: NDArray, pattern: NDArray) -> NDArray:
    """Return the multiple of the pattern that most of each line of steps is, and its errors.

    The errors are what each band of the line adds to it by chance, so their squares add up to its
    variance. The result is (1 + bands, lines).
    """
    usual, scatter = _first_guess(steps, pattern)
    is_known, steps = np.isfinite(steps), np.nan_to_num(steps)
    for _ in range(_ROUNDS):
        distances = (np.abs(steps - usual * pattern) / (_NEAR * scatter + 1e-12)).clip(max=1)
        weights = pattern * is_known * np.square(1 - np.square(distances))  # Tukey's biweight
        total = np.sum(weights * pattern, axis=1, keepdims=True) + 1e-20
        usual = np.sum(weights * steps, axis=1, keepdims=True) / total
    # Weights that favour the usual hide half of its error.
    errors = 2 * _in_bands(weights * (steps - usual * pattern)).sum(axis=2) / total
    return np.hstack([usual, errors]).T


def _power(octave: NDArray, chance: NDArray) -> float:
    """Return the variance of an octave that `chance` surely does not explain."""
    power = float(np.median(np.square(octave)))
    for _ in range(2 * _ROUNDS):
        expected = power + chance + 1e-20
        excess = np.minimum(np.square(octave), _ODD**2 * expected) - chance
        error = np.sum(expected**-2.0) ** -0.5
        power = max(np.average(excess, weights=expected**-2.0) - _SURE * error, 0)
    return power


def _stripes(steps: NDArray) -> NDArray:
    """Return each column's stripe, from the `_usual_steps` between them."""
    profiles = np.pad(steps.cumsum(axis=1, dtype=float), [(0, 0), (1, 0)])
    odd = profiles[0] - _running_median(profiles[0], 3)
    spread = _SIGMA_PER_MEDIAN * np.median(np.abs(steps[0] - _running_median(steps[0], 8)))
    limits = _ODD * np.hypot(spread, np.linalg.norm(steps[1:], axis=0))
    stripes = odd * (np.abs(odd) > np.maximum(np.r_[limits, np.inf], np.r_[np.inf, limits]))
    # A large step that is never taken back is an edge.
    slopes = np.diff(profiles[0] - stripes)
    profiles[0] = np.r_[0, np.where(np.abs(slopes) > _ODD * spread, 0, slopes).cumsum()]
    most = np.inf
    for number, rise in enumerate(_RISES[: int(np.log2(len(odd))) - 1]):
        coarser = _smooth(profiles, number)
        octave, *errors = profiles - coarser
        chance = _smooth(_smooth(np.square(errors).sum(axis=0), number), number + 1)
        power = _power(octave, chance)
        stripes += octave * min(power, most) / (power + chance + 1e-20)
        profiles, most = coarser, rise * min(power, most)
    return stripes


def _fit(columns: NDArray, pattern: NDArray) -> NDArray:
    """Return how much of the pattern each column has of its own, as (columns, 1)."""
    every = -(-columns.shape[1] // _MOST_ROWS)
    steps, between = np.diff(columns[:, ::every], axis=0), pattern[1:, ::every]
    parts = ordered_map(
        lambda span: _usual_steps(steps[span], between[span]), spans(len(steps), _COLUMNS_AT_ONCE)
    )
    return _stripes(np.hstack(list(parts)))[:, None].astype(np.float32)


def _neighbours(columns: NDArray) -> tuple[NDArray, NDArray]:
    wide = np.pad(columns, [(1,), (0,)], "reflect")
    return wide[:-2], wide[2:]


def _light(columns: NDArray) -> NDArray:
    """Return the scene at each column, less its mean, without the column's own noise."""
    wide = np.pad(columns, [(3, 2), (0, 0)], "reflect")
    light = _smooth(_smooth((wide[:-5] + wide[1:-4] + wide[4:-1] + wide[5:]) / 4, 0), 1)
    return np.nan_to_num(light - _medians(light))


def _mend_dead(columns: NDArray) -> None:
    """Replace the columns that are mostly far outside what both neighbours show."""
    left, right = _neighbours(columns)
    outside = np.abs(columns - columns.clip(np.minimum(left, right), np.maximum(left, right)))
    usual = _running_median(np.nan_to_num(_medians(np.abs(columns - left))[:, 0]), 8)[:, None]
    is_dead = _medians(outside) > _ODD * usual
    is_dead &= (_medians(_in_bands(outside)) > usual[:, None]).sum(axis=1) >= _BANDS - 1
    np.copyto(columns, (left + right) / 2, where=is_dead & np.isfinite(outside))


def _without_stripes(columns: NDArray) -> NDArray:
    known = usable(columns)
    if min(columns.shape) < _LEAST_SIDE or not known.any():
        return columns
    low, high = float(columns[known].min()), float(columns[known].max())
    if low == high:
        return columns
    values = np.where(known, (columns - np.float64(low)) / (high - low), np.nan)
    values = np.ascontiguousarray(values, np.float32)
    measured = values.copy()
    _mend_dead(values)
    is_clipped = (values == 0) | (values == 1)
    seen = np.where(is_clipped, np.nan, values)
    stripes = _fit(seen, np.broadcast_to(np.float32(1), seen.shape))
    light = _light(values - stripes)
    even = values - stripes - light * _fit(seen - stripes, light)
    # Of a clipped pixel, nobody knows how much of the stripe it shows.
    bounds = np.minimum(values, even), np.maximum(values, even)
    for _ in range(2):
        beside = np.add(*_neighbours(even)) / 2
        np.copyto(even, beside.clip(*bounds), where=is_clipped & np.isfinite(beside))
    _mend_dead(even)  # Stripes may have hidden some.
    change = np.where(known, even.clip(0, 1) - measured, 0)
    return columns + change * np.result_type(columns, np.float32).type(high - low)


def without_stripes(planes: NDArray, direction: str) -> NDArray:
    """Return (channels, height, width) planes as floats. Gaps stay as they are."""
    axis = AXES[direction]
    return np.stack([_without_stripes(each) for each in planes.swapaxes(1, axis)]).swapaxes(1, axis)
