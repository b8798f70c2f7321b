"""Matching pursuit."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.kernels.greedy import matching_pursuit
from sparsecli.solvers.atoms import Atoms
from sparsecli.solvers.base import Chunk, Found, Solver, run_kernel


def reference(patch: NDArray, atoms: NDArray, nonzeros: int) -> NDArray:
    """With unit atoms, repeat  α_j ← α_j + ⟨x − αD, d_j⟩  for the j where that is largest.

    Mallat and Zhang (1993).
    """
    code = np.zeros(len(atoms))
    while np.count_nonzero(code) < nonzeros:
        pull = atoms @ (patch - code @ atoms)
        best = np.abs(pull).argmax()
        code[best] += pull[best]
    return code


@dataclass(frozen=True, kw_only=True)
class Mp(Solver):
    """Add the atom most correlated with the residual, and update only its weight."""

    nonzeros: int | None = None
    max_error: float | None = None
    iterations: int = 10_000

    def solve(self, atoms: Atoms, chunk: Chunk) -> Found:
        # Using every atom is no reason to stop, unless that was asked for.
        stop_at, allowed = (
            int(self.nonzeros or atoms.count + 1),
            chunk.allowed(self.max_error),
        )
        return run_kernel(
            matching_pursuit, atoms, chunk, min(stop_at, atoms.count), allowed, stop_at,
            self.positive, atoms.precision.least_gain, int(self.iterations),
        )  # fmt: skip
