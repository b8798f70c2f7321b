"""From patches to a dictionary: the first atoms, the solver, what is held out, and the record."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import OptionError, SparsecliError
from sparsecli.imaging.dct import overcomplete_dct
from sparsecli.learners.alternation import Alternation, Learned, Training, code_batch
from sparsecli.learners.ica import Ica
from sparsecli.learners.pca import Pca
from sparsecli.learners.renewal import from_patches, unit_atoms
from sparsecli.records.kinds import Dictionary, Matrix, Patches
from sparsecli.records.validation import require_array, require_in_range
from sparsecli.runtime.options import given
from sparsecli.solvers.choice import choose_solver, sample_of
from sparsecli.solvers.coder import MAX_ATOMS, Known
from sparsecli.solvers.omp import Omp
from sparsecli.solvers.penalties import n_atoms_in

_ATOMS = 256
# The objective on what is held out is taken so many times.
_CHECKS = 10


def check_patches(patches: NDArray, dtype: np.dtype) -> Matrix:
    """Return the patches in `dtype`, if sums of their squares are well inside its range."""
    if not len(require_array(patches, (None, None), "patches")):
        raise SparsecliError("there are no patches to learn from")
    most = float(np.finfo(dtype).max) ** (1 / 3)
    require_in_range(patches, "patches", 1 / most, most, dtype)
    return np.ascontiguousarray(patches, dtype)


@dataclass(frozen=True)
class LearningProblem:
    """All that a learner of atoms is asked. `start` is a dictionary, 'patches' or 'dct'."""

    patches: Patches
    known: Known | None
    n_atoms: int | None
    start: Dictionary | str
    coding: Mapping[str, Any]
    hold_out: float | None
    dtype: np.dtype
    seed: int

    def solve(self, learner: Alternation | Pca | Ica) -> Dictionary:
        """Return the dictionary that `learner` finds, with a record of how it was learned."""
        rows = check_patches(self.patches.patches, self.dtype)
        rng = np.random.default_rng(self.seed)
        if isinstance(learner, Alternation):
            dictionary = self._alternate(learner, rows, rng)
        else:
            learned = learner(rows, self.n_atoms, rng)
            coding = Omp(nonzeros=len(learned.atoms)).options()
            dictionary = Dictionary(*learned, options={"coding": coding})
        options = {"method": type(learner).__name__.lower(), **given(**asdict(learner))}
        return replace(
            dictionary,
            patch_shape=self.patches.patch_shape,
            color_space=self.patches.color_space,
            preprocessing=self.patches.preprocessing,
            options={**options, "seed": int(self.seed), **dictionary.options},
        )

    def _alternate(
        self, learner: Alternation, rows: Matrix, rng: np.random.Generator
    ) -> Dictionary:
        earlier = self.start if isinstance(self.start, Dictionary) else None
        defaults = learner.default_coding(rows.shape[1])
        if earlier and earlier.method not in ("pca", "ica"):
            defaults = earlier.options.get("coding", defaults)
        n_atoms = self._n_atoms()

        def sample() -> tuple[Matrix, Matrix]:
            some = rows[sample_of(len(rows))]
            return some, self._initial_atoms(some, n_atoms, np.random.default_rng(self.seed))

        solver = choose_solver(
            {**self.coding, **learner.fixed_coding, **given(mask=self.known is not None)},
            defaults,
            (n_atoms, rows.shape[1]),
            sample,
            learner.solvers,
        )
        known = self.known
        held_out = list[float]()
        validation = None
        if self.hold_out:
            chosen = _choose_held_out(len(rows), self.hold_out, solver.penalty.run, rng)
            validation = rows[chosen], None if known is None else known[chosen]
            rows = rows[~chosen]
            known = None if known is None else known[~chosen]
        checked = {math.ceil(learner.rounds * check / _CHECKS) for check in range(1, _CHECKS + 1)}

        def record_held_out(training: Training) -> None:
            if validation and training.number in checked:
                atoms = unit_atoms(training.atoms, -np.inf, np.random.default_rng(0), self.dtype)
                held_out.append(code_batch(solver, atoms, *validation).objective)

        learned: Learned = learner(
            rows, self._initial_atoms(rows, n_atoms, rng), solver, rng, known, record_held_out
        )
        history = [] if earlier is None or earlier.objective is None else [earlier.objective]
        return Dictionary(
            unit_atoms(learned.atoms, -np.inf, rng, self.dtype),
            np.concatenate([*history, learned.objective]),
            learned.usage,
            np.array(held_out, self.dtype) if validation else None,
            extras=given(arrangement=solver.penalty.arrangement()),
            options={
                "init": earlier.digest if earlier else self.start,
                "iterations": learner.rounds,
                "coding": solver.options(),
                **given(hold_out=self.hold_out),
            },
        )

    def _n_atoms(self) -> int:
        if isinstance(self.start, Dictionary):
            n_atoms = len(self.start.atoms)
            if self.n_atoms not in (None, n_atoms):
                raise OptionError(f"`init` has {n_atoms} atoms, so `n_atoms` cannot differ")
        else:
            n_atoms = self.n_atoms or n_atoms_in(self.coding) or _ATOMS
        if n_atoms > MAX_ATOMS:
            raise OptionError(f"`n_atoms` is limited to {MAX_ATOMS:,}, and this needs {n_atoms:,}")
        return n_atoms

    def _initial_atoms(self, rows: Matrix, n_atoms: int, rng: np.random.Generator) -> Matrix:
        if isinstance(self.start, Dictionary):
            return unit_atoms(self.start.atoms, -np.inf, rng, self.dtype)
        if self.start != "dct":
            return from_patches(rows, n_atoms, rng, self.dtype)
        n_features = rows.shape[1]
        side = math.isqrt(n_features)
        shape = self.patches.patch_shape or (
            (side, side) if side**2 == n_features else (1, n_features)
        )
        height, width = shape[-2:]
        # A cube's planes get cosines as colours do.
        cosines = overcomplete_dct((height, width), n_atoms, n_features // (height * width))
        return unit_atoms(cosines, -np.inf, rng, self.dtype)


def _choose_held_out(
    count: int, share: float, run: int, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """Return a mask of whole runs of patches to hold out: at least one, and never all."""
    runs = -(-count // run)
    if runs < 2:
        raise SparsecliError("there are too few patches to set any aside; leave out `hold_out`")
    n_held = np.clip(round(share * runs), 1, runs - 1)
    return (rng.permutation(runs) < n_held).repeat(run)[:count]
