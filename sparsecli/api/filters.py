"""The part of `learn` that finds convolutional filters."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from sparsecli.errors import MismatchError, OptionError
from sparsecli.imaging.color import canonical
from sparsecli.imaging.dct import overcomplete_dct
from sparsecli.learners.convolutional import Convolutional
from sparsecli.learners.convolutional.crops import sample_crops
from sparsecli.learners.convolutional.renewal import from_windows
from sparsecli.patches import dictionaries
from sparsecli.patches.cutting import PATCH_SIZE, Shape, patch_shape_of, with_depth
from sparsecli.patches.details import Scale
from sparsecli.patches.rasters import Raster
from sparsecli.records.kinds import CENTER, Dictionary, Model, Preprocessing
from sparsecli.records.validation import require_in_range
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.options import given
from sparsecli.solvers.convolutional.choice import choose_lasso
from sparsecli.solvers.penalties import n_atoms_in

_FILTERS = 64


def _layout(cutting: Mapping[str, Any], earlier: Dictionary | None) -> tuple[Shape, str | None]:
    """Return the filters' shape and colour space, which must be those of any earlier ones."""
    shape = patch_shape_of(cutting.get("patch_size", PATCH_SIZE))
    space = canonical(cutting["color_space"]) if "color_space" in cutting else None
    if earlier is None:
        return shape, space
    assert earlier.patch_shape is not None
    resized = "patch_size" in cutting and shape != earlier.patch_shape
    if resized or space not in (None, earlier.color_space):
        raise MismatchError("`init` has another `patch_size` or `color_space`; leave those out")
    return earlier.patch_shape, earlier.color_space


def learn_filters(
    learner: Convolutional,
    images: Callable[[Shape], Iterable[Raster]],
    cutting: Mapping[str, Any],
    coding: Mapping[str, Any],
    n_atoms: int | None,
    start: Dictionary | Model | str,
    highpass: bool | None,
    dtype: np.dtype,
    seed: int,
) -> Dictionary:
    """Return a convolutional dictionary. `images` yields them for filters of a given shape."""
    earlier = None
    if not isinstance(start, str):
        earlier = dictionaries.for_images(dictionaries.as_dictionary(start, dtype), start.channels)
    learned = earlier.options if earlier and earlier.is_convolutional else {}
    if earlier and n_atoms not in (None, len(earlier.atoms)):
        raise OptionError(f"`init` has {len(earlier.atoms)} atoms, so `n_atoms` cannot differ")
    n_atoms = len(earlier.atoms) if earlier else n_atoms or n_atoms_in(coding) or _FILTERS
    if highpass is None:
        highpass = not (earlier and learned) or CENTER in earlier.preprocessing.steps
    shape, space = _layout(cutting, earlier)
    unit_filters = np.ones((n_atoms, 1))
    choose_lasso(coding, learned, unit_filters, lambda: Scale(1, 1))  # Refuse before any work.
    rng = np.random.default_rng(seed)
    crops, scale = sample_crops(images(shape), shape, space, highpass, dtype, rng)
    most = float(np.finfo(dtype).max) ** (1 / 3)
    require_in_range(np.array(scale.contrast), "images", 1 / most, most, dtype)
    solver = choose_lasso(coding, learned, unit_filters, lambda: scale)
    window = (len(crops[0].planes), *with_depth(shape))
    if earlier:
        first = dictionaries.as_filters(earlier)
    elif start == "dct":
        first = overcomplete_dct((shape[-2], shape[-1]), n_atoms, window[0] * window[1])
        first = first.reshape(-1, *window)
    else:
        first = from_windows([crop.planes for crop in crops], n_atoms, window, rng)
    filters, objective, usage = learner(crops, first, solver, rng, is_fresh=not earlier)
    if scale.contrast and not usage.any():
        listener().warn("every code was zero, so nothing was learned; try a lower `lam`")
    history = [earlier.objective] if earlier and learned and earlier.objective is not None else []
    return Dictionary(
        filters.reshape(n_atoms, -1),
        np.concatenate([*history, objective]),
        usage,
        patch_shape=shape,
        color_space=space or ("gray" if window[0] == 1 else "rgb"),
        preprocessing=Preprocessing((CENTER,) if highpass else ()),
        options={
            "method": "convolutional",
            **given(**asdict(learner)),
            "seed": int(seed),
            "init": earlier.digest if earlier else start,
            "coding": solver.options(),
            **scale._asdict(),
        },
    )
