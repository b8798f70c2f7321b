"""A plane on its way through the stages."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.records.kinds import Matrix
from sparsecli.restoration.denoising.pipeline import Pipeline


@dataclass(eq=False)
class Plane:
    """Images are (channels, height, width) in opponent colours and in units of the stack's σ.

    `alone` is the plane denoised by itself, and `joint` with its neighbours, which counts for a
    `share` of the result. A plane with no `pipeline` has noise unlike the stack's, or none: it is
    finished already, as `pixels`, and is of no help to the others.
    """

    pixels: NDArray
    pipeline: Pipeline | None
    noisy: Matrix
    levels: Matrix | None
    alone: Matrix
    joint: Matrix
    share: Matrix
    # What the runs that it is in have added to `joint` and `share` weighs this much.
    weight: float = 0.0
    # How far the scene has moved since the stack's first plane, in rows and columns.
    shift: tuple[int, int] = (0, 0)
    # What lasts for this plane only is kept out of the runs, which would spread it.
    flash: Matrix | float = 0.0
    flash_alone: Matrix | float = 0.0

    @property
    def variances(self) -> Matrix:
        return np.ones_like(self.share) if self.levels is None else self.levels**2

    @property
    def blend(self) -> Matrix:
        return self.alone + self.share * (self.joint - self.alone)
