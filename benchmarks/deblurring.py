"""A command for each image beside bm3d_deblurring, and a volume beside Richardson–Lucy."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import tifffile
from scipy.ndimage import gaussian_filter
from scipy.signal import fftconvolve
from skimage.restoration import richardson_lucy

from benchmarks import peers
from benchmarks.data import DATA, images, psnr, psnrs, with_noise, write_folder
from benchmarks.measuring import (
    duration,
    program,
    race,
    run,
    scratch,
    seconds_for_each,
    table,
    times,
)
from sparsecli.imaging.psf import psf_from

SIGMA, VOLUME_SIGMA, VOLUME_BLUR = 2.55, 5, (2, 1, 1)
LUCY_ITERATIONS, LUCY_RIM = (3, 5, 7, 10, 14, 20, 30), 16


def _set12() -> Iterator[list[object]]:
    scenes, shakes = images("set12"), images("blur-kernels", "*.tif")
    kernels = [shakes[at % 8] / shakes[at % 8].sum(dtype=float) for at in range(len(scenes))]
    pairs = list(zip(scenes, kernels, strict=True))
    blurred = with_noise([fftconvolve(x * 1.0, k, "valid") for x, k in pairs], SIGMA)
    truths = [x[(rim := len(k) // 2) : -rim, rim:-rim] for x, k in pairs]
    write_folder("in", blurred)
    write_folder("kernels", kernels)
    names = [f"{at:05}.npy" for at in range(len(scenes))]
    yield ["Blurred", psnr(blurred, truths), f"{psnrs(blurred, truths).min():.2f}", "", ""]
    ways = {
        "`bm3d_deblurring`, told σ": lambda x: peers.command(
            f"bm3d in/{x} kernels/{x} {SIGMA} {x}"
        ),
        "`deblur`, not told": lambda x: program(f"deblur in/{x} --kernel kernels/{x} -o {x}"),
    }
    peer = None
    for name, way in ways.items():
        seconds = seconds_for_each(map(way, names))
        scores, peer = psnrs(map(np.load, names), truths), peer or seconds
        yield [
            name,
            f"{scores.mean():.2f}",
            f"{scores.min():.2f}",
            duration(seconds),
            times(peer / seconds),
        ]


def _brain() -> Iterator[list[object]]:
    truth = tifffile.imread(DATA / "volume/brain.tif")
    [blurred] = with_noise([gaussian_filter(truth * 1.0, VOLUME_BLUR)], VOLUME_SIGMA)
    tifffile.imwrite("in.tif", blurred)
    yield ["Blurred", psnr([blurred], [truth]), ""]
    # Unless the volume is padded, its borders cost Richardson–Lucy all that it gains.
    wide, inner = np.pad(blurred.clip(0), LUCY_RIM, "symmetric"), (slice(LUCY_RIM, -LUCY_RIM),) * 3
    lucy = partial(richardson_lucy, wide, psf_from(gaussian=VOLUME_BLUR).kernel, clip=False)
    best = max(LUCY_ITERATIONS, key=lambda count: psnrs([lucy(count)[inner]], [truth])[0])
    [(seconds, result)] = race(partial(lucy, best))
    yield [f"Richardson–Lucy, {best} iterations", psnr([result[inner]], [truth]), duration(seconds)]
    [(seconds, _)] = race(partial(run, "deblur in.tif --gaussian 2,1,1 -o out.tif"))
    yield ["`deblur`, not told", psnr([tifffile.imread("out.tif")], [truth]), duration(seconds)]


def main() -> None:
    with scratch():
        table("Deblurring Set12", "Method | PSNR | Worst | Time | Speed", _set12())
        table("Deblurring a volume", "Method | PSNR | Time", _brain())
