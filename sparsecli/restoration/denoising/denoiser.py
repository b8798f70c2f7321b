"""Denoising a whole image: which channels go together, their noise, and what to say about it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.pixels import finite_bounds, is_neutral
from sparsecli.noise.description import Noise
from sparsecli.noise.detector import Detector
from sparsecli.noise.estimation import estimate_noise
from sparsecli.noise.jpeg import Quantisation
from sparsecli.noise.scaling import Scaling
from sparsecli.records.kinds import Dictionary
from sparsecli.restoration.denoising import METHODS
from sparsecli.restoration.denoising.method import Job
from sparsecli.restoration.denoising.pipeline import Pipeline
from sparsecli.runtime.feedback import listener

# Shares of the image's range: what float64 can still tell from nothing, and what people can.
_ROUNDING, _NEXT_TO_NOTHING = 1e-15, 5e-4
# Under noise of a smaller σ than this, a result is off by little more than rounding adds to it.
_COARSE_STEPS = 2.0
# An image of fewer levels than this has that trouble whatever its noise is.
_FEW_LEVELS = 32
# The estimator reads the noise of real cameras lower than that of made-up ones.
_REAL_CAMERAS = 1.2


@dataclass(frozen=True, eq=False)
class Part:
    """Channels that are denoised together, and those of the result that they give."""

    image: NDArray
    bounds: NDArray
    noise: Noise
    channels: slice

    @property
    def is_flat(self) -> bool:
        return not np.ptp(self.bounds, axis=1).any()

    @cached_property
    def usual_range(self) -> float:
        """Of all but a few of its pixels."""
        return Scaling.of(self.image, self.bounds, None).unit


@dataclass(frozen=True, kw_only=True)
class Denoiser:
    """The checked options. With neither `sigma` nor a `detector`, the noise is estimated."""

    method: str
    shipped: Callable[[str], Dictionary]
    dictionary: Dictionary | None = None
    sigma: float | None = None
    detector: Detector | None = None
    quantisation: Quantisation | None = None
    strength: float = 1.0
    chroma: float = 1.0
    seed: int = 0
    way_to_floats: str = "pass the image as floats"

    @property
    def is_told(self) -> bool:
        return self.sigma is not None or self.detector is not None

    def stated_noise(self, image: NDArray) -> Noise:
        return self.detector.noise_in(image) if self.detector else Noise("white", self.sigma or 0.0)

    def _part(self, image: NDArray, channels: slice) -> Part:
        bounds, noise = finite_bounds(image), Noise("none", 0.0)
        # A detector's gain does not tell whether three channels are colours.
        asks = self.sigma is None and (self.detector is None or image.shape[2] > 1)
        if asks and np.ptp(bounds, axis=1).any():
            noise = estimate_noise(image, bounds, self.quantisation)
        if self.is_told and noise.kind != "composite":
            noise = self.stated_noise(image)
        return Part(image, bounds, noise, channels)

    def parts_of(self, image: NDArray) -> list[Part]:
        if image.shape[2] == 3 and (self.dictionary is None or self.dictionary.channels == 3):
            # Grey that was saved as colour has the same noise in each channel, not three of them.
            if self.dictionary is None and is_neutral(image):
                return [self._part(image[..., :1], slice(None))]
            whole = self._part(image, slice(None))
            if whole.noise.kind != "composite" or self.dictionary is not None:
                return [whole]
        channels = (slice(at, at + 1) for at in range(image.shape[2]))
        return [self._part(image[..., each], each) for each in channels]

    def job_for(self, part: Part) -> Job | None:
        """None if the part has nothing to remove."""
        noise = part.noise
        if part.is_flat or noise.sigma * self.strength <= part.usual_range * _ROUNDING:
            return None
        name = None if self.dictionary else METHODS[self.method].shipped(noise, len(part.bounds))
        model = self.shipped(name) if name else self.dictionary
        strength = self.strength * (_REAL_CAMERAS if noise.kind == "camera" else 1)
        noise = replace(noise, sigma=noise.sigma * strength)
        return Job(part.image, part.bounds, noise, model, self.seed)

    def pipelines(self, parts: list[Part]) -> Iterator[tuple[slice, Pipeline]]:
        for part in parts:
            if job := self.job_for(part):
                method = METHODS[self.method](job)
                yield part.channels, Pipeline(job, method, self.chroma, self.quantisation)

    def __call__(self, image: NDArray) -> NDArray:
        """Of (height, width, channels), in its own type."""
        parts, out = self.parts_of(image), image.copy()
        for channels, pipeline in self.pipelines(parts):
            pipeline.run(out[..., channels])
        self.tell(parts)
        return out

    def tell(self, parts: list[Part]) -> None:
        listener().found(method=self.method, **_merged([part.noise.facts() for part in parts]))
        varied = [part for part in parts if self.strength and not part.is_flat]
        noisy = [part for part in varied if part.noise.sigma > _NEXT_TO_NOTHING * part.usual_range]
        if varied and not noisy and not self.is_told:
            listener().warn("next to no noise was found or removed; if there is some, give `sigma`")
        if any(map(_suffers_from_rounding, noisy)):
            listener().warn(f"rounding to integers loses much of the gain; {self.way_to_floats}")


def _suffers_from_rounding(part: Part) -> bool:
    if part.image.dtype.kind not in "ui" or part.noise.typical > _COARSE_STEPS:
        return False
    return part.usual_range < _FEW_LEVELS or (
        part.noise.kind == "photon" and part.noise.typical < 1
    )


def _merged(found: list[dict[str, Any]]) -> dict[str, Any]:
    if len(found) == 1:
        return found[0]
    sigmas = [each["sigma"] for each in found]
    return {"sigma": float(np.sqrt(np.mean(np.square(sigmas)))), "sigma_by_channel": sigmas}
