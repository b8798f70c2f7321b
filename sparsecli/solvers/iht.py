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
from sparsecli.solvers.base import Chunk, Found, Solver, run_kernel
from sparsecli.solvers.ista import diverges, scaled_step
from sparsecli.solvers.penalties import Penalty
from sparsecli.solvers.sparse import Sparse


def reference(
    patches: NDArray, atoms: NDArray, threshold: float, nonzeros: int, step: float, iterations: int
) -> NDArray:
    """α ← α + η(x − αD)Dᵀ,  of which only the `nonzeros` largest that reach τ are kept.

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

    def solve(self, atoms: Atoms, chunk: Chunk) -> Found:
        step = scaled_step(self.step, atoms) if self.step else 1.0
        threshold = (self.threshold or 0) / atoms.scales[0] or math.sqrt(2 * step * (self.lam or 0))
        most = int(min(self.nonzeros or atoms.count, atoms.count))
        found = run_kernel(
            fixed_steps if self.step else adaptive_steps, atoms, chunk, most,
            chunk.relative(threshold), most, self.positive, int(self.iterations), float(self.tol),
            step,
        )  # fmt: skip
        if self.step and DIVERGED in found.verdicts:
            raise diverges(self.step, atoms)
        return found

    def cost(self, codes: Sparse, n_atoms: int, penalty: Penalty) -> NDArray[np.float64]:
        lam = self.lam or (self.threshold or 0) ** 2 / (2 * (self.step or 1))
        return float(lam) * np.diff(codes.starts)
