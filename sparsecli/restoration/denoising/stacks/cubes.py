"""Restoring similar cubes jointly, as `groups` does with patches."""

from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsecli.kernels.blocks import padded, zeros
from sparsecli.kernels.cubes import BOX, MIDDLE, SIDE, SPAN, restore_cubes
from sparsecli.kernels.ridge import ROW
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.denoising.stacks.runs import Plane
from sparsecli.runtime.parallel import in_bands

_GROUP_SIZE, _STRIDE = ROW, 4
_ROUNDS, _SHARE = 2, 0.6
_WINDOW = np.einsum("i,j,k->ijk", *[np.kaiser(SIDE, 2)] * 3).astype(np.float32).ravel()
# Cubes are worth their time where the joint result counts for more than this.
_LEAST_SHARE = 0.3


def _penalties() -> Matrix:
    """Return costs by which the nearest of equals wins, and no cube wraps around the box."""
    offsets = np.indices((SPAN, SPAN, BOX)) - MIDDLE
    return padded(np.where(offsets[2] > MIDDLE, 1e30, 1e-4 * (1 + np.abs(offsets).sum(axis=0))))


def _corners(length: int) -> list[int]:
    return [*range(0, length - SIDE, _STRIDE), length - SIDE]


def regress(noisy: Matrix, guide: Matrix, wanted: NDArray[np.bool_]) -> Matrix:
    """Denoise (channels, depth, height, width) of σ 1. `wanted` marks the voxels that matter."""
    references = np.stack(np.meshgrid(*map(_corners, wanted.shape), indexing="ij"), axis=-1)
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


def refine(planes: list[Plane]) -> None:
    """Blend groups into the `joint` result of each plane."""
    wanted = np.stack([plane.share > _LEAST_SHARE for plane in planes])
    if min(wanted.shape) < SIDE or not wanted.any():
        return
    noisy = np.stack([plane.noisy - plane.flash for plane in planes], axis=1)
    guide = np.stack([plane.blend - plane.flash for plane in planes], axis=1)
    for _ in range(_ROUNDS):
        guide += _SHARE * (regress(noisy, guide, wanted) - guide)
    for at, plane in enumerate(planes):
        plane.joint += guide[:, at] + plane.flash - plane.blend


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
