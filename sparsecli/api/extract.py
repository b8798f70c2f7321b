import math
from typing import Literal

from sparsecli.api.common import Images, each_image
from sparsecli.errors import OptionError, require_at_least, verbatim
from sparsecli.imaging.color import canonical
from sparsecli.patches.cutting import PATCH_SIZE, PatchSize, patch_shape_of
from sparsecli.patches.sampling import sample_patches
from sparsecli.records.kinds import Patches
from sparsecli.runtime.parallel import threads


def extract(
    images: Images,
    patch_size: PatchSize = PATCH_SIZE,
    *,
    stride: int = 1,
    count: int | Literal["all"] = 200_000,
    color_space: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Patches:
    """Cut a uniform sample of `count` patches from an image, or from an iterable of images.

    Images are taken one at a time, so a generator of any length needs bounded memory. Integer
    pixels are divided by their type's range. `color_space` is gray, rgb, ycbcr, lab or xyz; left
    out, it is rgb if any image is in colour.
    """
    if isinstance(count, str) and count != "all":
        raise OptionError(f"`count` must be a number or all, not {verbatim(repr(count))}")
    require_at_least(1, stride=stride, count=None if count == "all" else count)
    shape, space = patch_shape_of(patch_size), color_space and canonical(color_space)
    with threads(jobs):
        most = math.inf if count == "all" else count
        return sample_patches(each_image(images), shape, stride, most, space, seed)
