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
from sparsecli.solvers.base import Chunk, Solution, Solver, run_kernel

# In float32, a code must also meet the optimality conditions to this share of λ.
_KKT_SHARE = 3e-4
# Where rounding has spoilt a path, it is followed again to no smaller a λ than this.
_MIN_LAMBDA = 1e-7
# Skipping the last kinks may miss the conditions by this many times `tol`.
_SKIP_FACTOR = 10


def reference(patch: NDArray, atoms: NDArray, lam: float) -> NDArray:
    """Return the minimum of ½‖x − αD‖² + λ‖α‖₁, followed from the λ at which it leaves zero.

    On a support S with signs s,  α_S = (x·D_Sᵀ − λs)(D_S·D_Sᵀ)⁻¹ = fit − λ·drift.  S changes where
    a weight reaches 0, or another atom's correlation with the residual reaches ±λ. Osborne,
    Presnell and Turlach (2000); Efron, Hastie, Johnstone and Tibshirani (2004).
    """
    signs = np.zeros(len(atoms))
    level = np.inf
    while True:
        used = signs != 0
        fit, drift = np.zeros((2, len(atoms)))
        inverse = np.linalg.inv(atoms[used] @ atoms[used].T)
        fit[used] = inverse @ atoms[used] @ patch
        drift[used] = inverse @ signs[used]
        intercept = atoms @ (patch - fit @ atoms)
        slope = atoms @ (drift @ atoms)
        with np.errstate(divide="ignore", invalid="ignore"):
            events = np.where(
                used, fit / drift, np.abs(intercept) / (1 - np.sign(intercept) * slope)
            )
        events[~(events < level * (1 - 1e-9))] = 0
        atom = events.argmax()
        if (level := events[atom]) <= lam:
            return fit - lam * drift
        signs[atom] = 0 if used[atom] else np.sign(intercept[atom])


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
    tol: float = 0.0  # Kinks of the path that are this near its end are skipped.

    def solve(self, atoms: Atoms, chunk: Chunk) -> Solution:
        return self.follow(atoms, chunk, *chunk.costs(self.lam or 0, atoms), np.empty((0, 0)))

    def follow(
        self, atoms: Atoms, chunk: Chunk, targets: NDArray, costs: Matrix, path: NDArray
    ) -> Solution:
        """Return the codes at the levels `targets`. If `path` has rows, they get the kinks."""
        rank = atoms.count if self.ridge else min(atoms.rows.shape)
        max_nonzeros = int(min(self.nonzeros or rank, rank))
        limits = atoms.precision
        mean_cost = float(costs[0].sum()) / atoms.count
        tol = self.tol
        kkt_share = _KKT_SHARE
        if limits.is_retry:
            targets = np.maximum(targets, _MIN_LAMBDA / float(costs.max()))
            tol = 0
        if tol or atoms.dtype is np.float64:
            kkt_share = np.inf
        return run_kernel(
            follow_path,
            atoms,
            chunk,
            max_nonzeros,
            targets,
            costs,
            chunk.max_errors(self.max_error),
            int(self.nonzeros or -1),
            self.positive,
            self.drops_atoms,
            int(self.iterations),
            tol / mean_cost,
            limits.independence,
            limits.noise,
            limits.kkt_tol + _SKIP_FACTOR * tol,
            kkt_share * mean_cost,
            chunk.known,
            atoms.gram,
            atoms.ridges,
            path,
            extra_rows=max_nonzeros,
            extra_columns=round_up(max_nonzeros),
            gram=empty(max_nonzeros, atoms.width, dtype=atoms.dtype) if len(chunk.known) else None,
        )
