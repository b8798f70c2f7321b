"""An image's coarser levels, each made from the last, a chunk at a time."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.pixels import to_type
from sparsecli.io.disk import adding_files
from sparsecli.runtime.parallel import run_all, spans


def reduced_shape(shape: tuple[int, ...], factors: NDArray, rounds_up: NDArray) -> tuple[int, ...]:
    sides = np.where(rounds_up, -(-np.array(shape) // factors), np.array(shape) // factors)
    return tuple(sides.clip(1).tolist())


def block_means(values: NDArray, factors: NDArray) -> NDArray:
    """Return the mean of each block's finite values. Those at the far edges may be smaller."""
    known = np.isfinite(values)
    exact = np.promote_types(values.dtype, np.float32)
    sums = np.zeros(-(-np.array(values.shape) // factors), exact)
    counts = np.zeros(sums.shape, exact)
    for start in np.ndindex(*factors):
        part = tuple(slice(at, None, step) for at, step in zip(start, factors, strict=True))
        corner = tuple(map(slice, values[part].shape))
        np.add(sums[corner], values[part], out=sums[corner], where=known[part])
        counts[corner] += known[part]
    with np.errstate(invalid="ignore"):
        return sums / counts


def fill_level(fine: Any, coarse: Any, factors: NDArray) -> None:
    def fill(window: tuple[slice, ...]) -> None:
        seen = (
            slice(x.start * step, x.stop * step)
            for x, step in zip(window, factors.tolist(), strict=True)
        )
        means = to_type(block_means(fine[*seen], factors), coarse.dtype)
        with adding_files():
            coarse[window] = means

    run_all(fill, product(*map(spans, coarse.shape, coarse.chunks)))
