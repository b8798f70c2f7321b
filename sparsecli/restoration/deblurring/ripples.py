"""The ripples that an estimated kernel sends into flat parts, at the frequencies that it hides."""

import numpy as np

from sparsecli.imaging.filters import local_mean
from sparsecli.imaging.operators import Blur
from sparsecli.records.kinds import Matrix

# Under a Gaussian this wide, blurring lessens real detail by no more than this factor.
_WIDTH, _MOST_LOSS = 4, 4.5
# Detail of so many σ of the noise is no ripple.
_STRONG = 8


def without_ripples(sharp: Matrix, blur: Blur) -> Matrix:
    """Return it less the faint detail of which the blurred picture shows next to nothing."""
    once = blur.forward(blur.extend(sharp))
    twice = blur.forward(blur.extend(once))
    found, shown = (
        local_mean(np.square(detail).mean(axis=0, keepdims=True), _WIDTH).clip(1e-6)
        for detail in (sharp - once, once - twice)
    )
    shares = np.minimum(_MOST_LOSS**2 * shown / found + found / _STRONG**2, 1)
    return once + shares * (sharp - once)
