"""Denoising overlapping runs of planes as cosines along the stack."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import cosine_basis
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.denoising.volume.agreement import flash, joint_shares
from sparsecli.restoration.denoising.volume.plane import Plane
from sparsecli.runtime.parallel import ordered_map

# The planes at one place along a stack's first axis: one, or all of a volume.
Row = list[Plane]
# Takes standardised planes and their levels, and gives them denoised.
Cleaner = Callable[[Matrix, Matrix | None], Matrix]
# Less than this share of a joint result is not worth making it.
_WORTHWHILE = 0.03


def starts_of(length: int, run: int) -> list[int]:
    """Runs overlap by half, and the last one ends with the axis."""
    return [*range(0, length - run, max(1, run // 2)), length - run]


def _moved(image: NDArray, plane: Plane, way: int) -> NDArray:
    """What wraps around disagrees with the other planes, and so is not used."""
    return np.roll(image, np.multiply(plane.shift, way), (-2, -1)) if any(plane.shift) else image


def with_flashes(rows: Iterable[Row]) -> Iterator[Row]:
    """The same rows, each once the next has shown what is brief in it."""
    held: deque[Row] = deque(maxlen=3)
    for row in rows:
        held.append(row)
        for before, plane, after in zip(*held, strict=True) if len(held) == 3 else ():
            beside = [_moved(_moved(x.alone, x, -1), plane, 1) for x in (before, after)]
            plane.flash, plane.flash_alone = flash(
                plane.noisy, plane.alone, beside, plane.variances
            )
        if len(held) > 1:
            yield held[-2]
    yield held[-1]


@dataclass(frozen=True)
class Runs:
    """`lengths` are along each of the stack's two axes.

    `repeated` is the share of the noise's variance that is the same from plane to plane.
    """

    lengths: tuple[int, int]
    clean_mean: Cleaner
    clean_changes: Cleaner
    spectrum: NDArray | None
    repeated: float = 0.0

    def _add(self, run: list[Plane]) -> None:
        basis = np.kron(*map(cosine_basis, self.lengths)).astype(np.float32)
        variances = np.mean([_moved(x.variances, x, -1) for x in run], axis=0)
        firsts = np.stack([_moved((x.alone - x.flash_alone)[0], x, -1) for x in run])
        shares = joint_shares(firsts, variances, self.spectrum, basis)
        tapers = np.kron(*(np.hanning(length + 2)[1:-1] for length in self.lengths))
        for plane, taper in zip(run, tapers.tolist(), strict=True):
            plane.weight += taper
        if shares.mean() < _WORTHWHILE:
            return
        cosines = np.tensordot(basis, np.stack([_moved(x.noisy - x.flash, x, -1) for x in run]), 1)
        is_even = not self.repeated and all(x.levels is None for x in run)

        def clean(number: int) -> None:
            share = 1 + self.repeated * (len(run) - 1) * (number == 0)
            cosines[number] = (self.clean_changes if number else self.clean_mean)(
                cosines[number], None if is_even else np.sqrt(variances * share + 1e-6)
            )

        deque(ordered_map(clean, range(len(run))), maxlen=0)
        for plane, weights, share, taper in zip(run, basis.T, shares, tapers.tolist(), strict=True):
            joint, share = (_moved(x, plane, 1) for x in (np.tensordot(weights, cosines, 1), share))
            plane.joint += taper * share * (joint + plane.flash - plane.alone)
            plane.share += taper * share

    def over(self, rows: Iterable[Row], count: int) -> Iterator[Row]:
        """The same `count` rows, each as soon as its last run has given it a `joint` result."""
        held: deque[Row] = deque()
        starts = starts_of(count, self.lengths[0])
        for number, row in enumerate(rows):
            held.append(row)
            if number + 1 - self.lengths[0] != starts[0]:
                continue
            for first in starts_of(len(row), self.lengths[1]):
                self._add([x for each in held for x in each[first : first + self.lengths[1]]])
            start = starts.pop(0)
            for _ in range(starts[0] - start if starts else len(held)):
                for plane in held[0]:
                    plane.joint = plane.alone + plane.joint / np.maximum(plane.share, 1e-9)
                    plane.share /= plane.weight
                yield held.popleft()


def reference(noisy: NDArray, clean: Callable[[NDArray], NDArray]) -> NDArray:
    """`Cᵀ clean(C y)` for a run of aligned planes y, where C is the cosine transform along it.

    After the spatio-temporal transforms of V-BM3D (Dabov, Foi and Egiazarian, 2007), with a
    trained denoiser in place of the shrinkage.
    """
    basis = cosine_basis(len(noisy))
    cosines = np.tensordot(basis, noisy, 1)
    return np.tensordot(basis.T, [clean(plane) for plane in cosines], 1)
