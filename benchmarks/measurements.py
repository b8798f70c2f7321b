"""What denoising leaves of the things that scientists measure: points, flashes and spectra."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import tifffile
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

import sparsecli
from benchmarks.data import DATA, images, with_noise
from benchmarks.measuring import duration, race, scratch, table, time_and_peak

Row = list[object]
SIGMA, CUBE_SIGMA, RATIOS = 10, 100, (3, 4, 5, 6, 8, 12, 25)
SIDE, APART, FRAMES = 384, 32, 12


def _shares(kind: str, width: float) -> Iterator[str]:
    """Yield the share of their light that spots keep within three widths, at each ratio."""
    distances = np.hypot(*(np.indices((SIDE, SIDE)) % APART - APART // 2))
    spots, near = gaussian_filter(1.0 * (distances == 0), width), distances <= 3 * width
    scene = gaussian_filter(images("set12")[9][:SIDE, :SIDE] / 2.0, 3)

    def restored(image: NDArray) -> NDArray:
        if kind == "Flash":
            movie = np.stack([scene] * FRAMES)
            movie[FRAMES // 2] = image
            return sparsecli.denoise(with_noise([movie], SIGMA)[0], axes="TYX")[FRAMES // 2]
        [noisy] = with_noise([image], SIGMA)
        if kind == "Point":
            return sparsecli.denoise(noisy)
        return sparsecli.deblur(noisy, gaussian=width, exact=True)

    ground = restored(scene)
    for ratio in RATIOS:
        light = spots * ratio * SIGMA / np.linalg.norm(spots[:APART, :APART])
        yield f"{(restored(scene + light) - ground)[near].sum() / light[near].sum():.0%}"


def _flux() -> Iterator[Row]:
    for kind in ("Point", "Flash", "Point, deblurred"):
        for width in (1, 2):
            yield [kind, width, *_shares(kind, width)]


def _cube() -> Iterator[Row]:
    truth = tifffile.imread(DATA / "measured/jasper.tif")
    [noisy] = with_noise([truth], CUBE_SIGMA)
    denoise = partial(sparsecli.denoise, noisy, axes="CYX")
    for name, call in {
        "Band by band": partial(denoise, method="combined"),
        "No options": denoise,
        "Told σ": partial(denoise, CUBE_SIGMA),
    }.items():
        [(seconds, found)] = race(call)
        squares = np.square(found - truth).mean(axis=(1, 2))
        errors = (np.sqrt(each(squares)) for each in (np.mean, np.median))
        yield [name, *(f"{x:.1f}" for x in errors), duration(seconds)]


def _channels() -> Iterator[Row]:
    scenes, rng = np.float32(images("set12")[7:11]), np.random.default_rng(0)
    for count in (20, 400):
        bands = (np.tensordot(rng.random(len(scenes)), scenes, 1) for _ in range(count))
        counts = (rng.poisson(band / 10).astype(np.uint16) for band in bands)
        tifffile.imwrite("in.tif", counts, shape=(count, *scenes.shape[1:]), dtype=np.uint16)
        seconds, peak = time_and_peak("denoise in.tif --axes CYX -o out.tif -q")
        yield [count, duration(seconds), f"{peak:,.0f} MB"]


def main() -> None:
    with scratch():
        table("Light that is kept", f"Thing | Width | {' | '.join(map(str, RATIOS))}", _flux())
        table("Jasper Ridge, σ 100", "Method | Error | In the median band | Time", _cube())
        table("16-bit channels of 512×512", "Channels | Time | Peak memory", _channels())
