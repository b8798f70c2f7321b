"""Orthogonal matching pursuit."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from sparsecli.kernels.greedy import BASIS, INTERLEAVED, joint_pursuit, orthogonal_pursuit
from sparsecli.records.kinds import Matrix
from sparsecli.solvers.atoms import Atoms
from sparsecli.solvers.base import Chunk, Found, Solver, run_kernel


def reference(run: NDArray, atoms: NDArray, nonzeros: int) -> NDArray:
    """Codes with one support S for the rows X of `run`, which for plain OMP is a single patch.

    Each step adds to S the atom j with the least  min_A ‖X − A·D[S ∪ {j}]‖².
    Cotter, Adler, Rao and Kreutz-Delgado (1999); Tropp, Gilbert and Strauss (2006).
    """

    def fitted(support: list[int]) -> NDArray:
        codes = np.zeros((len(run), len(atoms)))
        codes[:, support] = run @ np.linalg.pinv(atoms[support])
        return codes

    support: list[int] = []
    for _ in range(nonzeros):
        trials = ([*support, atom] for atom in range(len(atoms)) if atom not in support)
        support = min(trials, key=lambda trial: np.sum((run - fitted(trial) @ atoms) ** 2))
    return fitted(support)


@dataclass(frozen=True, kw_only=True)
class Omp(Solver):
    """Add the atom that lowers the residual most once all weights are refitted."""

    handles: ClassVar[Collection[str]] = ("mask", "joint")

    nonzeros: int | None = None
    max_error: float | None = None

    @classmethod
    def unhandled(cls, keywords: Collection[str]) -> list[str]:
        apart = [each for each in ("mask", "positive") if each in keywords and "joint" in keywords]
        return super().unhandled(keywords) + apart

    def floors(self, atoms: Atoms) -> Matrix:
        """Atoms are ranked by correlation² / max(the squared norm that remains, this)."""
        return atoms.padded(np.full(atoms.width, atoms.precision.distinct))[0]

    def solve(self, atoms: Atoms, chunk: Chunk) -> Found:
        most, limits = int(min(self.nonzeros or atoms.count, *atoms.rows.shape)), atoms.precision
        allowed, lengths = (
            chunk.allowed(self.max_error),
            atoms.squared_lengths(chunk.known),
        )
        rounding = limits.independence, limits.least_gain, float(limits.heaviest)
        if (run := min(chunk.penalty.run, len(allowed))) > 1:
            return run_kernel(
                joint_pursuit, atoms, chunk, most, allowed, most, run, lengths, limits.distinct,
                *rounding, extra_rows=most + run,
            )  # fmt: skip
        return run_kernel(
            orthogonal_pursuit, atoms, chunk, most, allowed, most, self.positive, lengths,
            self.floors(atoms), *rounding, chunk.known,
            extra_rows=INTERLEAVED * (BASIS + most),
        )  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class DampedOmp(Omp):
    """For filling holes: `ridge` holds back atoms that are barely seen on the known pixels."""

    ridge: float
