"""Inpainting by an unrolled model, whose result is then refined from similar patches."""

from itertools import product
from typing import ClassVar

import numpy as np

from sparsecli.models.unrolled import Network
from sparsecli.models.unrolled.stages import STRIDE, plain_layout, stages_of
from sparsecli.records.kinds import Dictionary, Matrix
from sparsecli.restoration.groups import regress
from sparsecli.restoration.masks import Mask

_GROUP_ROUNDS, _GROUP_SIZE = 2, 24
# A variance, for planes whose known values span 1.
_GROUP_RIDGE = 1e-3
# The two estimates make different mistakes, so a blend beats either.
_MODEL_SHARE, _GROUP_SHARE = 0.4, 0.6


def reference(planes: Matrix, holes: Mask, model: Dictionary) -> Matrix:
    """The model's steps, a patch at a time. The tests hold `Network.inpaint` to this.

    After LISTA (Gregor and LeCun, 2010). Step t takes from each patch x what soft thresholding
    would take from its code c = x Aₜ / s, where s makes the mean |c| one:

        x ← x − s · clip(c, ±1) / (1 + activityₜ(|c|, holes)) · Dₜ

    Only the holes change, with momentum and a pull back to the start. An extra plane is memory.
    """
    names = ("analysis", "inner", "outer", "biases", "memory", "momenta")
    steps = zip(*(model.extras[name] for name in names), strict=True)
    atoms = np.split(model.atoms, len(model.extras["analysis"]))
    stages = stages_of(plain_layout(len(atoms), len(planes)))
    start = current = previous = np.concatenate([planes, np.zeros((1, *holes.shape))])
    for step, (analysis, inner, outer, biases, memory, (inertia, anchor)) in enumerate(steps):
        excess, synthesis = np.zeros(start.shape), np.hstack([atoms[step], memory])
        starts = zip(stages[step].offset, holes.shape, strict=True)
        for top, left in product(*(range(first, side - 7, STRIDE) for first, side in starts)):
            patch = np.s_[..., top : top + 8, left : left + 8]
            code = current[patch].ravel() @ analysis
            size = np.abs(code).mean()
            hidden = np.maximum(np.append(abs(code) / size, holes[patch]) @ inner + biases[0], 0)
            activity = np.maximum(hidden @ outer + biases[1], 0)
            excess[patch] += (code.clip(-size, size) / (1 + activity) @ synthesis).reshape(-1, 8, 8)
        change = inertia * (current - previous) + anchor * (start - current) - excess
        previous, current = current, current + change * holes
    return current[:-1]


class UnrolledFiller:
    shipped: ClassVar[str] = "inpaint"
    is_unrolled: ClassVar[bool] = True

    def __init__(self, dictionary: Dictionary) -> None:
        self._network, self._channels = Network(dictionary), dictionary.channels

    def __call__(self, planes: Matrix, holes: Mask) -> Matrix:
        parts = np.split(planes, len(planes) // self._channels)
        first = refined = np.concatenate([self._network.inpaint(part, holes) for part in parts])
        ridge = np.full(len(planes), _GROUP_RIDGE)
        for _ in range(_GROUP_ROUNDS):
            grouped = regress(refined, refined, _GROUP_SIZE, ridge, wanted=holes)
            refined = np.where(holes, grouped, first)
        return _MODEL_SHARE * first + _GROUP_SHARE * refined
