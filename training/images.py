"""python -m training.images small|large|sharp FOLDER writes what the shipped files learn from."""

import sys

from numpy.typing import NDArray
from skimage import data as bundled

from benchmarks.data import DATA, read, write_folder
from training.drawings import drawing

# Left out, so that settings can be chosen on them.
HELD_OUT = ("kodim05", "kodim15", "kodim19", "gb82-girl", "gb82-house", "clic-2a2420f9")
SCREEN_SIDE, DRAWINGS = 900, 10


def _in(folder: str) -> dict[str, NDArray]:
    paths = (path for path in (DATA / folder).glob("*.png") if path.stem not in HELD_OUT)
    return {path.stem: read(path) for path in paths}


def _bundled(names: str) -> dict[str, NDArray]:
    return {name: getattr(bundled, name)() for name in names.split()}


def small() -> list[NDArray]:
    chosen = _in("kodak24") | _bundled("astronaut chelsea coffee rocket brick camera")
    return [chosen[name] for name in sorted(chosen)]


def large() -> list[NDArray]:
    photos = _in("photos") | _bundled("grass gravel text")
    screens = {name: x[:SCREEN_SIDE, :SCREEN_SIDE, :3] for name, x in _in("screens").items()}
    return small() + [image for _, image in sorted((photos | screens).items())]


def sharp() -> list[NDArray]:
    return large() + [drawing(seed) for seed in range(DRAWINGS)]


if __name__ == "__main__":
    name, folder = sys.argv[1:]
    write_folder(folder, {"small": small, "large": large, "sharp": sharp}[name]())
