"""Giving a smoothly filled hole the texture of its surroundings, from coarse to fine.

Each patch on the hole is matched to a whole one elsewhere, and the matches vote (Wexler, Shechtman
and Irani, 2007). Matching the strength of gradients too keeps texture from fading (Newson et al.,
2014).
"""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.filters import blur
from sparsecli.imaging.masks import Mask, dilate
from sparsecli.kernels import matching as kernels
from sparsecli.kernels.blocks import PATCH_SIDE
from sparsecli.patches.cutting import corners_touching
from sparsecli.records.kinds import Matrix

_PATCH = (PATCH_SIDE, PATCH_SIDE)
_TEXTURE_WEIGHT, _TEXTURE_WIDTH = 2.0, 1.5
# Halving ends when every pixel of the hole is this near to a known one, or few patches are left.
_COARSEST_DEPTH, _FEWEST_SOURCES = 6, 50
# Of matching and voting, from the finest size on. The last serves all coarser ones.
_ROUNDS = (3, 6, 10)
# A vote counts most in the middle of its patch, and less by this power of its distance.
_WIDTH, _CHOOSINESS = 9, 1
# In the last vote each pixel listens to few patches, since a mean of many is smooth.
_LAST_WIDTH, _LAST_CHOOSINESS = 0.5, 2
# Votes on the strength of gradients are raised to this multiple of the rim's, but only so far.
_LIVELINESS, _MOST_GAIN = 1.1, 1.6
_DRAWS = 2**14


def reference(planes: NDArray, colours: int, holes: Mask, sources: list[tuple]) -> NDArray:
    """Make one round with a full search and even votes. The tests hold the kernels to this.

    A patch p on the holes takes the source q that has the least ‖p − q‖² − F · 64 · m², where m
    is the mean of p − q in each colour. It then votes for q + F · m.
    """
    sums, counts = np.zeros(planes.shape), np.zeros(holes.shape)
    others = np.stack([planes[:, y : y + PATCH_SIDE, x : x + PATCH_SIDE] for y, x in sources])
    for top, left in np.argwhere(corners_touching(holes, _PATCH)):
        patch = np.s_[..., top : top + PATCH_SIDE, left : left + PATCH_SIDE]
        means = (planes[patch] - others).mean(axis=(2, 3), keepdims=True)
        means[:, colours:] = 0
        best = ((planes[patch] - others) ** 2 - kernels.FORGIVEN * means**2).sum((1, 2, 3)).argmin()
        sums[patch] += others[best] + kernels.FORGIVEN * means[best]
        counts[patch] += 1
    return np.where(holes, sums / np.maximum(counts, 1), planes)


def _window(width: float) -> NDArray:
    """Patches have no middle pixel, so one of the four is favoured."""
    taps = np.exp(-0.5 * ((np.arange(PATCH_SIDE) - PATCH_SIDE // 2) / width) ** 2) + 1e-4
    return np.outer(taps, taps)


class Level:
    """The planes at one size, and a match for each patch on the holes."""

    def __init__(self, planes: Matrix, colours: int, holes: Mask, barred: Mask) -> None:
        self.planes, self.colours, self.holes, self.barred = planes, colours, holes, barred
        self.targets = np.flatnonzero(corners_touching(holes, _PATCH))
        self.is_source = (
            corners_touching(~barred, _PATCH) & ~corners_touching(barred, _PATCH)
        ).ravel()
        self.sources = np.flatnonzero(self.is_source)
        self.matches = np.full(holes.size, -holes.size)
        self._places = np.flatnonzero(holes)
        self._strength = planes[colours:, holes].mean(axis=1, keepdims=True)
        self._distances = np.zeros(len(self.targets), np.float32)

    def halve(self) -> "Level | None":
        height, width = (side // 2 for side in self.holes.shape)
        if min(height, width) < PATCH_SIDE or dilate(~self.holes, _COARSEST_DEPTH).all():
            return None

        def quarters(values: NDArray) -> list[NDArray]:
            return [values[..., y : 2 * height : 2, x : 2 * width : 2] for y, x in np.ndindex(2, 2)]

        holes, barred = (np.any(quarters(each), axis=0) for each in (self.holes, self.barred))
        level = Level(np.mean(quarters(self.planes), axis=0), self.colours, holes, barred)
        return level if len(level.sources) >= _FEWEST_SOURCES and len(level.targets) else None

    def start(self, coarse: "Level | None", rng: np.random.Generator) -> None:
        """Start from the matches at half the size, where they are sound, else from any source."""
        self.matches[self.targets] = rng.choice(self.sources, len(self.targets))
        if coarse is None:
            return
        width, (low, narrow) = self.holes.shape[1], coarse.holes.shape
        rows, columns = np.divmod(self.targets, width)
        rows, columns = (
            ((each - PATCH_SIDE // 2) // 2).clip(0, side - PATCH_SIDE)
            for each, side in ((rows, low), (columns, narrow))
        )
        down, across = np.divmod(coarse.matches[rows * narrow + columns], narrow)
        moved = self.targets + 2 * ((down - rows) * width + across - columns)
        sound = self.is_source.take(moved, mode="clip") & (moved >= 0)
        self.matches[self.targets[sound]] = moved[sound]
        self.vote(np.ones(_PATCH), 0)

    def match(self, rng: np.random.Generator) -> None:
        for step in (1, -1):
            kernels.improve(
                self.planes,
                self.colours,
                self.targets,
                self.is_source,
                rng.uniform(-1, 1, _DRAWS),
                step,
                self.matches,
                self._distances,
            )

    def vote(self, window: NDArray, choosiness: float) -> None:
        """Refill the holes. A match counts less by the power `choosiness` of its distance."""
        usual = np.median(self._distances) + 1e-12
        weights = (0.1 + self._distances.clip(0, 100 * usual) / usual) ** -np.float32(choosiness)
        sums = np.zeros((len(self.planes) + 1, *self.holes.shape), np.float32)
        kernels.vote(
            self.planes,
            self.colours,
            self.targets,
            self.matches,
            weights.astype(np.float32),
            window.astype(np.float32).ravel(),
            sums,
        )
        votes = sums.reshape(len(sums), -1).take(self._places, axis=1)
        values = votes[:-1] / votes[-1]
        # Calm patches match anything fairly well, so the hole would grow ever calmer.
        strengths = values[self.colours :]
        gains = _LIVELINESS * self._strength / (strengths.mean(axis=1, keepdims=True) + 1e-12)
        strengths *= gains.clip(1, _MOST_GAIN)
        self.planes.reshape(len(self.planes), -1)[:, self._places] = values


def _strengths(grey: Matrix, barred: Mask) -> Matrix:
    """Return the size of the gradients near each pixel, or in holes near their rims."""
    steps = np.abs([np.diff(grey, axis=axis, append=grey.take([-1], axis)) for axis in (0, 1)])
    return _spread(np.concatenate([steps, [np.ones_like(grey)]]) * ~dilate(barred, 1))


def _spread(weighted: Matrix) -> Matrix:
    """Return local means, given the weights as the last plane. Where they are 0, wider ones."""
    sums = blur(weighted, _TEXTURE_WIDTH)
    if sums[-1].min() < 0.1 and max(sums.shape[1:]) > 1:
        wider = _spread(sums[:, ::2, ::2]).repeat(2, 1).repeat(2, 2)
        lack = (0.1 - sums[-1]).clip(0)
        return (sums[:-1] + lack * wider[:, : lack.shape[0], : lack.shape[1]]) / (sums[-1] + lack)
    return sums[:-1] / np.maximum(sums[-1], 1e-12)


def synthesise_texture(
    planes: Matrix, holes: Mask, barred: Mask, rng: np.random.Generator
) -> Matrix | None:
    """Refill the `holes` of (channels, height, width) planes from patches with no `barred` pixel.

    Return None if there is no such patch.
    """
    if min(holes.shape) < PATCH_SIDE:
        return None
    features = np.concatenate([planes, _TEXTURE_WEIGHT * _strengths(planes[0], barred)])
    levels = [Level(np.ascontiguousarray(features, np.float32), len(planes), holes, barred)]
    if not len(levels[0].sources):
        return None
    while smaller := levels[-1].halve():
        levels.append(smaller)
    coarse = None
    while levels:
        level = levels.pop()
        level.start(coarse, rng)
        for _ in range(_ROUNDS[min(len(levels), len(_ROUNDS) - 1)]):
            level.match(rng)
            level.vote(_window(_WIDTH), _CHOOSINESS)
        coarse = level
    level.vote(_window(_LAST_WIDTH), _LAST_CHOOSINESS)
    return level.planes[: len(planes)]
