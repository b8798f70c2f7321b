"""A made-up camera: photon noise on a Bayer sensor, and the processing that makes a photograph."""

from dataclasses import dataclass, replace

import numpy as np

from sparsecli.imaging.color import LUMA, mix
from sparsecli.imaging.resampling import resize
from sparsecli.imaging.windows import log_uniform
from sparsecli.noise.simulation.scenes import graphic, photograph
from sparsecli.noise.simulation.shot import WHITE, Shot, blur, row_noise, white_like
from sparsecli.records.kinds import Matrix

_TO_YCC = np.array([LUMA, [0, 0, 1] - LUMA, [1, 0, 0] - LUMA], np.float32)
_DETAIL_WIDTHS = (0.8, 1.4, 2.4)
# A sensor of many megapixels sees less detail in each than a small, sharp picture has.
_LARGEST_ZOOM = 5


def bayer_sites(size: tuple[int, ...], rng: np.random.Generator) -> Matrix:
    """Return (3, height, width) ones where a colour sensor has red, green and blue pixels."""
    rows, columns = (np.indices(size) + rng.integers(2, size=(2, 1, 1))) % 2
    return (rows + columns == np.arange(3)[:, None, None]).astype(np.float32)


@dataclass(frozen=True)
class Camera:
    lens_blur: float
    # The share of white that one photon makes, and the sensor's own noise in photons.
    photon: float
    read_noise: float
    # From the sensor's colours to the picture's, white balance included.
    colours: Matrix
    # The share of the mosaic's own detail that demosaicing keeps, and the blur of that detail.
    detail: float
    detail_blur: float
    # The tone curve's power, the light at which it starts to bend, and how much of an S it is.
    gamma: float
    toe: float
    contrast: float
    # How much of each band of detail is taken from flat areas, (bands, brightness and chromas),
    # and up to what multiple of the noise's power an area counts as flat.
    smoothing: Matrix
    flat_power: float
    chroma_blur: float
    sharpening: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Camera":
        crosstalk = rng.uniform(0.1, 0.8) * np.array([[0, 1, 0.2], [0.4, 0, 0.6], [0.1, 1, 0]])
        crosstalk *= rng.uniform(0.6, 1.3, (3, 3))
        saturation = np.diag(1 + crosstalk.sum(axis=1)) - crosstalk
        balance = (rng.uniform(1.2, 2.4), 1, rng.uniform(1.2, 2.6))
        fading = rng.uniform((0.2, 0.5), (0.9, 1)) ** np.arange(len(_DETAIL_WIDTHS))[:, None]
        smoothing = fading * rng.random(2) ** (0.8, 0.4)
        return cls(
            lens_blur=rng.uniform(0.4, 1),
            photon=float(log_uniform(rng, 1e-4, 8e-3)),
            read_noise=rng.uniform(0.3, 3),
            colours=(saturation * balance).astype(np.float32),
            detail=rng.uniform(0.5, 1.1),
            detail_blur=rng.uniform(0.2, 0.6),
            gamma=rng.uniform(2, 2.5),
            toe=float(log_uniform(rng, 0.002, 0.04)),
            contrast=rng.uniform(0, 0.6),
            smoothing=smoothing.astype(np.float32)[:, [0, 1, 1], None, None],
            flat_power=2 ** rng.uniform(0.5, 4),
            chroma_blur=float(log_uniform(rng, 0.5, 4)),
            sharpening=rng.uniform(0, 1.5),
        )

    def develop(self, scene: Matrix, rng: np.random.Generator) -> Shot:
        """Return a photograph with no smoothing. Its truth is the scene, which noise darkens."""
        clean, noise = self._sense(scene, rng)
        return Shot(WHITE * self._tone(clean + noise), WHITE * self._tone(clean), "raw")

    def shoot(self, scene: Matrix, rng: np.random.Generator) -> Shot:
        """Return a photograph as a camera finishes it. Its truth is the mean of many."""
        clean, noise = self._sense(scene, rng)
        # Noise and its opposite leave only the bias that the tone curve gives to the mean.
        noisy, opposite, mean = (mix(_TO_YCC, self._tone(clean + x * noise)) for x in (1, -1, 0))
        mean += blur((noisy + opposite) / 2 - mean, 2)
        noisy, mean = map(self._finish, self._smooth(noisy, mean))
        return Shot(noisy, mean, "camera")

    def _sense(self, scene: Matrix, rng: np.random.Generator) -> tuple[Matrix, Matrix]:
        """Return the light of RGB planes from 0 to 1, and its noise, in the picture's colours."""
        light = mix(np.linalg.inv(self.colours), self._light(blur(scene, self.lens_blur)))
        sites = bayer_sites(scene.shape[1:], rng)
        raw = (light * sites).sum(axis=0).clip(0)
        read = white_like(raw, rng) + (row_noise(raw.shape, rng) / 2 if rng.random() < 0.2 else 0)
        noise = np.sqrt(self.photon * raw) * white_like(raw, rng)
        noise += self.photon * self.read_noise * read
        if rng.random() < 0.5:  # What is below the sensor's black level is cut off.
            noise = np.maximum(noise, -raw)
        mosaics = np.stack([raw, noise])[:, None]
        means = blur(mosaics * sites, 0.9) / blur(sites, 0.9)
        details = mosaics - (means * sites).sum(axis=1, keepdims=True)
        clean, noise = means + self.detail * blur(details, self.detail_blur)
        return mix(self.colours, clean), mix(self.colours, noise)

    def _tone(self, light: Matrix) -> Matrix:
        black, white = ((end + self.toe) ** (1 / self.gamma) for end in (0, 1))
        tones = ((light.clip(0, 1) + self.toe) ** (1 / self.gamma) - black) / (white - black)
        return tones + self.contrast * tones * (1 - tones) * (2 * tones - 1)

    def _light(self, tones: Matrix) -> Matrix:
        black, white = ((end + self.toe) ** (1 / self.gamma) for end in (0, 1))
        return (black + tones * (white - black)) ** self.gamma - self.toe

    def _smooth(self, noisy: Matrix, mean: Matrix) -> Matrix:
        """Return the camera's own noise reduction, and what that does on average."""
        out = rest = np.stack([noisy, mean])
        for width, smoothing in zip(_DETAIL_WIDTHS, self.smoothing, strict=True):
            smoother = blur(rest, width)
            details, rest = rest - smoother, smoother
            noise_power = (details[0] - details[1]).var(axis=(1, 2), keepdims=True) + 1e-12
            powers = blur(details**2, 1.2 * width) / noise_power
            powers[1] += 1
            out = out - details * smoothing / (1 + (powers / self.flat_power) ** 2)
        return out

    def _finish(self, planes: Matrix) -> Matrix:
        brightness = planes[:1] + self.sharpening * (planes[:1] - blur(planes[:1], 1.1))
        planes = np.concatenate([brightness, blur(planes[1:], self.chroma_blur)])
        return mix(np.linalg.inv(_TO_YCC), planes).clip(0, 1) * WHITE


def _scene(images: list[Matrix], side: int, rng: np.random.Generator) -> Matrix:
    """Return a dim or a bright scene in RGB."""
    if rng.random() < 0.12:
        zoom = rng.uniform(1, 3)
        scene = resize(graphic(len(images[0]), round(side / zoom), rng), side, side)
        scene = 0.15 + 0.7 * scene.clip(0, 1)
    else:
        scene = photograph(images, side, rng, _LARGEST_ZOOM ** rng.random())
    grey = scene.mean(axis=0)
    scene = (grey + rng.uniform(0.3, 1) * (scene - grey)) * min(1, rng.uniform(0.2, 1.5))
    return np.broadcast_to(scene, (3, side, side))


def _in_channels(shot: Shot, channels: int) -> Shot:
    if channels == 3:
        return shot
    return Shot(mix(LUMA[None], shot.noisy), mix(LUMA[None], shot.clean), shot.source)


def camera_shot(images: list[Matrix], side: int, rng: np.random.Generator) -> Shot:
    """Return a camera's own picture, saved at any quality or none."""
    shot = _in_channels(Camera.random(rng).shoot(_scene(images, side, rng), rng), len(images[0]))
    if rng.random() < 0.15:
        return shot.in_8_bits()
    return shot.as_jpeg(int(rng.integers(*(88, 100) if rng.random() < 0.5 else (60, 88))), rng)


def raw_shot(images: list[Matrix], side: int, rng: np.random.Generator) -> Shot:
    """Return a plainly developed picture from a small sensor."""
    camera = replace(Camera.random(rng), photon=float(log_uniform(rng, 1.5e-4, 2e-2)))
    shot = _in_channels(camera.develop(_scene(images, side, rng), rng), len(images[0]))
    return shot.as_jpeg(int(rng.integers(75, 99)), rng) if rng.random() < 0.3 else shot.in_8_bits()
