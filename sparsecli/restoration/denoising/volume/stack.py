"""The stages of `volume`, over a stream of planes. Only a few dozen are ever held."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, tee
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging import tiling
from sparsecli.imaging.dct import BLOCK_SIDE, cosine_basis
from sparsecli.imaging.pixels import finite_bounds, is_neutral, to_type
from sparsecli.noise.description import BlockMap
from sparsecli.noise.stacks import StackNoise, fresh_share
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.denoising.denoiser import Denoiser, Part
from sparsecli.restoration.denoising.method import Job, middle_of
from sparsecli.restoration.denoising.pipeline import Pipeline
from sparsecli.restoration.denoising.unrolled import Unrolled
from sparsecli.restoration.denoising.volume import Volume, cubes
from sparsecli.restoration.denoising.volume.agreement import joint_shares, motion, reconciled
from sparsecli.restoration.denoising.volume.plane import Plane
from sparsecli.restoration.denoising.volume.runs import Row, Runs, with_flashes
from sparsecli.runtime.feedback import Listener, listening
from sparsecli.runtime.parallel import job_count, ordered_map

_SAMPLED_PAIRS = 5
# The planes in a run along one axis, and along each of two.
_RUN, _SHORT_RUN = 8, 4
# Noise counts as repeated from plane to plane if differences show less than this share of it.
_FRESH = 0.75
# An axis is used beside the other if neighbours along it earn this mean share of a joint result.
_RELATED = 0.3


@dataclass(frozen=True)
class Stack:
    """Planes of one size and type along one axis, or along two such as time and depth.

    `read` takes a plane's number, with the second axis counting fastest, and gives its
    (height, width, channels) pixels. It is called from one thread.
    """

    read: Callable[[int], NDArray]
    lengths: tuple[int, int]

    def __len__(self) -> int:
        return self.lengths[0] * self.lengths[1]

    def sampled_pairs(self) -> list[list[NDArray]]:
        """Neighbours along the first axis."""
        step = self.lengths[1]
        places = (np.arange(_SAMPLED_PAIRS) + 0.5) / _SAMPLED_PAIRS * (len(self) - step)
        return [[self.read(x), self.read(x + step)] for x in sorted(set(map(int, places)))]


class _Quiet(Listener):
    def warn(self, message: str) -> None:
        """The stack speaks once for all of its planes."""


class _Channels:
    """Those of a stack that are denoised together."""

    def __init__(
        self, denoiser: Denoiser, stack: Stack, pairs: list[list[NDArray]], channels: slice
    ) -> None:
        self._denoiser, self._stack, self.channels = denoiser, stack, channels
        self._pairs = [[plane[..., channels] for plane in pair] for pair in pairs]
        sample = max((x for x, _ in self._pairs), key=lambda x: np.ptp(finite_bounds(x)))
        self._estimate = None if denoiser.is_told else StackNoise.of(self._pairs)
        noise = self._estimate.typical if self._estimate else denoiser.stated_noise(sample)
        self.part = Part(sample, finite_bounds(sample), noise, channels)
        self._job = denoiser.job_for(self.part)
        if self._job:
            self._middle, self._method = middle_of(self._job.finite(sample)), Volume(self._job)

    def _by_itself(self, pixels: NDArray) -> NDArray:
        with listening(_Quiet()):
            return self._denoiser(pixels)

    def _job_for(self, pixels: NDArray) -> Job | None:
        """With the plane's own levels, counted in the stack's σ."""
        assert self._job is not None
        own = (
            self._estimate.noise_in(pixels)
            if self._estimate
            else self._denoiser.stated_noise(pixels)
        )
        if own is None or not own.sigma:
            return None
        ratio, levels = np.float32(own.sigma / self.part.noise.sigma), own.levels
        if levels or ratio != 1:
            levels = levels or BlockMap(np.ones((1, 1), np.float32))
            levels = replace(levels, values=levels.values * ratio)
        noise = replace(self._job.noise, levels=levels)
        return replace(self._job, image=pixels, bounds=finite_bounds(pixels), noise=noise)

    def _started(self, pixels: NDArray) -> Plane:
        assert self._job is not None
        job, chroma = self._job_for(pixels), self._denoiser.chroma
        noisy = self._job.standardised(self._job.finite(pixels), self._middle)
        if job is None:
            pixels, pipeline, levels = self._by_itself(pixels), None, None
            alone = self._job.standardised(self._job.finite(pixels), self._middle)
        else:
            pipeline = Pipeline(job, self._method, chroma)
            levels = job.levels_at(*map(np.arange, pixels.shape[:2]))
            alone = _cleaned(pipeline, noisy, levels)
        nothing = np.zeros_like(noisy), np.zeros_like(noisy[0])
        return Plane(pixels, pipeline, noisy if job else alone, levels, alone, *nothing)

    def _rows(self, planes: Iterator[NDArray]) -> Iterator[Row]:
        started = ordered_map(self._started, planes, 2 * job_count())
        shift, before = np.zeros(2, int), None
        while row := list(islice(started, self._stack.lengths[1])):
            here = row[len(row) // 2].alone[0]
            shift, before = shift + (0 if before is None else motion(before, here)), here
            for plane in row:
                plane.shift = (int(shift[0]), int(shift[1]))
            yield row

    def _run_lengths(self) -> tuple[int, int]:
        """Of two axes, one whose planes have little in common is left out."""
        (outer, inner), read = self._stack.lengths, self._stack.read
        if inner == 1:
            return min(outer, _RUN), 1
        middle = (outer - 1) // 2 * inner + (inner - 1) // 2
        here, *others = (self._started(read(middle + x)[..., self.channels]) for x in (0, inner, 1))
        basis, spectrum, shares = cosine_basis(2).astype(np.float32), self.part.noise.spectrum, []
        for other in others:
            moved = np.roll(here.alone[0], motion(here.alone[0], other.alone[0]), (0, 1))
            pair = np.stack([moved, other.alone[0]])
            shares.append(joint_shares(pair, other.variances, spectrum, basis).mean())
        if min(shares) > _RELATED:
            return min(outer, _SHORT_RUN), min(inner, _SHORT_RUN)
        return (min(outer, _RUN), 1) if shares[0] > shares[1] else (1, min(inner, _RUN))

    def _finished(self, plane: Plane) -> NDArray:
        if plane.pipeline is None:
            return plane.pixels
        clean = reconciled(plane.noisy, plane.alone, plane.joint, plane.share, plane.variances)
        levels = 1 if plane.levels is None else plane.levels
        result = plane.pipeline.changed(plane.pixels, clean - plane.noisy, levels, (0, 0))
        return to_type(result, plane.pixels.dtype)

    def denoised(self, planes: Iterator[NDArray]) -> Iterator[NDArray]:
        planes, noise = (plane[..., self.channels] for plane in planes), self.part.noise
        if self._job is None:
            return ordered_map(self._by_itself, planes)
        fresh = float(np.mean([min(fresh_share(pair, noise), 1) for pair in self._pairs]))
        # A σ that is told too high is a wish for more smoothing, and no sign of repeated noise.
        repeated = 1 - fresh if fresh < (_FRESH if self._estimate else _FRESH / 10) else 0.0
        model = partial(Pipeline, self._job, Unrolled(self._job), self._denoiser.chroma)
        of_mean, of_changes = (partial(_cleaned, model(keeps_means=x)) for x in (True, False))
        runs = Runs(self._run_lengths(), of_mean, of_changes, noise.spectrum, repeated)
        count, per_row = self._stack.lengths
        rows = runs.over(with_flashes(self._rows(planes)), count)
        if noise.kind == "white" and per_row == 1 and not repeated and self._denoiser.chroma == 1:
            rows = cubes.refined(rows, count)
        return ordered_map(self._finished, (plane for row in rows for plane in row), job_count())


def _cleaned(pipeline: Pipeline, planes: Matrix, levels: Matrix | None) -> Matrix:
    pixels, out = np.moveaxis(planes, 0, -1), np.empty_like(planes)

    def clean(tile: tiling.Tile) -> NDArray:
        seen = np.moveaxis(tile.read(pixels), -1, 0)
        middle = middle_of(seen)
        change = pipeline.change_in(seen - middle, None if levels is None else tile.read(levels))
        return np.moveaxis(seen + change, 0, -1)

    with listening(_Quiet()):
        tiling.fill(np.moveaxis(out, 0, -1), pipeline.tiles(), clean)
    return out


def denoise_stack(denoiser: Denoiser, stack: Stack) -> Iterator[NDArray]:
    """Each plane in turn, in its own type. A few are read ahead, and a few sampled first."""
    if stack.lengths[0] == 1:
        stack = replace(stack, lengths=stack.lengths[::-1])
    planes: Any = map(stack.read, range(len(stack)))
    pairs = stack.sampled_pairs() if len(stack) > 1 else []
    if not pairs or min(pairs[0][0].shape[:2]) < BLOCK_SIDE:
        return map(denoiser, planes)
    sample = min((first for first, _ in pairs), key=is_neutral)
    if sample.shape[2] == 3 and is_neutral(sample):
        parts = [slice(at, at + 1) for at in range(3)]
    else:
        parts = [part.channels for part in denoiser.parts_of(sample)]
    groups = [_Channels(denoiser, stack, pairs, channels) for channels in parts]
    denoiser.tell([group.part for group in groups])
    if len(groups) == 1:  # `tee` lets go of its items only in blocks of several dozen.
        return groups[0].denoised(planes)
    streams = zip(groups, tee(planes, len(groups)), strict=True)
    return map(np.dstack, zip(*(group.denoised(each) for group, each in streams), strict=True))
