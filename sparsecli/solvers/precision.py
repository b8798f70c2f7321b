"""Where rounding begins in each type of float, for patches and atoms of unit length."""

from typing import NamedTuple

import numpy as np

from sparsecli.kernels.greedy import SAFE_SHARE


class Precision(NamedTuple):
    dtype: type[np.floating]
    # An atom with less than this share of its squared norm outside the chosen ones is not used.
    independence: float
    # Pursuit judges an atom as if at least this share were left, so it favours the distinct ones.
    distinct: float
    # A smaller correlation with the residual is rounding, as is a smaller drop in its square.
    noise: float
    least_gain: float
    # By how much an exact solver may miss the optimality conditions.
    slack: float
    # A longer code is found again, with care.
    trusted: float
    # So is one whose weights are scaled, up or down, by more than this.
    widest: float
    # Pursuit makes a code this long only to explain the whole patch.
    heaviest: float = np.inf

    @property
    def second_try(self) -> bool:
        return self.trusted == np.inf

    def careful(self) -> "Precision":
        """For a second try in float64, whose weights must survive rounding to this type."""
        return DOUBLE._replace(
            distinct=self.distinct, trusted=np.inf, widest=np.inf, 
            heaviest=self.trusted / SAFE_SHARE,
            least_gain=self.least_gain, slack=self.slack,
        )  # fmt: skip


SINGLE = Precision(
    np.float32, 1e-5, 1e-4, noise=1e-6, least_gain=1e-10, slack=2e-5, trusted=10.0, widest=1e31
)
DOUBLE = Precision(
    np.float64, 1e-12, 1e-7, noise=1e-14, least_gain=1e-26, slack=1e-9, trusted=1e3, widest=1e292
)
PRECISIONS = {np.dtype(each.dtype): each for each in (SINGLE, DOUBLE)}
