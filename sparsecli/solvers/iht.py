"""Iterative hard thresholding."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import OptionError
from sparsecli.kernels.codes import DIVERGED
from sparsecli.kernels.hard_thresholding import adaptive_steps, fixed_steps
from sparsecli.solvers.atoms import Atoms
from sparsecli.solvers.base import Chunk, Solution, Solver, run_kernel
from sparsecli.solvers.ista import divergence_error, scaled_step
from sparsecli.solvers.penalties import Penalty
from sparsecli.solvers.sparse import Sparse


def reference(
    patches: NDArray, atoms: NDArray, threshold: float, nonzeros: int, step: float, iterations: int
) -> NDArray:
    """Return the codes after some steps of iterative hard thresholding.

        α ← α + η(x − αD)Dᵀ,   of which only the `nonzeros` largest that reach τ are kept

    With τ = √(2ηλ) this descends on ½‖x − αD‖² + λ‖α‖₀. Blumensath and Davies (2008).
    """
    codes = np.zeros((len(patches), len(atoms)))
    for _ in range(iterations):
        codes += step * (patches - codes @ atoms) @ atoms.T
        last_kept = np.sort(np.abs(codes))[:, [-nonzeros]]
        codes *= np.abs(codes) >= np.maximum(threshold, last_kept)
    return codes


@dataclass(frozen=True, kw_only=True)
class Iht(Solver):
    """Minimise ½‖x − αD‖² + λ‖α‖₀, or bound ‖α‖₀, by gradient steps and hard thresholding."""

    unit_atoms: ClassVar[bool] = False

    lam: float | None = None
    threshold: float | None = None
    nonzeros: int | None = None
    step: float | None = None  # None: adapted to each patch's support
    iterations: int = 1000
    tol: float = 1e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lam is not None and self.threshold is not None:
            raise OptionError("`lam` and `threshold` both set the threshold; give one of them")

    @classmethod
    def lam_for(cls, correlation: float, atom_length: float) -> float:
        return (correlation / atom_length) ** 2 / 2

    def solve(self, atoms: Atoms, chunk: Chunk) -> Solution:
        step = scaled_step(self.step, atoms) if self.step else 1.0
        if self.threshold:
            threshold = self.threshold / atoms.scales[0]
        else:
            threshold = math.sqrt(2 * step * (self.lam or 0))
        max_nonzeros = int(min(self.nonzeros or atoms.count, atoms.count))
        solution = run_kernel(
            fixed_steps if self.step else adaptive_steps,
            atoms,
            chunk,
            max_nonzeros,
            chunk.relative(threshold),
            max_nonzeros,
            self.positive,
            int(self.iterations),
            float(self.tol),
            step,
        )
        if self.step and DIVERGED in solution.status:
            raise divergence_error(self.step, atoms)
        return solution

    def cost(self, codes: Sparse, n_atoms: int, penalty: Penalty) -> NDArray[np.float64]:
        lam = self.lam or (self.threshold or 0) ** 2 / (2 * (self.step or 1))
        return float(lam) * np.diff(codes.starts)
