"""Patchwise denoising in plain NumPy. The tests hold `PatchNetwork.denoise` to this."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.kernels.blocks import PATCH_SIDE
from sparsecli.models.patchwise.stages import resizers, stages_of
from sparsecli.models.patchwise.weights import layout_of, weights_of
from sparsecli.records.kinds import Model


def reference(noisy: NDArray, model: Model, sigma: float = 1.0) -> NDArray:
    """Return square planes after unrolled thresholding (Lecouat, Ponce and Mairal, 2020).

        u ← u + inertia · (u − previous u) + anchor · (noisy − u) − Σ clip(pA, ±σ) / (1 + gate) S

    The sum is over the patches p of u, at the step's size. `clip` is what soft thresholding takes
    away, and the gate, two rectified layers on |pA| / σ, spares atoms whose fellows are active.
    """
    start = u = previous = np.concatenate([noisy, np.zeros_like(noisy[:1])])
    steps = zip(
        stages_of(layout_of(model)), model.weights["momenta"], *weights_of(model), strict=True
    )
    for stage, (inertia, anchor), analysis, inner, outer, biases, synthesis in steps:
        down, up = resizers(u.shape[1], stage.divisor)
        small, level = down @ u @ down.T, sigma / stage.divisor
        seen, features = stage.planes(len(noisy)), stage.features(len(noisy))
        excess = np.zeros_like(small)
        for top, left in zip(*divmod(stage.corners(small.shape[1:]), len(down)), strict=True):
            window = np.s_[seen, top : top + PATCH_SIDE, left : left + PATCH_SIDE]
            codes = small[window].ravel() @ analysis[features] / level
            gate = ((abs(codes) @ inner + biases[0]).clip(0) @ outer + biases[1]).clip(0)
            taken = level * codes.clip(-1, 1) / (1 + gate) @ synthesis[:, features]
            excess[window] += taken.reshape(-1, PATCH_SIDE, PATCH_SIDE)
        change = inertia * (u - previous) + anchor * (start - u) - up @ excess @ up.T
        previous, u = u, u + change
    return u[:-1]
