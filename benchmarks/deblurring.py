"""Known blurs beside the peers, real shakes, and blurs that are named wrongly."""

import warnings
from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter, shift
from scipy.signal import fftconvolve
from skimage.restoration import richardson_lucy

import sparsecli
from benchmarks import peers
from benchmarks.data import DATA, images, psnr, psnrs, take_folder, with_noise, write_folder
from benchmarks.measuring import (
    duration,
    program,
    race,
    run,
    scratch,
    seconds_for_each,
    table,
    time_and_peak,
    times,
)
from sparsecli.imaging.psf import psf_from

SIGMA, VOLUME_SIGMA, VOLUME_BLUR = 2.55, 5, (2, 1, 1)
LUCY_ITERATIONS, LUCY_RIM = (3, 5, 7, 10, 14, 20, 30), 16
LARGEST_SHIFT, BORDER = 10, 20
NAMED = {"disk": (4.0,), "motion": (15.0, 30.0), "gaussian": (2.0,)}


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
    [(seconds, _)] = race(partial(run, "deblur in.tif --gaussian 2,1,1 --exact -o out.tif"))
    yield ["`deblur`, not told", psnr([tifffile.imread("out.tif")], [truth]), duration(seconds)]


def aligned_psnr(result: NDArray, truth: NDArray) -> float:
    """Return the score at the best shift, since nothing can know where a blur's centre is."""
    inner = (slice(BORDER, -BORDER),) * 2
    result, truth = result.astype(np.float32), truth[inner].astype(np.float32)

    def rolled(step: tuple[int, int]) -> float:
        return float(np.mean(np.square(np.roll(result, step, (0, 1))[inner] - truth)))

    whole = min(product(range(-LARGEST_SHIFT, LARGEST_SHIFT + 1), repeat=2), key=rolled)
    steps = np.add(whole, list(product(np.arange(-2, 3) / 4, repeat=2)))
    return max(psnrs([shift(result, step)[inner]], [truth])[0] for step in steps)


def _shakes() -> Iterator[list[object]]:
    truths, shot = (
        [x / 257 for x in images("shakes", f"?_{kind}.png")] for kind in ("sharp", "real")
    )
    before = np.array(list(map(aligned_psnr, shot, truths)))
    yield ["As shot", f"{before.mean():.2f}", f"{before.min():.2f}", "", ""]
    write_folder("kernels", (np.flip(x) for x in images("blur-kernels", "*.tif")))
    for name, option in (("told the kernel", "--kernel kernels/{:05}.npy"), ("no options", "")):
        seconds = seconds_for_each(
            program(
                f"deblur {DATA}/shakes/{at + 1}_real.png {option.format(at)} --out-dir out --force"
            )
            for at in range(len(truths))
        )
        scores = np.array(list(map(aligned_psnr, (x / 257 for x in take_folder("out")), truths)))
        figures = (scores.mean(), scores.min(), (scores - before).min())
        yield [f"`deblur`, {name}", *(f"{x:.2f}" for x in figures), duration(seconds)]


def _sharp() -> Iterator[list[object]]:
    photos = images("mcmaster")
    with warnings.catch_warnings(action="ignore", category=sparsecli.SparsecliWarning):
        pairs = [(x, sparsecli.deblur(x)) for x in photos]
    scores = [psnrs([found], [x])[0] for x, found in pairs if (found != x).any()]
    yield [len(photos), len(scores), f"{min(scores):.2f}" if scores else ""]


def _guesses() -> Iterator[list[object]]:
    scenes = images("set12")
    for name, (size, *rest) in NAMED.items():
        kernel = psf_from(**{name: (size, *rest) if rest else size}).kernel
        blurred = with_noise([fftconvolve(x * 1.0, kernel, "valid") for x in scenes], SIGMA)
        down, across = (side // 2 for side in kernel.shape)
        truths = [x[down:-down, across:-across] for x in scenes]
        row = [f"`--{name} {','.join(f'{x:g}' for x in (size, *rest))}`", psnr(blurred, truths)]
        for share, exact in ((1, True), (0.75, False), (1, False), (1.25, False)):
            guess = {name: (share * size, *rest) if rest else share * size}
            row.append(psnr((sparsecli.deblur(x, exact=exact, **guess) for x in blurred), truths))
        yield list(row)


def _large() -> Iterator[list[object]]:
    mosaic = np.vstack([np.hstack(np.roll(images("mcmaster"), 5 * x, 0)[:12]) for x in range(8)])
    shake = images("blur-kernels", "*.tif")[0]
    Image.fromarray(sparsecli.degrade(mosaic, kernel=shake, noise=SIGMA)).save("large.tif")
    seconds, peak = time_and_peak("deblur large.tif -o out.tif")
    yield ["24 colour megapixels, no options", duration(seconds), f"{peak:.0f} MB"]
    bead = f"deblur {DATA}/measured/bead.tif --kernel {DATA}/measured/bead-kernel.tif -o out.tif"
    for name, option in (("The bead", ""), ("The bead, `--iterations 30`", "--iterations 30")):
        seconds, peak = time_and_peak(f"{bead} {option}")
        yield [name, duration(seconds), f"{peak:.0f} MB"]
    stack, kernel = (
        tifffile.imread(DATA / f"measured/{x}.tif").astype("f") for x in ("bead", "bead-kernel")
    )
    for name, call in (
        ("`deblur`", partial(sparsecli.deblur, stack, kernel, iterations=30)),
        ("scikit-image", partial(richardson_lucy, stack, kernel / kernel.sum(), 30, clip=False)),
    ):
        yield [f"The same as a call of {name}", duration(race(call)[0].seconds), ""]


def main() -> None:
    with scratch():
        table("Real shakes", "Method | PSNR | Worst | Least gain | Time", _shakes())
        table("Sharp photographs", "Photographs | Changed | Worst PSNR", _sharp())
        table("Deblurring Set12", "Method | PSNR | Worst | Time | Speed", _set12())
        table("Guesses", "Blur | Blurred | `--exact` | Named ¾ | Named 1 | Named 1¼", _guesses())
        table("Deblurring a volume", "Method | PSNR | Time", _brain())
        table("Larger jobs", "Job | Time | Memory", _large())
