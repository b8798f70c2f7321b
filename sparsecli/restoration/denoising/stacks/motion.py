"""Following a scene that drifts or shakes, to a fraction of a pixel."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.records.kinds import Matrix

_SEARCHED_SIDE, _FARTHEST_SHARE = 384, 0.25
# Denoised planes of one scene differ by up to this variance, in σ². More is a change in the scene.
_LEFT = 0.25
# A shift must explain more than noise might, and these shares of the two. Slanted things in a
# volume seem to move as well, but they change more.
_CHANCE, _OF_LEFT, _OF_CHANGE = 30, 0.02, 0.5
_ROUNDS, _LEAST_STEP, _RIM = 3, 0.05, 2
# A plane is compared with about so many before it, so that slow drift adds up until it shows.
_REMEMBERED = 8


def _slide(planes: Matrix, shift: NDArray) -> Matrix:
    """Return planes that are moved by Fourier's shift theorem, which keeps white noise white."""
    for axis, distance in zip((-2, -1), shift, strict=True):
        if distance:
            lines = planes.swapaxes(axis, -1)
            mirrored = np.concatenate([lines, lines[..., ::-1]], axis=-1)
            phases = np.exp(-2j * np.pi * distance * np.fft.rfftfreq(mirrored.shape[-1]))
            moved = np.fft.irfft(np.fft.rfft(mirrored) * phases.astype(np.complex64))
            planes = moved[..., : lines.shape[-1]].swapaxes(axis, -1)
    return planes.astype(np.float32, copy=False)


def roll(planes: Matrix, shift: NDArray) -> Matrix:
    """Move by whole pixels. What wraps around disagrees with other planes, and so is not used."""
    return np.roll(planes, np.rint(shift).astype(int), (-2, -1))


def align(planes: Matrix, shift: NDArray) -> Matrix:
    """Undo the scene's shift."""
    return roll(_slide(planes, np.rint(shift) - shift), -shift)


def unalign(planes: Matrix, shift: NDArray) -> Matrix:
    return _slide(roll(planes, shift), shift - np.rint(shift))


def _is_motion(still: float, moved: float, count: int) -> bool:
    """Return whether a shift explains the squared differences of so many pixels, in σ²."""
    change = max(moved - _LEFT * count, 0)
    return still - moved > _CHANCE + _OF_LEFT * moved + _OF_CHANGE * change


def _whole_pixels(before: Matrix, after: Matrix, levels: Matrix) -> NDArray[np.int64]:
    """Return the whole rows and columns by which the scene in a denoised plane has moved."""
    taper = np.outer(*(np.hanning(side + 2)[1:-1] ** 0.5 for side in before.shape))
    first, second = ((x - x.mean()) * taper.astype("f") for x in (before, after))
    cross = np.fft.rfft2(second) * np.fft.rfft2(first).conj()
    # Halfway to phase correlation, whose peak is sharper but drowns in what is left of the noise.
    likeness = np.fft.irfft2(cross / (np.sqrt(np.abs(cross)) + 1e-20), first.shape)
    size = np.array(first.shape)
    shift = (np.unravel_index(likeness.argmax(), size) + size // 2) % size - size // 2
    if not shift.any() or (np.abs(shift) > _FARTHEST_SHARE * size).any():
        return np.zeros_like(shift)
    shared = tuple(slice(abs(x), side - abs(x)) for x, side in zip(shift, size, strict=True))
    moved, still = (
        np.var(((roll(before, x) - after) / levels)[shared]) for x in (shift, 0 * shift)
    )
    count = before[shared].size
    return shift if _is_motion(count * still, count * moved, count) else np.zeros_like(shift)


def _fraction(before: Matrix, after: Matrix, levels: Matrix) -> NDArray:
    """Return a step of Lucas and Kanade (1981), beside a change in brightness."""
    if min(before.shape) < 2 * _RIM:
        return np.zeros(2)
    mean = (before + after) / 2
    planes = np.stack([after - before, np.ones_like(mean), mean - mean.mean(), *np.gradient(mean)])
    terms = (planes / levels).reshape(len(planes), -1).astype(float)
    moments = terms @ terms.T
    for lighting in (1, 2):  # What an offset or a gain explains is taken out of the rest.
        column = moments[lighting]
        moments -= np.outer(column, column) / (column[lighting] or 1)
    step = np.linalg.lstsq(moments[3:, 3:], moments[3:, 0], rcond=1e-3)[0]
    is_sure = _is_motion(moments[0, 0], moments[0, 0] - step @ moments[3:, 0], before.size)
    return -step.clip(-1, 1) if is_sure else np.zeros(2)


def follow(planes: Matrix, levels: Matrix) -> NDArray:
    """Return the rows and columns by which the scene in each denoised plane is from the first."""
    starts = (max(0, side - _SEARCHED_SIDE) // 2 for side in planes.shape[1:])
    middle = tuple(slice(start, start + _SEARCHED_SIDE) for start in starts)
    steps, scene = np.zeros((len(planes), 2)), planes[0][middle]
    for number in range(1, len(planes)):
        step, plane, level = steps[number], planes[number][middle], levels[number][middle]
        level = np.maximum(level, level.mean() / 2)  # Or the darkest places would decide.
        step += _whole_pixels(scene, plane, level)
        shared = tuple(slice(rim, -rim) for rim in np.abs(step).astype(int) + _RIM)
        moved = _slide(scene, step)
        for _ in range(_ROUNDS):
            more = _fraction(moved[shared], plane[shared], level[shared])
            if np.abs(more).max() < _LEAST_STEP:
                break
            step += more
            moved = _slide(scene, step)
        scene = plane.copy()
        scene[shared] += (moved - plane)[shared] * (1 - 1 / min(number + 1, _REMEMBERED))
    return steps.cumsum(axis=0)
