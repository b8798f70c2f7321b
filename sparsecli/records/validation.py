"""Checks that the parts of a file agree. Kernels trust them, and do not check their bounds."""

from numbers import Real
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.records.kinds import (
    COLOR_SPACES,
    STEPS,
    Classifier,
    Codes,
    Dictionary,
    Layout,
    Origin,
    Patches,
)

Item = TypeVar("Item", bound=Layout)


def require(holds: object, part: str) -> None:
    if not holds:
        raise SparsecliError(f"the data is damaged or inconsistent: see its {part}")


def require_array(array: NDArray | None, shape: tuple[int | None, ...], part: str) -> NDArray:
    """Finite real numbers in this shape, where None is any length."""
    require(array is not None and array.dtype.kind in "uif" and array.ndim == len(shape), part)
    assert array is not None
    require(all(want in (None, have) for want, have in zip(shape, array.shape, strict=True)), part)
    if array.size and not np.isfinite([array.min(), array.max()]).all():
        raise SparsecliError(f"there are NaN or infinite values in the {part}")
    return array


def _check_layout(item: Layout, n_features: int | None) -> None:
    require(item.color_space in COLOR_SPACES, "color_space")
    if (shape := item.patch_shape) is not None:
        require(
            len(shape) == 2
            and all(isinstance(side, int | np.integer) and side > 0 for side in shape),
            "patch_shape",
        )
        require(n_features in (None, item.channels * shape[0] * shape[1]), "patch_shape")
        n_features = item.channels * shape[0] * shape[1]
    fitted = item.preprocessing
    require(fitted.steps == tuple(step for step in STEPS if step in fitted.steps), "preprocessing")
    for number in (fitted.eta or 0, fitted.eta_factor or 0, fitted.epsilon or 0):
        require(isinstance(number, Real) and 0 <= float(number) < np.inf, "preprocessing")
    for matrix in (fitted.whitening, fitted.unwhitening):
        if matrix is not None or "whiten" in fitted.steps:
            require_array(matrix, (n_features, n_features), "whitening")


def image_sizes(item: Origin) -> list[tuple[int, ...]]:
    """The height and width of each image that `positions` counts."""
    return [
        source.shape[:2]
        for source in item.sources
        for _ in range(1 if source.shape[2] == item.channels else source.shape[2])
    ]


def _check_origin(item: Origin, count: int) -> None:
    for array, shape, part in ((item.means, (item.channels,), "means"), (item.norms, (), "norms")):
        if array is not None:
            require_array(array, (count, *shape), part)
    for source in item.sources:
        require(
            len(source.shape) == 3 and min(source.shape) > 0 and source.shape[2] < 2**16, "sources"
        )
        require(np.dtype(source.dtype).kind in "buif", "sources")
    if item.positions is not None:
        require(
            require_array(item.positions, (count, 3), "positions").dtype.kind in "ui", "positions"
        )
    if item.sources:
        require(item.positions is not None and item.patch_shape, "positions")
        positions, sizes = np.asarray(item.positions), np.array(image_sizes(item))
        require(
            positions.min(initial=0) >= 0 and positions[:, 0].max(initial=0) < len(sizes),
            "positions",
        )
        last = (sizes - item.patch_shape).astype(np.int32)
        require((positions[:, 1:] <= last[positions[:, 0]]).all(), "positions")


def validate(item: Item) -> Item:
    n_features = None
    if isinstance(item, Patches):
        count, n_features = require_array(item.patches, (None, None), "patches").shape
    elif isinstance(item, Codes):
        count = item.matrix.shape[0]
        require_array(item.matrix.data, (None,), "codes")
    elif isinstance(item, Dictionary | Classifier):
        count, n_features = require_array(item.atoms, (None, None), "atoms").shape
        require(item.atoms.size, "atoms")
    _check_layout(item, n_features)
    if isinstance(item, Origin):
        _check_origin(item, count)
    if isinstance(item, Dictionary):
        require(isinstance(coding := item.options.get("coding", {}), dict), "options")
        for key, value in coding.items():
            require(isinstance(value, str if key == "solver" else Real), "options")
        require(isinstance(item.method or "", str), "options")
        for array, length, part in (
            (item.objective, None, "objective"),
            (item.usage, count, "usage"),
        ):
            if array is not None:
                require_array(array, (length,), part)
    return item
