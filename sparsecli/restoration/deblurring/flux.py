"""Making a deblurred scene hold the light that its image does."""

import numpy as np

from sparsecli.imaging.operators import Blur, Mask
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.deblurring.splitting import Observed
from sparsecli.restoration.residuals import significant

# Light is kept under a Gaussian this wide, except where it is as faint as this share of the noise.
_KEPT_WIDTH, _DARK = 6, 1e-3
# What is given back is sharpened only at frequencies of which the blur passes this much power.
_RIDGE = 0.05


def lost_light(scene: Matrix, observed: Observed, levels: Matrix, blur: Blur) -> Matrix:
    """Return what the scene lacks of the things in the image that noise cannot explain."""
    made, shape = blur.forward(scene), observed.image.shape
    counted = Mask(observed.known & ~observed.clipped & ~observed.crushed)
    removed, kept, sigmas = (
        np.broadcast_to(each, shape).reshape(-1, *shape[-2:])
        for each in (counted.forward(observed.image - made), made, levels)
    )
    found = significant(removed, kept, sigmas).reshape(shape)
    if not found.any():
        return np.zeros_like(scene)
    return blur.adjoint(blur.filter(found, (1 + _RIDGE) / (blur.power + _RIDGE)))


def conserve_flux(scene: Matrix, floor: Matrix, observed: Observed, blur: Blur) -> Matrix:
    """Return the scene less the light that holding it above the floor added, by a smooth gain."""
    counted = Mask(observed.known & ~observed.clipped)
    made = blur.forward(scene)
    light, lack = (
        blur.adjoint(blur.gaussian(counted.forward(each), _KEPT_WIDTH))
        for each in (made - floor, observed.image - made)
    )
    return scene + (scene - floor) * np.maximum(lack / (light.clip(0) + _DARK), -1)
