"""Online learning of convolutional filters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import require_at_least
from sparsecli.learners.alternation import Learned
from sparsecli.learners.convolutional.renewal import from_windows, recentre, redundant
from sparsecli.learners.convolutional.step import Momentum, Statistics
from sparsecli.learners.renewal import unit_atoms
from sparsecli.patches.details import View
from sparsecli.records.kinds import Matrix
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.parallel import ordered_map
from sparsecli.solvers.convolutional.lasso import ConvolutionalLasso, Solution

_PIXELS_PER_BATCH = 50_000
# Rough codes point the filters the same way.
_TOL, _ROUNDS = 0.2, 6
# In this share of the iterations, λ falls to its value and filters may be moved or replaced.
_SEARCH, _BETWEEN_RENEWALS = 0.6, 10


def _code(solver: ConvolutionalLasso, filters: Matrix, crop: View) -> Solution:
    return solver(crop.planes, filters, crop.known)


@dataclass(frozen=True, kw_only=True)
class Convolutional:
    """Code a batch of crops, and move each filter towards what its codes leave unexplained.

    λ starts at the crops' peak. Only the strongest patterns are then coded, each by one nonzero, so
    that a filter learns a whole pattern and not a piece or an echo of one.
    """

    iterations: int = 100
    batch_size: int | None = None  # None: as many crops as suit their size

    def __post_init__(self) -> None:
        require_at_least(1, iterations=self.iterations, batch_size=self.batch_size)

    def _batches(self, crops: Sequence[View], rng: np.random.Generator) -> Iterator[list[View]]:
        usual = round(_PIXELS_PER_BATCH / np.mean([crop.size() for crop in crops]))
        size = min(self.batch_size or max(usual, 2), len(crops))
        while True:
            order = rng.permutation(len(crops))
            for first in range(0, len(crops) - size + 1, size):
                yield [crops[number] for number in order[first : first + size]]

    def __call__(
        self,
        crops: Sequence[View],
        filters: Matrix,
        solver: ConvolutionalLasso,
        rng: np.random.Generator,
        is_fresh: bool,
    ) -> Learned:
        """Return the filters, the objective of a pixel, and each filter's nonzeros for a pixel."""
        floor = 0.0 if solver.positive and all(x.planes.min() >= 0 for x in crops) else -np.inf
        peak = float(np.median([np.abs(crop.planes).max() for crop in crops]))
        excess = max(peak / solver.lam, 1) if is_fresh else 1

        def normalised(filters: NDArray) -> Matrix:
            rows = filters.reshape(len(filters), -1)
            return unit_atoms(rows, floor, rng, crops[0].planes.dtype).reshape(filters.shape)

        filters = normalised(filters)
        momentum = Momentum(filters)
        objective = []
        batches = self._batches(crops, rng)
        for number in range(1, self.iterations + 1):
            batch, done = next(batches), number / self.iterations
            factor = excess ** max(0, 1 - done / _SEARCH)
            rough = replace(solver, lam=solver.lam * factor, tol=_TOL, iterations=_ROUNDS)
            solutions = list(ordered_map(partial(_code, rough, filters), batch))
            pixels = sum(crop.size() for crop in batch)
            objective.append(sum(x.error / 2 + x.penalty / factor for x in solutions) / pixels)
            found = Statistics.of(solutions, filters)
            momentum.update(filters, found, pixels)
            if number % _BETWEEN_RENEWALS or done > _SEARCH:
                rate = min(1, 2 * (1 - done + 1 / self.iterations))
                filters = normalised(filters + rate * momentum.velocity)
            else:
                new = recentre(filters, solutions, found.energy)
                idle = redundant(new, momentum.energy)
                residuals = [x.frame.inside(x.residual) for x in solutions]
                new[idle] = from_windows(residuals, len(idle), filters.shape[1:], rng)
                momentum.velocity[(new != filters).any(axis=(1, 2, 3, 4))] = 0
                filters = normalised(new)
            listener().progress(number, self.iterations, objective[-1])
        usage = momentum.uses.astype(np.float32)
        return Learned(filters, np.array(objective, filters.dtype), usage)
