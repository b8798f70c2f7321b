"""The public image sets, the ways in which they are spoilt, and the score."""

import os
import shutil
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import sparsecli

DATA = Path(os.environ.get("SPARSECLI_DATA", "../shared/data")).resolve()
# Nothing that ships is trained on these, so that settings can be chosen on them.
HELD_OUT_PHOTOS = ("kodim05", "kodim15", "kodim19", "gb82-girl", "gb82-house", "clic-2a2420f9")
HELD_OUT_TEXTURES = "asphalt-2 bark-4 fabric-3 grass-4 gravel-1 paper-2 rock-2 sand-2".split()
HELD_OUT = (*HELD_OUT_PHOTOS, *HELD_OUT_TEXTURES)


def read(path: Path) -> NDArray:
    return np.load(path) if path.suffix == ".npy" else np.asarray(Image.open(path))


def images(folder: str | Path, pattern: str = "*.png") -> list[NDArray]:
    if not (paths := sorted((DATA / folder).glob(pattern))):
        raise SystemExit(f"{DATA / folder} has no images; see docs/benchmarks.md")
    return list(map(read, paths))


def write_folder(name: str, arrays: Iterable[NDArray]) -> None:
    """8-bit images as PNG, and others as NPY."""
    shutil.rmtree(name, ignore_errors=True)
    Path(name).mkdir(parents=True)
    for number, array in enumerate(arrays):
        if array.dtype == np.uint8:
            Image.fromarray(array).save(f"{name}/{number:05}.png")
        else:
            np.save(f"{name}/{number:05}.npy", array)


def take_folder(name: str) -> list[NDArray]:
    found = images(Path(name).resolve(), "*")
    shutil.rmtree(name)
    return found


def with_noise(clean: list[NDArray], sigma: float) -> list[NDArray]:
    return [
        (image + sigma * np.random.default_rng(seed).standard_normal(image.shape)).astype("f")
        for seed, image in enumerate(clean)
    ]


def psnrs(results: Iterable[NDArray], truths: Iterable[NDArray]) -> NDArray:
    pairs = zip(results, truths, strict=True)
    errors = [np.mean((np.clip(each, 0, 255).astype(float) - truth) ** 2) for each, truth in pairs]
    with np.errstate(divide="ignore"):
        return 10 * np.log10(255**2 / np.array(errors))


def psnr(results: Iterable[NDArray], truths: Iterable[NDArray]) -> str:
    return f"{psnrs(results, truths).mean():.2f}"


@cache
def patches(count: int, side: int = 8, space: str = "gray", seed: int = 0) -> NDArray:
    """Centred and normalised."""
    raw = sparsecli.extract(images("kodak24"), side, count=count, color_space=space, seed=seed)
    return np.random.default_rng(seed).permutation(sparsecli.preprocess(raw).patches)
