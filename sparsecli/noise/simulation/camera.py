"""A made-up camera: photon noise on a Bayer sensor, and the processing that makes a photograph."""

from dataclasses import dataclass

import numpy as np

from sparsecli.imaging.color import LUMA, mix
from sparsecli.imaging.windows import log_uniform
from sparsecli.noise.simulation.scenes import photograph
from sparsecli.noise.simulation.shot import WHITE, Shot, blur, white_like
from sparsecli.records.kinds import Matrix

_GAMMA = 2.2
_TO_YCC = np.array([LUMA, [0, 0, 1] - LUMA, [1, 0, 0] - LUMA], np.float32)
_DETAIL_WIDTHS = (0.8, 1.4, 2.4)
# A sensor of many megapixels sees less detail in each than a small, sharp picture has.
_LARGEST_ZOOM = 5


@dataclass(frozen=True)
class Camera:
    lens_blur: float
    # The share of white that one photon makes, and the sensor's own noise in photons.
    photon: float
    read_noise: float
    # From the sensor's colours to the picture's, white balance included.
    colours: Matrix
    # The light at which the tone curve stops being straight.
    toe: float
    # How much of each band of detail is taken from flat areas, (bands, brightness and chromas),
    # and up to what multiple of the noise's power an area counts as flat.
    smoothing: Matrix
    flat_power: float
    chroma_blur: float
    sharpening: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Camera":
        crosstalk = rng.uniform(0.1, 0.7) * np.array([[0, 1, 0.2], [0.4, 0, 0.6], [0.1, 1, 0]])
        saturation = np.diag(1 + crosstalk.sum(axis=1)) - crosstalk
        balance = (rng.uniform(1.2, 2.4), 1, rng.uniform(1.2, 2.6))
        fading = rng.uniform((0.2, 0.5), (0.9, 1)) ** np.arange(len(_DETAIL_WIDTHS))[:, None]
        smooths = rng.random() < 0.85
        smoothing = fading * rng.random(2) ** (0.8, 0.4) * smooths
        return cls(
            lens_blur=rng.uniform(0.4, 1),
            photon=float(log_uniform(rng, 1.5e-4, 8e-3)),
            read_noise=rng.uniform(0.3, 3),
            colours=(saturation * balance).astype(np.float32),
            toe=float(log_uniform(rng, 0.003, 0.04)),
            smoothing=smoothing.astype(np.float32)[:, [0, 1, 1], None, None],
            flat_power=2 ** rng.uniform(0.5, 4),
            chroma_blur=rng.uniform(0.4, 2.5) if smooths else rng.uniform(0, 0.8),
            sharpening=rng.uniform(0, 1.5),
        )

    def shoot(self, scene: Matrix, rng: np.random.Generator) -> Shot:
        """A photograph of RGB planes from 0 to 1."""
        light = mix(np.linalg.inv(self.colours), self._light(blur(scene, self.lens_blur)))
        rows, columns = np.indices(scene.shape[1:]) % 2
        sites = (rows + columns == np.arange(3)[:, None, None]).astype(np.float32)
        raw = (light * sites).sum(axis=0).clip(0)
        sigmas = np.sqrt(self.photon * raw + (self.photon * self.read_noise) ** 2)
        mosaics = np.stack([raw, sigmas * white_like(raw, rng)])[:, None]
        clean, noise = (mix(self.colours, each) for each in _demosaic(mosaics, sites))
        # Noise and its opposite leave only the bias that the tone curve gives to the mean.
        noisy, opposite, mean = (mix(_TO_YCC, self._tone(clean + x * noise)) for x in (1, -1, 0))
        mean += blur((noisy + opposite) / 2 - mean, 2)
        noisy, mean = map(self._finish, self._smoothed(noisy, mean))
        return Shot(noisy, mean, "camera")

    def _tone(self, light: Matrix) -> Matrix:
        black, white, values = ((x + self.toe) ** (1 / _GAMMA) for x in (0, 1, light.clip(0, 1)))
        return (values - black) / (white - black)

    def _light(self, tones: Matrix) -> Matrix:
        black, white = ((each + self.toe) ** (1 / _GAMMA) for each in (0, 1))
        return (black + tones * (white - black)) ** _GAMMA - self.toe

    def _smoothed(self, noisy: Matrix, mean: Matrix) -> Matrix:
        """The camera's own noise reduction, and what that does on average."""
        out = rest = np.stack([noisy, mean])
        for width, smoothing in zip(_DETAIL_WIDTHS, self.smoothing, strict=True):
            details = rest - (rest := blur(rest, width))
            noise_power = (details[0] - details[1]).var(axis=(1, 2), keepdims=True) + 1e-12
            powers = blur(details**2, 1.2 * width) / noise_power
            powers[1] += 1
            out = out - details * smoothing / (1 + (powers / self.flat_power) ** 2)
        return out

    def _finish(self, planes: Matrix) -> Matrix:
        brightness = planes[:1] + self.sharpening * (planes[:1] - blur(planes[:1], 1.1))
        planes = np.concatenate([brightness, blur(planes[1:], self.chroma_blur)])
        return mix(np.linalg.inv(_TO_YCC), planes).clip(0, 1) * WHITE


def _demosaic(raw: Matrix, sites: Matrix) -> Matrix:
    """Each colour's local mean, and in all of them the detail that the means leave out."""
    means = blur(raw * sites, 0.9) / blur(sites, 0.9)
    return means + blur(raw - (means * sites).sum(axis=-3, keepdims=True), 0.5)


def camera_shot(images: list[Matrix], side: int, rng: np.random.Generator) -> Shot:
    """Of a dim or a bright scene, saved at any quality or none."""
    scene = photograph(images, side, rng, _LARGEST_ZOOM ** rng.random())
    grey = scene.mean(axis=0)
    scene = (grey + rng.uniform(0.3, 1) * (scene - grey)) * min(1, rng.uniform(0.25, 1.5))
    shot = Camera.random(rng).shoot(np.broadcast_to(scene, (3, side, side)), rng)
    if len(scene) == 1:
        shot = Shot(mix(LUMA[None], shot.noisy), mix(LUMA[None], shot.mean), shot.kind)
    if rng.random() < 0.1:
        return shot.in_8_bits()
    return shot.as_jpeg(int(rng.integers(*(88, 100) if rng.random() < 0.5 else (60, 88))), rng)
