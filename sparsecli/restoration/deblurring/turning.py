"""How a shake varies over a picture, if the camera also turned about its axis.

The angle is taken as a linear function, `rate`, of the place p on the shake's path. A point at x
then moves by p + J (x − origin) rate·p, where J is a quarter turn. So each part's kernel is a
linear map of the common one. A free kernel for each part would too often be a wrong one.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from sparsecli.imaging.psf import Psf, spread
from sparsecli.restoration.deblurring.field import Field
from sparsecli.restoration.deblurring.regions import Grey
from sparsecli.restoration.deblurring.spectrum import Fit, Spectrum
from sparsecli.runtime.parallel import ordered_map

# The parts whose spectra are taken have at least this side, and so many kernels'.
_SIDE, _KERNELS_ACROSS, _MOST_PARTS = 240, 5, 3
_RATES, _FIRST_STEPS, _TRIALS = (0.07, 0.15, 0.25, 0.4, 0.6), (0.05, 0.05, 0.2, 0.2), 40
# What a turn must explain of the spectra to be taken.
_EVIDENCE = 0.001
# Neighbouring cells' kernels differ by about so many pixels of σ, if so many cells allow it.
_STEP, _MOST_CELLS = 0.3, 6


def bent(kernel: NDArray, bend: NDArray) -> NDArray:
    """Return the kernel with its light moved from each place p to p + bend p."""
    rows, columns = kernel.nonzero()
    places = np.array([rows, columns]) - np.reshape(kernel.shape, (2, 1)) // 2
    places = places + bend @ places
    # Lanczos's filter moves light by a part of a pixel, and hardly spreads it.
    reach = np.ceil(np.abs(places).max(axis=1)).astype(int) + 1
    offsets = [np.arange(-far, far + 1)[:, None] - x for far, x in zip(reach, places, strict=True)]
    down, across = (np.sinc(x) * np.sinc(x / 2) * (np.abs(x) < 2) for x in offsets)
    moved = ((down * kernel[rows, columns]) @ across.T).clip(0)
    return moved / moved.sum()


def _centres(size: tuple[int, ...], counts: NDArray) -> NDArray:
    """Return each cell's place from the picture's centre, where its longer side is 2."""
    shares = [(2 * np.arange(count) + 1) / count - 1 for count in counts]
    return np.array(list(product(*shares))) * size / max(size)


def _kernel_at(place: NDArray, kernel: NDArray, numbers: NDArray) -> NDArray:
    rate, (down, across) = numbers[:2], place - numbers[2:]
    return bent(kernel, np.outer([-across, down], rate))


@dataclass(frozen=True, eq=False)
class Turn:
    """`numbers` are the rate and the origin. `fit` is the mean over the picture's parts."""

    numbers: NDArray
    fit: Fit

    @classmethod
    def of(cls, grey: Grey, kernel: NDArray) -> "Turn | None":
        """Return the turn, if the picture is large enough to show one, and does."""
        size, side = grey.values.shape, max(kernel.shape)
        counts = np.minimum(np.array(size) // max(_SIDE, _KERNELS_ACROSS * side), _MOST_PARTS)
        if counts.prod() < 2:
            return None
        rows, columns = (
            [slice(at * length // count, (at + 1) * length // count) for at in range(count)]
            for length, count in zip(size, counts, strict=True)
        )
        parts, places = map(grey.part, product(rows, columns)), _centres(size, counts)
        spectra = list(ordered_map(lambda part: Spectrum.for_sides(part, [side])[0], parts))

        def fits(numbers: NDArray) -> NDArray:
            def of_part(at: int) -> Fit:
                return spectra[at].fit(_kernel_at(places[at], kernel, numbers))

            return np.array(list(ordered_map(of_part, range(len(places)))))

        def cost(numbers: NDArray) -> float:
            return -float(fits(numbers)[:, 0].mean())

        # The kernel was found in some parts, and suits those best.
        still = fits(np.zeros(4))[:, 0]
        origin = np.average(places, axis=0, weights=still.clip(1e-6) ** 2)
        along = spread(kernel)[1][:, 1]
        trials = [np.append(sign * rate * along, origin) for rate in _RATES for sign in (1, -1)]
        costs = list(map(cost, trials))
        if -min(costs) < still.mean():
            return None
        first = trials[np.argmin(costs)] + np.vstack([np.zeros(4), np.diag(_FIRST_STEPS)])
        options = {"initial_simplex": first, "maxfev": _TRIALS}
        found = optimize.minimize(cost, first[0], method="Nelder-Mead", options=options)
        if -found.fun < still.mean() + _EVIDENCE:
            return None
        return cls(found.x, Fit(*fits(found.x).mean(axis=0)))

    def field(self, common: Psf, size: tuple[int, ...]) -> Field:
        change = 2 * np.hypot(*self.numbers[:2]) * spread(common.kernel)[0][1] / _STEP
        counts = np.ceil(min(change, _MOST_CELLS) * np.divide(size, max(size))).astype(int)
        kernels = (_kernel_at(x, common.kernel, self.numbers) for x in _centres(size, counts))
        psfs, across = list(map(Psf.of, kernels)), counts[1]
        return Field(common, tuple(tuple(psfs[at:][:across]) for at in range(0, len(psfs), across)))
