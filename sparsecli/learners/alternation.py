"""Learning as a coding step and a dictionary step in turn. A method supplies the second."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import require_at_least
from sparsecli.kernels.blocks import round_up, zeros
from sparsecli.kernels.products import add_statistics
from sparsecli.learners.renewal import ALIKE, IDLE, SAME, renew
from sparsecli.records.kinds import USUAL_STEPS, Matrix
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.parallel import ordered_map, spans
from sparsecli.solvers import Coder, Solver
from sparsecli.solvers.choice import Unstated
from sparsecli.solvers.coder import Known
from sparsecli.solvers.sparse import Sparse, stack

# A batch is cut up the same way however many threads there are.
_MIN_CHUNK = 256
_PIECES = 8
# Atoms are judged once each has had this many patches, and rounds, to prove itself on.
_TRIAL_PATCHES, _TRIAL_ROUNDS = 40, 4
# New atoms need time to settle, so none come after this share of the iterations.
_LAST_RENEWAL = 0.8
_ROUNDS, _MAX_ROUNDS = 40, 20_000
_PATCHES_SEEN = 160 * 1024


class Learned(NamedTuple):
    """A learner's result: the atoms, the learning curve, and each atom's share of the patches."""

    atoms: Matrix
    objective: Matrix
    usage: Matrix


class CodedBatch(NamedTuple):
    """A coded batch. `errors` are the residuals' squared norms, and `objective` is a mean."""

    codes: Sparse
    residuals: Matrix
    errors: Matrix
    objective: float


def code_batch(
    solver: Solver, atoms: Matrix, batch: Matrix, known: Known | None = None
) -> CodedBatch:
    coder = Coder(solver, atoms, atoms.dtype)
    residuals = np.empty(batch.shape, atoms.dtype)

    def code(span: slice) -> Sparse:
        seen = None if known is None else known[span]
        codes = coder.code_chunk(batch[span], seen)
        residuals[span] = codes.residuals(batch[span], atoms, seen)
        return codes

    size = coder.whole_runs(min(coder.chunk_size, max(_MIN_CHUNK, len(batch) // _PIECES)))
    codes = stack(ordered_map(code, spans(len(batch), size)), len(batch), atoms.dtype)
    errors = np.einsum("pf,pf->p", residuals, residuals)
    total = errors.sum(dtype=float) / 2 + solver.cost(codes, len(atoms), solver.penalty).sum()
    return CodedBatch(codes, residuals, errors, float(total) / len(batch))


@dataclass(frozen=True)
class Round:
    """What a dictionary step works on. `floor` is the least value that an atom may hold."""

    number: int
    patches: Matrix
    codes: Sparse
    residuals: Matrix
    atoms: Matrix
    floor: float
    solver: Solver

    @cached_property
    def statistics(self) -> tuple[Matrix, Matrix]:
        """Return the means of αᵀα, and of αᵀx with its rows padded."""
        (n_atoms, n_features), dtype = self.atoms.shape, self.atoms.dtype
        second = zeros(n_atoms, n_atoms, dtype=dtype)
        cross = zeros(n_atoms, round_up(n_features), dtype=dtype)
        add_statistics(*self.codes, self.patches, second, cross)
        second *= 1 / len(self.patches)
        cross *= 1 / len(self.patches)
        return second, cross


# The dictionary step. It takes a round and the atoms renewed just before, and returns new atoms.
Update = Callable[[Round, NDArray], Matrix]


class Training:
    """Atoms as they are learned, a batch at a time, from about `n_patches` patches in all.

    Atoms that are unused or the same as others are replaced. With `renew_weak`, so are those that
    are merely little used or alike.
    """

    def __init__(
        self,
        update: Update,
        atoms: Matrix,
        solver: Solver,
        floor: float,
        n_patches: float,
        rng: np.random.Generator,
        renew_weak: bool,
    ) -> None:
        self.atoms = np.maximum(atoms, floor)
        self.solver = solver
        self.number = 0
        self._update, self._floor, self._n_patches, self._rng = update, floor, n_patches, rng
        self._renewed = np.empty(0, np.int64)
        self._limits = (ALIKE, IDLE) if renew_weak else (SAME, 0)
        self._uses = np.zeros(len(atoms))
        self._energy = np.zeros(len(atoms))
        self._seen = 0

    @property
    def usage(self) -> Matrix:
        """Return the share of patches that used each atom, since the atoms were last judged."""
        return (self._uses / max(self._seen, 1)).astype(np.float32)

    def step(
        self, batch: Matrix, known: Known | None = None, renew_atoms: bool = True
    ) -> CodedBatch:
        """Code a batch and update the atoms. Return the codes, which are on the old atoms."""
        coded = code_batch(self.solver, self.atoms, batch, known)
        codes = coded.codes
        residuals = coded.residuals
        n_atoms = len(self.atoms)
        if known is not None:
            # What the codes predict stands in for what is missing, and so moves no atom.
            batch = np.where(known, batch, codes.times(self.atoms))
        self.number += 1
        self._seen += len(batch)
        self._uses += np.bincount(codes.indices, minlength=n_atoms)
        self._energy += np.bincount(codes.indices, codes.weights**2, n_atoms)
        current = Round(self.number, batch, codes, residuals, self.atoms, self._floor, self.solver)
        self.atoms = self._update(current, self._renewed)
        self._renewed = self._renewed[:0]
        trial = max(min(_TRIAL_PATCHES * n_atoms, self._n_patches), _TRIAL_ROUNDS * len(batch))
        if renew_atoms and self._seen >= trial:
            self._renew(batch, coded)
        return coded

    def _renew(self, batch: Matrix, coded: CodedBatch) -> None:
        max_coherence, min_energy = self._limits
        self._renewed = renew(
            self.atoms,
            self._energy,
            batch,
            coded.residuals,
            coded.errors,
            self._floor,
            max_coherence,
            min_energy,
            self._rng,
        )
        self._uses[:] = self._energy[:] = self._seen = 0


@dataclass(frozen=True, kw_only=True)
class Alternation(ABC):
    """A way to learn. Its fields are the options that it takes."""

    # These are tried before the fastest solver.
    solvers: ClassVar[tuple[type[Solver], ...]] = ()
    # Coding options that always hold.
    fixed_coding: ClassVar[Mapping[str, Any]] = {}
    # The steps that patches from images get.
    preprocessing: ClassVar[tuple[str, ...]] = USUAL_STEPS

    iterations: int | None = None

    def __post_init__(self) -> None:
        require_at_least(1, iterations=self.iterations)

    @property
    def rounds(self) -> int:
        return self.iterations or _ROUNDS

    def default_coding(self, n_features: int) -> dict[str, Any]:
        return {"lam": Unstated()}

    @abstractmethod
    def start(self) -> Update:
        """Return the dictionary step, with a fresh memory."""

    def batches(self, count: int, run: int, rng: np.random.Generator) -> Iterator[NDArray | None]:
        """Yield the patches of each round, or None for all `count`. No run of them may be cut."""
        return repeat(None)

    def floor_for(self, patches: Matrix, solver: Solver) -> float:
        """Return the least value that an atom may hold."""
        return 0.0 if solver.positive and patches.min() >= 0 else -np.inf

    def __call__(
        self,
        patches: Matrix,
        atoms: Matrix,
        solver: Solver,
        rng: np.random.Generator,
        known: Known | None = None,
        callback: Callable[[Training], None] = lambda _: None,
    ) -> Learned:
        """Return what is learned, in the atoms' type. `callback` is called after each round."""
        floor = self.floor_for(patches, solver)
        # A structure makes some atoms alike and some rare. With no penalty at all, they overlap.
        renew_weak = solver.penalty.treats_atoms_alike and vars(solver).get("lam") != 0
        training = Training(self.start(), atoms, solver, floor, len(patches), rng, renew_weak)
        batches = self.batches(len(patches), solver.penalty.run, rng)
        objective = []
        for number, rows in zip(range(1, self.rounds + 1), batches, strict=False):
            batch = patches if rows is None else patches.take(rows, axis=0)
            seen = known if known is None or rows is None else known[rows]
            coded = training.step(batch, seen, number <= _LAST_RENEWAL * self.rounds)
            objective.append(coded.objective)
            callback(training)
            listener().progress(number, self.rounds, coded.objective)
        if not training.usage.any() and patches.any() and "max_error" not in solver.options():
            listener().warn(
                "every code was zero, so nothing was learned; try less sparsity, or `lam='auto'`"
            )
        return Learned(training.atoms, np.array(objective, atoms.dtype), training.usage)


@dataclass(frozen=True, kw_only=True)
class Stochastic(Alternation):
    """Alternation on random batches, so that time does not grow with the number of patches."""

    batch_size: int = 1024

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, batch_size=self.batch_size)

    @property
    def rounds(self) -> int:
        default = np.clip(_PATCHES_SEEN // self.batch_size, _ROUNDS, _MAX_ROUNDS)
        return self.iterations or int(default)

    def batches(self, count: int, run: int, rng: np.random.Generator) -> Iterator[NDArray]:
        run = min(run, count)
        runs = count // run
        size = min(-(-self.batch_size // run), runs)
        while True:
            order = rng.permutation(runs)
            for first in range(0, runs - size + 1, size):
                yield np.add.outer(order[first : first + size] * run, np.arange(run)).ravel()
