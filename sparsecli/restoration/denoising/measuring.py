"""Which channels are denoised together, and what their noise is."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import BLOCK_SIDE
from sparsecli.noise.description import Noise
from sparsecli.noise.detector import Detector
from sparsecli.noise.estimation import Summary, Survey, estimate_noise
from sparsecli.restoration.denoising.checking import Correction, measure_again
from sparsecli.restoration.denoising.spectra import Band
from sparsecli.restoration.denoising.stacks.agreement import fresh_share
from sparsecli.restoration.volume import Volume

# A plane whose own σ is further than this factor from the stack's estimate is unlike the others.
_ALIKE = 1.35
# If differences show a share of the variance in this range, they measure it better than one plane.
_AGREEING = (0.75, 1.25)
# The fresh share of what changes smoothly from plane to plane. With less, planes are copies.
_SMOOTH, _NO_FINE_DETAIL = (0.005, 0.25), 0.1


@dataclass(frozen=True, eq=False)
class Measured:
    """One or three channels: a typical plane of them, and its noise."""

    channels: slice
    planes: NDArray
    noise: Noise
    # Returns the noise in any part of a stack's plane, and whether it is like the stack's.
    noise_in: Callable[[NDArray], tuple[Noise, bool]] | None = None
    # The share of the variance that is the same from plane to plane.
    repeated: float = 0.0
    # What the other channels tell of this one.
    band: Band | None = None


def channel_groups(planes: NDArray, colours: bool | None) -> list[tuple[slice, Noise | None]]:
    """Return the channels that go together, with their noise if it had to be estimated for that.

    Three channels are `colours` or not. Left open, they are unless they look like separate stains.
    """
    if len(planes) == 3 and colours is not False:
        found = None if colours else estimate_noise(planes)
        if found is None or found.source != "composite":
            return [(slice(0, 3), found)]
    return [(slice(channel, channel + 1), None) for channel in range(len(planes))]


def measure(
    volume: Volume,
    detector: Detector | None,
    colours: bool | None,
    bands: Sequence[Band | None] = (),
) -> Iterator[Measured]:
    """Yield each group of channels. Without a `detector`, the noise is estimated and checked."""
    # White noise of a stated level says that three channels are colours. A gain does not.
    if colours is None and detector and not detector.gain:
        colours = True
    for channels, found in channel_groups(volume.planes[len(volume) // 2], colours):
        if bands and (band := bands[channels.start]):
            planes = volume.planes[0][channels]
            noise = detector.noise_in(planes) if detector else Noise.white(band.sigma)
            yield Measured(channels, planes, noise, band=band)
        else:
            yield _measure(volume, channels, detector, found)


def _measure(
    volume: Volume, channels: slice, detector: Detector | None, found: Noise | None
) -> Measured:
    if len(volume) > 1:
        return _measure_stack(volume.select(channels), channels, detector)
    planes = volume.planes[0][channels]
    if detector:
        return Measured(channels, planes, detector.noise_in(planes))
    noise = found or estimate_noise(planes)
    return Measured(channels, planes, measure_again(planes, noise)(noise))


def _measure_stack(volume: Volume, channels: slice, detector: Detector | None) -> Measured:
    """Return one estimate for all the planes, so that the result does not flicker."""
    step = volume.per_step if volume.per_step < len(volume) else 1
    pairs = [(volume.planes[at], volume.planes[at + step]) for at in volume.sample(spare=step)]
    pairs = [pair for pair in pairs if all(map(_is_varied, pair))] or pairs
    if detector:
        found = [detector.noise_in(first) for first, _ in pairs]
    else:
        surveys = [Survey.of(first) for first, _ in pairs]
        summary = Summary.of(surveys)
        found = list(map(summary.noise_in, surveys))
    middle = np.argsort([each.sigma for each in found])[len(found) // 2]
    planes, noise = pairs[middle][0], found[middle]
    correct = Correction() if detector else measure_again(planes, noise)
    shares = [
        fresh_share(*x, correct(n)) for x, n in zip(pairs, found, strict=True) if n.sigma
    ] or [1]
    fresh = float(np.mean(np.minimum(shares, 1)))
    if detector:
        # A σ that is told too high is a wish for more smoothing, and no sign of repeated noise.
        repeated = 1 - fresh if fresh < _AGREEING[0] / 10 else 0.0
        return Measured(
            channels, planes, noise, lambda x: (detector.noise_in(x), _is_varied(x)), repeated
        )
    if _is_scene(noise, fresh):
        even = replace(
            correct(noise).scaled(fresh**0.5), levels=np.ones((1, 1), np.float32), brightness=None
        )
        return Measured(channels, planes, even, lambda x: (even, _is_varied(x)))
    share = float(np.median(shares))
    factor = share**0.5 if _AGREEING[0] < share < _AGREEING[1] else 1.0
    if noise.is_plain:  # Its estimate is sure, so any excess is change in the scene.
        factor = min(factor, 1.0)
    least = noise.sigma if noise.is_plain else 0.0
    noise_in = partial(_noise_in_plane, summary, least, lambda x: correct(x).scaled(factor))
    repeated = 1 - fresh if fresh < _AGREEING[0] else 0.0
    return Measured(channels, planes, correct(noise).scaled(factor), noise_in, repeated)


def _is_scene(noise: Noise, fresh: float) -> bool:
    """What is smooth both within and across planes, like a density map, is no noise."""
    spectrum = noise.spectrum[0]
    return _SMOOTH[0] < fresh < _SMOOTH[1] and spectrum.flat[-1] < _NO_FINE_DETAIL * spectrum.mean()


def _is_varied(planes: NDArray) -> bool:
    return bool(np.any(planes != planes[:, :1, :1]))


def _noise_in_plane(
    summary: Summary, least: float, correct: Callable[[Noise], Noise], planes: NDArray
) -> tuple[Noise, bool]:
    if not _is_varied(planes) or min(planes.shape[1:]) < BLOCK_SIDE:
        return Noise.white(0.0, len(planes)), False
    survey = Survey.of(planes)
    own, shared = Summary.of([survey]).noise_in(survey), summary.noise_in(survey)
    is_alike = own.sigma / _ALIKE < shared.sigma < own.sigma * _ALIKE
    # One level of white noise cannot flicker much, and a plane knows its own best.
    if own.is_plain and shared.is_plain:
        shared = own
    # A level that is a little too low does far more harm than one that is a little too high.
    if least / _ALIKE < shared.sigma < least:
        shared = shared.scaled(least / shared.sigma)
    return (correct(shared), True) if is_alike else (own, False)


def report(noises: list[Noise]) -> dict[str, Any]:
    """Return what `--report` says of the noise in an image's groups of channels."""
    noisiest = max(noises, key=lambda noise: noise.sigma).report()
    if len(noises) == 1:
        return noisiest
    sigmas = [each.sigma for each in noises]
    overall = {
        "sigma": float(np.hypot.reduce(sigmas) / np.sqrt(len(sigmas))),
        "sigma_by_channel": sigmas,
    }
    return overall | {key: noisiest[key] for key in ("source", "noise")}
