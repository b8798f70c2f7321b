"""Denoising a slab of a stack with the help of neighbouring planes, as far as they agree.

Each plane is first denoised alone. Runs of planes are then aligned and turned into cosines along
the stack, and the same model denoises each coefficient's plane: an orthogonal transform keeps the
noise as it is, but gathers what the planes share into one of them. Under white noise, groups of
similar cubes follow.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.blocks import at_pixels
from sparsecli.imaging.color import from_opponent, to_opponent
from sparsecli.imaging.dct import BLOCK_SIDE
from sparsecli.imaging.filters import low_pass
from sparsecli.noise.description import Noise, Traits
from sparsecli.noise.photons import PhotonLine
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.denoising.stacks import cubes, motion, runs, sheets
from sparsecli.restoration.denoising.stacks.agreement import block_means, risks
from sparsecli.restoration.engine import Cutting
from sparsecli.restoration.priors import UNBOUNDED, LocalNoise, Prior
from sparsecli.restoration.residuals import significant
from sparsecli.restoration.volume import Volume
from sparsecli.runtime.parallel import ordered_map, run_all

_VOXELS_OF_A_SLAB, _MOST_STEPS, _SIDE, _MARGIN, _DEPTH_MARGIN = 6_400_000, 64, 512, 32, 2
# Planes share a sheet if their roughness is within this factor of the usual.
_ALIKE = 1.5
# An event is brief if the planes so far before and after lack it. A movie has many pixels in which
# noise may reach far, so it must stand higher than a point in a picture.
_BRIEF, _SIGNIFICANT = 2, 4.8
# Within so many σ of black or white, noise may have been clipped.
_NEAR_BOUNDS, _LIGHT_WIDTH = 2.5, 6
# Returns the noise in a plane or a sheet, and whether it is like the stack's.
NoiseIn = Callable[[Matrix], tuple[LocalNoise, bool]]


def slabs_for(volume: Volume) -> Cutting:
    """Return blocks that are as deep as memory allows."""
    area = min(volume.size[0], _SIDE) * min(volume.size[1], _SIDE)
    depth = min(_VOXELS_OF_A_SLAB // (area * volume.per_step) - 2 * _DEPTH_MARGIN, _MOST_STEPS)
    # Many planes at each step leave room only for smaller tiles.
    side = min(_SIDE, int(np.sqrt(_VOXELS_OF_A_SLAB / (6 * _DEPTH_MARGIN * volume.per_step))))
    return Cutting(side, _MARGIN, depth=depth, depth_margin=_DEPTH_MARGIN, one_at_a_time=True)


def _sheets_of_like_planes(slab: Matrix) -> list[list[int]]:
    """Return the numbers of the planes on each sheet. One with other noise has its own."""
    if (count := sheets.capacity(slab.shape)) == 1:
        return [[number] for number in range(len(slab))]
    roughness = np.abs(np.diff(slab)).mean(axis=(1, 2, 3))
    usual = np.median(roughness)
    is_usual = (roughness < usual * _ALIKE) & (roughness > usual / _ALIKE)
    like = np.flatnonzero(is_usual).tolist()
    groups = [like[at : at + count] for at in range(0, len(like), count)]
    return groups + np.argwhere(~is_usual).tolist()


def _in_opponent_colours(slab: Matrix) -> Matrix:
    return to_opponent(slab.swapaxes(0, 1)).swapaxes(0, 1)


def _aligned(planes: Matrix, shifts: NDArray, move: Callable = motion.align) -> Matrix:
    if not shifts.any():
        return planes
    moved = np.empty_like(planes)

    def align(number: int) -> None:
        moved[number] = move(planes[number], shifts[number])

    run_all(align, range(len(planes)))
    return moved


def _keep_brief_events(noisy: Matrix, clean: Matrix, levels: Matrix, per_step: int) -> None:
    """Give back to `clean` what it has lost of single planes."""
    steps = np.arange(len(clean)).reshape(-1, per_step)
    reach = min(_BRIEF, len(steps) // 2)
    beside = np.pad(steps, [(reach,), (0,)], "reflect")
    before, after = beside[: len(steps)].ravel(), beside[2 * reach :].ravel()

    def lost(span: slice) -> Matrix:
        here, others = clean[span], (clean[before[span]], clean[after[span]])
        brief = here - here.clip(np.minimum(*others), np.maximum(*others))
        removed, kept, sigmas = map(sheets.lay_out, (noisy[span] - here, brief, levels[span, None]))
        return sheets.cut_up(significant(removed, kept, sigmas, _SIGNIFICANT), here.shape)

    spans = sheets.spans_of(clean)
    for span, found in zip(spans, list(ordered_map(lost, spans)), strict=True):
        clean[span] += found


@dataclass(frozen=True)
class StackDenoiser:
    """`prior` denoises a plane alone or a mean of planes, and `model` a plane of their changes.

    `repeated` is the share of the noise's variance that is the same from plane to plane.
    """

    prior: Prior
    model: Prior
    noise: Noise
    repeated: float
    per_step: int

    def denoise(self, slab: Matrix, noise_in: NoiseIn) -> Matrix:
        """Return the (depth, channels, height, width) slab less its noise."""
        result, levels = np.empty_like(slab), np.empty_like(slab[:, 0])
        is_alike = np.zeros(len(slab), bool)

        def start(numbers: list[int]) -> LocalNoise:
            planes = slab[numbers]
            noise, is_alike[numbers] = noise_in(sheet := sheets.lay_out(planes))
            clean = self.prior(sheet, noise) if noise.description.sigma else sheet
            result[numbers] = sheets.cut_up(clean, planes.shape)
            levels[numbers] = sheets.cut_up(noise.levels, planes.shape)
            return replace(noise, levels=levels[numbers[0]])

        groups = _sheets_of_like_planes(slab)
        noises = list(ordered_map(start, groups))
        noises = [x for x, group in zip(noises, groups, strict=True) if is_alike[group[0]]]
        # A dropped frame is of no help to its neighbours, which are then each other's.
        used = np.flatnonzero(is_alike.reshape(-1, self.per_step).any(axis=1).repeat(self.per_step))
        if len(used) < 2:
            return result
        noisy, alone = slab, result
        if not is_alike.all():
            noisy = np.where(is_alike[used, None, None, None], slab[used], result[used])
            alone, levels = result[used], levels[used]
        changes = self._improve(noisy, alone, levels, noises[len(noises) // 2])
        for number, change in zip(used, changes, strict=True):
            result[number] += is_alike[number] * change
        return result

    def _improve(self, noisy: Matrix, alone: Matrix, levels: Matrix, usual: LocalNoise) -> Matrix:
        """Return what the planes' neighbours change in the results that they have `alone`."""
        colours = [_in_opponent_colours(each) for each in (noisy, alone)]
        middles = slice(self.per_step // 2, None, self.per_step)
        shifts = motion.follow(colours[1][middles, 0], levels[middles])
        shifts = shifts.repeat(self.per_step, axis=0)
        # Taken before planes wrap around, which gives them edges that they did not have alone.
        own = risks(colours[1], np.square(block_means(levels)), self.noise.spectrum, False)
        blend = runs.Blend(
            _aligned(colours[0], shifts),
            _aligned(colours[1], shifts),
            _aligned(levels, -shifts, motion.roll),
            _aligned(own, -shifts / BLOCK_SIDE, motion.roll),
            self.noise.spectrum,
            self.repeated,
            runs.Models(partial(self._denoise_mean, usual), self._denoise_change),
        )
        del colours
        runs.denoise_jointly(blend, self.per_step)
        if self.noise.is_plain and self.per_step == 1 and not self.repeated:
            cubes.refine(blend.noisy, blend.result, blend.own, blend.unrest)
        _keep_brief_events(blend.noisy, blend.result, blend.levels, self.per_step)
        changes = blend.result

        def finish(at: int) -> None:
            changes[at] = from_opponent(motion.unalign(changes[at] - blend.alone[at], shifts[at]))
            joint = 1 - motion.roll(at_pixels(blend.own[at], noisy.shape), shifts[at])
            changes[at] += joint * self._light(noisy[at], alone[at], levels[at], usual.bounds)

        run_all(finish, range(len(changes)))
        return changes

    def _light(self, noisy: Matrix, alone: Matrix, levels: Matrix, bounds: NDArray) -> Matrix:
        """Return what clipping or a tone curve took from a plane. Cosines know of neither."""
        distances = np.minimum(alone - bounds[0], bounds[1] - alone) / levels
        traits = self.noise.traits
        shares = (_NEAR_BOUNDS - distances).clip(traits.tone_curve, 1) * (1 - traits.measurement)
        return shares * low_pass(alone - noisy, _LIGHT_WIDTH) if shares.any() else shares

    def _denoise_mean(
        self, usual: LocalNoise, colours: Matrix, levels: Matrix, factor: float
    ) -> Matrix:
        gain, zero, share = usual.photons
        traits = Traits(measurement=self.noise.traits.measurement)
        photons = PhotonLine(gain / factor, zero * factor, share)
        noise = LocalNoise(replace(self.noise, traits=traits), levels, UNBOUNDED, photons)
        return to_opponent(self.prior(from_opponent(colours), noise))

    def _denoise_change(self, colours: Matrix, levels: Matrix) -> Matrix:
        noise = LocalNoise(replace(self.noise, traits=Traits()), levels, UNBOUNDED)
        return to_opponent(self.model(from_opponent(colours), noise))
