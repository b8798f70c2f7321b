"""The alternating direction method of multipliers, for any penalty."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.kernels.multipliers import regress
from sparsecli.records.kinds import Matrix
from sparsecli.solvers.penalties import Prox
from sparsecli.solvers.proximal import Problem, Proximal, State

# Going this far past each fit nearly halves the number of steps. It converges below 2.
RELAXATION = 1.9
# The best ρ is about the penalty's slope at a usual weight, over that weight's size.
RHO_PER_LEVEL = 15.0
_RHO_RANGE = (1e-3, 10.0)
_USUAL_REDUNDANCY = 4


def reference(
    patches: NDArray, atoms: NDArray, lam: float, prox: Prox, rho: float, iterations: int
) -> NDArray:
    """Return the codes after some steps on ½‖x − αD‖² + λΩ(z) with α = z, where `prox` is Ω's.

        α ← (xDᵀ + ρ(z − u))(DDᵀ + ρI)⁻¹,   v ← γα + (1 − γ)z + u,   z ← prox(v, λ/ρ),   u ← v − z

    Boyd, Parikh, Chu, Peleato and Eckstein (2011), with over-relaxation γ.
    """
    codes, duals = np.zeros((2, len(patches), len(atoms)))
    inverse = np.linalg.inv(atoms @ atoms.T + rho * np.eye(len(atoms)))
    for _ in range(iterations):
        fit = (patches @ atoms.T + rho * (codes - duals)) @ inverse
        values = RELAXATION * fit + (1 - RELAXATION) * codes + duals
        codes = prox(values, lam / rho)
        duals = values - codes
    return codes


@dataclass(frozen=True, kw_only=True)
class Admm(Proximal):
    """Alternate a ridge regression and the penalty's proximal step.

    Along the atoms' principal axes the regression is a division, so a step costs what a gradient
    does. Unlike a gradient step, it is not held back by the direction that most atoms share.
    """

    tol: float = 1e-2

    def start(self, problem: Problem, codes: Matrix) -> State:
        atoms, penalty = problem.atoms, problem.penalty
        slope = problem.levels * penalty.density(atoms.count) * penalty.run**0.5
        # More atoms for each feature share a code out into smaller weights.
        crowding = max(atoms.count / atoms.rows.shape[1] / _USUAL_REDUNDANCY, 1) ** 0.5
        rho = np.clip(RHO_PER_LEVEL * slope + atoms.ridges[0] / crowding, *_RHO_RANGE) * crowding
        targets = atoms.axes.directions @ problem.patches
        gains = RELAXATION / (atoms.axes.energies[:, None] + rho)
        return State(codes, 1 / rho, (codes.copy(), targets, gains, np.zeros_like(targets)))

    def advance(self, problem: Problem, state: State) -> State:
        """Return the next state, whose memory begins with z + u.

        The fit is z − u, corrected along the principal axes.
        """
        axes = problem.atoms.axes
        regress(state.codes, *state.memory, axes.atoms, axes.transposed, RELAXATION, *problem.space)
        problem.prox(state.codes, state.steps)
        return state

    def dual(self, problem: Problem, state: State) -> Matrix:
        """Return the fit's residual. Along the axes it is ρ times the correction."""
        _, targets, _, moves = state.memory
        explained = targets - moves / (RELAXATION * state.steps)
        return problem.patches - problem.atoms.axes.directions.T @ explained
