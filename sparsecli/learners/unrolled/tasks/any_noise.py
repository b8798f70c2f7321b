"""One model for white and for real noise."""

import numpy as np

from sparsecli.learners.unrolled.batches import Batch
from sparsecli.learners.unrolled.tasks.real_noise import RealNoise
from sparsecli.learners.unrolled.tasks.white_noise import WhiteNoise


class AnyNoise(RealNoise):
    layout = WhiteNoise.layout

    def batch(self, iteration: int, count: int, rng: np.random.Generator) -> Batch:
        if iteration % 3:
            return WhiteNoise.batch(self, iteration, count, rng)
        return super().batch(iteration // 3, count, rng)
