"""The Python call beside Pillow's bicubic."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from skimage.color import rgb2ycbcr

import sparsecli
from benchmarks.data import images, psnr
from benchmarks.measuring import race, table

SCALES, BICUBIC = (2, 3, 4), Image.Resampling.BICUBIC


def _resized(image: NDArray, factor: float, kernel: Image.Resampling = BICUBIC) -> NDArray:
    size = (round(image.shape[1] * factor), round(image.shape[0] * factor))
    return np.asarray(Image.fromarray(image).resize(size, kernel))


def _lumas(pictures: list[NDArray], border: int) -> list[NDArray]:
    return [rgb2ycbcr(each)[border:-border, border:-border, 0] for each in pictures]


def _overshoot(enlarge: Callable[[NDArray], NDArray]) -> str:
    graphic = np.where(np.hypot(*np.indices((96, 96)) - 48) < 30, 190, 60).astype(np.uint8)
    large = enlarge(graphic)
    return f"{max(int(large.max()) - 190, 60 - int(large.min())) / 130:.0%}"


def _score(enlarge: Callable, scale: int, kernel: Image.Resampling = BICUBIC) -> str:
    truths = [
        x[: len(x) // scale * scale, : x.shape[1] // scale * scale] for x in images("set5", "*.*")
    ]
    large = [enlarge(_resized(truth, 1 / scale, kernel), scale) for truth in truths]
    return psnr(_lumas(large, scale), _lumas(truths, scale))


def _rows() -> Iterator[list[object]]:
    photo = np.vstack([np.hstack(images("kodak24")[row : row + 2]) for row in (0, 2)])
    ways = {
        f"`{name}`": partial(sparsecli.upscale, method=name) for name in ("unrolled", "coupled")
    }
    for name, way in (ways | {"Bicubic": _resized}).items():
        timed = race(*(partial(way, photo, scale) for scale in SCALES))
        rates = ", ".join(f"{x.result[..., 0].size / 1e6 / x.seconds:.1f}" for x in timed)
        others = (_score(way, 2, Image.Resampling[each]) for each in ("BOX", "LANCZOS"))
        overshoot = _overshoot(lambda graphic, way=way: way(graphic, 2))
        yield [name, *(_score(way, scale) for scale in SCALES), *others, rates, overshoot]


def main() -> None:
    header = "Method | ×2 | ×3 | ×4 | ×2, box | ×2, Lanczos | Output megapixels/s | Overshoot"
    table("Upscaling Set5", header, _rows())
