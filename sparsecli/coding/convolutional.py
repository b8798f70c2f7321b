"""Coding whole images with filters. The codes have a row for each place."""

import math
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from sparsecli.errors import SparsecliError
from sparsecli.patches import dictionaries
from sparsecli.patches.cutting import require_patches
from sparsecli.patches.details import View, scale_of
from sparsecli.patches.rasters import Raster
from sparsecli.records.kinds import CENTER, Codes, Dictionary, Matrix, Preprocessing, Source
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.limits import usable_bytes
from sparsecli.runtime.parallel import ordered_map
from sparsecli.solvers.convolutional.choice import choose_lasso
from sparsecli.solvers.convolutional.frame import Frame, Nonzeros
from sparsecli.solvers.convolutional.lasso import ConvolutionalLasso

# Of a nonzero while it is found, in the matrix, and in the file.
_BYTES_PER_NONZERO = 32
# So many windows, of about so many pixels, tell how many nonzeros there will be.
_TRIALS, _TRIAL_PIXELS = 24, 48**2


def encode_whole(
    images: list[Raster], dictionary: Dictionary, options: Mapping[str, Any], highpass: bool | None
) -> Codes:
    """Return the convolutional codes of the images, with all that `decode` needs."""
    suited = dictionaries.for_images(dictionary, dictionary.channels)
    assert suited.patch_shape is not None
    shape, parts = suited.patch_shape, []
    for raster in images:
        dictionaries.require_channels(dictionary, raster.values.shape[-1])
        require_patches(raster.values, shape, "filter")
        parts += raster.parts(suited.channels == 3)
    if highpass is None and dictionaries.is_bare(dictionary):
        # Floats may have been prepared for these filters. Integers cannot have been.
        highpass = images[0].values.dtype.kind != "f"
    if highpass is None:
        highpass = CENTER in dictionary.preprocessing.steps
    filters = dictionaries.as_filters(suited)

    def view_of(part: Raster) -> View:
        return View.of(part, suited.color_space, filters.dtype)

    def prepare(part: Raster) -> tuple[View, Matrix | None]:
        return view_of(part).split(shape) if highpass else (view_of(part), None)

    learned = dictionary.options if dictionary.is_convolutional else {}
    rows = filters.reshape(len(filters), -1)
    solver = choose_lasso(options, learned, rows, lambda: scale_of(map(view_of, parts), shape))
    pixels = sum(part.values[..., 0].size for part in parts)
    if pixels * len(filters) * _BYTES_PER_NONZERO > usable_bytes():
        some = parts[:: math.ceil(len(parts) / _TRIALS)]
        windows = (_windows(prepare(x)[0], filters, _TRIALS // len(some)) for x in some)
        _require_room(solver, filters, list(chain.from_iterable(windows)), pixels)

    def code(part: Raster) -> tuple[csr_array, Matrix | None, float]:
        view, knots = prepare(part)
        progress = listener().progress if len(parts) == 1 else None
        frame, pieces, residual, error, _, converged = solver(
            view.planes, filters, view.known, progress
        )
        del view, residual  # The matrix needs their memory.
        if not converged:
            listener().warn("the codes stopped short of the tolerance; raise `iterations` or `tol`")
        return _as_csr(frame, pieces, len(filters), filters.dtype), knots, error

    matrices, all_knots, errors = zip(*ordered_map(code, parts), strict=True)
    matrix = matrices[0] if len(matrices) == 1 else vstack(matrices, format="csr")
    if not np.isfinite(matrix.data).all():
        raise SparsecliError(f"the codes are too large for {filters.dtype}; rescale the atoms")
    listener().found(lam=solver.lam)
    return Codes(
        matrix,
        dictionary.digest,
        sum(errors) / pixels,
        patch_shape=shape,
        color_space=suited.color_space,
        preprocessing=Preprocessing((CENTER,) if highpass else ()),
        means=np.concatenate([x.reshape(len(x), -1).T for x in all_knots]) if highpass else None,
        sources=tuple(Source(x.values.shape, x.values.dtype.name) for x in images),
        options={"convolutional": True, "from_images": True, "coding": solver.options()},
    )


def _windows(view: View, filters: Matrix, count: int) -> list[View]:
    """Return small windows from all over a view."""
    sides, rng = view.planes.shape[1:], np.random.default_rng(0)
    depth = min(sides[0], 2 * filters.shape[2])
    wanted = np.maximum([depth, *[math.isqrt(_TRIAL_PIXELS // depth)] * 2], filters.shape[2:])
    corners = rng.integers(np.maximum(np.subtract(sides, wanted), 0) + 1, size=(count, 3))
    return [view.crop(*map(slice, corner, corner + wanted)) for corner in corners]


def _require_room(
    solver: ConvolutionalLasso, filters: Matrix, windows: list[View], pixels: int
) -> None:
    """Refuse a λ whose codes, to judge by those of some windows, would not fit in memory."""

    def density(window: View) -> float:
        solution = solver(window.planes, filters, window.known)
        return sum(len(part.weights) for part in solution.parts) / window.planes[0].size

    count = pixels * float(np.mean(list(ordered_map(density, windows))))
    if (size := round(count * _BYTES_PER_NONZERO)) > usable_bytes():
        raise SparsecliError(
            f"at a `lam` of {solver.lam:g} the codes would take about {size:,} bytes, "
            f"but memory and `max_bytes` allow {usable_bytes():,}; raise `lam`"
        )


def _as_csr(frame: Frame, parts: list[Nonzeros], n_atoms: int, dtype: np.dtype) -> csr_array:
    """Return the code as a matrix. Its parts are let go one by one, to save memory."""
    n_places, count = math.prod(frame.places), sum(len(part.weights) for part in parts)
    starts: NDArray = np.zeros(n_places + 1, "i4" if max(count, n_places) < 2**31 else "i8")
    for part in parts:
        corners, counts = np.unique(part.corners, return_counts=True)
        starts[frame.numbers_of(corners) + 1] = counts
    starts.cumsum(out=starts)
    indices, weights = np.empty(count, starts.dtype), np.empty(count, dtype)
    while parts:
        part = parts.pop()
        ranks = np.arange(len(part.corners)) - np.searchsorted(part.corners, part.corners)
        slots = starts[frame.numbers_of(part.corners)] + ranks
        indices[slots], weights[slots] = part.atoms, part.weights
    matrix = csr_array((weights, indices, starts), shape=(n_places, n_atoms))
    matrix.sort_indices()
    return matrix
