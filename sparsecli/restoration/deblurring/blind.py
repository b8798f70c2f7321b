"""Estimating a picture's blur. Several guesses are made, and the spectrum chooses among them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sparsecli.imaging.psf import Psf, named_psf, spread
from sparsecli.noise.blurred import variance_in
from sparsecli.restoration.deblurring.cepstrum import streak_and_disk
from sparsecli.restoration.deblurring.field import Field
from sparsecli.restoration.deblurring.fitting import fitted, misfit_of
from sparsecli.restoration.deblurring.light import Curve
from sparsecli.restoration.deblurring.pyramid import Estimate, Recipe
from sparsecli.restoration.deblurring.regions import Grey
from sparsecli.restoration.deblurring.spectrum import Fit, Spectrum
from sparsecli.restoration.deblurring.turning import Turn
from sparsecli.runtime.parallel import ordered_map

_RECIPES = (
    Recipe(share=1.0, softness=0.45, last_lambda=0.001, shuns_lines=False),
    Recipe(share=0.6, softness=0.35, last_lambda=0.002, shuns_lines=True),
    Recipe(share=0.45, softness=0.3, last_lambda=0.001, shuns_lines=False),
    Recipe(share=0.3, softness=0.4, last_lambda=0.002, shuns_lines=True),
)
# The regions lie in the best part of this side, or of so many kernels, however large the picture.
_PART, _KERNELS_ACROSS = 1536, 10
_NIGHT_SHARE = 0.3
# The least that an estimated kernel leaves unexplained, as a share of the range.
_MISFIT = 0.008
# A kernel whose σ is less than this many pixels is what any lens and sensor leave.
_SHARP = 1.15
# One with more of its light in a single pixel is a sharp point, and echoes of the scene.
_HIGHEST = 0.3
# A blur is believed if it explains the spectrum better by this much for each frequency, and if
# its presence is in this range. Below it are a sharp scene's own lines, above it its patterns.
_EVIDENCE, _PRESENCES = 0.005, (0.42, 1.6)
# With less, it is not even the blur of some part.
_LEAST_PRESENCE = 0.25
# In so few pixels, a kernel can follow the scene's own spectrum, and needs twice the evidence.
_FEW_PIXELS = 360**2
# A tone curve makes dark edges steeper, by up to this factor.
_STEEPEST, _WINDOW, _WINDOWS, _GLARE = 1.4, 256, 6, 9
# The share of a free kernel's evidence that wins. A defocus is a disk, but few shakes are straight.
_AS_GOOD = {"disk": 0.75, "motion": 1.0}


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
    """`estimate` is there for a free kernel. `misfit` is its error, as a share of the range."""

    psf: Psf
    estimate: Estimate | None = None
    turn: Turn | None = None
    misfit: float = 0.0

    def refined(self, curve: Curve | None, size: tuple[int, ...]) -> Field:
        psf = Psf.of(self.estimate.refined(curve, _MISFIT).kernel) if self.estimate else self.psf
        return self.turn.field(psf, size) if self.turn else Field(psf)


def _is_believed(fit: Fit, pixels: int) -> bool:
    least = _EVIDENCE * (1 + _FEW_PIXELS / pixels)
    return fit.evidence > least and _PRESENCES[0] < fit.presence < _PRESENCES[1]


def _steepness(grey: Grey, kernel: NDArray) -> float:
    """Return the steepest edge, over the steepest that the blur leaves between black and white.

    A subject in focus gives itself away so, however much of the picture is its soft background.
    """
    windows, spoilt = grey.best(_WINDOW, _WINDOWS)
    sound = ~ndimage.maximum_filter(spoilt, _GLARE, axes=(1, 2))

    gradients = [ndimage.gaussian_filter(windows, 1, x, axes=(1, 2)) for x in ((1, 0), (0, 1))]

    def along(direction: NDArray) -> float:
        slopes = np.abs(np.tensordot(direction, gradients, 1)) * sound
        places = np.tensordot(direction, np.indices(kernel.shape), 1).ravel()
        offsets = np.arange(places.min(), places.max() + 1)[:, None] - places
        profile = np.exp(-(offsets**2) / 2) @ kernel.ravel() / np.sqrt(2 * np.pi)
        return np.quantile(slopes, 0.999) / profile.max()

    # Along the kernel's own axes, since a streak leaves the edges that run with it sharp.
    steepest = max(map(along, spread(kernel)[1].T))
    # Blurred print is far lighter than its ink, so the darkest value is not black.
    return steepest * grey.span / (grey.span + max(grey.low, 0))


def _by_edges(grey: Grey, most: int) -> Choice | None:
    [values], [spoilt] = grey.best(max(_PART, _KERNELS_ACROSS * most), 1)
    part = replace(grey, values=values, spoilt=spoilt)
    estimates = list(ordered_map(lambda x: Estimate.of(part, most, x), _RECIPES))
    choices = [Choice(Psf.of(each.kernel), each) for each in estimates]
    spectra = Spectrum.for_sides(grey, [max(each.psf.kernel.shape) for each in choices])
    if not spectra:
        return None

    def evidence(choice: Choice) -> float:
        return float(np.mean([each.fit(choice.psf.kernel).evidence for each in spectra]))

    choices += [Choice(Psf.of(x.kernel), x) for each in estimates for x in each.trimmed()]
    best = choices[np.argmax(list(ordered_map(evidence, choices)))]
    named = ordered_map(lambda x: fitted(x, spectra[0]), _named_like(best.psf.kernel, most))
    best = max([best, *map(Choice, named)], key=evidence)
    # The finest spectrum shows a kernel's dips best, but none may speak against it.
    fits = [each.fit(best.psf.kernel) for each in spectra]
    fit = Fit(float(np.mean([each.evidence for each in fits])), fits[-1].presence)
    is_sharp = spread(best.psf.kernel)[0][1] < _SHARP or best.psf.kernel.max() > _HIGHEST
    if is_sharp or min(fits).evidence <= 0 or fit.presence < _LEAST_PRESENCE:
        return None
    if _steepness(grey, best.psf.kernel) > _STEEPEST:
        return None
    turn = Turn.of(grey, best.psf.kernel) if best.estimate else None
    fit = max(fit, turn.fit) if turn else fit
    is_believed = _is_believed(fit, grey.values.size)
    return replace(best, turn=turn) if is_believed else None


def _misfit(grey: Grey, psf: Psf) -> float:
    """Return the σ of what fills the blur's dips, apart from white noise."""
    coarse = Spectrum.of_first_dips(grey, psf).noise(psf.kernel)
    white = variance_in(grey.values[None], psf.kernel).usual
    return max(coarse - white, 0 if psf.name else _MISFIT**2) ** 0.5


def choose(grey: Grey, most: int) -> Choice | None:
    """Return the picture's blur, or None if it is sharp or nothing explains it."""
    best = _by_edges(grey, most)
    for guess in streak_and_disk(grey, most):
        if _steepness(grey, guess.kernel) > _STEEPEST:
            continue
        spectrum = Spectrum.of_first_dips(grey, guess)
        if not _is_believed(spectrum.fit(guess.kernel), grey.values.size):
            continue
        fit = spectrum.fit((psf := fitted(guess, spectrum)).kernel)
        if not best or fit.evidence > _AS_GOOD[psf.name] * spectrum.fit(best.psf.kernel).evidence:
            best = Choice(psf)
    return best and replace(best, misfit=_misfit(grey, best.psf))


def choose_by_night(grey: Grey, planes: NDArray, most: int) -> Choice | None:
    """Look again at a dark picture. Its few edges would let a large kernel grow into them."""
    night = grey.by_night(planes)
    choice = choose(night, int(most * _NIGHT_SHARE)) if night else None
    if choice and choice.estimate:
        refined = choice.estimate.refined(None, _MISFIT).kernel
        choice = replace(choice, psf=Psf.of(refined), estimate=None)
    return choice and replace(choice, misfit=max(misfit_of(_PRESENCES[0], grey), _MISFIT))
