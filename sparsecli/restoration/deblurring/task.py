"""The task of deblurring a picture or a stack."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.pixels import in_units
from sparsecli.imaging.psf import Psf
from sparsecli.noise.blurred import Variance
from sparsecli.restoration.deblurring.cutting import channels_of, cutting_for
from sparsecli.restoration.deblurring.finding import Finding, Search
from sparsecli.restoration.deblurring.measuring import Limits, measure_noise, sample_of
from sparsecli.restoration.deblurring.solver import Solver
from sparsecli.restoration.engine import Cutting, Plan, needs_dither, restore
from sparsecli.restoration.volume import Volume, once_if_neutral
from sparsecli.runtime.feedback import listener

METHODS = ("splitting", "richardson-lucy")
LUCY_ITERATIONS = 30


@dataclass(frozen=True, eq=False)
class Measured:
    """Some channels, with their blur and their noise."""

    channels: slice
    finding: Finding
    noise: Variance
    limits: Limits


@dataclass(frozen=True, kw_only=True)
class Deblurring:
    """The checked options of `sparsecli.deblur`. With `iterations`, it is Richardson–Lucy."""

    psfs: tuple[Psf, ...] = ()  # one for all channels, one for each, or none
    search: Search
    sigma: float | str | None = None
    strength: float = 1.0
    iterations: int | None = None

    def __call__(self, volume: Volume) -> Iterator[NDArray]:
        return once_if_neutral(self._deblur, volume) if len(self.psfs) < 2 else self._deblur(volume)

    def prepare(self, volume: Volume) -> Volume:
        """Return what is measured and restored."""
        return volume.grey_if_neutral() if len(self.psfs) < 2 else volume

    def _deblur(self, volume: Volume) -> Iterator[NDArray]:
        parts = self.measure(volume)
        return restore(volume, self.plans(volume, parts), self.cutting(volume, parts))

    def measure(self, volume: Volume) -> list[Measured]:
        """Return each group of channels that has a blur to undo, and report what was found."""
        sigma = None if self.sigma is None else in_units("sigma", self.sigma, volume.white)
        parts, variances = [], []
        for psf, group in zip(self.psfs or [None], channels_of(self.psfs), strict=True):
            own, first = volume.select(group), group.start or 0
            if (finding := self.search.find(own, psf)) is None:
                continue
            sample = sample_of(own, kernel := finding.field.overall.kernel)
            for channels, noise in measure_noise(sample, kernel, sigma):
                variances.append(noise.usual)
                limits = Limits.of(own.select(channels), sample[channels])
                if noise.holds_detail and not self.iterations:
                    listener().warn(
                        "the image is sharper than this blur would leave it, so it stays as it is"
                    )
                elif limits.span > 0:
                    channels = slice(first + channels.start, first + channels.stop)
                    parts.append(Measured(channels, finding, noise, limits))
        if variances:
            listener().found(sigma=float(np.sqrt(np.mean(variances))))
        return parts

    def plans(self, volume: Volume, parts: list[Measured]) -> list[Plan]:
        return [self._plan(volume, part) for part in parts]

    def _plan(self, volume: Volume, part: Measured) -> Plan:
        noise, limits, finding = part.noise, part.limits, part.finding
        least = limits.least_variance(self.sigma is not None, volume.is_rounded)
        usual = max((noise.usual + (finding.misfit * limits.span) ** 2) * self.strength**2, least)
        noise = noise._replace(usual=usual, gain=noise.gain * self.strength**2)
        solver = Solver(
            finding.field, noise, limits, finding.curve, self.iterations, finding.misfit > 0
        )
        dithers = needs_dither(volume, limits.span) or noise.gain > 0
        return Plan(solver, part.channels, usual**0.5, (limits.floor, np.inf), dithers)

    def cutting(self, volume: Volume, parts: list[Measured]) -> Cutting:
        margins = [part.finding.field.margins for part in parts]
        return cutting_for(np.max(margins, axis=0).tolist()) if parts else Cutting()
