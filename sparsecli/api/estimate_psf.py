from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sparsecli.api.blurs import Blurs
from sparsecli.api.deblur import check_options
from sparsecli.api.jobs import Job, Stack
from sparsecli.api.planes import Planes
from sparsecli.errors import SparsecliError
from sparsecli.io.image import Page
from sparsecli.restoration.deblurring.finding import Search
from sparsecli.runtime.feedback import Notes, listener, listening


def estimate_psf(
    image: NDArray,
    *,
    kernel_size: int | None = None,
    transfer: str | None = None,
    data_range: float | None = None,
    nodata: float | None = None,
    axes: str | None = None,
    jobs: int | None = None,
) -> NDArray:
    """Estimate the blur that `deblur` would undo.

    Parameters
    ----------
    image : (height, width) or (height, width, channels) array
    kernel_size, transfer, data_range, nodata, axes, jobs : optional
        As in `deblur`.

    Returns
    -------
    (side, side) array
        It sums to 1, and is centred on its mass. Where the blur varies, this is the common part. A
        sharp image gives a single 1, and a warning.

    Examples
    --------
    >>> tiles = np.kron(np.random.default_rng(0).random((8, 8)), np.ones((16, 16)))
    >>> psf = sparsecli.estimate_psf(sparsecli.degrade(tiles, motion=(9, 0)))
    >>> bool(psf[len(psf) // 2].sum() > 0.9)
    True
    """
    search = check_options(Blurs(), kernel_size=kernel_size, transfer=transfer).search
    planes = Planes.of(image, axes, nodata)
    if len(planes.image.pages) > 1:
        raise SparsecliError("the array is a stack; estimate the blur of one plane at a time")
    with listening(notes := Notes()):
        Job(partial(_find, search)).on_array(planes, data_range, jobs)
    for warning in notes.warnings:
        listener().warn(warning)
    kernel = notes.dictionary.kernel
    return np.pad(kernel, [((max(kernel.shape) - side) // 2,) for side in kernel.shape])


def _find(search: Search, stack: Stack) -> Iterator[Page]:
    search.find(stack.volume(), None)
    return iter(stack.pages)
