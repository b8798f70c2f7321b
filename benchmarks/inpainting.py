"""Whole commands on folders, beside the bare calls of OpenCV and scikit-image."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray
from skimage.restoration import inpaint_biharmonic

from benchmarks.data import DATA, images, psnr, read, take_folder, write_folder
from benchmarks.measuring import Timed, duration, race, scratch, seconds_of, table, times


def _fsr(image: NDArray, holes: NDArray) -> NDArray:
    out = np.zeros_like(image)
    cv2.xphoto.inpaint(image, (~holes).astype(np.uint8), out, cv2.xphoto.INPAINT_FSR_FAST)
    return out


PEERS = {
    "OpenCV FSR, fast": _fsr,
    "scikit-image biharmonic": lambda image, holes: inpaint_biharmonic(image, holes) * 255,
    "OpenCV Telea": lambda image, holes: cv2.inpaint(image, holes.view("u1"), 3, cv2.INPAINT_TELEA),
}


def _results(truths: list[NDArray], masks: list[NDArray]) -> Iterator[tuple[str, Timed]]:
    spoilt = [truth * ~mask for truth, mask in zip(truths, masks, strict=True)]
    write_folder("in", spoilt)
    write_folder("masks", (mask * np.uint8(255) for mask in masks))
    for method in ("unrolled", "patch"):
        seconds = seconds_of(f"inpaint in --mask masks --method {method} --out-dir out --force")
        yield f"`{method}`", Timed(seconds, take_folder("out"))
    for name, peer in PEERS.items():
        yield name, race(partial(lambda fill: list(map(fill, spoilt, masks)), peer))[0]


def _rows(truths: list[NDArray]) -> Iterator[list[object]]:
    draws = [np.random.default_rng(seed).random(each.shape) for seed, each in enumerate(truths)]
    text = read(DATA / "masks/text.png") > 0
    cases = [[draw < share for draw in draws] for share in (0.5, 0.8)]
    cases.append([text[: each.shape[0], : each.shape[1]] for each in truths])
    results = [dict(_results(truths, masks)) for masks in cases]
    totals = {name: sum(each[name].seconds for each in results) for name in results[0]}
    for name, total in totals.items():
        scores = (psnr(each[name].result, truths) for each in results)
        speed = times(totals["OpenCV FSR, fast"] / total)
        yield [name, *scores, duration(total), speed]


def main() -> None:
    with scratch():
        header = "Method | 50% missing | 80% missing | Text | Time for all three | Speed"
        table("Inpainting Set12", header, _rows(images("set12")))
