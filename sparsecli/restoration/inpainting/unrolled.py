"""Inpainting by an unrolled model, whose result is then refined from similar patches."""

import numpy as np

from sparsecli.imaging.filters import blur
from sparsecli.imaging.masks import Mask
from sparsecli.models.patchwise.network import PatchNetwork
from sparsecli.models.patchwise.stages import stages_of
from sparsecli.models.patchwise.weights import layout_of
from sparsecli.records.kinds import Matrix, Model
from sparsecli.restoration.groups import alternate_rows, regress

_GROUP_SIZE, _DETAILED_SHARE, _STRESS = 16, 0.4, 1.7
# A variance, for planes whose known values span 1.
_GROUP_RIDGE = 1e-3
# The two estimates make different mistakes, so a blend beats either.
_GROUP_SHARE = np.float32(0.6)


def reference(planes: Matrix, holes: Mask, model: Model) -> Matrix:
    """Take the model's steps, a patch at a time. The tests hold `PatchNetwork.inpaint` to this.

    After LISTA (Gregor and LeCun, 2010). Step t takes from each patch x what soft thresholding
    would take from its code c = x Aₜ / s, where s makes the mean |c| one:

        x ← x − s · clip(c, ±1) / (1 + activityₜ(|c|, holes)) · Dₜ

    Only the holes change, with momentum and a pull back to the start. An extra plane is memory.
    """
    names = ("analysis", "inner", "outer", "biases", "memory", "momenta")
    steps = zip(*(model.weights[name] for name in names), strict=True)
    atoms = np.split(model.atoms, len(model.weights["analysis"]))
    stages = stages_of(layout_of(model))
    start = current = previous = np.concatenate([planes, np.zeros((1, *holes.shape))])
    for step, (analysis, inner, outer, biases, memory, (inertia, anchor)) in enumerate(steps):
        excess, synthesis = np.zeros(start.shape), np.hstack([atoms[step], memory])
        for top, left in zip(
            *divmod(stages[step].corners(holes.shape), holes.shape[1]), strict=True
        ):
            patch = np.s_[..., top : top + 8, left : left + 8]
            code = current[patch].ravel() @ analysis
            size = np.abs(code).mean()
            hidden = np.maximum(np.append(abs(code) / size, holes[patch]) @ inner + biases[0], 0)
            activity = np.maximum(hidden @ outer + biases[1], 0)
            excess[patch] += (code.clip(-size, size) / (1 + activity) @ synthesis).reshape(-1, 8, 8)
        change = inertia * (current - previous) + anchor * (start - current) - excess
        previous, current = current, current + change * holes
    return current[:-1]


def _refine(first: Matrix, holes: Mask) -> Matrix:
    """Blend in two rounds of groups, each on every other row, and only where there is detail."""
    slopes = blur(np.square(np.gradient(first[0])).sum(axis=0), 2)
    wanted = holes & (slopes >= np.quantile(slopes[::3, ::3], 1 - _DETAILED_SHARE))
    even, ridge = alternate_rows(len(holes)), np.full(len(first), _GROUP_RIDGE)
    grouped = regress(first, first, _GROUP_SIZE, ridge, wanted=wanted & even)
    guide = np.where(holes, grouped, first)
    # The few known pixels speak for the many around them, so what they add is amplified.
    known = (~holes).astype(np.float32)
    stressed = guide + _STRESS * known / (blur(known, 3) + 0.05) * (first - grouped)
    grouped = regress(stressed, guide, _GROUP_SIZE, ridge, wanted=wanted & ~even)
    return first + np.where(holes, _GROUP_SHARE * (grouped - first), 0)


class UnrolledFiller:
    def __init__(self, model: Model) -> None:
        self._network, self._channels = PatchNetwork(model), model.channels

    def __call__(self, planes: Matrix, holes: Mask) -> Matrix:
        parts = np.split(planes, len(planes) // self._channels)
        first = np.concatenate([self._network.inpaint(part, holes) for part in parts])
        return _refine(first, holes)
