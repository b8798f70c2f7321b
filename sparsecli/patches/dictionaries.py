"""Taking dictionaries as people have them, and fitting them to images."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sparsecli.errors import MismatchError, SparsecliError
from sparsecli.imaging.color import directions_to_rgb
from sparsecli.imaging.pixels import require_numbers
from sparsecli.patches.cutting import has_depth, with_depth
from sparsecli.records.kinds import CENTER, Dictionary, Layout, Matrix, Model, Preprocessing
from sparsecli.records.validation import require_in_range, validate


def as_dictionary(atoms: Any, dtype: DTypeLike | None = np.float32) -> Dictionary:
    """Return a checked dictionary. Bare atoms of three or four dimensions state their own layout.

    No `dtype` keeps float64.
    """
    if isinstance(atoms, Model):
        raise SparsecliError(
            f"the dictionary was learned with `method={atoms.method!r}`, "
            f"and serves only to {atoms.task}"
        )
    if isinstance(atoms, Layout) and not isinstance(atoms, Dictionary):
        raise SparsecliError(f"a dictionary is wanted, not {atoms.kind}; make one with learn")
    array = np.asarray(atoms.atoms if isinstance(atoms, Dictionary) else atoms)
    require_numbers(array)
    # A longer last axis is no channels, so the atoms are cubes.
    has_channels = array.ndim == 4 and array.shape[3] <= 4
    if not (2 <= array.ndim <= 4 and array.size) or (has_channels and array.shape[3] in (2, 4)):
        raise SparsecliError(
            "atoms are (n_atoms, n_features), or (n_atoms, height, width) with or without "
            f"three channels, not {array.shape}"
        )
    if not np.isfinite(array).all():
        raise SparsecliError("the atoms hold NaN or infinite values")
    rows = (np.moveaxis(array, 3, 1) if has_channels else array).reshape(len(array), -1)
    real: np.dtype = np.dtype(dtype or (float if rows.dtype == float else np.float32))
    require_in_range(rows, "atoms", np.finfo(real).tiny, np.finfo(real).max, real)
    rows = np.array(rows, real, order="C")
    dictionary = replace(atoms, atoms=rows) if isinstance(atoms, Dictionary) else Dictionary(rows)
    if array.ndim == 2:
        return dictionary
    space = "rgb" if array.shape[3:] == (3,) else "gray"
    shape = array.shape[1:3] if has_channels else array.shape[1:]
    return replace(dictionary, patch_shape=shape, color_space=space)


def as_dictionary_or_model(item: Any, dtype: DTypeLike | None = np.float32) -> Dictionary | Model:
    return validate(item) if isinstance(item, Model) else as_dictionary(item, dtype)


def is_bare(dictionary: Dictionary) -> bool:
    """Return whether it is unknown what the atoms were learned from."""
    return not dictionary.preprocessing.steps and not (dictionary.patch_shape and dictionary.method)


def require_channels(item: Layout | None, channels: int) -> None:
    if item is not None and item.channels not in (1, channels):
        has = "1 channel" if channels == 1 else f"{channels} channels"
        raise MismatchError(
            f"the dictionary is in colour, but the image has {has}; use a grey dictionary"
        )


def for_images(dictionary: Dictionary, channels: int) -> Dictionary:
    """Return it with a patch shape. Bare atoms are taken as square, grey and centred."""
    require_channels(dictionary, channels)
    if is_bare(dictionary):
        dictionary = replace(dictionary, preprocessing=Preprocessing((CENTER,)))
    if dictionary.patch_shape:
        return dictionary
    if (side := math.isqrt(n_features := dictionary.atoms.shape[1])) ** 2 != n_features:
        raise MismatchError(
            f"atoms of {n_features} features are not square patches; "
            "shape them as (n_atoms, height, width) or (n_atoms, height, width, channels)"
        )
    return replace(dictionary, patch_shape=(side, side))


def for_task(task: str, item: Dictionary | Model, needs_model: bool) -> Dictionary | Model:
    """Return a user's dictionary or model, if a method of denoising or inpainting can use it."""
    if has_depth(item.patch_shape):
        raise SparsecliError(f"a dictionary of cubes cannot be used to {task}; learn a flat one")
    if not needs_model:
        return for_images(as_dictionary(item), item.channels)
    if not isinstance(item, Model) or item.task != task:
        purpose = f"; this one is to {item.task}" if isinstance(item, Model) else ""
        raise SparsecliError(
            f"this method needs a model learned with `method='unrolled'` `task={task!r}`{purpose}"
        )
    return item


def as_filters(dictionary: Dictionary) -> Matrix:
    """Return the atoms with any whitening undone, as (n_atoms, channels, depth, height, width)."""
    assert dictionary.patch_shape is not None
    atoms, unwhitening = dictionary.atoms, dictionary.preprocessing.unwhitening
    if unwhitening is not None:
        atoms = (atoms @ unwhitening).astype(atoms.dtype)
    return atoms.reshape(len(atoms), dictionary.channels, *with_depth(dictionary.patch_shape))


def in_pixels(dictionary: Dictionary) -> Matrix:
    """Return what the atoms add to a patch: (n_atoms, channels, area), of length 1 and mean 0."""
    atoms = dictionary.atoms.astype(np.float64)
    if dictionary.preprocessing.unwhitening is not None:
        atoms = atoms @ dictionary.preprocessing.unwhitening
    atoms = atoms.reshape(len(atoms), dictionary.channels, -1)
    atoms = directions_to_rgb(dictionary.color_space) @ atoms
    centred = atoms - atoms.mean(axis=2, keepdims=True)
    norms, before = (np.linalg.norm(each, axis=(1, 2)) for each in (centred, atoms))
    # A constant atom leaves only rounding.
    return (centred / np.where(norms > 1e-5 * before, norms, np.inf)[:, None, None]).astype("f")
