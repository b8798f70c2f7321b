"""Denoising overlapping runs of planes as cosines along the stack."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import cosine_basis
from sparsecli.imaging.filters import low_pass
from sparsecli.noise.description import Noise
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.denoising.stacks.agreement import find_flash, joint_shares, motion
from sparsecli.runtime.parallel import run_all

# The planes in a run along one axis, and along each of two.
RUN, SHORT_RUN = 8, 4
# An axis is used beside the other if neighbours along it earn this mean share of a joint result.
_RELATED = 0.3
# Less than this share of a joint result is not worth making it.
_WORTHWHILE = 0.03
_LIGHT_WIDTH = 6
# Takes a plane of cosines, its σ at each pixel and whether it is a run's mean, and denoises it.
Denoiser = Callable[[Matrix, Matrix, bool], Matrix]


@dataclass(eq=False)
class Plane:
    """Images are (channels, height, width), in opponent colours and in units of the stack's σ.

    `alone` is the plane denoised by itself, and `joint` with its neighbours, which counts for a
    `share` of the result. One whose noise is not like the stack's stays as it is `alone`.
    """

    noisy: Matrix
    alone: Matrix
    joint: Matrix
    share: Matrix
    variances: Matrix
    is_alike: bool
    # How far the scene has moved since the slab's first plane, in rows and columns.
    shift: tuple[int, int] = (0, 0)
    # What lasts for this plane only is kept out of the runs, which would spread it.
    flash: Matrix | float = 0.0
    flash_alone: Matrix | float = 0.0

    @classmethod
    def of(cls, noisy: Matrix, alone: Matrix, levels: Matrix, is_alike: bool) -> "Plane":
        return cls(noisy, alone, alone, np.zeros_like(levels), levels**2, is_alike)

    @property
    def blend(self) -> Matrix:
        return self.alone + self.share * (self.joint - self.alone)

    def align(self, image: NDArray, way: int = -1) -> NDArray:
        """Undo its shift. What wraps around disagrees with the other planes, and so is not used."""
        return np.roll(image, np.multiply(self.shift, way), (-2, -1)) if any(self.shift) else image

    def unalign(self, image: NDArray) -> NDArray:
        return self.align(image, 1)


# The planes at one place along a stack's first axis: one, or all of a volume.
Step = list[Plane]


def _follow_motion(steps: list[Step]) -> None:
    for before, after in pairwise(steps):
        down, across = motion(*(step[len(step) // 2].alone[0] for step in (before, after)))
        for plane in after:
            plane.shift = (before[0].shift[0] + int(down), before[0].shift[1] + int(across))


def _find_flashes(steps: list[Step]) -> None:
    def find(planes: tuple[Plane, Plane, Plane]) -> None:
        before, plane, after = planes
        beside = [plane.unalign(each.align(each.alone)) for each in (before, after)]
        plane.flash, plane.flash_alone = find_flash(
            plane.noisy, plane.alone, beside, plane.variances
        )

    threes = zip(steps, steps[1:], steps[2:], strict=False)
    run_all(find, (planes for three in threes for planes in zip(*three, strict=True)))


def _run_lengths(steps: list[Step], noise: Noise) -> tuple[int, int]:
    """Return the planes in a run along each axis. One whose planes share little is left out."""
    outer, inner = len(steps), len(steps[0])
    if 1 in (outer, inner):
        return min(outer, RUN), min(inner, RUN)
    step, place = (outer - 1) // 2, (inner - 1) // 2
    here, basis, shares = steps[step][place], cosine_basis(2).astype(np.float32), []
    for other in (steps[step + 1][place], steps[step][place + 1]):
        pair = np.stack([each.align(each.alone[0]) for each in (here, other)])
        shares.append(joint_shares(pair, other.variances, noise.spectrum, basis).mean())
    if min(shares) > _RELATED:
        return min(outer, SHORT_RUN), min(inner, SHORT_RUN)
    return (min(outer, RUN), 1) if shares[0] > shares[1] else (1, min(inner, RUN))


def _starts(length: int, run: int) -> list[int]:
    """Return where runs start. They overlap by half, and the last one ends with the axis."""
    return [*range(0, length - run, max(1, run // 2)), length - run]


def _denoise_run(
    run: list[Plane], basis: Matrix, denoise: Denoiser, noise: Noise, repeated: float
) -> tuple[Matrix, Matrix] | None:
    """Return the aligned joint result of each plane and its share, if that is worth making."""
    variances = np.mean([each.align(each.variances) for each in run], axis=0)
    firsts = np.stack([each.align((each.alone - each.flash_alone)[0]) for each in run])
    shares = joint_shares(firsts, variances, noise.spectrum, basis)
    if shares.mean() < _WORTHWHILE:
        return None
    cosines = np.tensordot(basis, np.stack([x.align(x.noisy - x.flash) for x in run]), 1)

    def clean(number: int) -> None:
        # Noise that every plane repeats all goes to their mean.
        growth = 1 + repeated * (len(run) - 1) if number == 0 else 1
        cosines[number] = denoise(cosines[number], np.sqrt(growth * variances), number == 0)

    run_all(clean, range(len(run)))
    return np.tensordot(basis.T, cosines, 1), shares


def denoise_jointly(steps: list[Step], denoise: Denoiser, noise: Noise, repeated: float) -> None:
    """Give each plane its `joint` result and `share`: a tapered mean over its runs."""
    _follow_motion(steps)
    _find_flashes(steps)
    lengths = down, across = _run_lengths(steps, noise)
    basis = np.kron(*map(cosine_basis, lengths)).astype(np.float32)
    tapers = np.kron(*(np.hanning(length + 2)[1:-1] for length in lengths)).tolist()
    weights = {plane: 0.0 for step in steps for plane in step}
    for plane in weights:
        plane.joint = np.zeros_like(plane.alone)
    for top, left in product(_starts(len(steps), down), _starts(len(steps[0]), across)):
        run = [plane for step in steps[top : top + down] for plane in step[left : left + across]]
        found = _denoise_run(run, basis, denoise, noise, repeated)
        for number, (plane, taper) in enumerate(zip(run, tapers, strict=True)):
            weights[plane] += taper
            if found is not None:
                joint, share = (plane.unalign(each[number]) for each in found)
                plane.joint += taper * share * (joint + plane.flash - plane.alone)
                plane.share += taper * share
    for plane, weight in weights.items():
        plane.joint = plane.alone + plane.joint / np.maximum(plane.share, 1e-9)
        plane.share /= weight
        # Cosines know nothing of clipping or tone curves, so the plane's own light is given back.
        plane.joint += low_pass(plane.alone - plane.noisy, _LIGHT_WIDTH)


def reference(noisy: NDArray, clean: Callable[[NDArray], NDArray]) -> NDArray:
    """Return `Cᵀ clean(C y)` for a run of aligned planes y, with C the cosine transform along it.

    After the spatio-temporal transforms of V-BM3D (Dabov, Foi and Egiazarian, 2007), with a
    trained denoiser in place of the shrinkage.
    """
    basis = cosine_basis(len(noisy))
    cosines = np.tensordot(basis, noisy, 1)
    return np.tensordot(basis.T, [clean(plane) for plane in cosines], 1)
