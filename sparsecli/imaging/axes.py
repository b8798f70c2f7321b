"""Arrays with named axes: the planes or the stacks that they hold, and which planes go together."""

import math

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import OptionError, SparsecliError, verbatim
from sparsecli.imaging.pixels import require_numbers, type_range

_LETTERS, _DEPTHS = "TZCYXS", "TZ"
_FEWEST_PLANES, _MOST_SAMPLES = 3, 4
# Nobody keeps a stack of planes that are smaller than this.
_LEAST_SIDE = 8
_SAMPLED_ROWS, _OPAQUE_SHARE = 256, 0.25

# The letter and the length of each axis that planes run along, the slowest first.
PlaneAxes = tuple[tuple[str, int], ...]


def are_axes(axes: object) -> bool:
    once_each = isinstance(axes, str) and len(set(axes)) == len(axes)
    return once_each and set("YX") <= set(str(axes)) <= set(_LETTERS)


def require_axes(axes: str) -> None:
    if not are_axes(axes):
        raise OptionError(
            f"`axes` must be Y, X and any of T, Z, C and S, once each, not {verbatim(repr(axes))}"
        )


def misfit(axes: str, shape: tuple[int, ...]) -> SparsecliError:
    return SparsecliError(f"`axes={axes!r}` do not fit an array of {shape}")


def looks_like_stack(shape: tuple[int, ...]) -> bool:
    """Return whether the last axis is too long for channels, which are few or the fewest."""
    return len(shape) == 3 and shape[2] > _MOST_SAMPLES and shape[2] >= min(shape[:2])


def ends_in_alpha(image: NDArray) -> bool:
    """Return whether the last of two or four channels looks like alpha, and no measurement.

    Much of what shows is then quite opaque. Or it is 8-bit RGBA, whose alpha has no noise.
    """
    if image.ndim != 3 or image.shape[2] not in (2, 4) or image.dtype.kind not in "uf":
        return False
    step = max(1, len(image) // _SAMPLED_ROWS)
    last = np.ma.masked_invalid(image[::step, :, -1].astype(float))
    whites = (1, 255) if image.dtype.kind == "f" else (type_range(image.dtype),)
    if not len(shown := last[last.filled(0) > 0]) or last.min() < 0:
        return False
    if shown.max() in whites and np.mean(shown == shown.max()) > _OPAQUE_SHARE:
        return True
    bends = np.abs(np.diff(last, 2))[last.filled(0)[:, 1:-1] > 0].compressed()
    is_rgba = image.dtype == np.uint8 and image.shape[2] == 4
    return bool(is_rgba and bends.size and np.median(bends) <= 1)


def guess_axes(array: NDArray) -> str | None:
    """Return the axes of a 3-D array that is a stack or has alpha, or None for plain channels."""
    shape = array.shape
    if not looks_like_stack(shape) or min(shape[1:]) < _LEAST_SIDE:
        return "YXS" if ends_in_alpha(array) else None
    if shape[0] >= shape[1] != shape[2]:
        raise SparsecliError(
            f"an array of {shape} may be a stack or an image of {shape[2]} channels; "
            "give `axes='ZYX'` or `axes='YXC'`"
        )
    return "ZYX"


def split(array: NDArray, axes: str, cubes: bool = False) -> list[NDArray]:
    """Return views of (height, width, samples), or for `cubes` of (depth, height, width, samples).

    Depth runs along Z, or else along T. Each step along any other axis is a view of its own.
    """
    require_axes(axes)
    if len(axes) != array.ndim or not array.size:
        raise misfit(axes, array.shape)
    require_numbers(array)
    inner = "YXS"
    if cubes:
        inner = "TYXS" if "T" in axes and "Z" not in axes else "ZYXS"
    absent = [each for each in inner if each not in axes]
    order = [*(each for each in axes if each not in inner), *inner]
    ordered = array[(..., *[None] * len(absent))].transpose(
        [[*axes, *absent].index(x) for x in order]
    )
    return [ordered[place] for place in np.ndindex(ordered.shape[: -len(inner)])]


def joined(parts: list[NDArray], axes: str, shape: tuple[int, ...], cubes: bool = False) -> NDArray:
    """Return the array that `split` would cut into these parts."""
    whole = np.empty(shape, parts[0].dtype)
    for view, part in zip(split(whole, axes, cubes), parts, strict=True):
        view[...] = part.reshape(view.shape)
    return whole


def resized(axes: str, shape: tuple[int, ...], plane: NDArray) -> tuple[int, ...]:
    """Return the shape of an array whose planes have become like this one."""
    sides = dict(zip("YXS", np.atleast_3d(plane).shape, strict=True))
    return tuple(sides.get(axis, length) for axis, length in zip(axes, shape, strict=True))


def plane_axes(axes: str, shape: tuple[int, ...]) -> PlaneAxes:
    return tuple(each for each in zip(axes, shape, strict=True) if each[0] not in "YXS")


def count_planes(axes: PlaneAxes) -> int:
    return math.prod(length for _, length in axes)


def is_deep(axes: PlaneAxes) -> bool:
    """Return whether the planes form volumes or movies."""
    return any(axis in _DEPTHS and length >= _FEWEST_PLANES for axis, length in axes)


def each_alone(axes: PlaneAxes) -> NDArray:
    """Return the number of each plane, as (planes, 1, 1)."""
    return np.arange(count_planes(axes)).reshape(-1, 1, 1)


def volumes(axes: PlaneAxes) -> NDArray:
    """Return the planes' numbers as (channels, the first of T and Z, the second or 1)."""
    lengths = [length for _, length in axes]
    deep = [at for at, (axis, length) in enumerate(axes) if axis in _DEPTHS and length > 1]
    numbers = np.arange(math.prod(lengths)).reshape(lengths)
    numbers = np.moveaxis(numbers, deep, range(-len(deep), 0))
    return numbers.reshape(-1, *[*(lengths[at] for at in deep), 1, 1][:2])


def columns(axes: PlaneAxes, letters: str = "ZT") -> NDArray | None:
    """Return the planes' numbers as (runs, length), along the first of the `letters` there is."""
    deep = [at for each in letters for at, (axis, n) in enumerate(axes) if axis == each and n > 1]
    if not deep:
        return None
    lengths = [length for _, length in axes]
    numbers = np.arange(math.prod(lengths)).reshape(lengths)
    return np.moveaxis(numbers, deep[0], -1).reshape(-1, lengths[deep[0]])
