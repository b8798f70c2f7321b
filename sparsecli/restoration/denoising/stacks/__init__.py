"""Denoising a slab of a stack with the help of neighbouring planes, as far as they agree.

Each plane is first denoised alone. Runs of planes are then aligned and turned into cosines along
the stack, and the same model denoises each coefficient's plane: an orthogonal transform keeps the
noise as it is, but gathers what the planes share into one of them. Under white noise, groups of
similar cubes follow.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sparsecli.imaging.color import from_opponent, to_opponent
from sparsecli.noise.description import Noise, Traits
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.denoising.stacks import cubes, runs
from sparsecli.restoration.denoising.stacks.agreement import reconcile
from sparsecli.restoration.denoising.stacks.runs import Plane
from sparsecli.restoration.engine import Cutting
from sparsecli.restoration.priors import UNBOUNDED, LocalNoise, Prior
from sparsecli.restoration.volume import Volume
from sparsecli.runtime.parallel import ordered_map, run_all

_VOXELS_OF_A_SLAB, _MOST_STEPS, _SIDE, _MARGIN = 8_000_000, 64, 512, 32


def slabs_for(volume: Volume) -> Cutting:
    """Return blocks that are as deep as memory allows. Each sees half a run beyond its ends."""
    margin = (runs.RUN if volume.per_step == 1 else runs.SHORT_RUN) // 2
    area = min(volume.size[0], _SIDE) * min(volume.size[1], _SIDE)
    depth = min(_VOXELS_OF_A_SLAB // (area * volume.per_step) - 2 * margin, _MOST_STEPS)
    # Many planes at each step leave room only for smaller tiles.
    side = min(_SIDE, int(np.sqrt(_VOXELS_OF_A_SLAB / (6 * margin * volume.per_step))))
    return Cutting(side, _MARGIN, depth=depth, depth_margin=margin, one_at_a_time=True)


@dataclass(frozen=True)
class StackDenoiser:
    """`prior` denoises a plane alone, and `model` a plane of cosines.

    `repeated` is the share of the noise's variance that is the same from plane to plane.
    """

    prior: Prior
    model: Prior
    noise: Noise
    repeated: float
    per_step: int

    def denoise(
        self, slab: Matrix, noise_in: Callable[[Matrix], tuple[LocalNoise, bool]]
    ) -> Matrix:
        """Return the (depth, channels, height, width) slab less its noise."""

        def start(pixels: Matrix) -> Plane:
            noise, is_alike = noise_in(pixels)
            alone = to_opponent(self.prior(pixels, noise) if noise.description.sigma else pixels)
            return Plane.of(
                to_opponent(pixels) if is_alike else alone, alone, noise.levels, is_alike
            )

        planes = list(ordered_map(start, slab))
        steps = [planes[at : at + self.per_step] for at in range(0, len(planes), self.per_step)]
        # A dropped frame is of no help to its neighbours, which are then each other's.
        if steps := [step for step in steps if any(plane.is_alike for plane in step)]:
            runs.denoise_jointly(steps, self._denoise_cosine, self.noise, self.repeated)
            if self.noise.is_plain and self.per_step == 1 and not self.repeated:
                cubes.refine([plane for (plane,) in steps])
        result = np.empty_like(slab)

        def finish(number: int) -> None:
            plane = planes[number]
            clean = reconcile(plane.noisy, plane.alone, plane.joint, plane.share, plane.variances)
            result[number] = from_opponent(clean if plane.is_alike else plane.alone)

        run_all(finish, range(len(planes)))
        return result

    def _denoise_cosine(self, colours: Matrix, levels: Matrix, is_mean: bool) -> Matrix:
        # Only the mean of a run has light to keep.
        traits = Traits(measurement=self.noise.traits.measurement if is_mean else 0.0)
        noise = LocalNoise(replace(self.noise, traits=traits), levels, UNBOUNDED)
        return to_opponent(self.model(from_opponent(colours), noise))
