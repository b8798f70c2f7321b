"""The filter step: a scaled gradient with momentum, summed over the nonzeros alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsecli.kernels.filtering import add_windows
from sparsecli.records.kinds import Matrix
from sparsecli.solvers.convolutional.lasso import Solution

_MOMENTUM = 0.8
# The running means reach back over about so many batches.
_MEMORY = 4


def reference(codes: NDArray, residual: NDArray, window: tuple[int, ...]) -> NDArray:
    """Return −∂/∂dₖ of ½‖x − Σₖ dₖ ∗ αₖ‖², which is αₖ correlated with the residual."""
    padded = np.pad(residual, [(0, 0), *((side - 1, side - 1) for side in window)])
    return np.einsum("zyxk,czyxdhw->kcdhw", codes, sliding_window_view(padded, window, (1, 2, 3)))


class Statistics(NamedTuple):
    """For each filter: what `reference` gives, the sum of αₖ², and the number of nonzeros."""

    descent: Matrix
    energy: NDArray
    uses: NDArray

    @classmethod
    def of(cls, solutions: Sequence[Solution], filters: Matrix) -> "Statistics":
        count = len(filters)
        descent = np.zeros((count, filters[0].size), filters.dtype)
        energy, uses = np.zeros((2, count))
        for solution in solutions:
            for part in solution.parts:
                add_windows(solution.residual, solution.frame.taps, *part, descent)
                energy += np.bincount(part.atoms, part.weights.astype(float) ** 2, count)
                uses += np.bincount(part.atoms, minlength=count)
        return cls(descent.reshape(filters.shape), energy, uses)


class Momentum:
    """What the filter step remembers of earlier batches."""

    def __init__(self, filters: Matrix) -> None:
        self.velocity = np.zeros(filters.shape)
        self.energy = np.zeros(len(filters))
        self.uses = np.zeros(len(filters))
        self._count = 0

    def update(self, filters: Matrix, found: Statistics, pixels: int) -> None:
        """Add a step along the unit sphere. It is exact for a filter that never overlaps itself."""
        self._count += 1
        share = 1 / min(self._count, _MEMORY)
        self.energy += share * (found.energy - self.energy)
        self.uses += share * (found.uses / pixels - self.uses)
        outward = np.sum(found.descent * filters, axis=(1, 2, 3, 4), keepdims=True)
        # A batch that barely uses a filter must not throw it far.
        curvature = np.maximum(self.energy, found.energy).reshape(outward.shape)
        step = (found.descent - outward * filters) / np.where(curvature > 0, curvature, 1)
        self.velocity = _MOMENTUM * self.velocity + step
