"""The lasso by its homotopy path."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from sparsecli.kernels.blocks import empty, round_up
from sparsecli.kernels.homotopy import follow_path
from sparsecli.records.kinds import Matrix
from sparsecli.solvers.atoms import Atoms
from sparsecli.solvers.base import Chunk, Found, Solver, run_kernel

# In float32, a code must also meet the optimality conditions to this share of λ.
_SHARE_OF_LAMBDA = 3e-4
# Where rounding has spoilt a path, it is followed again to no smaller a λ than this.
_LEAST_LAMBDA = 1e-7
# Skipping the last turns may miss the conditions by this many times `tol`.
_SKIPPING = 10


def reference(patch: NDArray, atoms: NDArray, lam: float) -> NDArray:
    """The minimum of ½‖x − αD‖² + λ‖α‖₁, followed from the λ at which it leaves zero.

    On a support S with signs s,  α_S = (x·D_Sᵀ − λs)(D_S·D_Sᵀ)⁻¹ = fit − λ·drift.  S changes
    where a weight reaches 0, or another atom's correlation with the residual reaches ±λ.
    Osborne, Presnell and Turlach (2000); Efron, Hastie, Johnstone and Tibshirani (2004).
    """
    signs, level = np.zeros(len(atoms)), np.inf
    while True:
        used, (fit, drift) = signs != 0, np.zeros((2, len(atoms)))
        inverse = np.linalg.inv(atoms[used] @ atoms[used].T)
        fit[used], drift[used] = inverse @ atoms[used] @ patch, inverse @ signs[used]
        pull, slope = atoms @ (patch - fit @ atoms), atoms @ (drift @ atoms)
        with np.errstate(divide="ignore", invalid="ignore"):
            events = np.where(used, fit / drift, np.abs(pull) / (1 - np.sign(pull) * slope))
        events[~(events < level * (1 - 1e-9))] = 0
        atom = events.argmax()
        if (level := events[atom]) <= lam:
            return fit - lam * drift
        signs[atom] = 0 if used[atom] else np.sign(pull[atom])


@dataclass(frozen=True, kw_only=True)
class Lars(Solver):
    """Follow the exact solution as λ falls, until the first of the stopping rules is met."""

    handles: ClassVar[Collection[str]] = ("mask", "weights")
    convex: ClassVar[bool] = True
    # Without this an atom stays once it is in, which is least-angle regression.
    drops_atoms: ClassVar[bool] = True

    lam: float | None = None
    ridge: float | None = None
    nonzeros: int | None = None
    max_error: float | None = None
    iterations: int = 10_000
    tol: float = 0.0  # Turns of the path that are this near its end are skipped.

    def solve(self, atoms: Atoms, chunk: Chunk) -> Found:
        return self.follow(atoms, chunk, *chunk.costs(self.lam or 0, atoms), np.empty((0, 0)))

    def follow(
        self, atoms: Atoms, chunk: Chunk, targets: NDArray, costs: Matrix, path: NDArray
    ) -> Found:
        rank = atoms.count if self.ridge else min(atoms.rows.shape)
        most, limits = int(min(self.nonzeros or rank, rank)), atoms.precision
        usual_cost, tol, share = float(costs[0].sum()) / atoms.count, self.tol, _SHARE_OF_LAMBDA
        if limits.second_try:
            targets, tol = np.maximum(targets, _LEAST_LAMBDA / float(costs.max())), 0
        if tol or atoms.dtype is np.float64:
            share = np.inf
        return run_kernel(
            follow_path, atoms, chunk, most, targets, costs, chunk.allowed(self.max_error),
            int(self.nonzeros or -1), self.positive, self.drops_atoms, int(self.iterations),
            tol / usual_cost, limits.independence, limits.noise, limits.slack + _SKIPPING * tol,
            share * usual_cost, chunk.known, atoms.ridges, path,
            extra_rows=most, extra_columns=round_up(most),
            gram=empty(most, atoms.width, dtype=atoms.dtype) if len(chunk.known) else None,
        )  # fmt: skip
