"""The unrolled model knows images in general, and groups know this image's repeats."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.filling import blur
from sparsecli.records.kinds import Dictionary, Matrix
from sparsecli.restoration import groups
from sparsecli.restoration.denoising import unrolled
from sparsecli.restoration.denoising.group import SIZE
from sparsecli.restoration.denoising.method import Job

_LARGEST_SHARE = 0.3
# A mean squared gradient, in σ per pixel, and the width of that mean.
_FLAT_SLOPE, _SLOPE_WIDTH = 0.02, 2


def _share_of_groups(guide: NDArray) -> NDArray:
    """Groups help on edges and patterns. In flat areas they would bring noise back."""
    slopes = blur(np.square(np.gradient(guide)).sum(axis=0), _SLOPE_WIDTH)
    return _LARGEST_SHARE * (1 - _FLAT_SLOPE / np.maximum(slopes, _FLAT_SLOPE))


class Combined(unrolled.Unrolled):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._variances, self._is_white = job.variances, job.noise.is_nearly_white

    def __call__(self, planes: Matrix, levels: Matrix | None) -> Matrix:
        guide = super().__call__(planes, levels)
        # Groups take coarse noise for a pattern, and do not know how few photons crowd.
        if not self._is_white:
            return guide
        share = _share_of_groups(guide[0])
        wanted = (share > 0) & groups.alternate_rows(len(share))
        grouped = groups.regress(planes, guide, SIZE, self._variances, None, wanted, levels)
        return guide + share * (grouped - guide)


def reference(noisy: NDArray, model: Dictionary) -> NDArray:
    """`guide + share · (groups − guide)` on one plane with white noise of σ 1.

    The unrolled result guides the second round of NL-Ridge (Herbreteau and Kervrann, 2022).
    """
    guide = unrolled.reference(noisy[None], model)[0]
    return guide + _share_of_groups(guide) * (groups.reference(noisy, guide, SIZE, 1, 1) - guide)
