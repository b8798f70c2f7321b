"""Matching pursuit."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.kernels.greedy import matching_pursuit
from sparsecli.solvers.atoms import Atoms
from sparsecli.solvers.base import Chunk, Solution, Solver, run_kernel


def reference(patch: NDArray, atoms: NDArray, nonzeros: int) -> NDArray:
    """Return the code of a patch on unit atoms, by matching pursuit.

        α_j ← α_j + ⟨x − αD, d_j⟩   for the j where that is largest

    Mallat and Zhang (1993).
    """
    code = np.zeros(len(atoms))
    while np.count_nonzero(code) < nonzeros:
        correlations = atoms @ (patch - code @ atoms)
        best = np.abs(correlations).argmax()
        code[best] += correlations[best]
    return code


@dataclass(frozen=True, kw_only=True)
class Mp(Solver):
    """Add the atom most correlated with the residual, and update only its weight."""

    nonzeros: int | None = None
    max_error: float | None = None
    iterations: int = 10_000

    def solve(self, atoms: Atoms, chunk: Chunk) -> Solution:
        # Using every atom is no reason to stop, unless that was asked for.
        stop_at = int(self.nonzeros or atoms.count + 1)
        max_errors = chunk.max_errors(self.max_error)
        return run_kernel(
            matching_pursuit,
            atoms,
            chunk,
            min(stop_at, atoms.count),
            max_errors,
            stop_at,
            self.positive,
            atoms.precision.min_gain,
            int(self.iterations),
        )
