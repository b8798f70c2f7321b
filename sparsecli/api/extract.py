import math
from typing import Any, Literal

from numpy.typing import NDArray

from sparsecli.api.common import Images, images_in
from sparsecli.errors import OptionError, require_at_least, verbatim
from sparsecli.imaging.color import canonical
from sparsecli.patches.cutting import PATCH_SIZE, PatchSize, patch_shape_of
from sparsecli.patches.sampling import sample_patches
from sparsecli.records.kinds import Patches
from sparsecli.runtime.parallel import threads

COUNT = 200_000


def extract(
    images: Images,
    patch_size: PatchSize = PATCH_SIZE,
    *,
    stride: int = 1,
    count: int | Literal["all"] = COUNT,
    color_space: str | None = None,
    nodata: float | None = None,
    axes: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Patches:
    """Cut a uniform sample of patches from images, or of cubes from stacks.

    Parameters
    ----------
    images : (height, width) or (height, width, channels) array, or an iterable of them
        They are taken one at a time, so a generator of any length needs bounded memory.
    patch_size : int, tuple or str
        8, (8, 12) or '8x12' is height by width. (4, 8, 8) has a depth first, and needs `axes`.
    stride : int
        Pixels from one patch to the next. The last row and column are always covered.
    count : int or 'all'
        The size of the sample. If there are fewer patches, all are taken.
    color_space : {'gray', 'rgb', 'ycbcr', 'lab', 'xyz'}, optional
        Left out, it is rgb if any image is in colour.
    nodata : float, optional
        The value that marks missing pixels. No patch holds one, nor NaN, nor a masked pixel.
    axes : str, optional
        A letter of T, Z, C, Y, X and S for each axis of the arrays, as in 'ZYX'. Depth runs along
        Z, or else T. Each channel along C is a grey image of its own, and S holds colour samples.
    seed : int
        Picks the sample.
    jobs : int, optional
        Threads. The result does not depend on them.

    Returns
    -------
    Patches
        `.patches` is (n_patches, n_features), float32, with integer pixels divided by their type's
        range. `.positions` has the image and the corner of each.

    Examples
    --------
    >>> sparsecli.extract(np.zeros((20, 30, 3)), 5, count=100).patches.shape
    (100, 75)
    >>> sparsecli.extract(np.zeros((5, 8, 9)), (4, 8, 8), axes="ZYX").positions.tolist()
    [[0, 0, 0, 0], [0, 0, 0, 1], [0, 1, 0, 0], [0, 1, 0, 1]]
    """
    with threads(jobs):
        return sample(
            images, None, True, patch_size, stride, count, color_space, nodata, axes, seed
        )


def sample(
    images: Any,
    mask: NDArray | None,
    whole: bool,
    patch_size: PatchSize = PATCH_SIZE,
    stride: int = 1,
    count: int | Literal["all"] = COUNT,
    color_space: str | None = None,
    nodata: float | None = None,
    axes: str | None = None,
    seed: int = 0,
) -> Patches:
    """Return what `extract` does. Unless they must be `whole`, patches are NaN where missing."""
    if isinstance(count, str) and count != "all":
        raise OptionError(f"`count` must be a number or all, not {verbatim(repr(count))}")
    require_at_least(1, stride=stride, count=None if count == "all" else count)
    shape, space = patch_shape_of(patch_size), color_space and canonical(color_space)
    rasters, most = (
        images_in(images, axes, shape, mask, nodata),
        math.inf if count == "all" else count,
    )
    return sample_patches(rasters, shape, stride, most, space, seed, whole)
