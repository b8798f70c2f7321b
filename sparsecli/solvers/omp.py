"""Orthogonal matching pursuit."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from sparsecli.kernels.greedy import BASIS, INTERLEAVED, joint_pursuit, orthogonal_pursuit
from sparsecli.records.kinds import Matrix
from sparsecli.solvers.atoms import Atoms
from sparsecli.solvers.base import Chunk, Solution, Solver, run_kernel


def reference(run: NDArray, atoms: NDArray, nonzeros: int) -> NDArray:
    """Return codes with one support S for the rows X of `run`, which for plain OMP is one patch.

    Each step adds to S the atom j with the least  min_A ‖X − A·D[S ∪ {j}]‖².  Cotter, Adler, Rao
    and Kreutz-Delgado (1999); Tropp, Gilbert and Strauss (2006).
    """

    def least_squares(support: list[int]) -> NDArray:
        codes = np.zeros((len(run), len(atoms)))
        codes[:, support] = run @ np.linalg.pinv(atoms[support])
        return codes

    support: list[int] = []
    for _ in range(nonzeros):
        trials = ([*support, atom] for atom in range(len(atoms)) if atom not in support)
        support = min(trials, key=lambda trial: np.sum((run - least_squares(trial) @ atoms) ** 2))
    return least_squares(support)


@dataclass(frozen=True, kw_only=True)
class Omp(Solver):
    """Add the atom that lowers the residual most once all weights are refitted."""

    handles: ClassVar[Collection[str]] = ("mask", "joint")

    nonzeros: int | None = None
    max_error: float | None = None

    @classmethod
    def unhandled(cls, keywords: Collection[str]) -> list[str]:
        unhandled = super().unhandled(keywords)
        if "joint" in keywords:
            unhandled += [each for each in ("mask", "positive") if each in keywords]
        return unhandled

    def floors(self, atoms: Atoms) -> Matrix:
        """Return each atom's floor. Atoms rank by correlation² / max(remaining norm², floor)."""
        return atoms.pad(np.full(atoms.width, atoms.precision.ranking_floor))[0]

    def solve(self, atoms: Atoms, chunk: Chunk) -> Solution:
        max_nonzeros = int(min(self.nonzeros or atoms.count, *atoms.rows.shape))
        limits = atoms.precision
        max_errors = chunk.max_errors(self.max_error)
        lengths = atoms.squared_lengths
        rounding = limits.independence, limits.min_gain, float(limits.max_norm)
        if (run := min(chunk.penalty.run, len(max_errors))) > 1:
            return run_kernel(
                joint_pursuit,
                atoms,
                chunk,
                max_nonzeros,
                max_errors,
                max_nonzeros,
                run,
                lengths,
                limits.ranking_floor,
                *rounding,
                extra_rows=max_nonzeros + run,
            )
        return run_kernel(
            orthogonal_pursuit,
            atoms,
            chunk,
            max_nonzeros,
            max_errors,
            max_nonzeros,
            self.positive,
            lengths,
            self.floors(atoms),
            *rounding,
            chunk.known,
            atoms.ridges,
            extra_rows=INTERLEAVED * (BASIS + max_nonzeros),
        )


@dataclass(frozen=True, kw_only=True)
class DampedOmp(Omp):
    """OMP for filling holes, whose `ridge` holds back atoms that the known pixels barely show."""

    ridge: float
