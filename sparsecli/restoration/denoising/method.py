"""What a denoising method is given, and what it must do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.color import mix, opponent_axes
from sparsecli.imaging.filling import bridged
from sparsecli.noise.description import Noise, channel_variances
from sparsecli.records.kinds import Dictionary, Matrix

# Beyond this many σ, float32 could not tell noise from rounding anyway.
_LARGEST = 1e7
# Where there is no noise, a method is told of this little, so that it need not divide by zero.
_LEAST_LEVEL = 1e-3


def middle_of(planes: NDArray) -> NDArray:
    return np.median(planes[:, ::8, ::8], axis=(1, 2), keepdims=True)


@dataclass(frozen=True, eq=False)
class Job:
    """One or three channels, with their least and greatest values, and the noise to remove."""

    image: NDArray
    bounds: NDArray
    noise: Noise
    dictionary: Dictionary | None = None
    seed: int = 0

    @property
    def channels(self) -> int:
        return self.image.shape[2]

    @property
    def variances(self) -> NDArray:
        """Of the noise in each opponent colour, in units of σ."""
        return channel_variances(self.noise.spectrum, self.channels)

    @cached_property
    def sigmas(self) -> NDArray:
        """Each channel's, as (channels, 1, 1), in a type that holds the image's values."""
        gains = np.ones(self.channels) if self.noise.gains is None else self.noise.gains
        return (self.noise.sigma * gains[:, None, None]).astype(np.result_type(self.image, "f"))

    def finite(self, pixels: NDArray) -> NDArray:
        """Planes of some of its pixels, with stand-ins for NaN, infinity and values as wild."""
        values = np.moveaxis(pixels, -1, 0).astype(self.sigmas.dtype, order="C")
        unknown, reach = ~np.isfinite(values), _LARGEST * self.noise.sigma
        if np.ptp(self.bounds) > reach:
            middle = middle_of(np.nan_to_num(values)).astype(float)
            unknown |= (values < middle - reach) | (values > middle + reach)
        return bridged(values, unknown)

    def standardised(self, values: NDArray, middle: NDArray | None = None) -> Matrix:
        """Finite planes in opponent colours and units of σ. With no mean, float32 keeps more."""
        middle = middle_of(values) if middle is None else middle
        with np.errstate(over="ignore"):
            planes = (values - middle.astype(self.sigmas.dtype)) / self.sigmas
        return mix(opponent_axes(self.channels), planes.clip(-_LARGEST, _LARGEST).astype("f"))

    def levels_at(self, rows: NDArray, columns: NDArray) -> Matrix | None:
        if self.noise.levels is None:
            return None
        return np.maximum(self.noise.levels.at(rows, columns), _LEAST_LEVEL, order="C")


class Method(ABC):
    """Is made once for a job, and then called on each of its tiles, from any thread."""

    # The kind of dictionary that a user may give it.
    takes: ClassVar[Literal["atoms", "unrolled", None]]
    # Whether it uses the neighbouring planes of a stack.
    spans_planes: ClassVar[bool] = False

    @staticmethod
    def shipped(noise: Noise, channels: int) -> str | None:
        """The dictionary that it uses if it is given none."""
        return None

    @abstractmethod
    def __init__(self, job: Job) -> None: ...

    @abstractmethod
    def __call__(self, planes: Matrix, levels: Matrix | None) -> Matrix:
        """Clean `standardised` planes. `levels` is the noise's σ at each pixel, if it is not 1."""
