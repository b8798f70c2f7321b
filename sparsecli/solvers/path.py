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
_MOST_WEIGHTS = 2**28
# A kink may miss the optimality conditions by so much, for a signal and atoms of unit length.
_SLACK = 1e-9


def whole_path(
    signal: NDArray, atoms: NDArray, lam: float, positive: bool
) -> tuple[NDArray, NDArray]:
    """The falling λ of each kink down to `lam`, and the code there. All are float64."""
    scaled, norms = Atoms(atoms, 0, True, DOUBLE), row_norms(signal[None])
    norms[norms == 0] = 1
    chunk = Chunk(signal[None] / norms, norms, np.empty((0, 0), bool), L1)
    costs, longest = chunk.costs(0, scaled)[1], scaled.scales.argmin()
    per_lambda = scaled.scales[longest] / costs[0, longest] / norms[0]
    room, verdict = _KINKS_PER_ATOM * min(atoms.shape), NOT_CONVERGED
    while verdict == NOT_CONVERGED:
        path, solver = (
            np.zeros((room + 1, scaled.width + 1)),
            Lars(iterations=room, positive=positive),
        )
        path[:, -1] = np.nan
        [verdict] = solver.follow(scaled, chunk, np.array([lam * per_lambda]), costs, path).verdicts
        if (room := room * _KINKS_PER_ATOM) * scaled.width > _MOST_WEIGHTS:
            break
    path = path[~np.isnan(path[:, -1])]
    # Atoms that tie make several turns at one λ.
    path = path[np.append(True, np.diff(path[:, -1]) < 0)]
    codes, levels = path[:, : len(atoms)], path[:, -1:]
    pull = (chunk.patches - codes @ scaled.rows) @ scaled.rows.T
    excess = (pull if positive else np.abs(pull)) - levels * costs[:, : len(atoms)]
    sound = np.logical_and.accumulate(excess.max(axis=1) < _SLACK)
    lams = levels[sound, 0] / per_lambda
    if verdict == NOT_CONVERGED or not sound.all():
        listener().warn(f"the atoms are so alike that the path ends early, at λ = {lams[-1]:.2g}")
    else:
        lams[-1] = lam
    return lams, codes[sound] * scaled.scales * norms
