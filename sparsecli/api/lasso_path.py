import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsecli.errors import MismatchError, require_at_least
from sparsecli.patches import dictionaries
from sparsecli.patches.missing import refuse_masked
from sparsecli.records.kinds import Dictionary
from sparsecli.records.validation import require_array
from sparsecli.runtime.parallel import threads
from sparsecli.solvers.path import compute_path


def lasso_path(
    signal: ArrayLike, atoms: Dictionary | NDArray, *, lam: float = 0.0, positive: bool = False
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the minimum of ½‖x − αD‖² + λ‖α‖₁ for every λ, exactly and in float64.

    It is linear in λ between kinks, at each of which an atom enters or leaves.

    Parameters
    ----------
    signal : (n_features,) array
        It is used as it is, with no preprocessing.
    atoms : Dictionary or (n_atoms, n_features) array
    lam : float
        Where the path ends.
    positive : bool
        Allow no negative weights.

    Returns
    -------
    lams : (n_kinks,) array
        Falling, from the λ at which the code leaves zero to `lam`.
    weights : (n_kinks, n_atoms) array
        The code at each.

    Examples
    --------
    >>> lams, weights = sparsecli.lasso_path([3, -1], np.eye(2))
    >>> lams.round(9).tolist(), weights.round(9).tolist()
    ([3.0, 1.0, 0.0], [[0.0, 0.0], [2.0, 0.0], [3.0, -1.0]])
    """
    require_at_least(0, lam=lam)
    refuse_masked(signal)
    rows = dictionaries.as_dictionary(atoms, np.float64).atoms
    values = np.asarray(signal)
    if values.shape != rows.shape[1:]:
        raise MismatchError(
            f"the signal has the shape {values.shape}, and an atom {rows.shape[1:]}"
        )
    values = require_array(values, (None,), "signal").astype(float)
    with threads(1):
        return compute_path(values, rows, lam, positive)
