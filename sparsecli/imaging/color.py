"""Colour spaces, each scaled so that its first channel spans about 0 to 1."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import OptionError, verbatim
from sparsecli.records.kinds import COLOR_SPACES

# ITU-R BT.601 at full range, as in JPEG, with the chroma centred on zero.
LUMA = np.array([0.299, 0.587, 0.114])
_YCBCR = np.array([LUMA, ([0, 0, 1] - LUMA) / 1.772, ([1, 0, 0] - LUMA) / 1.402])
# Orthonormal, so that white noise stays white: brightness, red − blue, green − magenta.
_OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])

# IEC 61966-2-1. Written out, since scikit-image clips on the way back and codes overshoot.
_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
_XYZ_OVER_WHITE = _XYZ / _XYZ.sum(axis=1, keepdims=True)
_LAB = np.array([[0, 1.16, 0], [5, -5, 0], [0, 2, -2]])
_LAB_KNEE = 6 / 29
# The ICC's white, D50, and the cone responses by which it adapts colours to that (Bradford).
_D50 = np.array([0.9642, 1, 0.8249])
_CONES = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])


def canonical(name: str) -> str:
    name = "ycbcr" if name == "ycrcb" else name
    if name not in COLOR_SPACES:
        raise OptionError(
            f"`color_space` must be one of {', '.join(COLOR_SPACES)}, not {verbatim(repr(name))}"
        )
    return name


def mix(matrix: NDArray, planes: NDArray) -> NDArray:
    """Apply a matrix to the channels of (channels, ...) planes."""
    return np.tensordot(matrix.astype(np.result_type(planes, np.float32)), planes, axes=1)


def opponent_axes(channels: int) -> NDArray:
    """Return the rotation to opponent colours, which leaves other channel counts alone."""
    return _OPPONENT if channels == 3 else np.eye(channels)


def to_opponent(planes: NDArray) -> NDArray:
    return mix(_OPPONENT, planes) if len(planes) == 3 else planes


def from_opponent(planes: NDArray) -> NDArray:
    return mix(_OPPONENT.T, planes) if len(planes) == 3 else planes


def to_linear(values: NDArray) -> NDArray:
    curve = ((np.maximum(values, 0.04045) + 0.055) / 1.055) ** 2.4
    return np.where(values > 0.04045, curve, values / 12.92)


def from_linear(values: NDArray) -> NDArray:
    curve = 1.055 * np.maximum(values, 0.0031308) ** (1 / 2.4) - 0.055
    return np.where(values > 0.0031308, curve, values * 12.92)


def from_rgb(planes: NDArray, space: str) -> NDArray:
    """Convert (3, ...) sRGB planes."""
    if space == "gray":
        return mix(LUMA[None], planes)
    if space == "ycbcr":
        return mix(_YCBCR, planes)
    if space == "xyz":
        return mix(_XYZ, to_linear(planes))
    if space == "lab":
        ratios = mix(_XYZ_OVER_WHITE, to_linear(planes))
        toe = ratios / (3 * _LAB_KNEE**2)
        return mix(_LAB, np.where(ratios > _LAB_KNEE**3, np.cbrt(ratios) - 4 / 29, toe))
    return planes


def to_rgb(planes: NDArray, space: str) -> NDArray:
    """Return the inverse of `from_rgb`. Grey stays grey."""
    if space == "ycbcr":
        return mix(np.linalg.inv(_YCBCR), planes)
    if space == "xyz":
        return from_linear(mix(np.linalg.inv(_XYZ), planes))
    if space == "lab":
        return from_linear(mix(np.linalg.inv(_XYZ_OVER_WHITE), _lab_to_ratios(planes)))
    return planes


def _lab_to_ratios(planes: NDArray) -> NDArray:
    """Return X, Y and Z over those of white."""
    roots = mix(np.linalg.inv(_LAB), planes)
    toe = roots * (3 * _LAB_KNEE**2)
    return np.where(roots + 4 / 29 > _LAB_KNEE, (roots + 4 / 29) ** 3, toe)


def lab_d50_to_rgb(planes: NDArray) -> NDArray:
    """Return sRGB of Lab as files hold it, which is under another white than sRGB's."""
    cones, white = _CONES @ _XYZ, _CONES @ _D50
    adapted = np.linalg.inv(cones) @ np.diag(cones.sum(axis=1) / white) @ _CONES @ np.diag(_D50)
    return from_linear(mix(adapted, _lab_to_ratios(planes)))


def directions_to_rgb(space: str) -> NDArray:
    """Return the matrix from small differences in a space to ones in RGB, around mid-grey."""
    if space in ("gray", "rgb"):
        return np.eye(1 if space == "gray" else 3)
    nudge = 0.02
    above, below = (from_rgb(0.5 + sign * nudge * np.eye(3), space) for sign in (1, -1))
    return np.linalg.inv((above - below) / (2 * nudge))
