"""Removing white noise of a known level."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.windows import log_uniform
from sparsecli.learners.unrolled.batches import Batch
from sparsecli.learners.unrolled.task import PatchTask

# Reduced steps see further, for a quarter and a sixteenth of the cost.
_DIVISORS = (1, 2, 1, 4, 1, 2, 1, 1, 4, 1, 2, 1, 1)
# A short model needs all of its steps at full size. A long one does as well on half the patches.
_STEPS_FOR_SIZES, _STEPS_TO_STAGGER = 8, 20
# In units of the noise's variance.
NEGLIGIBLE_NOISE = 0.03
# Ranges of σ, where the image spans 255.
_STRONG, _FAINT, _SHARE_OF_FAINT = (10, 70), (1, 10), 0.1


class WhiteNoise(PatchTask):
    command, usual_steps = "denoise", len(_DIVISORS)

    def layout(self, steps: int) -> NDArray:
        divisors = np.resize(_DIVISORS if steps >= _STEPS_FOR_SIZES else 1, steps)
        return np.array([(each, self.channels, steps >= _STEPS_TO_STAGGER) for each in divisors])

    def batch(self, iteration: int, count: int, rng: np.random.Generator) -> Batch:
        """In units of each crop's σ."""
        strong, faint = (log_uniform(rng, *span, count, 1, 1) for span in (_STRONG, _FAINT))
        sigmas = np.where(rng.random(faint.shape) < _SHARE_OF_FAINT, faint, strong)
        clean = self.crops(count, rng) * (255 / sigmas)
        return Batch(clean + rng.standard_normal(clean.shape, np.float32), clean, NEGLIGIBLE_NOISE)
