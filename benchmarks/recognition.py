"""Whole commands on folders of PNG files, beside scikit-learn on the pixels."""

import json
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray
from skimage import data as bundled
from skimage.util import view_as_blocks
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from benchmarks.data import DATA, write_folder
from benchmarks.measuring import duration, race, run, scratch, seconds_of, table

# Images and labels, to train on and to test on.
Split = dict[str, tuple[NDArray, NDArray]]
CROP = 32


def _digits() -> Split:
    usps = np.load(DATA / "usps.npz")
    return {part: (usps[f"{part}_images"], usps[f"{part}_labels"]) for part in ("train", "test")}


def _textures() -> Split:
    """The upper half of each to train on, and the lower half to test on."""
    whole = np.stack([bundled.brick(), bundled.grass(), bundled.gravel()])
    split = {}
    for part, half in zip(("train", "test"), np.split(whole, 2, axis=1), strict=True):
        crops = view_as_blocks(half.copy(), (1, CROP, CROP)).reshape(-1, CROP, CROP)
        split[part] = crops, np.repeat(range(3), len(crops) // 3)
    return split


def _rows(name: str, split: Split) -> Iterator[list[object]]:
    for part, (pictures, labels) in split.items():
        for label in np.unique(labels):
            write_folder(f"{name}/{part}/{label}", pictures[labels == label])
    for method in ("pooled", "residual"):
        seconds = seconds_of(f"classify train {name}/train --method {method} -o model.npz")
        accuracy = json.loads(run(f"classify evaluate {name}/test -m model.npz --json"))["accuracy"]
        yield [name, f"`{method}`", f"{1 - accuracy:.2%}", duration(seconds)]
    train, test = ((x.reshape(len(x), -1) / 255, labels) for x, labels in split.values())
    for method, peer in {
        "nearest neighbour": KNeighborsClassifier(1),
        "RBF SVM": SVC(C=10),
    }.items():
        [(seconds, _)] = race(partial(peer.fit, *train))
        yield [name, f"scikit-learn {method}", f"{1 - peer.score(*test):.2%}", duration(seconds)]


def main() -> None:
    with scratch():
        rows = [*_rows("USPS", _digits()), *_rows("Textures", _textures())]
        table("Recognition", "Images | Method | Errors | Training time", rows)
