"""Plain photon noise is made white, since priors are at their best on white noise."""

from dataclasses import dataclass

import numpy as np

from sparsecli.noise.photons import anscombe, inverse_anscombe
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.priors import LocalNoise, Prior


@dataclass(frozen=True)
class Stabilised:
    prior: Prior

    def __call__(self, planes: Matrix, noise: LocalNoise) -> Matrix:
        gain, zeros, share = noise.photons
        if share == 0:
            return self.prior(planes, noise)
        stable = anscombe((planes.astype(float) - zeros) / gain)
        centred = (stable - np.median(stable[:, ::8, ::8])).astype(np.float32)
        stable += self.prior(centred, LocalNoise.white(centred, 1.0)) - centred
        clean = (zeros + gain * inverse_anscombe(stable)).astype(np.float32)
        if share == 1:
            return clean
        return share * clean + (1 - share) * self.prior(planes, noise)
