"""python -m training.images SET FOLDER writes the images that a shipped file learns from.

The sets `gray` and `rgb`, for real noise, are pairs, in FOLDER/noisy and FOLDER/clean.
"""

import sys

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from skimage import data as bundled

from benchmarks.data import DATA, HELD_OUT, images, read, write_folder
from training.drawings import drawing

SCREEN_SIDE, DRAWINGS = 900, 10
# Unsummed camera counts, whose own noise halving must take out.
GRAINY = [f"{name}-{number}" for name in ("nuclei", "cells") for number in range(1, 5)]


def _in(folder: str) -> dict[str, NDArray]:
    paths = (path for path in (DATA / folder).glob("*.png") if path.stem not in HELD_OUT)
    return {path.stem: read(path) for path in paths}


def _bundled(names: str) -> dict[str, NDArray]:
    return {name: getattr(bundled, name)() for name in names.split()}


def _in_order(named: dict[str, NDArray]) -> list[NDArray]:
    return [named[name] for name in sorted(named)]


def _specimen(name: str, image: NDArray) -> NDArray:
    if name in GRAINY:
        image = np.asarray(Image.fromarray(image.astype(np.float32)).reduce(2))
    return np.rint((image - image.min()) / np.ptp(image) * 255).astype(np.uint8)


def small() -> list[NDArray]:
    return _in_order(_in("kodak24") | _bundled("astronaut chelsea coffee rocket brick camera"))


def large() -> list[NDArray]:
    screens = {name: x[:SCREEN_SIDE, :SCREEN_SIDE, :3] for name, x in _in("screens").items()}
    return small() + _in_order(_in("photos") | _bundled("text") | screens)


def sharp() -> list[NDArray]:
    return large() + [drawing(seed) for seed in range(DRAWINGS)]


def scenes() -> list[NDArray]:
    specimens = [_specimen(*each) for each in sorted(_in("specimens").items())]
    drawings = [drawing(seed) for seed in range(3)]
    return large() + _in_order(_in("textures")) + specimens + drawings


def write_pairs(folder: str, every: int) -> None:
    """Write each `every`-th pair of phone pictures, and the scenes as their own twins."""
    clean = scenes()
    for side in ("noisy", "clean"):
        write_folder(f"{folder}/{side}", clean + images(f"phone-train/{side}")[::every])


if __name__ == "__main__":
    name, folder = sys.argv[1:]
    if name in ("gray", "rgb"):
        write_pairs(folder, every=5 if name == "gray" else 1)
    else:
        sets = {"small": small, "large": large, "sharp": sharp, "scenes": scenes}
        write_folder(folder, sets[name]())
