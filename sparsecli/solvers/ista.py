"""Iterative soft thresholding."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.kernels.descent import soft_thresholding
from sparsecli.records.kinds import Matrix
from sparsecli.solvers.atoms import Atoms
from sparsecli.solvers.base import Chunk, Solution, run_kernel
from sparsecli.solvers.penalties import PENALTIES, Prox
from sparsecli.solvers.proximal import Problem, Proximal, State


def reference(
    patches: NDArray, atoms: NDArray, lam: float, prox: Prox, step: float, iterations: int
) -> NDArray:
    """Return the codes after some proximal gradient steps. For ℓ1, `prox` is the soft threshold.

        α ← prox(α + η(x − αD)Dᵀ, ηλ)

    Daubechies, Defrise and De Mol (2004).
    """
    codes = np.zeros((len(patches), len(atoms)))
    for _ in range(iterations):
        codes = prox(codes + step * (patches - codes @ atoms) @ atoms.T, step * lam)
    return codes


def scaled_step(step: float, atoms: Atoms) -> float:
    """Return the step on the scaled atoms that is `step` on the true ones."""
    return step / float(atoms.scales[0]) / float(atoms.scales[0])


def divergence_error(step: float, atoms: Atoms) -> SparsecliError:
    safe = atoms.safe_step / scaled_step(1, atoms)
    return SparsecliError(
        f"`step={step:g}` diverges on these atoms; the largest safe step is {safe:.4g}"
    )


@dataclass(frozen=True, kw_only=True)
class Ista(Proximal):
    """Minimise ½‖x − αD‖² + λ·penalty by gradient steps and proximal steps."""

    handles: ClassVar[Collection[str]] = ("mask", *PENALTIES)
    accelerated: ClassVar[bool] = False
    # The multiple of the safe step from which the iteration is unstable.
    stable_below: ClassVar[float] = 2.0

    step: float | None = None
    iterations: int = 100_000

    def check(self, atoms: Atoms) -> None:
        if self.step and scaled_step(self.step, atoms) >= self.stable_below * atoms.safe_step:
            raise divergence_error(self.step, atoms)

    def solve(self, atoms: Atoms, chunk: Chunk) -> Solution:
        if not chunk.penalty.plain or len(chunk.known):
            return super().solve(atoms, chunk)
        # The plain lasso's codes are so sparse that a few rows of the Gram matrix give a gradient.
        return run_kernel(
            soft_thresholding,
            atoms,
            chunk,
            atoms.count,
            chunk.relative(self.lam * atoms.scales[0]),
            self.positive,
            int(self.iterations),
            float(self.tol),
            self._step_on(atoms),
            self.accelerated,
        )

    def _step_on(self, atoms: Atoms) -> float:
        return scaled_step(self.step, atoms) if self.step else atoms.safe_step

    def start(self, problem: Problem, codes: Matrix) -> State:
        return State(codes, np.full_like(problem.levels, self._step_on(problem.atoms)))

    def advance(self, problem: Problem, state: State) -> State:
        values = problem.atoms.rows @ (problem.residuals(state.codes) * state.steps)
        values += state.codes
        problem.prox(values, state.steps)
        return State(values, state.steps)
