"""Wide holes: a command for each image, beside OpenCV's shift-map."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import laplace

from benchmarks import peers
from benchmarks.data import images, psnr, read, write_folder
from benchmarks.measuring import duration, program, scratch, seconds_for_each, table

HOLES = np.s_[130:178, 150:198], np.s_[300:348, 310:358]


def _detail(image: NDArray) -> float:
    return np.std([laplace(image.mean(axis=2))[hole][8:-8, 8:-8] for hole in HOLES])


def _rows(truths: list[NDArray]) -> Iterator[list[object]]:
    mask = np.zeros(truths[0].shape[:2], bool)
    for hole in HOLES:
        mask[hole] = True
    write_folder("in", (truth * ~mask[..., None] for truth in truths))
    write_folder("mask", [mask * np.uint8(255)])
    names, drawn = [f"{at:05}.png" for at in range(len(truths))], "mask/00000.png"
    ways = {
        "`texture`": lambda x: program(f"inpaint in/{x} --mask {drawn} --method texture -o {x}"),
        "`unrolled`": lambda x: program(f"inpaint in/{x} --mask {drawn} -q -o {x}"),
        "OpenCV shift-map": lambda x: peers.command(f"shift-map in/{x} {drawn} {x}"),
    }
    for name, way in ways.items():
        seconds, results = seconds_for_each(map(way, names)), [read(Path(x)) for x in names]
        detail = np.median([_detail(x) / _detail(y) for x, y in zip(results, truths, strict=True)])
        score = psnr([x[mask] for x in results], [x[mask] for x in truths])
        yield [name, score, f"{detail:.2f}", duration(seconds)]


def main() -> None:
    with scratch():
        table("Wide holes", "Method | PSNR | Detail | Time", _rows(images("mcmaster", "*.*")))
