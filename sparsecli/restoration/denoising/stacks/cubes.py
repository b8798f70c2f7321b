"""Restoring similar cubes jointly, as `groups` does with patches."""

from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsecli.imaging.blocks import at_pixels
from sparsecli.kernels.blocks import padded, zeros
from sparsecli.kernels.cubes import BOX, MIDDLE, SIDE, SPAN, restore_cubes
from sparsecli.kernels.ridge import ROW
from sparsecli.records.kinds import Matrix
from sparsecli.runtime.parallel import in_bands

_GROUP_SIZE, _STRIDE = ROW, 4
_ROUNDS, _SHARE = 2, 0.8
_WINDOW = np.einsum("i,j,k->ijk", *[np.kaiser(SIDE, 3.0)] * 3).astype(np.float32).ravel()
# A scene is still below this risk from change, and planes are unrelated above this share.
_STILL, _MOST_OWN, _RAMP = 0.004, 0.7, 0.4
# Cubes are worth their time where they count for more than this.
_LEAST_SHARE = 0.1


def _penalties() -> Matrix:
    """Return costs by which the nearest of equals wins, and no cube wraps around the box."""
    offsets = np.indices((SPAN, SPAN, BOX)) - MIDDLE
    return padded(np.where(offsets[2] > MIDDLE, 1e30, 1e-4 * (1 + np.abs(offsets).sum(axis=0))))


def _corners(length: int, first: int = 0) -> list[int]:
    return sorted({0, *range(first, length - SIDE, _STRIDE), length - SIDE})


def regress(noisy: Matrix, guide: Matrix, wanted: NDArray[np.bool_], first: int = 0) -> Matrix:
    """Denoise (channels, depth, height, width) of σ 1, where it is `wanted`.

    The grid of cubes starts at `first`.
    """
    corners = (_corners(length, first) for length in wanted.shape)
    references = np.stack(np.meshgrid(*corners, indexing="ij"), axis=-1)
    references = references[wanted[*np.moveaxis(references + SIDE // 2, -1, 0)]]
    # A trace of the guide stands in where no group reaches.
    weights, penalties = np.full(guide.shape, 1e-12, np.float32), _penalties()
    sums, bands = guide * weights, references[:, 1] // BOX

    def run(band: int) -> None:
        box, distances, work = zeros(BOX**3 + ROW), zeros(SPAN**2 * BOX), zeros(4, ROW + 1, ROW)
        restore_cubes(
            noisy,
            guide,
            references[bands == band],
            _GROUP_SIZE,
            np.float32(ROW),
            _WINDOW,
            penalties,
            box,
            distances,
            work,
            sums,
            weights,
        )

    in_bands(run, range(bands.max(initial=-1) + 1))
    return np.divide(sums, weights, out=sums)


def refine(noisy: Matrix, guide: Matrix, own: Matrix, unrest: Matrix) -> None:
    """Blend groups into the (depth, channels, height, width) guide, where the scene changes.

    `own` and `unrest` are a `Blend`'s. What is still was averaged further than a group reaches.
    """
    shares = 1 - _STILL / np.maximum(unrest, _STILL)
    shares *= ((_MOST_OWN - own) / _RAMP).clip(0, 1)
    if min(len(guide), *guide.shape[2:]) < SIDE or not shares.any():
        return
    shares = at_pixels(_SHARE * shares, guide.shape)
    wanted = shares > _LEAST_SHARE
    noisy, guide = np.ascontiguousarray(noisy.swapaxes(0, 1)), guide.swapaxes(0, 1)
    for turn in range(_ROUNDS):
        change = regress(noisy, np.ascontiguousarray(guide), wanted, turn * _STRIDE // 2)
        change -= guide
        change *= shares
        guide += change


def reference(noisy: NDArray, guide: NDArray) -> NDArray:
    """Return the mean of the overlapping `Y − 64 (XXᵀ + 64 I)⁻¹ Y` of each group, at a σ of 1.

    X and Y are the centred group in `guide` and in `noisy`, with a cube in each row. This is
    NL-Ridge (Herbreteau and Kervrann, 2022) on the groups of BM4D (Maggioni et al., 2013).
    """
    shape, sums, weights = (SIDE,) * 3, np.zeros(noisy.shape), np.zeros(noisy.shape)
    guides, cubes = (sliding_window_view(each, shape) for each in (guide, noisy))
    places = np.indices(guides.shape[:3]).reshape(3, -1).T
    for corner in product(*map(_corners, noisy.shape)):
        offsets = places - corner + MIDDLE
        near = places[((offsets >= 0) & (offsets < (SPAN, SPAN, SPAN + 1))).all(axis=1)]
        distances = np.sum((guides[*near.T] - guides[corner]) ** 2, axis=(1, 2, 3))
        group = near[np.argsort(distances)[:_GROUP_SIZE]]
        x, y = (each[*group.T].reshape(-1, ROW) for each in (guides, cubes))
        x = x - x.mean(axis=0)
        inverse = ROW * np.linalg.inv(x @ x.T + ROW * np.eye(len(x)))
        weight = _WINDOW / (1 + len(x) - np.trace(inverse))
        for place, cube in zip(group, y - inverse @ (y - y.mean(axis=0)), strict=True):
            window = tuple(slice(start, start + SIDE) for start in place)
            sums[window] += (weight * cube).reshape(shape)
            weights[window] += weight.reshape(shape)
    return sums / weights
