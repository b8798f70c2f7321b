"""Telling stripes from the scene, in (columns, rows) arrays whose gaps are NaN.

A stripe makes the same step from its neighbour in every row, and a scene does not. So the usual
steps are summed into a profile. Each octave of that profile counts as stripes as far as bands of
rows agree on it, which is a Wiener filter whose noise is the scene.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsecli.runtime.parallel import ordered_map, spans

BANDS, _COLUMNS_AT_ONCE = 8, 256
# A step further than this from its column's usual one, in median distances, is the scene's.
_NEAR, _ROUNDS = 5.0, 4
# Each coarser octave of stripes has at most this multiple of the power of the one before. White
# stripes have about half. Anything more is the scene's shading.
_RISES = (4.0, 1.5, 0.6, 0.6, 0.6, 0.6)
# So many σ from the usual, a column is an odd one and a step is an edge. So many from none,
# stripes are there.
ODD, _SURE = 4.5, 5
_SIGMA_PER_MEDIAN = 1.4826


def running_median(values: NDArray, reach: int) -> NDArray:
    return np.median(sliding_window_view(np.pad(values, reach, "reflect"), 2 * reach + 1), axis=1)


def smooth(profiles: NDArray, octave: int) -> NDArray:
    """Return a step of the à trous transform."""
    gap = 2**octave
    wide = np.pad(profiles, [*[(0,)] * (profiles.ndim - 1), (gap,)], "symmetric")
    return (wide[..., : -2 * gap] + wide[..., 2 * gap :]) / 4 + profiles / 2


def medians(values: NDArray) -> NDArray:
    """Return medians along the last axis, without NaN. NumPy's own goes line by line."""
    middles = np.isfinite(values).sum(axis=-1, keepdims=True) // 2
    return np.take_along_axis(np.sort(values), middles, -1)


def in_bands(lines: NDArray) -> NDArray:
    return lines[:, : lines.shape[1] // BANDS * BANDS].reshape(len(lines), BANDS, -1)


def _first_guess(steps: NDArray, pattern: NDArray) -> tuple[NDArray, NDArray]:
    """Return what `_usual_steps` starts from, and how far the steps scatter in each line."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.where(pattern, steps / pattern, np.nan)
    usual, by_band = np.nan_to_num(medians(ratios)), medians(in_bands(ratios))
    distances = np.abs(in_bands(steps) - by_band * in_bands(pattern)).reshape(len(steps), -1)
    # A pole may fill most of a column, but it ends somewhere.
    least = np.argsort(np.abs(by_band), axis=1)[:, 0]
    is_large = np.abs(usual) > ODD * _SIGMA_PER_MEDIAN * np.median(np.abs(usual))
    usual = np.where(is_large, np.take_along_axis(by_band[..., 0], least, 1), usual)
    return np.nan_to_num(usual), np.nan_to_num(medians(distances))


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
    errors = 2 * in_bands(weights * (steps - usual * pattern)).sum(axis=2) / total
    return np.hstack([usual, errors]).T


def _power(octave: NDArray, chance: NDArray) -> float:
    """Return the variance of an octave that `chance` surely does not explain."""
    power = float(np.median(np.square(octave)))
    for _ in range(2 * _ROUNDS):
        expected = power + chance + 1e-20
        excess = np.minimum(np.square(octave), ODD**2 * expected) - chance
        error = np.sum(expected**-2.0) ** -0.5
        power = max(np.average(excess, weights=expected**-2.0) - _SURE * error, 0)
    return power


def _stripes(steps: NDArray) -> NDArray:
    """Return each column's stripe, from the `_usual_steps` between them."""
    profiles = np.pad(steps.cumsum(axis=1, dtype=float), [(0, 0), (1, 0)])
    odd = profiles[0] - running_median(profiles[0], 3)
    spread = _SIGMA_PER_MEDIAN * np.median(np.abs(steps[0] - running_median(steps[0], 8)))
    limits = ODD * np.hypot(spread, np.linalg.norm(steps[1:], axis=0))
    stripes = odd * (np.abs(odd) > np.maximum(np.r_[limits, np.inf], np.r_[np.inf, limits]))
    # A large step that is never taken back is an edge.
    slopes = np.diff(profiles[0] - stripes)
    profiles[0] = np.r_[0, np.where(np.abs(slopes) > ODD * spread, 0, slopes).cumsum()]
    most = np.inf
    for number, rise in enumerate(_RISES[: int(np.log2(len(odd))) - 1]):
        coarser = smooth(profiles, number)
        octave, *errors = profiles - coarser
        chance = smooth(smooth(np.square(errors).sum(axis=0), number), number + 1)
        power = _power(octave, chance)
        stripes += octave * min(power, most) / (power + chance + 1e-20)
        profiles, most = coarser, rise * min(power, most)
    return stripes


def fit(columns: NDArray, pattern: NDArray) -> NDArray:
    """Return how much of the pattern each column has of its own, as (columns, 1)."""
    steps, between = np.diff(columns, axis=0), pattern[1:]
    parts = ordered_map(
        lambda span: _usual_steps(steps[span], between[span]), spans(len(steps), _COLUMNS_AT_ONCE)
    )
    return _stripes(np.hstack(list(parts)))[:, None].astype(np.float32)
