"""Whole commands on folders, beside the bare calls of bm3d."""

from collections.abc import Callable, Iterator

import bm3d
import numpy as np
from numpy.typing import NDArray

from benchmarks.data import images, psnr, take_folder, with_noise, write_folder
from benchmarks.measuring import Timed, duration, race, run, scratch, seconds_of, table, times

PEAK = 30
Images = list[NDArray]


def _ours(noisy: Images, options: str, timed: bool = False) -> Timed:
    write_folder("in", noisy)
    line = f"denoise in --out-dir out --force {options}"
    if timed:
        return Timed(seconds_of(line), take_folder("out"))
    run(line)
    return Timed(np.nan, take_folder("out"))


def _peer(clean: Callable[[NDArray], NDArray], noisy: Images) -> Timed:
    return race(lambda: list(map(clean, noisy)))[0]


def _white_noise(truths: Images) -> Iterator[list[object]]:
    noisy = {sigma: with_noise(truths, sigma) for sigma in (15, 25, 50)}
    results = {
        "`bm3d`": [_peer(lambda x, s=sigma: bm3d.bm3d(x, s), noisy[sigma]) for sigma in noisy]
    }
    ways = {"`combined`, the default": "--sigma {}", "`combined`, not told σ": ""}
    ways |= {f"`{x}`": f"--sigma {{}} --method {x}" for x in ("unrolled", "group", "ksvd", "patch")}
    for name, options in ways.items():
        results[name] = [_ours(noisy[sigma], options.format(sigma), sigma == 25) for sigma in noisy]
    for name, each in results.items():
        speed = times(results["`bm3d`"][1].seconds / each[1].seconds)
        yield [name, *(psnr(x.result, truths) for x in each), duration(each[1].seconds), speed]
    yield [
        "`ksvd`, House alone",
        *(psnr(x.result[1:2], truths[1:2]) for x in results["`ksvd`"]),
        "",
        "",
    ]


def _anscombe_bm3d(counts: NDArray) -> NDArray:
    """With the closed-form unbiased inverse of Mäkitalo and Foi (2011)."""
    stable = np.maximum(bm3d.bm3d(2 * np.sqrt(counts + 3 / 8), 1), 2 * np.sqrt(3 / 8))
    root = np.sqrt(1.5)
    return stable**2 / 4 + root / 4 / stable - 11 / 8 / stable**2 + 5 / 8 * root / stable**3 - 1 / 8


def _other_noise(grey: Images) -> Iterator[list[object]]:
    colour = images("mcmaster", "*.*")
    counts = [
        np.random.default_rng(x).poisson(y / 255 * PEAK).astype("f") for x, y in enumerate(grey)
    ]
    for name, noisy, truths, unit, options, peer_name, peer in [
        (
            "McMaster, σ 25",
            with_noise(colour, 25),
            colour,
            1,
            "--sigma 25",
            "`bm3d_rgb`",
            lambda x: bm3d.bm3d_rgb(x, 25),
        ),
        (
            f"Set12, Poisson with a peak of {PEAK}, no options",
            counts,
            grey,
            255 / PEAK,
            "",
            "Anscombe and `bm3d`, told the gain",
            _anscombe_bm3d,
        ),
    ]:
        ours, theirs = (
            [psnr((each * float(unit) for each in found), truths), duration(seconds)]
            for seconds, found in (_ours(noisy, options, timed=True), _peer(peer, noisy))
        )
        yield [name, *ours, peer_name, *theirs]


def main() -> None:
    with scratch():
        header = "Method | σ 15 | σ 25 | σ 50 | Time at σ 25 | Speed"
        table("Denoising Set12", header, _white_noise(images("set12")))
        header = "Images | PSNR | Time | Peer | PSNR | Time"
        table("Colour and photons", header, _other_noise(images("set12")))
