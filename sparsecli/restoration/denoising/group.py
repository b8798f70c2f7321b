"""Denoising by rebuilding similar patches from one another. It has no training."""

from functools import partial

from numpy.typing import NDArray

from sparsecli.noise.description import Noise
from sparsecli.records.kinds import Matrix
from sparsecli.restoration import groups
from sparsecli.restoration.priors import PatchPrior

FIRST_SIZE, SIZE = 16, 60
# A noisy guide already holds the ridge that a clean one needs added. This much more steadies it.
_FIRST_RIDGE = 0.15


class Group(PatchPrior):
    def denoise(self, colours: Matrix, levels: Matrix, noise: Noise) -> Matrix:
        regress, variances = partial(groups.regress, colours, levels=levels), noise.colour_variances
        first = regress(
            colours, FIRST_SIZE, _FIRST_RIDGE * variances, (1 + _FIRST_RIDGE) * variances
        )
        return regress(first, SIZE, variances)


def reference(noisy: NDArray) -> NDArray:
    """Return NL-Ridge (Herbreteau and Kervrann, 2022) of one plane with noise of σ 1.

    Two rounds of `Y − gain · (XXᵀ + ridge · I)⁻¹ Y` on groups: X is first noisy, then the result.
    """
    first = groups.reference(noisy, noisy, FIRST_SIZE, _FIRST_RIDGE, 1 + _FIRST_RIDGE)
    return groups.reference(noisy, first, SIZE, 1, 1)
