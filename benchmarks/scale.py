"""Start-up, and how time and memory grow with the job."""

import re
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import tifffile
from PIL import Image

import sparsecli
from benchmarks.data import images, patches, with_noise, write_folder
from benchmarks.measuring import duration, race, run, scratch, table, time_and_peak, times

LINES = {
    "denoise {}.tif -o out.tif": "2.4 and 24 megapixels",
    "deblur {}.tif --gaussian 1 -o out.tif": "2.4 and 24 megapixels",
    "inpaint {}.tif --mask {}-mask.tif -o out.tif": "2.4 and 24 megapixels, with ten scratches",
    "upscale {}.tif -o out.tif": "2.4 and 24 megapixels",
    "preprocess {}.tif --stride 4 -o out.tif": "2.4 and 24 megapixels",
    "encode {}.tif -d atoms.npz --nonzeros 4 -o out.npz": "2.4 and 24 megapixels",
    "encode {}.npy -d atoms.npz -o out.npz": "100,000 and 1,000,000 patches",
    "extract {} -o out.npz": "1,000 and 10,000 images of 48×48",
    "learn {} -o out.npz": "1,000 and 10,000 images of 48×48",
    "denoise {} --out-dir out --force -q": "1,000 and 10,000 images of 48×48",
}


def _write_inputs(name: str, height: int, width: int, count: int) -> None:
    kodak = [x.clip(0, 255).round().astype(np.uint8) for x in with_noise(images("kodak24"), 10)]
    rng, sheet = np.random.default_rng(0), np.vstack([np.hstack(kodak[x::4]) for x in range(4)])
    tifffile.imwrite(f"{name}.tif", np.tile(sheet, (2, 2, 1))[:height, :width])
    mask = np.zeros((height, width), np.uint8)
    for row in rng.integers(height - 3, size=10):
        mask[row : row + 3, 100:1100] = 255
    tifffile.imwrite(f"{name}-mask.tif", mask)
    np.save(f"{name}.npy", patches(1_000_000)[: 100 * count])
    corners = rng.integers(1900, size=(count, 2))
    write_folder(name, (sheet[top : top + 48, left : left + 48, 1] for top, left in corners))


def _start_up() -> Iterator[list[object]]:
    bare = [sys.executable, "-c", "import click"]
    ours, theirs = race(lambda: run("--help"), lambda: subprocess.run(bare, check=True))
    ratio = times(ours.seconds / theirs.seconds)
    yield ["`--help`", f"{duration(ours.seconds)}, {ratio} that of importing Click"]
    tiny = partial(run, "denoise small/00000.png -o out.png")
    cold, warm = race(lambda: tiny(NUMBA_CACHE_DIR=mkdtemp(dir=Path.cwd())), tiny)
    yield ["`denoise` of a tiny image, the first time", duration(cold.seconds)]
    yield ["the same, from then on", duration(warm.seconds)]


def _growth() -> Iterator[list[object]]:
    for line, inputs in LINES.items():
        small, large = (time_and_peak(line.replace("{}", name)) for name in ("small", "large"))
        seconds = f"{duration(small[0])}, {duration(large[0])}"
        peaks = f"{small[1]:,.0f} MB, {large[1]:,.0f} MB"
        name = " ".join([line.split()[0], *re.findall(r"--(?:stride|nonzeros) \d+", line)])
        yield [f"`{name}`", inputs, seconds, times(large[0] / small[0]), peaks]


def _photographs() -> Iterator[list[object]]:
    """Real grain, tiled to 24 megapixels."""
    shots = images("camera-jpeg", "*_real.JPG")[:16]
    sheet = np.vstack([np.hstack(shots[x::4]) for x in range(4)])
    Image.fromarray(np.tile(sheet, (2, 3, 1))[:4000, :6000]).save("large.jpg", quality=95)
    for line in ("denoise large.jpg -o out.jpg", "denoise large.jpg --preview out.png"):
        seconds, peak = time_and_peak(line)
        yield [f"`{line}`", duration(seconds), f"{peak:,.0f} MB"]


def main() -> None:
    with scratch():
        sparsecli.save("atoms.npz", sparsecli.learn(images("kodak24"), color_space="gray"))
        _write_inputs("small", 1265, 1897, 1000)
        _write_inputs("large", 4000, 6000, 10_000)
        table("Start-up", "Command | Time", _start_up())
        table("Ten times the work", "Command | Inputs | Times | Ratio | Peak memory", _growth())
        table("A large JPEG", "Command | Time | Peak memory", _photographs())
