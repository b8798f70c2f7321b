"""Estimating a picture's blur. Several guesses are made, and the spectrum chooses among them."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.psf import POINT, Psf, named_psf
from sparsecli.restoration.deblurring.field import Field
from sparsecli.restoration.deblurring.fitting import fitted
from sparsecli.restoration.deblurring.light import Curve
from sparsecli.restoration.deblurring.pyramid import Estimate, Recipe
from sparsecli.restoration.deblurring.regions import Grey
from sparsecli.restoration.deblurring.spectrum import FIXED, Spectrum
from sparsecli.runtime.parallel import ordered_map

LEAST_SIDE = 48
_RECIPES = (
    Recipe(share=1.0, softness=0.45, last_lambda=0.001, shuns_lines=False),
    Recipe(share=0.6, softness=0.35, last_lambda=0.002, shuns_lines=True),
    Recipe(share=0.45, softness=0.3, last_lambda=0.001, shuns_lines=False),
)
_REGIONS = 3
# What an estimated kernel leaves unexplained, as a share of the range.
MISFIT = 0.005
# A kernel whose σ is less than this many pixels is what any lens and sensor leave.
_SHARP = 1.15
_NO_BLURS = [POINT.kernel, *(named_psf("gaussian", (x, x)).kernel for x in (0.6, 1))]
# A blur is believed if it explains the spectrum better by this much for each frequency, and if
# its presence is in this range. Below it are a sharp scene's own lines, above it its patterns.
_EVIDENCE, _PRESENCES = 0.005, (0.42, 1.25)
# A cell looks for a blur of its own if the common one has less than this share of its presence.
_FADED = 0.8
# Each cell of a blur that varies has at least this side, and there are at most so many across.
_CELL, _KERNELS_ACROSS, _MOST_CELLS = 300, 5, 3


def usual_size(size: tuple[int, ...]) -> int:
    return int(np.clip(min(size) // 6, min(45, min(size) // 3), 151)) | 1


def _widths(kernel: NDArray) -> tuple[float, float, float]:
    """Return the kernel's least and greatest σ, and the direction of that in degrees."""
    places = np.indices(kernel.shape).reshape(2, -1)
    variances, axes = np.linalg.eigh(np.cov(places, aweights=kernel.ravel(), bias=True))
    least, greatest = np.sqrt(variances.clip(0))
    return least, greatest, np.degrees(np.arctan2(-axes[0, 1], axes[1, 1])) % 180


def _named_like(kernel: NDArray, most: int) -> list[Psf]:
    """Return disks, and the streak, that have about this kernel's spread."""
    least, greatest, angle = _widths(kernel)
    if greatest < _SHARP:
        return []
    if greatest > 2 * least:
        return [named_psf("motion", (min(12**0.5 * greatest, most), angle))]
    return [named_psf("disk", [min(x * (least + greatest), most / 2)]) for x in (0.8, 1.6)]


@dataclass(frozen=True)
class Choice:
    """`estimate` is there for a free kernel."""

    psf: Psf
    estimate: Estimate | None = None

    def refined(self, curve: Curve | None) -> Psf:
        return Psf.of(self.estimate.refined(curve, MISFIT).kernel) if self.estimate else self.psf


def _is_sharp(kernel: NDArray) -> bool:
    return _widths(kernel)[1] < _SHARP


def _is_believed(kernel: NDArray, spectra: list[Spectrum]) -> bool:
    """Return whether it is plainer than no blur at all. The last spectrum is the finest."""
    fits = [each.fit(kernel) for each in spectra]
    gains = [
        min(each.fit(sharp, absence=FIXED).cost for sharp in _NO_BLURS) - fit.cost
        for each, fit in zip(spectra, fits, strict=True)
    ]
    is_present = _PRESENCES[0] < fits[-1].presence < _PRESENCES[1]
    return is_present and min(gains) > 0 and np.mean(gains) > _EVIDENCE and not _is_sharp(kernel)


def choose(grey: Grey, most: int) -> Choice | None:
    """Return the blur of the whole picture, or None if it is sharp or nothing explains it."""
    estimates = ordered_map(lambda recipe: Estimate.of(grey, most, recipe, _REGIONS), _RECIPES)
    choices = [Choice(Psf.of(each.kernel), each) for each in estimates]
    spectra = Spectrum.for_sides(grey, [max(each.psf.kernel.shape) for each in choices])
    if not spectra:
        return None

    def cost(choice: Choice) -> float:
        return sum(each.fit(choice.psf.kernel).cost for each in spectra)

    best = min(choices, key=cost)
    named = ordered_map(lambda x: fitted(x, spectra[0]), _named_like(best.psf.kernel, most))
    best = min([best, *map(Choice, named)], key=cost)
    return best if _is_believed(best.psf.kernel, spectra) else None


def field_of(grey: Grey, common: Psf, most: int, curve: Curve | None) -> Field:
    """Return the common blur, and in its place any that explains a cell plainly better."""
    side = max(common.kernel.shape)
    least = max(_CELL, _KERNELS_ACROSS * side)
    counts = np.clip(np.array(grey.values.shape) // least, 1, _MOST_CELLS)
    if counts.max() == 1:
        return Field(common)
    rows, columns = (
        [slice(at * length // count, (at + 1) * length // count) for at in range(count)]
        for length, count in zip(grey.values.shape, counts, strict=True)
    )
    parts = [grey.part(cell) for cell in product(rows, columns)]
    spectra = list(ordered_map(lambda part: Spectrum.for_sides(part, [side])[0], parts))
    fits = [each.fit(common.kernel) for each in spectra]
    faded = _FADED * min(max(fit.presence for fit in fits), 1)

    def own_psf(at: int) -> Psf:
        if fits[at].presence > faded:
            return common
        recipe = _RECIPES[0]._replace(share=min(1, (1.5 * side + 9) / most))
        own = Estimate.of(parts[at], most, recipe, regions=1)
        if _is_sharp(own.kernel) and fits[at].presence < _PRESENCES[0] / 2:
            return POINT
        is_better = spectra[at].fit(own.kernel).cost < fits[at].cost - _EVIDENCE
        is_own = is_better and _is_believed(own.kernel, [spectra[at]])
        return Choice(Psf.of(own.kernel), own).refined(curve) if is_own else common

    psfs = list(ordered_map(own_psf, range(len(parts))))
    cells = tuple(tuple(psfs[at : at + len(columns)]) for at in range(0, len(psfs), len(columns)))
    return Field(common, cells if any(psf is not common for psf in psfs) else ())
