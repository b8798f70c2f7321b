"""A made-up camera: photon noise on a Bayer sensor, and the processing that makes a JPEG of it."""

from dataclasses import dataclass
from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sparsecli.imaging.color import mix
from sparsecli.imaging.filling import blur
from sparsecli.imaging.pixels import to_type
from sparsecli.records.kinds import Matrix

_GAMMA, _TOE = 2.2, 0.004
_TO_YCC = np.array([[0.3, 0.59, 0.11], [-0.3, -0.59, 0.89], [0.7, -0.59, -0.11]], np.float32)
_DETAIL_WIDTHS = (0.8, 1.4, 2.0)
# `blur` darkens the edges, so this much is cut from each.
MARGIN = 16


@dataclass(frozen=True)
class Camera:
    lens_blur: float
    # The share of white that one photon makes, and the sensor's own noise in photons.
    photon: float
    read_noise: float
    # From the sensor's colours to the picture's, white balance included.
    colours: Matrix
    # How much of each band of detail is taken from flat areas, (bands, brightness and chromas),
    # and up to what multiple of the noise's power an area counts as flat.
    smoothing: Matrix
    flat_power: float
    chroma_blur: float
    sharpening: float
    quality: int

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Camera":
        crosstalk = rng.uniform(0.2, 0.7) * np.array([[0, 1, 0.2], [0.4, 0, 0.6], [0.1, 1, 0]])
        saturation = np.diag(1 + crosstalk.sum(axis=1)) - crosstalk
        balance = (rng.uniform(1.2, 2.4), 1, rng.uniform(1.2, 2.6))
        fading = rng.uniform(0.3, 0.9, 2) ** np.arange(len(_DETAIL_WIDTHS))[:, None]
        return cls(
            lens_blur=rng.uniform(0.4, 0.9),
            photon=10 ** rng.uniform(-3.8, -2.1),
            read_noise=rng.uniform(0.5, 4),
            colours=(saturation * balance).astype(np.float32),
            smoothing=(fading * rng.random(2) ** 0.7).astype(np.float32)[:, [0, 1, 1], None, None],
            flat_power=2 ** rng.uniform(0.5, 3.5),
            chroma_blur=rng.uniform(0.4, 2),
            sharpening=rng.uniform(0, 1.5),
            quality=int(rng.integers(88, 101)),
        )

    def shoot(self, scene: Matrix, rng: np.random.Generator) -> tuple[NDArray[np.uint8], Matrix]:
        """A photograph of RGB planes from 0 to 1, and the mean of many such. Channels come last."""
        light = mix(np.linalg.inv(self.colours), blur(scene.clip(0, 1), self.lens_blur) ** _GAMMA)
        rows, columns = np.indices(scene.shape[1:]) % 2
        sites = (rows + columns == np.arange(3)[:, None, None]).astype(np.float32)
        raw = (light * sites).sum(axis=0, dtype=np.float32)
        sigmas = np.sqrt(self.photon * raw + (self.photon * self.read_noise) ** 2)
        clean, noise = (
            mix(self.colours, _demosaic(each, sites))
            for each in (raw, sigmas * rng.standard_normal(raw.shape, np.float32))
        )
        # Noise and its opposite leave only the bias that the tone curve gives to the mean.
        noisy, opposite = (mix(_TO_YCC, _tone(clean + sign * noise)) for sign in (1, -1))
        bias = blur((noisy + opposite) / 2 - (mean := mix(_TO_YCC, _tone(clean))), 2)
        shot, mean = map(self._finish, self._smoothed(noisy, mean + bias))
        file = BytesIO()
        Image.fromarray(to_type(shot, np.dtype(np.uint8))).save(
            file, "JPEG", quality=self.quality, subsampling="4:4:4"
        )
        inner = np.s_[MARGIN:-MARGIN, MARGIN:-MARGIN]
        return np.asarray(Image.open(file))[inner], mean[inner]

    def _smoothed(self, noisy: Matrix, mean: Matrix) -> Matrix:
        """The camera's own noise reduction, and what that does on average."""
        out = rest = np.stack([noisy, mean])
        for width, smoothing in zip(_DETAIL_WIDTHS, self.smoothing, strict=True):
            details = rest - (rest := blur(rest, width))
            noise_power = (details[0] - details[1]).var(axis=(1, 2), keepdims=True) + 1e-12
            powers = blur(details**2, 1.5 * width) / noise_power
            powers[1] += 1
            out = out - details * smoothing / (1 + (powers / self.flat_power) ** 2)
        return out

    def _finish(self, planes: Matrix) -> Matrix:
        brightness = planes[:1] + self.sharpening * (planes[:1] - blur(planes[:1], 1.1))
        planes = np.concatenate([brightness, blur(planes[1:], self.chroma_blur)])
        return np.moveaxis(mix(np.linalg.inv(_TO_YCC), planes), 0, -1).clip(0, 1) * 255


def _demosaic(raw: Matrix, sites: Matrix) -> Matrix:
    """Each colour's local mean, and in all of them the detail that the means leave out."""
    means = blur(raw * sites, 0.9) / blur(sites, 0.9)
    return means + blur(raw - (means * sites).sum(axis=0), 0.5)


def _tone(light: Matrix) -> Matrix:
    black, white, values = ((each + _TOE) ** (1 / _GAMMA) for each in (0, 1, light.clip(0, 1)))
    return (values - black) / (white - black)
