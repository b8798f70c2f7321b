from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparsecli.api.common import as_patches, float_type, images_in, is_image
from sparsecli.errors import OptionError, SparsecliError, require_at_least
from sparsecli.imaging.color import canonical
from sparsecli.imaging.pixels import type_range
from sparsecli.patches.cutting import (
    PATCH_SIZE,
    Grid,
    PatchSize,
    has_depth,
    patch_shape_of,
    require_patches,
)
from sparsecli.patches.matching import bring_to, require_same_layout
from sparsecli.patches.of_image import ImagePatches
from sparsecli.patches.preprocessing import extend_plan
from sparsecli.patches.rasters import Raster
from sparsecli.patches.sampling import parts_in
from sparsecli.records.kinds import (
    NORMALIZE,
    USUAL_STEPS,
    WHITEN,
    Dictionary,
    Layout,
    Patches,
    Preprocessing,
)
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
    nodata: float | None = None,
    dtype: DTypeLike | None = None,
    jobs: int | None = None,
) -> Any:
    """Centre, normalise and whiten patches, in that order. The default is the first two.

    Parameters
    ----------
    data : Patches, (n_patches, n_features) array, or (height, width, channels) image
        Steps that `Patches` have had already are not done again.
    center : bool
        Subtract each patch's own mean, channel by channel.
    normalize : bool
        Divide each patch by its norm, or by the floor η if that is more.
    whiten : bool
        Give every direction the same variance.
    eta_factor : float, optional
        η as a share of the mean norm. The default is 0.2.
    epsilon : float, optional
        Whitening drops directions of a smaller deviation. The default is 1e-5 of the largest.
    like : Patches or Dictionary, optional
        Reuse its steps, its η and its whitening.
    patch_size, stride, color_space : optional
        For an image, as in `extract`.
    nodata : float, optional
        The value that marks an image's missing pixels. They have no effect, and come out as NaN.
    dtype : {'float32', 'float64'}, optional
        Of the result. The default is float32.
    jobs : int, optional
        Threads. The result does not depend on them.

    Returns
    -------
    Patches or array
        Of the kind that was given. In an image every patch is processed, and they are averaged.

    Examples
    --------
    >>> sparsecli.preprocess(np.array([[4, 4, 6, 6]])).tolist()
    [[-0.5, -0.5, 0.5, 0.5]]
    """
    steps = given(center=center, normalize=normalize, whiten=whiten)
    real = float_type(dtype)
    plan = _make_plan(tuple(steps), eta_factor, epsilon, like)
    with threads(jobs):
        if is_image(data):

            def process(raster: Raster) -> NDArray:
                whole = raster.filled()
                source = _image_patches(whole, plan, like, patch_size, stride, color_space, real)
                return _with_gaps(source.fit().average(), raster)

            results = list(map(process, images_in(data, nodata=nodata)))
            if len(results) > 1:
                results = [np.stack(results)[..., 0]]
            return np.ma.masked_invalid(results[0]) if np.ma.isMaskedArray(data) else results[0]
        cutting = given(patch_size=patch_size, stride=stride, color_space=color_space)
        refuse(cutting | given(nodata=nodata), "on patches")
        patches = as_patches(data)
        if like is None:
            plan = extend_plan(patches.preprocessing, plan)
        else:
            require_same_layout(patches, patches.patches.shape[1], like)
        result = bring_to(patches, plan, real)
        rows = result.patches.astype(real, copy=False)
        return replace(result, patches=rows) if isinstance(data, Patches) else rows


def _with_gaps(values: NDArray, raster: Raster) -> NDArray:
    """Return an image's result with NaN where it is missing, and with its alpha from 0 to 1."""
    if raster.missing is not None:
        values[raster.missing if raster.missing.shape == values.shape else raster.holes] = np.nan
    if (alpha := raster.alpha) is None:
        return values
    values[alpha == 0] = 0
    return np.dstack([values, (alpha / type_range(alpha.dtype)).astype(values.dtype)])


def as_example(like: object) -> Patches | Dictionary:
    """Return `like`, if it has preprocessing to copy."""
    if not isinstance(like, Patches | Dictionary) or not like.preprocessing.steps:
        raise SparsecliError("`like` needs preprocessed patches, or a dictionary of such")
    return like


def _make_plan(
    chosen: tuple[str, ...], eta_factor: float | None, epsilon: float | None, like: Any
) -> Preprocessing:
    """Return the steps and the settings that the options ask for."""
    require_at_least(0, eta_factor=eta_factor, epsilon=epsilon)
    if like is not None:
        refuse(given(eta_factor=eta_factor, epsilon=epsilon), "with `like`")
        if chosen not in (as_example(like).preprocessing.steps, ()):
            raise OptionError(f"`like` has other steps ({like.preprocessing}); leave the steps out")
        return like.preprocessing
    steps = chosen or USUAL_STEPS
    if NORMALIZE not in steps:
        refuse(given(eta_factor=eta_factor), "without `normalize`")
    if WHITEN not in steps:
        refuse(given(epsilon=epsilon), "without `whiten`")
    return Preprocessing(steps, eta_factor=eta_factor, epsilon=epsilon)


def _image_patches(
    raster: Raster,
    plan: Preprocessing,
    like: Patches | Dictionary | None,
    size: PatchSize | None,
    stride: int | None,
    space: str | None,
    dtype: np.dtype,
) -> ImagePatches:
    if like is not None:
        size, space = size or like.patch_shape, space or like.color_space
    image = raster.values
    shape = patch_shape_of(PATCH_SIZE if size is None else size)
    if has_depth(shape):
        raise OptionError("a `patch_size` with a depth is for patches; extract the cubes first")
    space = canonical(space or ("rgb" if image.shape[2] == 3 else "gray"))
    require_patches(image, shape)
    if stride is None:
        stride = 1
    if stride > min(shape):
        raise OptionError("a `stride` larger than the patches would leave gaps in the image")
    grid = Grid.over(image.shape, shape, stride)
    source = ImagePatches(parts_in(raster, space), grid, space, plan, dtype)
    if like is not None:
        layout = Layout(patch_shape=shape, color_space=space)
        require_same_layout(layout, source.channels * shape[0] * shape[1], like)
    return source
