"""Where rounding begins in each type of float, for patches and atoms of unit length."""

from typing import NamedTuple

import numpy as np

from sparsecli.kernels.greedy import SAFE_SHARE


class Precision(NamedTuple):
    """The limits at which a solver takes a quantity for rounding."""

    dtype: type[np.floating]
    # An atom with less than this share of its squared norm outside the support is not used.
    independence: float
    # Pursuit ranks an atom as if at least this share were left, so it favours the distinct ones.
    ranking_floor: float
    # A smaller correlation with the residual is rounding, as is a smaller drop in its square.
    noise: float
    min_gain: float
    # An exact solver may miss the optimality conditions by so much.
    kkt_tol: float
    # A code with a larger norm is found again in float64.
    trusted_norm: float
    # So is one whose weights are scaled, up or down, by more than this.
    max_scale: float
    # Pursuit makes a code of this norm only to explain the whole patch.
    max_norm: float = np.inf

    @property
    def is_retry(self) -> bool:
        return self.trusted_norm == np.inf

    def for_retry(self) -> "Precision":
        """Return the limits for a second try in float64, whose weights must fit this type."""
        return DOUBLE._replace(
            ranking_floor=self.ranking_floor,
            min_gain=self.min_gain,
            kkt_tol=self.kkt_tol,
            trusted_norm=np.inf,
            max_scale=np.inf,
            max_norm=self.trusted_norm / SAFE_SHARE,
        )


SINGLE = Precision(
    np.float32,
    independence=1e-5,
    ranking_floor=1e-4,
    noise=1e-6,
    min_gain=1e-10,
    kkt_tol=2e-5,
    trusted_norm=10.0,
    max_scale=1e31,
)
DOUBLE = Precision(
    np.float64,
    independence=1e-12,
    ranking_floor=1e-7,
    noise=1e-14,
    min_gain=1e-26,
    kkt_tol=1e-9,
    trusted_norm=1e3,
    max_scale=1e292,
)
PRECISIONS = {np.dtype(each.dtype): each for each in (SINGLE, DOUBLE)}
