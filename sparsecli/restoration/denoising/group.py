"""Denoising by rebuilding similar patches from one another. It has no training."""

from functools import partial

from numpy.typing import NDArray

from sparsecli.records.kinds import Matrix
from sparsecli.restoration import groups
from sparsecli.restoration.denoising.method import Job, Method

FIRST_SIZE, SIZE = 16, 60
# A noisy guide already holds the ridge that a clean one needs added. This much more steadies it.
_FIRST_RIDGE = 0.15


class Group(Method):
    takes = None

    def __init__(self, job: Job) -> None:
        self._variances = job.variances

    def __call__(self, planes: Matrix, levels: Matrix | None) -> Matrix:
        regress, variances = partial(groups.regress, planes, levels=levels), self._variances
        first = regress(
            planes, FIRST_SIZE, _FIRST_RIDGE * variances, (1 + _FIRST_RIDGE) * variances
        )
        return regress(first, SIZE, variances)


def reference(noisy: NDArray) -> NDArray:
    """NL-Ridge (Herbreteau and Kervrann, 2022) on one plane with noise of σ 1.

    Two rounds of `Y − gain · (XXᵀ + ridge · I)⁻¹ Y` on groups: X is first noisy, then the result.
    """
    first = groups.reference(noisy, noisy, FIRST_SIZE, _FIRST_RIDGE, 1 + _FIRST_RIDGE)
    return groups.reference(noisy, first, SIZE, 1, 1)
