"""Deblurring one block, with all that is known of its image."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.filling import fill_gaps
from sparsecli.imaging.filters import local_mean
from sparsecli.imaging.operators import Blur
from sparsecli.imaging.psf import Psf
from sparsecli.noise.blurred import Variance
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.deblurring import richardson_lucy, splitting
from sparsecli.restoration.deblurring.field import Field
from sparsecli.restoration.deblurring.flux import conserve_flux, lost_light
from sparsecli.restoration.deblurring.light import Curve
from sparsecli.restoration.deblurring.measuring import Limits
from sparsecli.restoration.deblurring.prior import ScenePrior
from sparsecli.restoration.deblurring.ripples import without_ripples
from sparsecli.restoration.deblurring.saturation import blown_out, lamps_in
from sparsecli.restoration.deblurring.splitting import Observed
from sparsecli.restoration.deblurring.spots import sparse_scene
from sparsecli.restoration.deblurring.strays import find_strays
from sparsecli.restoration.engine import Block
from sparsecli.runtime.parallel import ordered_map

# Where more than this share is clipped, what lies under it takes so many more rounds to settle.
_MUCH_CLIPPED, _ROUNDS_IF_MUCH_CLIPPED = 0.05, 3
# A value within this share of the noise from a limit is at it.
_AT_LIMIT = 1e-3
# Noise below this multiple of the usual would take the solver more steps.
_LEAST_LEVEL, _LEVEL_WIDTH = 0.35, 2.0


@dataclass(frozen=True)
class Solver:
    """Blocks are in units of the usual noise. With `iterations`, the method is Richardson–Lucy."""

    field: Field
    noise: Variance
    limits: Limits
    curve: Curve | None = None
    iterations: int | None = None
    may_ripple: bool = False
    may_be_sparse: bool = True

    def __call__(self, block: Block) -> Matrix:
        def shaped(values: NDArray) -> NDArray:
            return values if self.field.overall.has_depth else values[:, 0]

        image, black = shaped(block.planes), shaped(block.scale(0))
        strays = find_strays(image, black, self.field.overall.kernel)
        known = shaped(block.known) & ~strays
        clipped = known & (image >= shaped(block.scale(self.limits.ceilings)) - _AT_LIMIT)
        crushed = known & (image <= shaped(block.scale(self.limits.shadows)) + _AT_LIMIT)
        sharp = np.zeros_like(image)
        for psf, window, weights in self.field.parts(block.tile):
            part, *flags = (x[..., *window] for x in (image, known, clipped, crushed))
            observed = Observed(part, np.ones(1, np.float32), *flags)
            sharp[..., *window] += weights * self.deblur(observed, psf, black, block.unit)
        return np.where(strays, image, sharp).reshape(block.planes.shape)

    def deblur(self, observed: Observed, psf: Psf, black: Matrix, unit: float) -> Matrix:
        image, known = observed.image, observed.known
        if not known.any():
            return image
        blur = Blur(psf.kernel.astype(np.float32), image.shape[1:])
        lamps = lamps_in(image, observed.clipped, blur, self.may_ripple and self.limits.is_night)
        known = known & ~lamps
        light = image if known.all() else _filled(image, known)
        levels: NDArray = np.ones(1, np.float32)
        if self.noise.gain or self.curve:
            values = (local_mean(light, _LEVEL_WIDTH) - black) * np.float32(unit)
            levels = np.sqrt((self.noise.at(values) / self.noise.usual).clip(_LEAST_LEVEL**2))
        floor = black if np.isfinite(self.limits.floor) else np.float32(-np.inf) + black
        if self.curve:
            light = self.curve.to_light((light - black) * np.float32(unit)) / np.float32(unit)
            levels, floor = levels * self.curve.slope(values), 0 * black
        observed = observed._replace(image=light, known=known, clipped=observed.clipped & known)
        sharp = blur.crop(self._scene(observed, levels.astype(np.float32), blur, floor, unit))
        if self.curve:
            sharp = self.curve.to_values(sharp * np.float32(unit)) / np.float32(unit) + black
        if self.may_ripple:
            sharp = without_ripples(sharp, blur)
        if observed.clipped.any():
            np.maximum(sharp, image, out=sharp, where=blown_out(observed.clipped, blur))
        return np.where(lamps, image, sharp)

    def _scene(
        self, observed: Observed, levels: Matrix, blur: Blur, floor: Matrix, unit: float
    ) -> Matrix:
        image, known = observed.image, observed.known
        zero = floor if np.isfinite(floor).all() else image.min(keepdims=True)
        if self.iterations:
            rounds = richardson_lucy.rounds(image - zero, known, blur)
            return next(islice(rounds, self.iterations - 1, None)) + zero
        scene = None
        if self.may_be_sparse and len(image) == 1 and not observed.clipped.any():
            scene = sparse_scene(image, levels, known, blur, zero.item())
        if scene is None:
            scene = self._split(observed, levels, blur, floor, unit)
            scene = scene + lost_light(scene, observed, levels, blur)
        return conserve_flux(scene, floor, observed, blur) if np.isfinite(floor).all() else scene

    def _split(
        self, observed: Observed, levels: Matrix, blur: Blur, floor: Matrix, unit: float
    ) -> Matrix:
        observed = observed._replace(variances=np.square(levels.clip(_LEAST_LEVEL)))
        reach = Psf.of(blur.psf).reach
        spare = [side // 2 - each for side, each in zip(blur.psf.shape, reach, strict=True)]
        prior = ScenePrior(floor, spare)
        more = _ROUNDS_IF_MUCH_CLIPPED if observed.clipped.mean() > _MUCH_CLIPPED else 0
        sigmas = splitting.schedule(self.limits.span / unit, blur.psf.ndim, more)
        trust = splitting.TRUSTS[blur.psf.ndim]
        first = blur.extend(observed.image)
        return splitting.half_quadratic_splitting(observed, blur, first, sigmas, prior, trust)


def try_out(
    windows: Matrix, spoilt: NDArray[np.bool_], psf: Psf, sigma: float, curve: Curve | None
) -> Matrix:
    """Return grey (count, height, width) windows deblurred, in their own units."""
    limits = Limits(zero := np.zeros(1), zero, zero, zero, float(np.ptp(windows)))
    solver = Solver(Field(psf), Variance(sigma**2), limits, curve, may_be_sparse=False)

    def deblurred(at: int) -> Matrix:
        image, clipped = windows[at, None] / np.float32(sigma), spoilt[at, None]
        observed = Observed(image, np.ones(1, np.float32), np.isfinite(image), clipped)
        return solver.deblur(observed, psf, np.zeros((1, 1, 1), np.float32), sigma)[0] * sigma

    return np.array(list(ordered_map(deblurred, range(len(windows)))), np.float32)


def _filled(image: Matrix, known: NDArray[np.bool_]) -> Matrix:
    planes = image.reshape(-1, *image.shape[-2:]).copy()
    return fill_gaps(planes, ~known.reshape(planes.shape)).reshape(image.shape)
