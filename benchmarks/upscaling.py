"""The Python call beside Pillow's bicubic."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from skimage.color import rgb2ycbcr

import sparsecli
from benchmarks.data import images, psnr
from benchmarks.measuring import race, table, times


def _bicubic(image: NDArray, factor: float) -> NDArray:
    size = (round(image.shape[1] * factor), round(image.shape[0] * factor))
    return np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC))


def _lumas(pictures: list[NDArray], border: int) -> list[NDArray]:
    return [rgb2ycbcr(each)[border:-border, border:-border, 0] for each in pictures]


def _rows(originals: list[NDArray]) -> Iterator[list[object]]:
    photo = np.vstack([np.hstack(images("kodak24")[row : row + 2]) for row in (0, 2)])
    for scale in (2, 3, 4):
        truths = [x[: len(x) // scale * scale, : x.shape[1] // scale * scale] for x in originals]
        ways = partial(sparsecli.upscale, scale=scale), partial(_bicubic, factor=scale)
        large = [[way(_bicubic(truth, 1 / scale)) for truth in truths] for way in ways]
        scores = (psnr(_lumas(each, scale), _lumas(truths, scale)) for each in large)
        ours, theirs = race(*(partial(way, photo) for way in ways))
        rate = ours.result[..., 0].size / 1e6 / ours.seconds
        yield [f"×{scale}", *scores, f"{rate:.1f}", times(ours.seconds / theirs.seconds)]


def main() -> None:
    header = "Scale | PSNR | Bicubic's | Output megapixels/s | Time / bicubic's"
    table("Upscaling Set5", header, _rows(images("set5", "*.*")))
