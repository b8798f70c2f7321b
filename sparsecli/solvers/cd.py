"""The lasso by coordinate descent."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from sparsecli.kernels.descent import coordinate_descent
from sparsecli.solvers.atoms import Atoms
from sparsecli.solvers.base import Chunk, Solution, Solver, run_kernel
from sparsecli.solvers.penalties.l1 import soft_threshold


def reference(patches: NDArray, atoms: NDArray, lam: float, sweeps: int) -> NDArray:
    """Return the lasso codes after some sweeps of coordinate descent.

        α_j ← soft(⟨x − Σ_{k≠j} α_k d_k, d_j⟩, λ) / ‖d_j‖²   for each atom j in turn

    Fu (1998); Friedman, Hastie, Höfling and Tibshirani (2007).
    """
    codes = np.zeros((len(patches), len(atoms)))
    for _ in range(sweeps):
        for number, atom in enumerate(atoms):
            codes[:, number] = 0
            codes[:, number] = soft_threshold((patches - codes @ atoms) @ atom, lam) / (atom @ atom)
    return codes


@dataclass(frozen=True, kw_only=True)
class Cd(Solver):
    """Minimise ½‖x − αD‖² + λ‖α‖₁ one weight at a time."""

    handles: ClassVar[Collection[str]] = ("weights",)
    convex: ClassVar[bool] = True

    lam: float
    ridge: float | None = None
    iterations: int = 10_000
    tol: float = 1e-4

    def solve(self, atoms: Atoms, chunk: Chunk) -> Solution:
        return run_kernel(
            coordinate_descent,
            atoms,
            chunk,
            atoms.count,
            *chunk.costs(self.lam, atoms),
            self.positive,
            int(self.iterations),
            float(self.tol),
        )
