"""Ways out of a poor optimum: moving filters within their window, and replacing useless ones."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsecli.kernels.filtering import add_windows
from sparsecli.learners.renewal import ALIKE
from sparsecli.records.kinds import Matrix
from sparsecli.solvers.convolutional.lasso import Solution

_SIDES = (2, 3, 4)
# A filter is moved if that brings this share more of its energy into the window.
_WORTH_MOVING = 0.02
# A filter that carries less than this share of the median one's energy counts as unused.
_IDLE = 0.02
# Of so many windows, the strongest becomes a filter.
_DRAWN = 16


def from_windows(
    images: Sequence[Matrix], count: int, window: tuple[int, ...], rng: np.random.Generator
) -> NDArray:
    """Return `count` strong windows of the images."""

    def draw() -> Matrix:
        planes = images[int(rng.integers(len(images)))]
        corner = rng.integers(np.subtract(planes.shape, window) + 1)
        return planes[*map(slice, corner, corner + window)].astype(float)

    windows = [max((draw() for _ in range(_DRAWN)), key=np.linalg.norm) for _ in range(count)]
    return np.reshape(windows, (count, *window))


def recentre(filters: Matrix, solutions: Sequence[Solution], energy: NDArray) -> Matrix:
    """Return the filters, each moved to where its window holds most of the pattern that it codes.

    A filter that has locked on to a pattern off its centre sees only a part of it. The rest is in
    the residual beside it. `energy` is the sum of each filter's squared weights.
    """
    window = filters.shape[1:]
    margins = [0, *(side // 2 for side in window[1:])]
    wide = np.pad(filters, [(0, 0), *((margin, margin) for margin in margins)])
    reach = [np.arange(-x, side + x) for side, x in zip(window, margins, strict=True)]
    sums = np.zeros((len(wide), wide[0].size), wide.dtype)
    for frame, parts, residual, *_ in solutions:
        taps = frame.offsets(*reach)
        for part in parts:
            fits = (part.corners + taps[0] >= 0) & (part.corners + taps[-1] < len(residual))
            add_windows(residual, taps, *(each[fits] for each in part), sums)
    wide += (sums / np.where(energy > 0, energy, 1)[:, None]).reshape(wide.shape)
    moved = filters.copy()
    for pattern, result in zip(wide, moved, strict=True):
        candidates = sliding_window_view(pattern, window)
        held = np.einsum("...cdhw,...cdhw", candidates, candidates)
        if held.max() > (1 + _WORTH_MOVING) * held[*margins]:
            result[...] = candidates[np.unravel_index(held.argmax(), held.shape)]
    return moved


def redundant(filters: Matrix, energy: NDArray) -> NDArray[np.int64]:
    """Return the numbers of the filters that are unused, or much like a more used one, shifted."""
    sides = [2 * side - 1 for side in filters.shape[2:]]
    order = np.argsort(-energy, kind="stable")
    spectra = np.fft.rfftn(filters[order], sides, _SIDES)
    is_redundant = energy[order] <= _IDLE * np.median(energy)
    for rank in range(1, len(order)):
        products = np.sum(spectra[:rank] * spectra[rank].conj(), axis=1, keepdims=True)
        is_redundant[rank] |= np.abs(np.fft.irfftn(products, sides, _SIDES)).max() > ALIKE
    return order[is_redundant]
