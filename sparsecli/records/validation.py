"""Checks that the parts of a file agree. Kernels trust them, and do not check their bounds."""

import math
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparsecli.errors import SparsecliError
from sparsecli.records.kinds import (
    COLOR_SPACES,
    STEPS,
    WHITEN,
    Classifier,
    Codes,
    Dictionary,
    Layout,
    Model,
    Origin,
    Patches,
)

Item = TypeVar("Item", bound=Layout)


def require(holds: object, part: str) -> None:
    if not holds:
        raise SparsecliError(f"the data is damaged or inconsistent: see its {part}")


def require_array(array: NDArray | None, shape: tuple[int | None, ...], part: str) -> NDArray:
    """Return the array, if it has finite real numbers in this shape. None is any length."""
    require(array is not None and array.dtype.kind in "uif" and array.ndim == len(shape), part)
    assert array is not None
    require(all(want in (None, have) for want, have in zip(shape, array.shape, strict=True)), part)
    if array.size and not np.isfinite([array.min(), array.max()]).all():
        raise SparsecliError(f"there are NaN or infinite values in the {part}")
    return array


def require_in_range(array: NDArray, part: str, least: Any, most: Any, dtype: DTypeLike) -> None:
    """Unless it is blank, the array's largest magnitude must lie between the two."""
    peak = max(float(array.max(initial=0)), -float(array.min(initial=0)))
    if peak and not float(least) <= peak <= float(most):
        way_out = "" if np.dtype(dtype) == float else ", or give `dtype='float64'`"
        raise SparsecliError(
            f"the {part} reach {peak:.2g}, which is too {'large' if peak > 1 else 'small'} for "
            f"{np.dtype(dtype)}; rescale them{way_out}"
        )


def _check_layout(item: Layout, n_features: int | None) -> None:
    require(item.color_space in COLOR_SPACES, "color_space")
    if (shape := item.patch_shape) is not None:
        require(
            len(shape) in (2, 3)
            and all(isinstance(side, int | np.integer) and side > 0 for side in shape),
            "patch_shape",
        )
        require(n_features in (None, item.channels * math.prod(shape)), "patch_shape")
        n_features = item.channels * math.prod(shape)
    fitted = item.preprocessing
    require(fitted.steps == tuple(step for step in STEPS if step in fitted.steps), "preprocessing")
    for number in (fitted.eta or 0, fitted.eta_factor or 0, fitted.epsilon or 0):
        require(isinstance(number, Real) and 0 <= float(number) < np.inf, "preprocessing")
    for matrix in (fitted.whitening, fitted.unwhitening):
        if matrix is not None or WHITEN in fitted.steps:
            require_array(matrix, (n_features, n_features), "whitening")


def image_sizes(item: Origin) -> list[tuple[int, ...]]:
    """Return the sides of each image that `positions` counts."""
    return [
        source.shape[:-1]
        for source in item.sources
        for _ in range(1 if source.shape[-1] == item.channels else source.shape[-1])
    ]


def _check_origin(item: Origin, count: int | None) -> None:
    """`count` is the number of patches. Convolutional codes have none."""
    for array, shape, part in ((item.means, (item.channels,), "means"), (item.norms, (), "norms")):
        if array is not None:
            require_array(array, (count, *shape), part)
    numbers = 1 + len(item.patch_shape or "YX")
    for source in item.sources:
        sides = source.shape
        require(len(sides) == numbers and min(sides) > 0 and sides[-1] < 2**16, "sources")
        require(np.dtype(source.dtype).kind in "buif", "sources")
    if item.positions is not None:
        require(
            require_array(item.positions, (count, numbers), "positions").dtype.kind in "ui",
            "positions",
        )
    if count is None:
        require(item.sources and item.patch_shape, "sources")
    elif item.sources:
        require(item.positions is not None and item.patch_shape, "positions")
        positions, sizes = np.asarray(item.positions), np.array(image_sizes(item))
        require(
            positions.min(initial=0) >= 0 and positions[:, 0].max(initial=0) < len(sizes),
            "positions",
        )
        last = (sizes - item.patch_shape).astype(np.int32)
        require((positions[:, 1:] <= last[positions[:, 0]]).all(), "positions")


def _check_matrix(matrix: Any) -> int:
    """Return the number of rows. SciPy's full check would sort and prune the caller's arrays."""
    require(matrix.ndim == 2, "codes")
    (count, n_atoms), starts, indices = matrix.shape, matrix.indptr, matrix.indices
    require_array(matrix.data, indices.shape, "codes")
    require(starts.shape == (count + 1,) and starts[0] == 0 and starts[-1] <= len(indices), "codes")
    require((np.diff(starts) >= 0).all(), "codes")
    require(not len(indices) or 0 <= indices.min() <= indices.max() < n_atoms, "codes")
    return count


def _check_coding(coding: Any) -> None:
    """Check for a solver's name, and numbers. A penalty's setting may be a list of them."""
    require(isinstance(coding, dict), "options")
    for key, value in coding.items():
        parts = value if isinstance(value, list) else [value]
        require(
            all(isinstance(each, str if key == "solver" else Real) for each in parts), "options"
        )


def validate(item: Item) -> Item:
    n_features = None
    if isinstance(item, Patches):
        count, n_features = require_array(item.patches, (None, None), "patches").shape
    elif isinstance(item, Codes):
        count = _check_matrix(item.matrix)
    elif isinstance(item, Dictionary | Model | Classifier):
        count, n_features = require_array(item.atoms, (None, None), "atoms").shape
        require(item.atoms.size, "atoms")
    _check_layout(item, n_features)
    if isinstance(item, Origin):
        _check_origin(item, None if isinstance(item, Codes) and item.is_convolutional else count)
    if isinstance(item, Model):
        require(item.task in ("denoise", "inpaint", "upscale"), "options")
        require(item.color_space in ("gray", "rgb") and item.patch_shape, "color_space")
        if item.objective is not None:
            require_array(item.objective, (None,), "objective")
    if isinstance(item, Dictionary):
        _check_coding(item.options.get("coding", {}))
        require(isinstance(item.method or "", str), "options")
        for key in ("contrast", "brightness"):
            require(isinstance(item.options.get(key, 0), Real), "options")
        for array, length, part in (
            (item.objective, None, "objective"),
            (item.held_out, None, "held_out"),
            (item.usage, count, "usage"),
        ):
            if array is not None:
                require_array(array, (length,), part)
    return item
