"""Every kink of one signal's lasso path."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.kernels.codes import NOT_CONVERGED, row_norms
from sparsecli.runtime.feedback import listener
from sparsecli.solvers.atoms import Atoms
from sparsecli.solvers.base import Chunk
from sparsecli.solvers.lars import Lars
from sparsecli.solvers.penalties import L1
from sparsecli.solvers.precision import DOUBLE

# Paths seldom have more kinks than this many for each atom that can be in a code.
_KINKS_PER_ATOM = 8
_MAX_WEIGHTS = 2**28
# A kink may miss the optimality conditions by so much, for a signal and atoms of unit length.
_KKT_TOL = 1e-9


def compute_path(
    signal: NDArray, atoms: NDArray, lam: float, positive: bool
) -> tuple[NDArray, NDArray]:
    """Return the falling λ of each kink down to `lam`, and the code there. All are float64."""
    scaled = Atoms(atoms, 0, True, DOUBLE)
    norms = row_norms(signal[None])
    norms[norms == 0] = 1
    chunk = Chunk(signal[None] / norms, norms, np.empty((0, 0), bool), L1)
    costs = chunk.costs(0, scaled)[1]
    longest = scaled.scales.argmin()
    per_lambda = scaled.scales[longest] / costs[0, longest] / norms[0]
    max_kinks = _KINKS_PER_ATOM * min(atoms.shape)
    status = NOT_CONVERGED
    while status == NOT_CONVERGED:
        path = np.zeros((max_kinks + 1, scaled.width + 1))
        solver = Lars(iterations=max_kinks, positive=positive)
        path[:, -1] = np.nan
        [status] = solver.follow(scaled, chunk, np.array([lam * per_lambda]), costs, path).status
        max_kinks *= _KINKS_PER_ATOM
        if max_kinks * scaled.width > _MAX_WEIGHTS:
            break
    path = path[~np.isnan(path[:, -1])]
    # Atoms that tie make several kinks at one λ.
    path = path[np.append(True, np.diff(path[:, -1]) < 0)]
    codes, levels = path[:, : len(atoms)], path[:, -1:]
    correlations = (chunk.patches - codes @ scaled.rows) @ scaled.rows.T
    excess = (correlations if positive else np.abs(correlations)) - levels * costs[:, : len(atoms)]
    optimal = np.logical_and.accumulate(excess.max(axis=1) < _KKT_TOL)
    lams = levels[optimal, 0] / per_lambda
    if status == NOT_CONVERGED or not optimal.all():
        listener().warn(f"the atoms are so alike that the path ends early, at λ = {lams[-1]:.2g}")
    else:
        lams[-1] = lam
    return lams, codes[optimal] * scaled.scales * norms
