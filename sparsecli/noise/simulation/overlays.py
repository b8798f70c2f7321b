"""Parts of an image that have no noise: bars, grounds, captions and scale bars."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.windows import log_uniform
from sparsecli.noise.simulation.scenes import graphic, ground
from sparsecli.noise.simulation.shot import WHITE, Shot
from sparsecli.records.kinds import Matrix

_PASTED_SHARE, _BARRED_SHARE, _STAMPED_SHARE = 0.06, 0.08, 0.1


def _box(side: int, sides: NDArray, rng: np.random.Generator) -> NDArray[np.bool_]:
    inside, (height, width) = np.zeros((side, side), bool), sides
    top, left = rng.integers(side - height + 1), rng.integers(side - width + 1)
    inside[top : top + height, left : left + width] = True
    return inside


def _clean_in(where: NDArray[np.bool_], picture: Matrix, shot: Shot) -> Shot:
    noisy, clean = (np.where(where, picture, planes) for planes in (shot.noisy, shot.clean))
    source = "uneven" if shot.source == "white" else shot.source
    return Shot(noisy, clean, source, np.where(where, 0, shot.variances()))


def _pasted(shot: Shot, rng: np.random.Generator) -> Shot:
    """Put a part of it on a clean ground, as on a slide or a poster."""
    channels, side, _ = shot.noisy.shape
    inside = _box(side, rng.integers(side // 3, side + 1, size=2), rng)
    return _clean_in(~inside, np.rint(WHITE * ground(channels, side, rng)), shot)


def _barred(shot: Shot, rng: np.random.Generator) -> Shot:
    """Put it between black or white bars, which may lie far from its own values."""
    side = shot.noisy.shape[1]
    inside = _box(side, rng.permutation([side, rng.integers(side // 2, side)]), rng)
    level = rng.choice([0, WHITE, -float(log_uniform(rng, 10, 5000))], p=[0.6, 0.2, 0.2])
    return _clean_in(~inside, np.full_like(shot.noisy, level), shot)


def _stamped(shot: Shot, rng: np.random.Generator) -> Shot:
    """Put a clean patch on it: a scale bar, a caption, a blot or a gap that was filled."""
    channels, side, _ = shot.noisy.shape
    inside, choice = _box(side, log_uniform(rng, 10, side / 2, 2).astype(int), rng), rng.random()
    if choice < 0.5:
        level = shot.noisy.mean(axis=(1, 2), keepdims=True) if choice < 0.35 else shot.noisy.min()
        return _clean_in(inside, np.full_like(shot.noisy, level), shot)
    picture = (ground if choice < 0.75 else graphic)(channels, side, rng)
    return _clean_in(inside, np.rint(WHITE * picture), shot)


def with_overlay(shot: Shot, rng: np.random.Generator) -> Shot:
    """Return the shot, now and then with a part that has no noise."""
    choice = rng.random()
    for share, overlay in (
        (_PASTED_SHARE, _pasted),
        (_BARRED_SHARE, _barred),
        (_STAMPED_SHARE, _stamped),
    ):
        if choice < share:
            return overlay(shot, rng)
        choice -= share
    return shot
