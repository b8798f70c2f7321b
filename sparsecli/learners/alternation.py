"""Learning as a coding step and a dictionary step in turn. A method supplies the second."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import require_at_least
from sparsecli.kernels.blocks import padded, round_up, zeros
from sparsecli.kernels.products import add_statistics
from sparsecli.learners.renewal import renew
from sparsecli.records.kinds import Matrix
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.parallel import ordered_map, spans
from sparsecli.solvers import FASTEST, Coder, Solver
from sparsecli.solvers.sparse import Sparse, stack

# A batch is cut up the same way however many threads there are.
_LEAST_CHUNK = 256
_PIECES = 8
# Atoms are judged once each has had this many patches, and rounds, to prove itself on.
_TRIAL_PATCHES, _TRIAL_ROUNDS = 40, 4
# New atoms need time to settle, so none come after this share of the iterations.
_LAST_RENEWAL = 0.8
_PATCHES_SEEN = 160 * 1024


class Learned(NamedTuple):
    atoms: Matrix
    objective: Matrix
    usage: Matrix


@dataclass(frozen=True)
class Round:
    """A coded batch. `floor` is the least value that an atom may hold."""

    number: int
    patches: Matrix
    codes: Sparse
    residuals: Matrix
    atoms: Matrix
    floor: float
    solver: Solver

    @cached_property
    def statistics(self) -> tuple[Matrix, Matrix]:
        """The means of αᵀα, and of αᵀx with its rows padded."""
        n_atoms, n_features = self.atoms.shape
        second, cross = zeros(n_atoms, n_atoms), zeros(n_atoms, n_features)
        add_statistics(*self.codes, self.patches, second, cross)
        share = np.float32(1 / len(self.patches))
        return second * share, padded(cross * share, n_atoms, round_up(n_features))


# Takes a coded batch and the atoms that were renewed just before it, and gives new atoms.
Update = Callable[[Round, NDArray], Matrix]


@dataclass(frozen=True, kw_only=True)
class Alternation(ABC):
    """A way to learn. Its fields are the options that it takes."""

    solvers: ClassVar[tuple[str, ...]] = FASTEST
    prefers_nonzeros: ClassVar[bool] = False

    iterations: int | None = None

    def __post_init__(self) -> None:
        require_at_least(1, iterations=self.iterations)

    @property
    def rounds(self) -> int:
        return self.iterations or 40

    @abstractmethod
    def start(self) -> Update:
        """The dictionary step, with a fresh memory."""

    def batches(self, patches: Matrix, rng: np.random.Generator) -> Iterator[Matrix]:
        return repeat(patches)

    def __call__(
        self, patches: Matrix, atoms: Matrix, solver: Solver, rng: np.random.Generator
    ) -> Learned:
        floor = 0.0 if solver.positive and patches.min() >= 0 else -np.inf
        update, batches, objective = self.start(), self.batches(patches, rng), []
        atoms, renewed = np.maximum(atoms, np.float32(floor)), np.empty(0, np.int64)
        uses, energy, seen = np.zeros(len(atoms)), np.zeros(len(atoms)), 0
        for number in range(1, self.rounds + 1):
            batch = next(batches)
            codes, residuals = _code(Coder(solver, atoms), batch, atoms)
            errors = np.einsum("pf,pf->p", residuals, residuals)
            objective.append(
                (errors.sum(dtype=float) / 2 + solver.penalty(codes.weights)) / len(batch)
            )
            uses += np.bincount(codes.indices, minlength=len(atoms))
            energy += np.bincount(codes.indices, codes.weights**2, len(atoms))
            seen += len(batch)
            coded = Round(number, batch, codes, residuals, atoms, floor, solver)
            atoms, renewed = update(coded, renewed), renewed[:0]
            trial = max(min(_TRIAL_PATCHES * len(atoms), len(patches)), _TRIAL_ROUNDS * len(batch))
            if seen >= trial and number <= _LAST_RENEWAL * self.rounds:
                renewed = renew(atoms, energy, coded.patches, residuals, errors, floor, rng)
                uses[:] = energy[:] = seen = 0
            listener().progress(number, self.rounds, objective[-1])
        if not uses.any() and patches.any() and "max_error" not in solver.options():
            listener().warn("every code was zero, so nothing was learned; ask for less sparsity")
        return Learned(atoms, np.array(objective, np.float32), (uses / seen).astype(np.float32))


@dataclass(frozen=True, kw_only=True)
class Stochastic(Alternation):
    """Alternation on random batches, so that time does not grow with the number of patches."""

    batch_size: int = 1024

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, batch_size=self.batch_size)

    @property
    def rounds(self) -> int:
        return self.iterations or int(np.clip(_PATCHES_SEEN // self.batch_size, 40, 20_000))

    def batches(self, patches: Matrix, rng: np.random.Generator) -> Iterator[Matrix]:
        size = min(self.batch_size, len(patches))
        while True:
            order = rng.permutation(len(patches))
            for first in range(0, len(patches) - size + 1, size):
                yield patches[order[first : first + size]]


def _code(coder: Coder, batch: Matrix, atoms: Matrix) -> tuple[Sparse, Matrix]:
    residuals = np.empty_like(batch)

    def code(span: slice) -> Sparse:
        codes = coder.code_chunk(batch[span])
        residuals[span] = codes.residuals(batch[span], atoms)
        return codes

    size = min(coder.chunk_size, max(_LEAST_CHUNK, len(batch) // _PIECES))
    return stack(ordered_map(code, spans(len(batch), size))), residuals
