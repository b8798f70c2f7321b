"""Stacks as volumes and movies, beside bm4d and beside one plane at a time."""

from collections.abc import Iterator
from functools import partial

import bm4d
import numpy as np
import tifffile
from numpy.typing import NDArray

import sparsecli
from benchmarks.data import DATA, images, psnr, with_noise
from benchmarks.measuring import duration, race, run, scratch, table, time_and_peak, times

Row = list[object]
SIGMA = 25


def _brain() -> Iterator[Row]:
    truth = tifffile.imread(DATA / "volume/brain.tif")
    [noisy] = with_noise([truth], SIGMA)
    tifffile.imwrite("in.tif", noisy)
    [peer] = race(partial(bm4d.bm4d, noisy, SIGMA))
    yield ["`bm4d`", psnr([peer.result], [truth]), duration(peer.seconds), times(1)]
    told = f"--sigma {SIGMA}"
    ways = {"`volume`": told, "not told σ": "", "plane by plane": f"{told} --method combined"}
    for name, options in ways.items():
        [(seconds, _)] = race(partial(run, f"denoise in.tif -o out.tif {options}"))
        score = psnr([tifffile.imread("out.tif")], [truth])
        yield [name, score, duration(seconds), times(peer.seconds / seconds)]


def _both_ways(stacks: list[NDArray], truths: list[NDArray]) -> list[str]:
    denoise = partial(sparsecli.denoise, axes="TYX")
    return [
        psnr(np.concatenate([denoise(x, method=method) for x in stacks]), np.concatenate(truths))
        for method in ("combined", "volume")
    ]


def _movies() -> Iterator[Row]:
    frames = np.float32([images("microscope", f"*_{number}.png") for number in (1, 2, 3, 4)])
    means = [np.stack([mean] * 4) for mean in images("microscope", "*_mean.png")]
    yield ["`microscope/`, four frames a scene", *_both_ways(list(frames.swapaxes(0, 1)), means)]
    set12 = images("set12")
    for name, truth in {
        "Set12's seven small images as pages, σ 25": set12[:7],
        "Boat, moving 3 pixels a frame, σ 25": [
            set12[9][128:384, x : x + 256] for x in range(0, 36, 3)
        ],
        "Boat, still for 32 frames, σ 25": [set12[9][128:384, :256]] * 32,
    }.items():
        yield [name, *_both_ways([np.stack(with_noise(truth, SIGMA))], [np.stack(truth)])]


def _small_planes() -> Iterator[Row]:
    scene = images("set12")[1]
    for side, count in ((256, 6), (32, 384)):
        [movie] = with_noise([np.stack([scene[-side:, -side:]] * count)], SIGMA)
        ways = (partial(sparsecli.denoise, movie, axes="TYX", method=x) for x in ("combined", None))
        yield [f"{count} of {side}×{side}", *(duration(x.seconds) for x in race(*ways))]


def _memory() -> Iterator[Row]:
    scene, rng = 20.0 * images("set12")[9], np.random.default_rng(0)
    for count in (100, 1000):
        planes = (rng.poisson(scene / 100).astype(np.uint16) for _ in range(count))
        tifffile.imwrite("in.tif", planes, shape=(count, *scene.shape), dtype=np.uint16)
        seconds, peak = time_and_peak("denoise in.tif -o out.tif -q")
        yield [f"{count:,}", duration(seconds), f"{peak:,.0f} MB"]


def main() -> None:
    with scratch():
        table("The brain, σ 25", "Method | PSNR | Time | Speed", _brain())
        table("Movies, with no options", "Stack | Plane by plane | `volume`", _movies())
        table("As many pixels", "Planes | Plane by plane | `volume`", _small_planes())
        table("16-bit planes of 512×512", "Planes | Time | Peak memory", _memory())
