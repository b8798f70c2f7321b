"""An array with named axes as the images, or the stacks, that patches are cut from."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import OptionError, SparsecliError, verbatim
from sparsecli.imaging.pixels import require_numbers

_LETTERS = "TZCYXS"


def split(array: NDArray, axes: str, cubes: bool) -> list[NDArray]:
    """Views of (height, width, samples), or for `cubes` of (depth, height, width, samples).

    Depth runs along Z, or else along T. Each step along any other axis is a view of its own.
    """
    if not (isinstance(axes, str) and set("YX") <= set(axes) <= set(_LETTERS)) or len(
        set(axes)
    ) < len(axes):
        raise OptionError(
            f"`axes` must be Y, X and any of T, Z, C and S, once each, not {verbatim(repr(axes))}"
        )
    if len(axes) != array.ndim or not array.size:
        raise SparsecliError(f"`axes={axes!r}` do not fit an array of {array.shape}")
    require_numbers(array)
    inner = ("T" if "T" in axes and "Z" not in axes else "Z") * cubes + "YXS"
    absent = [each for each in inner if each not in axes]
    order = [*(each for each in axes if each not in inner), *inner]
    ordered = array[(..., *[None] * len(absent))].transpose(
        [[*axes, *absent].index(x) for x in order]
    )
    return [ordered[place] for place in np.ndindex(ordered.shape[: -len(inner)])]


def joined(parts: list[NDArray], axes: str, shape: tuple[int, ...], cubes: bool) -> NDArray:
    """The converse of `split`."""
    whole = np.empty(shape, parts[0].dtype)
    for view, part in zip(split(whole, axes, cubes), parts, strict=True):
        view[...] = part.reshape(view.shape)
    return whole
