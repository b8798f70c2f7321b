"""Half-quadratic splitting, on a scene that is larger than its image."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.operators import Blur, Mask
from sparsecli.records.kinds import Matrix

# With this, five rounds do the work of eight.
MOMENTUM = 0.35
# The weight of the prior's scene against the image, for planes and for volumes.
TRUSTS = {2: 0.2, 3: 0.14}
# The prior's σ falls from a share of the range to a multiple of the noise, by about this ratio.
_FIRST_SHARE, _LAST_MULTIPLES, _RATIO = 0.2, {2: 2.3, 3: 1.0}, 2.0
_FEWEST_ROUNDS, _MOST_ROUNDS = {2: 5, 3: 6}, 9
_FIRST_STEPS, _STEPS = 8, 4
# The preconditioner knows nothing of gaps, which so take more steps by this factor.
_WITH_GAPS = 3
# So many times the usual variance counts as far larger.
_FAR = 30
# A clipped pixel has this share of the round's σ to spare. Held to white, a sky would ring.
_SLACK = 0.5

# Takes a scene, the σ to remove from it, and the number of rounds that are left after this one.
Prior = Callable[[Matrix, float, int], Matrix]


class Observed(NamedTuple):
    """A `clipped` pixel counts only while the scene would darken it, a `crushed` one lighten it."""

    image: Matrix
    variances: Matrix
    known: NDArray[np.bool_]
    clipped: NDArray[np.bool_]
    crushed: NDArray[np.bool_] | np.bool_ = np.False_


def schedule(span: float, ndim: int, more_rounds: int = 0) -> list[float]:
    """Return the prior's σ for each round. That and the image's range are in units of the noise."""
    last = _LAST_MULTIPLES[ndim]
    first = max(_FIRST_SHARE * span, last * _RATIO)
    rounds = 1 + math.ceil(math.log(first / last, _RATIO))
    rounds = min(max(rounds, _FEWEST_ROUNDS[ndim]), _MOST_ROUNDS)
    return np.geomspace(first, last, rounds + more_rounds).tolist()


def reference(
    image: NDArray,
    variances: NDArray,
    blurring: NDArray,
    scene: NDArray,
    sigmas: Sequence[float],
    prior: Prior,
    trust: float,
) -> NDArray:
    """Return the scene, for a blur matrix K from it to the known pixels y, whose noise is V.

    After Zhang et al., 2021. For each of the falling σ, the scene z is fitted and denoised:

        x ← argmin (y − Kx)ᵀ V⁻¹ (y − Kx) + trust · ‖x − v‖² / σ²
        z ← prior(x, σ);   v ← z + MOMENTUM · (z − the z before)

    K has no rows for what lies beyond the frame, so nothing is assumed there.
    """
    ahead = scene
    for done, sigma in enumerate(sigmas, 1):
        system = blurring @ blurring.T + np.diag(trust * variances / sigma**2)
        change = blurring.T @ np.linalg.solve(system, image - blurring @ ahead.ravel())
        before, scene = scene, prior(ahead + change.reshape(scene.shape), sigma, len(sigmas) - done)
        ahead = scene + MOMENTUM * (scene - before) if done > 1 else scene
    return scene


def _dots(first: Matrix, second: Matrix) -> Matrix:
    """Return the dot product in each channel."""
    sums = [np.vdot(*pair) for pair in zip(first, second, strict=True)]
    return np.array(sums).reshape(-1, *[1] * (first.ndim - 1))


def _conjugate_gradients(
    blur: Blur, misfit: Matrix, known: Mask, ridges: Matrix, usual: float, steps: int
) -> Matrix:
    """Return `(KKᵀ + ridges)⁻¹ misfit` on the known pixels.

    With no edges and `usual` ridges, one Fourier transform would give it. That is the
    preconditioner, but for pixels whose ridge is far larger: those stand alone.
    """
    inverse, tiny = 1 / (blur.power + usual), np.finfo(np.float32).tiny
    shares = known.forward(np.sqrt((1 + _FAR) * usual / (ridges + _FAR * usual)).clip(0, 1))
    alone = known.forward((1 - shares**2) / (ridges + blur.power.mean()))
    solution, direction = np.zeros((2, *misfit.shape), np.float32)
    before: Matrix = np.ones(1, np.float32)
    for _ in range(steps):
        guess = shares * blur.filter(shares * misfit, inverse) + alone * misfit
        size = _dots(misfit, guess) + tiny
        direction = guess + size / before * direction
        effect = known.forward(blur.filter(direction, blur.power)) + ridges * direction
        length, before = (size - tiny) / (_dots(direction, effect) + tiny), size
        solution += length * direction
        misfit = misfit - length * effect
    return solution


def half_quadratic_splitting(
    observed: Observed,
    blur: Blur,
    scene: Matrix,
    sigmas: Sequence[float],
    prior: Prior,
    trust: float,
) -> Matrix:
    """Return the sharp scene, from a first one. All is in units of the usual noise."""
    image, variances, known, clipped, crushed = observed
    ahead = scene
    for done, sigma in enumerate(sigmas, 1):
        misfit, ridge = image - blur.forward(ahead), trust / sigma**2
        counted = Mask(known & ~np.where(misfit < 0, clipped, crushed))
        ridges = ridge * np.where(clipped, variances + np.float32(_SLACK * sigma) ** 2, variances)
        steps = (_STEPS if done > 1 else _FIRST_STEPS) * (1 if known.all() else _WITH_GAPS)
        pull = _conjugate_gradients(blur, counted.forward(misfit), counted, ridges, ridge, steps)
        before, scene = scene, prior(ahead + blur.adjoint(pull), sigma, len(sigmas) - done)
        ahead = scene + MOMENTUM * (scene - before) if done > 1 else scene
    return scene
