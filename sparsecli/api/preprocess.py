from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.api.common import as_patches, is_image
from sparsecli.errors import OptionError, SparsecliError, require_at_least
from sparsecli.imaging.color import canonical
from sparsecli.imaging.pixels import as_image
from sparsecli.patches.cutting import PATCH_SIZE, Grid, PatchSize, patch_shape_of, require_patches
from sparsecli.patches.matching import bring_to, require_same_layout
from sparsecli.patches.of_image import ImagePatches
from sparsecli.patches.sampling import parts_in
from sparsecli.records.kinds import STEPS, Dictionary, Layout, Patches, Preprocessing
from sparsecli.runtime.options import given, refuse
from sparsecli.runtime.parallel import threads


def preprocess(
    data: Patches | NDArray,
    *,
    center: bool = False,
    normalize: bool = False,
    whiten: bool = False,
    eta_factor: float | None = None,
    epsilon: float | None = None,
    like: Patches | Dictionary | None = None,
    patch_size: PatchSize | None = None,
    stride: int | None = None,
    color_space: str | None = None,
    jobs: int | None = None,
) -> Any:
    """Centre, normalise and whiten patches, in that order. None chosen: the first two.

    `like` gives the steps, the floor η and the whitening of other patches or of a dictionary.
    A bare 2-D array is patches, and comes back bare. A (height, width, channels) array is an
    image: every patch is processed, and their average comes back as float32.
    """
    plan = _plan(
        given(center=center, normalize=normalize, whiten=whiten), eta_factor, epsilon, like
    )
    with threads(jobs):
        if is_image(data):
            if like is not None:
                patch_size = patch_size or like.patch_shape
                color_space = color_space or like.color_space
            return _of_image(as_image(data), plan, like, patch_size, stride, color_space)
        refuse(given(patch_size=patch_size, stride=stride, color_space=color_space), "on patches")
        patches = as_patches(data)
        if like is None:
            plan = _after(patches.preprocessing, plan)
        else:
            require_same_layout(patches, patches.patches.shape[1], like)
        result = bring_to(patches, plan)
        return result if isinstance(data, Patches) else result.patches


def as_example(like: object) -> Patches | Dictionary:
    if not isinstance(like, Patches | Dictionary) or not like.preprocessing.steps:
        raise SparsecliError("`like` needs preprocessed patches, or a dictionary of such")
    return like


def _plan(
    chosen: dict[str, Any], eta_factor: float | None, epsilon: float | None, like: Any
) -> Preprocessing:
    require_at_least(0, eta_factor=eta_factor, epsilon=epsilon)
    if like is not None:
        refuse(given(eta_factor=eta_factor, epsilon=epsilon), "with `like`")
        if tuple(chosen) not in (as_example(like).preprocessing.steps, ()):
            raise OptionError(f"`like` has other steps ({like.preprocessing}); leave the steps out")
        return like.preprocessing
    steps = tuple(chosen) or STEPS[:2]
    if "normalize" not in steps:
        refuse(given(eta_factor=eta_factor), "without `normalize`")
    if "whiten" not in steps:
        refuse(given(epsilon=epsilon), "without `whiten`")
    return Preprocessing(steps, eta_factor=eta_factor, epsilon=epsilon)


def _after(done: Preprocessing, plan: Preprocessing) -> Preprocessing:
    """Steps that were done already are kept, and not done again."""
    settings = given(eta_factor=plan.eta_factor, epsilon=plan.epsilon)
    refuse((key for key in settings if getattr(done, key) is not None), "once its step is done")
    steps = tuple(step for step in STEPS if step in done.steps + plan.steps)
    return replace(done, steps=steps, **settings)


def _of_image(
    image: NDArray, plan: Preprocessing, like: Patches | Dictionary | None,
    patch_size: PatchSize | None, stride: int | None, space: str | None,
) -> NDArray:  # fmt: skip
    from sparsecli.patches.averaging import (
        Canvas,  # Only images need Numba, which is slow to import.
    )

    shape = patch_shape_of(PATCH_SIZE if patch_size is None else patch_size)
    space = canonical(space or ("rgb" if image.shape[2] == 3 else "gray"))
    require_patches(image, shape)
    if (stride := 1 if stride is None else stride) > min(shape):
        raise OptionError("a `stride` larger than the patches would leave gaps in the image")
    source = ImagePatches(
        parts_in(image, space), Grid.over(image.shape, shape, stride), space, plan
    )
    if like is not None:
        layout = Layout(patch_shape=shape, color_space=space)
        require_same_layout(layout, source.channels * shape[0] * shape[1], like)
    source = source.fitted()

    def average(part: NDArray) -> NDArray:
        canvas = Canvas((source.channels, *image.shape[:2]), shape)
        process = partial(source.processed, part)
        canvas.add_grid(source.grid, lambda corners: process(corners).patches)
        return canvas.finish()

    first, *others = map(average, source.parts)
    return np.moveaxis(np.concatenate([first, *others]) if others else first, 0, -1)
