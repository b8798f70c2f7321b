"""Projected stochastic gradient descent."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError, require_positive
from sparsecli.learners.alternation import Round, Stochastic, Update
from sparsecli.records.kinds import Matrix
from sparsecli.solvers import Solver
from sparsecli.solvers.fista import Fista
from sparsecli.solvers.iht import Iht

# The default rate, as a share of the step that would fit an average atom to this many uses.
_RATE = 0.6
_USES = 16
# The codes' size is averaged over about so many batches.
_SMOOTHING = 50


def reference(batch: NDArray, codes: NDArray, atoms: NDArray, rate: float) -> NDArray:
    """Return the atoms  D − ρ·αᵀ(αD − X) / n,  each scaled into the unit ball.

    Olshausen and Field (1996); Mairal, Bach and Ponce (2014).
    """
    atoms = atoms - rate * codes.T @ (codes @ atoms - batch) / len(batch)
    return atoms / np.maximum(1, np.linalg.norm(atoms, axis=1, keepdims=True))


@dataclass(frozen=True, kw_only=True)
class Sgd(Stochastic):
    """Step `D ← D − ρ αᵀ(αD − x)`, averaged over a batch, and project onto the unit ball."""

    solvers: ClassVar[tuple[type[Solver], ...]] = (Fista, Iht)

    batch_size: int = 512
    learning_rate: float | None = None  # None: fitted to the codes' size, and falling

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(learning_rate=self.learning_rate)

    def start(self) -> Update:
        curvature = uses = 0.0

        def update(coded: Round, _: NDArray) -> Matrix:
            nonlocal curvature, uses
            second, cross = coded.statistics
            share = 1 / min(coded.number, _SMOOTHING)
            curvature += share * (float(second.diagonal().mean()) - curvature)
            uses += share * (len(coded.codes.weights) / len(coded.atoms) - uses)
            if not curvature:
                return coded.atoms
            safe = _RATE * min(1, uses / _USES) / curvature
            rate = self.learning_rate or safe * min(1, 2 * (1 - (coded.number - 1) / self.rounds))
            # The projection hides divergence, so look at its cause: steps that overshoot.
            if rate * curvature > 2 * min(1, uses):
                raise SparsecliError(f"`learning_rate={rate:g}` diverges; {safe:.3g} is safe")
            gradient = second @ coded.atoms - cross[:, : coded.atoms.shape[1]]
            atoms = np.maximum(coded.atoms - float(rate) * gradient, coded.floor)
            return atoms / np.maximum(1, np.linalg.norm(atoms, axis=1, keepdims=True))

        return update
