"""The pages of a file as one array with named axes."""

import math
import re

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.io.conversions import to_rgb
from sparsecli.io.image import AXES, Image

_IMAGEJ = {"T": "frames", "Z": "slices", "C": "channels"}


def _page_axes(description: str) -> dict[str, int]:
    """What an ImageJ or OME description says that the pages run along, the slowest axis first."""
    ome = re.search(r'DimensionOrder="XY([TZC]{3})"', description)
    names = {x: f"Size{x}" for x in ome[1][::-1]} if ome else _IMAGEJ
    found = {x: re.search(rf'\b{name}="?(\d+)', description) for x, name in names.items()}
    return {axis: int(size[1]) for axis, size in found.items() if size and int(size[1]) > 1}


def stack_of(image: Image) -> tuple[NDArray, str]:
    """Pages are planes along Z, unless the file says otherwise."""
    pages = [to_rgb(page).pixels for page in image.pages]
    if len({(page.shape, page.dtype) for page in pages}) > 1:
        raise SparsecliError(
            "the pages differ in size or type, so they are no stack to cut cubes from"
        )
    axes = _page_axes(image.pages[0].metadata.get(AXES, ""))
    if math.prod(axes.values()) != len(pages):
        axes = {"Z": len(pages)}
    return np.stack(pages).reshape(*axes.values(), *pages[0].shape), "".join(axes) + "YXS"
