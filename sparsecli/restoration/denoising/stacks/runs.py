"""Denoising runs of aligned planes as cosines along the stack."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.blocks import at_pixels
from sparsecli.imaging.dct import cosine_basis
from sparsecli.imaging.filters import low_pass
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.denoising.stacks import sheets
from sparsecli.restoration.denoising.stacks.agreement import block_means, risks
from sparsecli.runtime.parallel import run_all

# The planes in a short run along one axis, and along each of two; and in a long one along two.
_SHORT, _SHORT_OF_TWO, _LONG_OF_TWO = 8, 4, 32
# So many ways of cutting the slab into runs are used, those that promise most.
_CUTS = 2
# A result's weight is its risk to this power.
_POWER = -8
# Less than this mean share of the result is not worth making a run for.
_WORTHWHILE = 0.05
# Of pure noise the model leaves nearly this many σ. It is judged under a Gaussian this wide.
_LEFT, _LEFT_WIDTH = 0.07, 8
# A change of gain whose square is less than this, in σ², may be noise.
_CHANCE = 6


class Models(NamedTuple):
    """What denoises opponent colours, given their σ at each pixel."""

    # It takes the mean of a run too, times the factor that brings its noise to that σ.
    scene: Callable[[Matrix, Matrix, float], Matrix]
    change: Callable[[Matrix, Matrix], Matrix]


class Run(NamedTuple):
    """The numbers of its planes, and how many of them lie along each of the stack's two axes."""

    numbers: NDArray
    shape: tuple[int, ...]

    @property
    def basis(self) -> Matrix:
        return np.kron(*map(cosine_basis, self.shape)).astype(np.float32)


def _spans(length: int, run: int, is_shifted: bool) -> list[slice]:
    """Return about equal spans. Shifted ones begin in the middle of those."""
    halves = np.linspace(0, length, 2 * -(-length // run) + 1, dtype=int).tolist()
    ends = sorted({0, *halves[is_shifted::2], length})
    return [slice(start, stop) for start, stop in pairwise(ends)]


def cuts(steps: int, per_step: int) -> list[list[Run]]:
    """Return the ways to cut a slab: long runs for what is still, and short ones for the rest."""
    if 1 in (steps, per_step):
        ways = [(steps, per_step, False)]
        if steps * per_step > _SHORT:
            ways += [(_SHORT, _SHORT, False), (_SHORT, _SHORT, True)]
    else:
        long, short = _LONG_OF_TWO, _SHORT_OF_TWO
        ways = [(long, long, False), (long, 1, False), (1, long, False)]
        if max(steps, per_step) > short:
            ways += [(short, short, False), (short, short, True)]
    numbers = np.arange(steps * per_step).reshape(steps, per_step)
    windows = (product(_spans(steps, a, x), _spans(per_step, b, x)) for a, b, x in ways)
    return [[Run(numbers[x].ravel(), numbers[x].shape) for x in each] for each in windows]


def _transform(matrix: Matrix, planes: Matrix) -> Matrix:
    return np.tensordot(matrix, planes, 1)


def _lighting(cosines: Matrix, scene: Matrix) -> Matrix:
    """Return the part of each change that is only a gain and an offset, as flicker or bleaching."""
    pattern = (scene - scene.mean(axis=(1, 2), keepdims=True)).reshape(len(scene), -1)
    changes = cosines.reshape(len(cosines), *pattern.shape)
    pattern /= np.linalg.norm(pattern, axis=1, keepdims=True) + 1e-20
    gains = np.einsum("kcp,cp->kc", changes, pattern)
    gains *= 1 - _CHANCE / np.maximum(np.square(gains), _CHANCE)
    lighting = gains[..., None] * pattern
    lighting += changes.mean(axis=2, keepdims=True)
    return lighting.reshape(cosines.shape)


def _drop_leftovers(changes: Matrix, variances: Matrix) -> None:
    """Clear denoised changes where they hold no more than the model leaves of pure noise."""
    powers = low_pass(np.square(changes), _LEFT_WIDTH)
    powers /= _LEFT**2 * variances
    changes *= (powers - 1).clip(0, 1)


@dataclass(eq=False)
class Blend:
    """The best result so far for (depth, colours, height, width) planes, which `add` improves.

    `alone` is each plane denoised by itself. `repeated` is the share of the noise's variance that
    is the same from plane to plane.
    """

    noisy: Matrix
    alone: Matrix
    levels: Matrix
    risks_alone: Matrix
    spectrum: NDArray
    repeated: float
    models: Models

    def __post_init__(self) -> None:
        self.result = self.alone.copy()
        self._variances = np.square(block_means(self.levels))
        self._weights = self.risks_alone.astype(float) ** _POWER
        # By block: the share that `alone` has of the result, and the risk that change causes.
        self.own, self.unrest = np.ones_like(self.risks_alone), np.zeros_like(self.risks_alone)

    def _risks_of(self, cosines: Matrix, run: Run) -> tuple[Matrix, Matrix]:
        """Return each plane's risk from the run's mean, and that from its changes."""
        variances = self._variances[run.numbers].mean(axis=0)
        scene, changes = (
            risks(part, variances, self.spectrum, are_changes).sum(axis=0) / len(cosines)
            for part, are_changes in ((cosines[:1], False), (cosines[1:], True))
        )
        return scene, changes

    def promise(self, run: Run) -> Matrix:
        """Return the risk that a run would have, if the planes were as they are `alone`."""
        if len(run.numbers) == 1:
            return self.risks_alone[run.numbers[0]]
        cosines = _transform(run.basis, self.alone[run.numbers])
        cosines[1:] -= _lighting(cosines[1:], cosines[0])
        return np.add(*self._risks_of(cosines, run))

    def _denoise(self, run: Run) -> tuple[Matrix, Matrix, Matrix]:
        """Return the run's planes, and the two `_risks_of` what was found in them."""
        cosines, count = _transform(run.basis, self.noisy[run.numbers]), len(run.numbers)
        levels = np.sqrt(sum(np.square(self.levels[x]) for x in run.numbers) / count)
        # Noise that every plane repeats all goes to their mean.
        growth = (1 + self.repeated * (count - 1)) ** 0.5
        cosines[0] = growth * self.models.scene(cosines[0] / growth, levels, count**0.5 / growth)
        changes = cosines[1:]
        changes -= (lighting := _lighting(changes, cosines[0]))
        variances = np.square(levels) * self.spectrum[:, :1, :1].astype(np.float32)

        def clean(span: slice) -> None:
            count = len(changes[span])
            sheet = self.models.change(
                *map(sheets.lay_out, (changes[span], np.stack([levels] * count)))
            )
            changes[span] = sheets.cut_up(sheet, changes[span].shape)

        run_all(clean, sheets.spans_of(changes))
        _drop_leftovers(changes, variances)
        scene, change = self._risks_of(cosines, run)
        changes += lighting
        del lighting
        return _transform(run.basis.T, cosines), scene, change

    def add(self, run: Run, promise: Matrix) -> None:
        numbers, alone = run.numbers, self.risks_alone[run.numbers]
        # A detailed plane among plain ones would seem to gain what they lose.
        burdens = (alone / alone.mean(axis=0, dtype=float)).clip(1)

        def shares(risk: Matrix) -> Matrix:
            return (1 / (1 + self._weights[numbers] / (burdens * risk) ** _POWER)).astype(
                np.float32
            )

        if len(numbers) == 1 or shares(promise).mean() < _WORTHWHILE:
            return
        joint, scene, change = self._denoise(run)
        # Either estimate of the risk flatters the result that it was taken from.
        risk = np.sqrt(promise * (scene + change))
        share = shares(risk)
        self._weights[numbers] += (burdens * risk) ** _POWER
        self.own[numbers] *= 1 - share
        self.unrest[numbers] += share * (change - self.unrest[numbers])
        for number, plane, part in zip(numbers, joint, share, strict=True):
            self.result[number] += at_pixels(part, plane.shape) * (plane - self.result[number])


def denoise_jointly(blend: Blend, per_step: int) -> None:
    """Add the runs of the most promising cuts to the blend."""
    ways = [
        [(run, blend.promise(run)) for run in runs]
        for runs in cuts(len(blend.noisy) // per_step, per_step)
    ]
    ways.sort(key=lambda way: sum(len(run.numbers) * np.log(risk).mean() for run, risk in way))
    for way in ways[:_CUTS]:
        for run, promise in way:
            blend.add(run, promise)


def reference(noisy: NDArray, clean: Callable[[NDArray], NDArray]) -> NDArray:
    """Return `Cᵀ clean(C y)` for a run of aligned planes y, with C the cosine transform along it.

    After the spatio-temporal transforms of V-BM3D (Dabov, Foi and Egiazarian, 2007), with a
    trained denoiser in place of the shrinkage.
    """
    basis = cosine_basis(len(noisy))
    cosines = np.tensordot(basis, noisy, 1)
    return np.tensordot(basis.T, [clean(plane) for plane in cosines], 1)
