"""Estimating a picture's blur. Several guesses are made, and the spectrum chooses among them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.psf import Psf, named_psf, spread
from sparsecli.restoration.deblurring.field import Field
from sparsecli.restoration.deblurring.fitting import fitted
from sparsecli.restoration.deblurring.light import Curve
from sparsecli.restoration.deblurring.pyramid import Estimate, Recipe
from sparsecli.restoration.deblurring.regions import Grey
from sparsecli.restoration.deblurring.spectrum import Fit, Spectrum
from sparsecli.restoration.deblurring.turning import Turn
from sparsecli.runtime.parallel import ordered_map

LEAST_SIDE = 48
_RECIPES = (
    Recipe(share=1.0, softness=0.45, last_lambda=0.001, shuns_lines=False),
    Recipe(share=0.6, softness=0.35, last_lambda=0.002, shuns_lines=True),
    Recipe(share=0.45, softness=0.3, last_lambda=0.001, shuns_lines=False),
)
_REGIONS = 3
# What an estimated kernel leaves unexplained, as a share of the range.
MISFIT = 0.008
# A kernel whose σ is less than this many pixels is what any lens and sensor leave.
_SHARP = 1.15
# A blur is believed if it explains the spectrum better by this much for each frequency, and if
# its presence is in this range. Below it are a sharp scene's own lines, above it its patterns.
_EVIDENCE, _PRESENCES = 0.005, (0.42, 1.25)
# With less, it is not even the blur of some part.
_LEAST_PRESENCE = 0.25


def usual_size(size: tuple[int, ...]) -> int:
    return int(np.clip(min(size) // 6, min(45, min(size) // 3), 151)) | 1


def _named_like(kernel: NDArray, most: int) -> list[Psf]:
    """Return disks, or the streak, that have about this kernel's spread."""
    (least, greatest), axes = spread(kernel)
    if greatest < _SHARP:
        return []
    if greatest > 2 * least:
        angle = np.degrees(np.arctan2(-axes[0, 1], axes[1, 1])) % 180
        return [named_psf("motion", (min(12**0.5 * greatest, most), angle))]
    return [named_psf("disk", [min(x * (least + greatest), most / 2)]) for x in (0.8, 1.6)]


@dataclass(frozen=True)
class Choice:
    """`estimate` is there for a free kernel."""

    psf: Psf
    estimate: Estimate | None = None
    turn: Turn | None = None

    def refined(self, curve: Curve | None, size: tuple[int, ...]) -> Field:
        psf = Psf.of(self.estimate.refined(curve, MISFIT).kernel) if self.estimate else self.psf
        return self.turn.field(psf, size) if self.turn else Field(psf)


def _is_believed(fit: Fit) -> bool:
    return fit.evidence > _EVIDENCE and _PRESENCES[0] < fit.presence < _PRESENCES[1]


def choose(grey: Grey, most: int) -> Choice | None:
    """Return the picture's blur, or None if it is sharp or nothing explains it."""
    estimates = ordered_map(lambda recipe: Estimate.of(grey, most, recipe, _REGIONS), _RECIPES)
    choices = [Choice(Psf.of(each.kernel), each) for each in estimates]
    spectra = Spectrum.for_sides(grey, [max(each.psf.kernel.shape) for each in choices])
    if not spectra:
        return None

    def evidence(choice: Choice) -> float:
        return float(np.mean([each.fit(choice.psf.kernel).evidence for each in spectra]))

    best = max(choices, key=evidence)
    named = ordered_map(lambda x: fitted(x, spectra[0]), _named_like(best.psf.kernel, most))
    best = max([best, *map(Choice, named)], key=evidence)
    # The finest spectrum shows a kernel's dips best, but none may speak against it.
    fits = [each.fit(best.psf.kernel) for each in spectra]
    fit = Fit(evidence(best), fits[-1].presence)
    is_sharp = spread(best.psf.kernel)[0][1] < _SHARP
    if is_sharp or min(fits).evidence <= 0 or fit.presence < _LEAST_PRESENCE:
        return None
    turn = Turn.of(grey, best.psf.kernel) if best.estimate else None
    is_believed = _is_believed(fit) or (turn and _is_believed(turn.fit))
    return replace(best, turn=turn) if is_believed else None
