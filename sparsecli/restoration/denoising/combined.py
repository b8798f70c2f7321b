"""The unrolled model knows images in general, and groups know this image's repeats."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.color import from_opponent, to_opponent
from sparsecli.imaging.filters import blur
from sparsecli.records.kinds import Matrix
from sparsecli.restoration import groups
from sparsecli.restoration.denoising.group import SIZE
from sparsecli.restoration.priors import LocalNoise, Prior

_LARGEST_SHARE = 0.4
# A mean squared gradient, in σ per pixel, and the width of that mean.
_FLAT_SLOPE, _SLOPE_WIDTH = 0.02, 2


def _share_of_groups(guide: NDArray) -> NDArray:
    """Return none for flat areas, where groups would bring noise back."""
    slopes = blur(np.square(np.gradient(guide)).sum(axis=0), _SLOPE_WIDTH)
    return _LARGEST_SHARE * (1 - _FLAT_SLOPE / np.maximum(slopes, _FLAT_SLOPE))


@dataclass(frozen=True)
class Combined:
    model: Prior

    def __call__(self, planes: Matrix, noise: LocalNoise) -> Matrix:
        clean = self.model(planes, noise)
        # Groups take coarse noise for a pattern, and do not know how few photons crowd.
        if not noise.description.is_plain or min(planes.shape[1:]) < groups.PATCH_SIDE:
            return clean
        noisy, guide = to_opponent(planes), to_opponent(clean)
        share = _share_of_groups(guide[0])
        wanted = (share > 0) & groups.alternate_rows(len(share))
        variances = noise.description.colour_variances
        grouped = groups.regress(noisy, guide, SIZE, variances, None, wanted, noise.levels)
        return clean + from_opponent(share * (grouped - guide))


def reference(noisy: NDArray, guide: NDArray) -> NDArray:
    """Return `guide + share · (groups − guide)` for one plane with white noise of σ 1.

    The unrolled result guides the second round of NL-Ridge (Herbreteau and Kervrann, 2022).
    """
    return guide + _share_of_groups(guide) * (groups.reference(noisy, guide, SIZE, 1, 1) - guide)
