"""Periodic convolution of real (channels, ...) arrays, padded with zeros to a grid.

`irfftn(response * rfftn(values, grid))` is the formula. Here lines that are all zeros or that
nobody reads are left out, and the rest go in pieces that fit the cache, on all threads.
"""

import math
from collections.abc import Sequence
from itertools import count
from typing import Final

import numpy as np
from numpy.typing import NDArray

from sparsecli.runtime.parallel import run_all, spans

_PIECE = 2**17
# With NumPy's usual scaling, float32 takes four times as long.
_NORM: Final = "ortho"


def fast_length(least: int) -> int:
    """Return a multiple of 4 with no prime factor above 5."""
    return next(x for x in count(least + -least % 4, 4) if 30 ** x.bit_length() % x == 0)


def _pieces(array: NDArray, axis: int) -> list[slice]:
    """Lines go through the processor in eights."""
    lines = max(1, _PIECE * array.shape[axis] // array.size)
    return list(spans(array.shape[axis], lines if array.ndim > 3 else lines + -lines % 8))


def _but_first_axis(values: NDArray, grid: Sequence[int]) -> NDArray:
    real = np.result_type(values, np.float32)
    spectrum = np.empty((len(values), *grid[:-1], grid[-1] // 2 + 1), np.result_type(real, 1j))
    spectrum[:, values.shape[1] :] = 0

    def transform(piece: slice) -> None:
        part = values[:, piece]
        rows, own = np.zeros((*part.shape[:-1], grid[-1]), real), spectrum[:, piece]
        rows[..., : part.shape[-1]] = part
        np.fft.rfft(rows, norm=_NORM, out=own[..., : part.shape[-2], :])
        if len(grid) == 3:
            own[..., part.shape[-2] :, :] = 0
            np.fft.fft(own, axis=2, norm=_NORM, out=own)

    run_all(transform, _pieces(spectrum[:, : values.shape[1]], 1))
    return spectrum


def response_of(kernel: NDArray, grid: Sequence[int]) -> NDArray:
    """Return `rfftn(kernel, grid)`."""
    spectrum = _but_first_axis(kernel[None], grid)[0]
    return np.fft.fft(spectrum, axis=0, norm=_NORM) * math.prod(grid) ** 0.5


def filtered(
    values: NDArray, response: NDArray, grid: Sequence[int], shape: Sequence[int]
) -> NDArray:
    """Return the corner of `shape` of the values after a response, in two dimensions or three."""
    spectrum = _but_first_axis(values, grid)
    result = np.empty((len(values), *shape), spectrum.real.dtype)

    def multiply(piece: slice) -> None:
        part = np.fft.fft(spectrum[:, :, piece], axis=1, norm=_NORM)
        part *= response[:, piece]
        np.fft.ifft(part, axis=1, norm=_NORM, out=spectrum[:, :, piece])

    def transform_back(piece: slice) -> None:
        part = spectrum[:, piece]
        if len(grid) == 3:
            part = np.fft.ifft(part, axis=2, norm=_NORM)[:, :, : shape[1]]
        result[:, piece] = np.fft.irfft(part, grid[-1], norm=_NORM)[..., : shape[-1]]

    run_all(multiply, _pieces(spectrum, 2))
    run_all(transform_back, _pieces(spectrum[:, : shape[0]], 1))
    return result
