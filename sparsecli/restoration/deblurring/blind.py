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
from sparsecli.restoration.deblurring.spectrum import Spectrum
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
# A blur is believed if it explains the spectrum better by this much, for each frequency.
_EVIDENCE = 0.01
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


def _believed(choices: list[Choice], spectrum: Spectrum) -> Choice | None:
    """Return the best choice, unless that is no plainer than no blur at all."""
    costs = [spectrum.cost(each.psf.kernel) for each in choices]
    best, evidence = choices[np.argmin(costs)], min(map(spectrum.cost, _NO_BLURS)) - min(costs)
    import os
    if os.environ.get("DBG"): print([(c.psf.name,len(c.psf.kernel),round(1000*(evidence+min(costs)-x))) for c,x in zip(choices,costs)])
    return best if evidence > _EVIDENCE and _widths(best.psf.kernel)[1] >= _SHARP else None


def choose(grey: Grey, most: int) -> Choice | None:
    """Return the blur of the whole picture, or None if it is sharp or nothing explains it."""
    estimates = ordered_map(lambda recipe: Estimate.of(grey, most, recipe, _REGIONS), _RECIPES)
    choices = [Choice(Psf.of(each.kernel), each) for each in estimates]
    spectrum = Spectrum.of(grey, int(np.median([len(x.estimate.kernel) for x in choices])))
    if spectrum is None:
        return None
    best = min((each.psf.kernel for each in choices), key=spectrum.cost)
    named = ordered_map(lambda guess: fitted(guess, spectrum), _named_like(best, most))
    return _believed([*choices, *map(Choice, named)], spectrum)


def field_of(grey: Grey, common: Psf, most: int, curve: Curve | None) -> Field:
    """Return the common blur, and in its place any that explains a cell plainly better."""
    side = max(common.kernel.shape)
    counts = np.clip(np.array(grey.values.shape) // max(_CELL, _KERNELS_ACROSS * side), 1, _MOST_CELLS)
    if counts.max() == 1:
        return Field(common)
    rows, columns = (
        [slice(at * length // count, (at + 1) * length // count) for at in range(count)]
        for length, count in zip(grey.values.shape, counts, strict=True)
    )

    def own_psf(cell: tuple[slice, slice]) -> Psf:
        if not (spectrum := Spectrum.of(part := grey.part(cell), side)):
            return common
        recipe = _RECIPES[0]._replace(share=min(1, (1.5 * side + 9) / most))
        own = Estimate.of(part, most, recipe, regions=1)
        bar = spectrum.cost(common.kernel) - _EVIDENCE
        import os
        if os.environ.get("DBG"): print("  cell",len(own.kernel),round(1000*(bar-spectrum.cost(own.kernel)))+10,round(1000*(bar-min(map(spectrum.cost,_NO_BLURS))))+10)
        if min(map(spectrum.cost, [own.kernel, *_NO_BLURS])) > bar:
            return common
        choice = _believed([Choice(Psf.of(own.kernel), own)], spectrum)
        return choice.refined(curve) if choice else POINT

    psfs = list(ordered_map(own_psf, product(rows, columns)))
    cells = tuple(tuple(psfs[at : at + len(columns)]) for at in range(0, len(psfs), len(columns)))
    return Field(common, cells if any(psf is not common for psf in psfs) else ())
