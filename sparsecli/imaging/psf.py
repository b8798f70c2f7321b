"""A blur as users give it, and its point spread function (PSF): the picture of a point."""

import math
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import OptionError, SparsecliError, require_at_least, require_sane, verbatim
from sparsecli.imaging.pixels import require_numbers

Numbers = float | str | Sequence[float]
# In σ: how far a Gaussian is drawn, and how far it must fit into the image.
_DRAWN, _FITTED = 4, 2
_NEARLY_ALL = 0.99


@dataclass(frozen=True, eq=False)
class Psf:
    """`kernel` has odd sides and a sum of 1. It may be huge, so `sides` are checked first."""

    sides: tuple[int, ...]
    draw: Callable[[], NDArray]
    # Of a blur that was named: its keyword, and that option's numbers.
    name: str = ""
    numbers: tuple[float, ...] = ()

    @classmethod
    def of(cls, kernel: NDArray) -> "Psf":
        return cls(kernel.shape, kernel.copy)

    @property
    def has_depth(self) -> bool:
        return len(self.sides) == 3

    def require_fit(self, shape: tuple[int, ...]) -> None:
        """A microscope's own PSF may well be larger than a thin stack."""
        fits = all(own <= side for own, side in zip(self.sides, shape, strict=True))
        if not (fits or (self.has_depth and not self.name)):
            own, theirs = ("×".join(map(str, each[::-1])) for each in (self.sides, shape))
            raise SparsecliError(f"the kernel is {own}, which is larger than the image's {theirs}")

    @cached_property
    def kernel(self) -> NDArray[np.float64]:
        drawn = self.draw()
        kernel = np.pad(drawn / drawn.sum(), [(0, 1 - side % 2) for side in drawn.shape])
        middle = np.array(kernel.shape) // 2
        used = np.abs(np.argwhere(kernel) - middle).max(axis=0)
        return kernel[tuple(map(slice, middle - used, middle + used + 1))]

    @cached_property
    def reach(self) -> list[int]:
        """Along each axis, how far from the centre nearly all of the light stays."""
        sizes, reach = np.abs(self.kernel), []
        for axis, side in enumerate(sizes.shape):
            profile = np.moveaxis(sizes, axis, 0).reshape(side, -1).sum(axis=1)
            within = np.bincount(np.abs(np.arange(side) - side // 2), profile).cumsum()
            reach.append(int(np.searchsorted(within, _NEARLY_ALL * within[-1])))
        return reach


POINT = Psf.of(np.ones((1, 1)))


def spread(kernel: NDArray) -> tuple[NDArray, NDArray]:
    """Return a flat kernel's least and greatest σ, and their directions as columns."""
    places = np.indices(kernel.shape).reshape(2, -1)
    variances, axes = np.linalg.eigh(np.cov(places, aweights=kernel.ravel(), bias=True))
    return np.sqrt(variances.clip(0)), axes


def _gaussian(sigmas: list[float]) -> NDArray:
    places = (np.arange(-(far := int(_DRAWN * x + 0.5)), far + 1) / (x or 1) for x in sigmas)
    return reduce(np.multiply.outer, (np.exp(-(each**2) / 2) for each in places))


def _disk(radius: float) -> NDArray:
    places = np.arange(-math.ceil(radius), math.ceil(radius) + 1)
    return (radius + 0.5 - np.hypot(places[:, None], places)).clip(0, 1)


def _line(length: float, angle: float) -> NDArray:
    """Return a streak, in which each pixel counts by its nearness to the point's path."""
    half = max(length - 1, 0) / 2
    down, right = (
        np.arange(-(x := math.ceil(half * abs(part))), x + 1) for part in _direction(angle)
    )
    offsets = (right - 1j * down[:, None]) * np.exp(-1j * angle)
    return (1 - np.abs(offsets - offsets.real.clip(-half, half))).clip(0).round(9)


def _direction(angle: float) -> tuple[float, float]:
    return round(math.sin(angle), 9), round(math.cos(angle), 9)


def parse_numbers(keyword: str, value: Numbers, counts: Container[int], form: str) -> list[float]:
    try:
        numbers = [
            float(x) for x in (value.split(",") if isinstance(value, str) else np.ravel(value))
        ]
    except (TypeError, ValueError):
        numbers = []
    if len(numbers) not in counts or not np.isfinite(numbers).all():
        raise OptionError(f"`{keyword}` must be {form}, not {verbatim(repr(value))}")
    require_at_least(0, **{keyword: numbers[0] if keyword == "motion" else min(numbers)})
    require_sane(keyword, max(map(abs, numbers)))
    return numbers


def measured_psf(kernel: Any) -> Psf:
    """Return the PSF of a kernel that is given as an array."""
    require_numbers(array := np.asarray(kernel))
    if not array.size:
        raise SparsecliError("the kernel is empty")
    if not 1 <= array.ndim <= 3:
        raise SparsecliError(
            f"a kernel is (height, width) or (depth, height, width), not {array.shape}"
        )
    if not np.isfinite(array).all():
        raise SparsecliError("the kernel is not finite: it holds NaN or infinite values")
    if not array.any():
        raise SparsecliError("the kernel is empty: all of it is 0, so it sums to zero")
    values = np.atleast_2d(array[0] if array.ndim == 3 and len(array) == 1 else array).astype(float)
    values /= np.abs(values).max()
    if abs(values.sum()) <= 1e-6 * np.abs(values).sum():
        raise SparsecliError("the kernel sums to zero, so it cannot be scaled to sum to 1")
    return Psf.of(values)


def named_psf(name: str, numbers: Sequence[float]) -> Psf:
    """Return a Gaussian of a σ for each axis, a disk of a radius, or a streak."""
    if name == "gaussian":
        sides, draw = [2 * int(_FITTED * x) + 1 for x in numbers], partial(_gaussian, list(numbers))
    elif name == "disk":
        sides, draw = [2 * math.ceil(numbers[0] - 0.5) + 1] * 2, partial(_disk, numbers[0])
    else:
        length, angle = numbers[0], math.radians(numbers[1])
        sides = [max(1, round(length * abs(part))) for part in _direction(angle)]
        draw = partial(_line, length, angle)
    return Psf(tuple(sides), draw, name, tuple(map(float, numbers)))


def psf_from(
    gaussian: Numbers | None = None, disk: float | None = None, motion: Numbers | None = None
) -> Psf:
    """Return the PSF that one of these options states."""
    if gaussian is not None:
        sigmas = parse_numbers("gaussian", gaussian, (1, 2, 3), "S, or SY,SX, or SZ,SY,SX")
        sigmas = sigmas[1:] if len(sigmas) == 3 and not sigmas[0] else sigmas
        return named_psf("gaussian", sigmas * 2 if len(sigmas) == 1 else sigmas)
    if disk is not None:
        return named_psf("disk", parse_numbers("disk", disk, (1,), "a radius"))
    assert motion is not None
    return named_psf("motion", parse_numbers("motion", motion, (2,), "LENGTH,DEGREES"))
